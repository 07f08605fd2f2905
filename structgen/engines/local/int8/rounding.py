"""Rounding rows of activations or of weights to 8 bits, each row with a scale of its own.

So a token's result does not depend on the tokens beside it. Both kinds of row are first rotated by a Hadamard matrix.
That leaves their product as it was, but spreads a model's few huge activations over their neighbours, so that the
others are not rounded to zero. It needs no calibration data.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from structgen.engines.local.int8.jit import kernel, parallel
from structgen.engines.local.int8.lanes import LANES, exp, fill, hadamard, highest, load, maximum, store, swapped

# A row is rotated in pieces of this many numbers, and is padded to a multiple of it.
ROTATION = LANES
# The processor multiplies unsigned activations, so this stands for zero.
ZERO = 128
# The AVX2 product adds up half of each block in 16 bits: numbers 0, 1, 4, 5 and so on, and apart from them the others.
BLOCK = 32
# Such a sum is at most the product of the two halves' Euclidean norms. Rounding adds up to 2: 202 * 162 < 2**15.
_ACTIVATION_NORM, _WEIGHT_NORM = 200.0, 160.0
_LARGEST = 127
_ROWS_PER_TASK = 4
_NO_GATES = np.empty((0, 0), np.float32)


class Rounded(NamedTuple):
    integers: Tensor  # [rows, padded width]
    scales: Tensor  # [rows, 1]


def round_activations(rows: Tensor, gates: Tensor | None = None) -> Rounded:
    """Unsigned. With gates, of `rows * silu(gates)`."""
    return _round(rows, _NO_GATES if gates is None else _padded(gates), False)


def round_weights(rows: Tensor) -> Rounded:
    integers, scales = _round(rows, _NO_GATES, True)
    return Rounded(integers.bitwise_xor_(ZERO).view(torch.int8), scales)


def _padded(rows: Tensor) -> Any:
    if missing := -rows.shape[-1] % ROTATION:
        rows = torch.nn.functional.pad(rows, (0, missing))
    return np.ascontiguousarray(rows.numpy(), np.float32).reshape(-1, rows.shape[-1])


def _round(rows: Tensor, gates: Any, are_weights: bool) -> Rounded:
    numbers = _padded(rows)
    integers, scales = np.empty(numbers.shape, np.uint8), np.empty((len(numbers), 1), np.float32)
    _round_rows(-(-len(numbers) // _ROWS_PER_TASK), numbers, gates, are_weights, integers, scales)
    return Rounded(torch.from_numpy(integers), torch.from_numpy(scales))


@parallel
def _round_rows(task: int, numbers: Any, gates: Any, are_weights: bool, integers: Any, scales: Any) -> None:
    count, width = numbers.shape
    pieces = width // ROTATION
    rotated, dealt = np.empty((pieces, ROTATION), np.float32), np.empty(width, np.float32)
    for row in range(task * _ROWS_PER_TASK, min(count, (task + 1) * _ROWS_PER_TASK)):
        for piece in range(pieces):
            start = row * width + piece * ROTATION
            lanes = load(numbers, start)
            if gates.size:
                lanes *= _silu(load(gates, start))
            store(rotated, piece * ROTATION, hadamard(lanes))
        # The pieces are dealt out like cards, since a block that was all of one large piece would set the scale.
        for piece in range(pieces):
            for lane in range(rotated.shape[1]):
                dealt[np.uintp(lane * pieces + piece)] = rotated[piece, lane]
        scale = _scale(dealt, are_weights)
        scales[row, 0] = scale / math.sqrt(ROTATION)
        factor = np.float32(1 / scale)
        for column in range(width):
            integers[row, column] = np.int32(dealt[column] * factor + np.float32(ZERO + 0.5))


@kernel
def _silu(gate: Any) -> Any:
    positive = maximum(gate, 0)
    small = exp(gate - 2 * positive)
    return (positive + (gate - positive) * small) / (1 + small)


@kernel
def _scale(row: Any, are_weights: bool) -> float:
    """The smallest by which the row can be divided so that no sum in a product overflows."""
    norm = _WEIGHT_NORM if are_weights else _ACTIVATION_NORM
    squared_scale = fill(1e-30)
    for start in range(0, len(row), LANES):
        numbers = load(row, start)
        squares = numbers * numbers
        squared_scale = maximum(squared_scale, squares * (1 / _LARGEST**2))
        if are_weights:
            # Without VNNI the processor adds two neighbouring products in 16 bits, which hold 255 * 128 and no more.
            pairs = numbers + swapped(numbers, 1)
            squared_scale = maximum(squared_scale, pairs * pairs * (1 / _LARGEST**2))
        squares += swapped(squares, 16)
        squares += swapped(squares, 8)
        squares += swapped(squares, 4)
        squares += swapped(squares, 1)
        squared_scale = maximum(squared_scale, squares * (1 / norm**2))
    return math.sqrt(highest(squared_scale))
