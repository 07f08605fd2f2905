"""Linear layers that multiply 8-bit integers."""

import ctypes
import mmap
import sys
from typing import Any

import torch
from torch import Tensor, nn

from structgen.engines.local.int8.products import fastest_product
from structgen.engines.local.int8.rounding import ROTATION, Rounded, round_activations, round_weights
from structgen.engines.local.linear import is_gated

# Weights are rounded this many at a time, so that little is ever held in float32.
_CHUNK = 1 << 18


class _LastInput:
    """Rounds once for the layers that read the same tensor in turn, such as queries, keys and values."""

    def __init__(self) -> None:
        self._inputs: Tensor | None = None

    def rounded(self, inputs: Tensor) -> Rounded:
        if inputs is not self._inputs:
            self._inputs, self._result = inputs, round_activations(inputs)
        return self._result


class Int8Linear(nn.Module):
    def __init__(self, linear: nn.Linear, last: _LastInput | None = None) -> None:
        super().__init__()
        self._round = last.rounded if last else round_activations
        self.bias = None if linear.bias is None else linear.bias.detach().float()
        weight = linear.weight.detach()
        self._outputs = len(weight)
        # Outputs are padded too, so that they fill a product's panels.
        height, width = (size + -size % ROTATION for size in weight.shape)
        integers, scales = torch.zeros(height, width, dtype=torch.int8), torch.zeros(height, 1)
        rows = max(1, _CHUNK // width)
        for start in range(0, len(weight), rows):
            chunk = slice(start, min(start + rows, len(weight)))
            integers[chunk], scales[chunk] = round_weights(weight[chunk].float())
        self._multiply = fastest_product()(Rounded(integers, scales))

    def forward(self, inputs: Tensor) -> Tensor:
        return self.outputs(self._round(inputs)).view(*inputs.shape[:-1], -1)

    def outputs(self, inputs: Rounded) -> Tensor:
        outputs = self._multiply(inputs)[:, : self._outputs].contiguous()
        return outputs if self.bias is None else outputs.add_(self.bias)


class _GatedLayer(nn.Module):
    """Llama's feed-forward layer, with the activation done while rounding, since its numbers are the model's widest."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        self._gate, self._up, self._down = layer.gate_proj, layer.up_proj, layer.down_proj

    def forward(self, inputs: Tensor) -> Tensor:
        rounded = round_activations(inputs)
        inner = round_activations(self._up.outputs(rounded), gates=self._gate.outputs(rounded))
        return self._down.outputs(inner).view(*inputs.shape[:-1], -1)


def quantise(body: nn.Module) -> None:
    """Turn a model's decoder, loaded in the precision of its files, into one that computes in int8 and float32.

    transformers maps such files into memory without reading them, so one layer at a time is read, quantised and
    dropped.
    """
    _quantise_children(body, _LastInput())


def _quantise_children(module: nn.Module, last: _LastInput) -> None:
    for parameter in module.parameters(recurse=False):
        parameter.data = parameter.data.float()
    for name, child in list(module.named_children()):
        if type(child) is nn.Linear:
            setattr(module, name, Int8Linear(child, last))
            _discard(child.weight)
        elif isinstance(child, nn.Embedding):
            # Few of its rows are ever read, so it stays in its file.
            child.register_forward_hook(lambda module, inputs, output: output.float())
        else:
            gated = is_gated(child)
            _quantise_children(child, last)
            if gated:
                setattr(module, name, _GatedLayer(child))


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
