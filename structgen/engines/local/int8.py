"""Linear layers that multiply 8-bit integers, on x86 processors.

Weights have a scale for each output and activations one for each token, so a row's result does not depend on the rows
beside it. Both are first rotated by a Hadamard matrix. That leaves their product as it was, but spreads a model's few
huge activations over their neighbours, so that the others are not rounded to zero. It needs no calibration data.
"""

import ctypes
import math
import mmap
import sys
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from structgen.engines.local.linear import is_gated
from structgen.engines.local.products import fastest_product

_ROTATION_SIZE = 64
_LARGEST = 127
# The kernel takes unsigned activations, so this stands for zero.
_ZERO = 128
# Weights are quantised this many at a time, so that little is ever held in float32.
_CHUNK = 1 << 18
_TINY = 1e-30


@cache
def _hadamard(size: int) -> Tensor:
    if size == 1:
        return torch.ones(1, 1)
    return torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]) / math.sqrt(2), _hadamard(size // 2))


def _rotate(rows: Tensor) -> Tensor:
    size = math.gcd(rows.shape[-1], _ROTATION_SIZE)
    return (rows.reshape(-1, size) @ _hadamard(size)).view(rows.shape)


def _scales(rows: Tensor) -> Tensor:
    """For each row, the scale that brings it within ±127."""
    peaks = torch.maximum(rows.amax(-1, keepdim=True), rows.amin(-1, keepdim=True).neg_())
    return peaks.div_(_LARGEST).clamp_(min=_TINY)


def _weight_scales(rows: Tensor) -> Tensor:
    """Without VNNI the processor adds two neighbouring products in 16 bits, which hold 255 * 128 and no more.

    So the sum of each pair of weights must keep within ±127 too. That rounds finer than 7 bits for each would.
    """
    pairs = nn.functional.pad(rows, (0, rows.shape[-1] % 2))
    return torch.maximum(_scales(rows), _scales(pairs[:, ::2] + pairs[:, 1::2]))


def _quantise(inputs: Tensor) -> tuple[Tensor, Tensor]:
    rotated = _rotate(inputs)
    scales = _scales(rotated)
    # torch converts to int8 much faster than to uint8. Flipping the top bit then adds the zero.
    integers = rotated.mul_(scales.reciprocal()).round_().to(torch.int8)
    return integers.view(torch.uint8).bitwise_xor_(_ZERO), scales


class _LastInput:
    """Quantises once for the layers that read the same tensor in turn, such as queries, keys and values."""

    def __init__(self) -> None:
        self._inputs: Tensor | None = None

    def quantised(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        if inputs is not self._inputs:
            self._inputs, self._result = inputs, _quantise(inputs)
        return self._result


class Int8Linear(nn.Module):
    def __init__(self, linear: nn.Linear, last: _LastInput | None = None) -> None:
        super().__init__()
        self._quantise = last.quantised if last else _quantise
        self.bias = None if linear.bias is None else linear.bias.detach().float()
        weight = linear.weight.detach()
        integers = torch.empty(weight.shape, dtype=torch.int8)
        weight_scales, offsets = torch.empty(2, len(weight))
        rows = max(1, _CHUNK // weight.shape[1])
        for start in range(0, len(weight), rows):
            chunk = slice(start, start + rows)
            rotated = _rotate(weight[chunk].float())
            scales = _weight_scales(rotated)
            integers[chunk] = rotated.div_(scales).round_()
            weight_scales[chunk] = scales[:, 0]
            # Given the activations' zero, oneDNN would sum the weights again on every call.
            offsets[chunk] = -_ZERO * rotated.sum(-1) * scales[:, 0]
        # Gives the outputs before each token's scale and the bias.
        self.multiply = fastest_product()(integers, weight_scales, offsets)

    def forward(self, inputs: Tensor) -> Tensor:
        integers, scales = self._quantise(inputs)
        outputs = self.multiply(integers).mul_(scales)
        return outputs if self.bias is None else outputs.add_(self.bias)


class _GatedLayer(nn.Module):
    """Llama's feed-forward layer, in place, since its activations are the widest of the model."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        self._gate, self._up, self._down = layer.gate_proj, layer.up_proj, layer.down_proj

    def forward(self, inputs: Tensor) -> Tensor:
        integers, scales = _quantise(inputs)
        gate = nn.functional.silu(self._gate.multiply(integers).mul_(scales), inplace=True)
        # The scale that `up` still lacks passes through `down`, whose output is narrower.
        integers, inner_scales = _quantise(gate.mul_(self._up.multiply(integers)))
        return self._down.multiply(integers).mul_(scales * inner_scales)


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
            gated = is_gated(child) and all(one.bias is None for one in child.children() if type(one) is nn.Linear)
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


def kernels_work() -> bool:
    """Whether this torch has the kernels, and they are right at the extremes, where a faulty one overflows."""
    signs = torch.randint(2, (48, 256), generator=torch.Generator().manual_seed(0)) * 2.0 - 1
    signs[:4] = torch.tensor([[1.0], [-1.0], [1.0], [-1.0]])
    # One weight of each pair has all of its room, so a kernel that paired them otherwise would overflow too.
    in_use = torch.tensor([[1, 0, 1, 0], [1, 0, 0, 1], [0, 1, 1, 0], [0, 1, 0, 1]]).repeat(12, 64)
    linear = nn.Linear(256, 48, bias=False, device="meta")
    # A second rotation undoes the first, so every integer is the largest, the smallest or zero.
    values, linear.weight = _rotate(signs), nn.Parameter(_rotate(signs * in_use), requires_grad=False)
    try:
        layer = Int8Linear(linear)
        return all(torch.allclose(layer(some), linear(some), atol=0.05) for some in (values[:1], values))
    except (AttributeError, RuntimeError):
        return False
