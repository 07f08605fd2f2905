"""Runs a script under the real `spaces` package, with the CPU standing in for the GPU in each of its workers."""

import mmap
import runpy
import sys

import spaces.zero.torch
import torch


def use_the_cpu(uuid):
    def on_cpu(make):
        return lambda *args, device=None, **options: make(*args, **options)

    torch.tensor, torch.empty = on_cpu(torch.tensor), on_cpu(torch.empty)
    torch.Tensor.cuda = lambda tensor, **options: tensor.clone()
    torch.Tensor.pin_memory = page_aligned
    torch.cuda.synchronize = lambda: None


def page_aligned(tensor):
    """Pinned memory starts on a page, which `spaces` needs to read its weights from disk."""
    return torch.frombuffer(mmap.mmap(-1, max(tensor.nbytes, 1)), dtype=tensor.dtype).view(tensor.shape).copy_(tensor)


if __name__ == "__main__":
    spaces.zero.torch.init = use_the_cpu
    sys.path[0] = "."
    runpy.run_path(sys.argv[1], run_name="__main__")
