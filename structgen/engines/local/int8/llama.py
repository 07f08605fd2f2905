"""The small operations of a Llama's layer as kernels. In torch they take as long as a quarter of the products."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from structgen.engines.local.int8.jit import parallel
from structgen.engines.local.step import Scoring, Step

_TOKENS_PER_TASK = 8


class Norm(nn.Module):
    def __init__(self, norm: Any) -> None:
        super().__init__()
        self._weights, self._epsilon = norm.weight.detach().numpy(), float(norm.variance_epsilon)

    def forward(self, states: Tensor) -> Tensor:
        rows = np.ascontiguousarray(states.numpy()).reshape(-1, len(self._weights))
        results = np.empty_like(rows)
        _normalise(-(-len(rows) // _TOKENS_PER_TASK), rows, self._weights, self._epsilon, results)
        return torch.from_numpy(results.reshape(states.shape))


class Attention(nn.Module):
    """Rotates the queries and keys, and writes the cache, in one pass."""

    def __init__(self, attention: Any) -> None:
        super().__init__()
        self._inputs, self.o_proj = (attention.q_proj, attention.k_proj, attention.v_proj), attention.o_proj
        self._size, self._scoring = attention.head_dim, Scoring(attention.scaling, None, None, None)

    def forward(
        self, hidden_states: Tensor, position_embeddings: tuple[Tensor, Tensor], step: Step, **unused: Any
    ) -> tuple[Tensor, None]:
        shape = (hidden_states.shape[1], -1, self._size)
        queries, keys, values = (layer(hidden_states).numpy().reshape(shape) for layer in self._inputs)
        cos, sin = (np.ascontiguousarray(part.numpy()[0]) for part in position_embeddings)
        entries = step.cache.room(self, (keys.shape[1], 2 * self._size)).view(torch.uint16).numpy()
        slots = step.slots.numpy()
        place(-(-len(slots) // _TOKENS_PER_TASK), queries, keys, values, cos, sin, slots, entries)
        mixed = step.attend(self, torch.from_numpy(queries), self._scoring)
        return self.o_proj(mixed.view(1, len(queries), -1)), None


@parallel
def _normalise(task: int, rows: Any, weights: Any, epsilon: float, results: Any) -> None:
    count, width = rows.shape
    for row in range(task * _TOKENS_PER_TASK, min(count, (task + 1) * _TOKENS_PER_TASK)):
        squares = np.float32(0)
        for column in range(width):
            squares += rows[row, column] * rows[row, column]
        factor = np.float32(1 / math.sqrt(squares / width + epsilon))
        for column in range(width):
            results[row, column] = rows[row, column] * factor * weights[column]


@parallel
def place(task: int, queries: Any, keys: Any, values: Any, cos: Any, sin: Any, slots: Any, entries: Any) -> None:
    size = queries.shape[2]
    half = size // 2
    entry = np.empty(2 * size, np.float32)
    bits = entry.view(np.uint32)
    for token in range(task * _TOKENS_PER_TASK, min(len(slots), (task + 1) * _TOKENS_PER_TASK)):
        for heads in (queries, keys):
            for head in range(heads.shape[1]):
                for low in range(half):
                    high = np.uintp(low + half)
                    first, second = heads[token, head, low], heads[token, head, high]
                    entry[low] = first * cos[token, low] - second * sin[token, low]
                    entry[high] = second * cos[token, high] + first * sin[token, high]
                for column in range(size):
                    heads[token, head, column] = entry[column]
        slot = slots[token]
        for head in range(keys.shape[1]):
            for column in range(size):
                entry[column], entry[np.uintp(size + column)] = keys[token, head, column], values[token, head, column]
            for column in range(2 * size):  # To the nearest bfloat16, and to the even one of two.
                entries[slot, head, column] = (bits[column] + 0x7FFF + (bits[column] >> 16 & 1)) >> 16
