"""Replacing a model's linear layers by ones that hold 8-bit weights."""

import ctypes
import mmap
import sys
from collections.abc import Callable

from torch import Tensor, nn


def quantise(body: nn.Module, convert: Callable[[str, nn.Linear], nn.Module]) -> None:
    """Convert each linear layer of a decoder that was loaded in the precision of its files. The rest becomes float32.

    transformers maps such files into memory without reading them, so one layer at a time is read, quantised and
    dropped.
    """
    for name in [name for name, _ in body.named_modules()]:
        module = body.get_submodule(name)
        if type(module) is nn.Linear:
            body.set_submodule(name, convert(name, module))
            _discard(module.weight)
        elif isinstance(module, nn.Embedding):
            # Few of its rows are ever read, so it stays in its file.
            module.register_forward_hook(lambda module, inputs, output: output.float())
        else:
            for parameter in module.parameters(recurse=False):
                parameter.data = parameter.data.float()


def _discard(weight: Tensor) -> None:
    """Give back the memory that quantising a weight took."""
    if sys.platform != "linux":
        return
    libc = ctypes.CDLL(None)
    start, end = weight.data_ptr(), weight.data_ptr() + weight.nbytes
    start, end = start + -start % mmap.PAGESIZE, end - end % mmap.PAGESIZE
    # Linux counts the pages that were read as ours until the whole file is unmapped, and other tensors keep it.
    if start < end:
        libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), mmap.MADV_DONTNEED)
    # The C library keeps the freed memory between the layers that stay, which adds half to the model's size.
    libc.malloc_trim(0)
