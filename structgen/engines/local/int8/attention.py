"""Attention for many rows packed into one sequence, read straight from a bfloat16 cache.

It computes what `local.attention` does, as flash attention: a chunk of keys meets a tile of queries, and each query's
softmax is brought up to date. Without a window, a token's result is the same to the bit whatever runs beside it.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from structgen.engines.local.cache import Cache
from structgen.engines.local.int8.jit import kernel, parallel, prefetch
from structgen.engines.local.int8.lanes import LANES, TILE, exp, fill, load, maximum, outer, store, swapped
from structgen.engines.local.runner import Piece, Stream
from structgen.engines.local.step import Scoring, Step

# A task converts its keys and values to float32 once for this many tokens.
_BLOCK_TOKENS = 48
_CHUNK, _KEYS_AT_ONCE = 64, LANES // TILE
# Slots lie anywhere in memory, so each is asked for this many keys before its turn.
_AHEAD = 8
_HIDDEN = -1e30
_NO_PEAK = _HIDDEN / 2
# The rows of a tile's state. For each query: its highest score, its sum of `exp(score - peak)`, and the factor by which
# the last chunk shrank the earlier weights.
_PEAK, _TOTAL, _FADE = range(3)
_NO_WINDOW = 1 << 30


class KernelStep(Step):
    def __init__(self, pieces: list[Piece], cache: Cache, size: int) -> None:
        super().__init__(pieces, cache, size)
        # A token is at most once in a pass, so no two threads write to the same place.
        self._passes = [_blocks(readers) for readers in (self.own, self.shared) if readers]

    def attend(self, module: nn.Module, queries: Tensor, scoring: Scoring) -> Tensor:
        entries = self.cache.layer(module).view(torch.uint16).numpy()
        tokens, heads, size = queries.shape
        asked = np.ascontiguousarray(queries.numpy(), np.float32)
        value_size = entries.shape[2] - size
        mixed = np.zeros((tokens, heads, value_size + -value_size % LANES), np.float32)
        # Each query's peak and total so far. A sink is its first key.
        softmax = np.ones((tokens, heads, 2), np.float32)
        softmax[..., 0] = _NO_PEAK if scoring.sinks is None else scoring.sinks.numpy(force=True)
        options = (float(scoring.scale), scoring.window or _NO_WINDOW, float(scoring.softcap or 0))
        for blocks, places, slots in self._passes:
            tasks = len(blocks) * entries.shape[1]
            _attend(tasks, blocks, places, slots, self.positions.numpy(), asked, entries, options, mixed, softmax)
        return torch.from_numpy(np.ascontiguousarray(mixed[..., :value_size]))


def _blocks(readers: dict[Stream, list[int]]) -> tuple[Any, Any, Any]:
    """From the places of the tokens that see each stream: the blocks, and the places and slots that they point into."""
    blocks: list[tuple[int, ...]] = []
    places: list[int] = []
    slots: list[int] = []
    for stream, tokens in readers.items():
        for first in range(0, len(tokens), _BLOCK_TOKENS):
            count = min(_BLOCK_TOKENS, len(tokens) - first)
            blocks.append((len(places) + first, count, len(slots), len(stream.slots), stream.start))
        places += tokens
        slots += stream.slots
    return np.array(blocks), np.array(places), np.array(slots)


@parallel
def _attend(
    task: int,
    blocks: Any,
    places: Any,
    slots: Any,
    positions: Any,
    queries: Any,
    entries: Any,
    options: tuple[float, int, float],
    mixed: Any,
    softmax: Any,
) -> None:
    """Merges what a block's tokens see of one key head into `mixed` and `softmax`."""
    scale, window, softcap = options
    block, key_head = divmod(task, entries.shape[1])
    first_place, tokens, first_slot, key_count, start = blocks[block]
    size, width, group = queries.shape[2], mixed.shape[2], queries.shape[1] // entries.shape[1]

    # The heads that share a key head are more queries of it. Each has its place, its head and the keys that it sees.
    views, first, last = np.empty((tokens * group, 4), np.intp), key_count, 0
    for query in range(len(views)):
        place = places[first_place + query // group]
        end = positions[place] + 1 - start
        views[query, 0], views[query, 1] = place, key_head * group + query % group
        views[query, 2], views[query, 3] = max(0, end - window), min(key_count, end)
        first, last = min(first, views[query, 2]), max(last, views[query, 3])
    asked, states = _tiles(queries, scale, softmax, views)

    keys, values = np.zeros((_CHUNK, size), np.float32), np.zeros((_CHUNK, width), np.float32)
    scores, results = np.empty((_CHUNK, TILE), np.float32), np.zeros((len(views), width), np.float32)
    for first_key in range(first, last, _CHUNK):
        left = slots[first_slot + first_key : first_slot + last]
        _widen(entries, left, key_head, keys.view(np.uint32), values.view(np.uint32))
        for tile in range(len(asked)):
            part, count = slice(tile * TILE, (tile + 1) * TILE), 0
            for end in views[part, 3]:
                count = max(count, min(_CHUNK, end - first_key))
            if count:
                seen = scores[: count + -count % _KEYS_AT_ONCE]
                _score(asked[tile], keys, softcap, seen)
                _weigh(seen, views[part], first_key, states[tile])
                _mix(seen, values, states[tile], results[part])
    _merge(results, states, views, mixed, softmax)


@kernel
def _tiles(queries: Any, scale: float, softmax: Any, views: Any) -> tuple[Any, Any]:
    """The scaled queries, each in a column of a tile, and the tiles' states."""
    tiles, size = -(-len(views) // TILE), queries.shape[2]
    asked, states = np.zeros((tiles, size, TILE), np.float32), np.ones((tiles, 3, LANES), np.float32)
    states[:, _PEAK] = _NO_PEAK
    for query in range(len(views)):
        (tile, lane), place, head = divmod(query, TILE), views[query, 0], views[query, 1]
        for column in range(size):
            asked[tile, column, lane] = queries[place, head, column] * np.float32(scale)
        states[tile, _PEAK, lane], states[tile, _TOTAL, lane] = softmax[place, head, 0], softmax[place, head, 1]
    return asked, states


@kernel
def _widen(entries: Any, slots: Any, head: int, keys: Any, values: Any) -> None:
    """Fills the keys and values from the first of the slots. A bfloat16 is the upper half of a float32."""
    size = keys.shape[1]
    for row in range(min(len(keys), len(slots))):
        prefetch(entries[slots[min(row + _AHEAD, len(slots) - 1)], head])
        entry = entries[slots[row], head]
        for column in range(size):
            keys[row, column] = np.uint32(entry[column]) << np.uint32(16)
        for column in range(len(entry) - size):
            values[row, column] = np.uint32(entry[np.uintp(size + column)]) << np.uint32(16)


@kernel
def _score(asked: Any, chunk: Any, softcap: float, scores: Any) -> None:
    """Writes a row of scores for each key, with a column for each query."""
    width = chunk.shape[1]
    for key in range(0, len(scores), _KEYS_AT_ONCE):
        sums = fill(0)
        for column in range(len(asked)):
            sums += outer(chunk, key * width + column, width, asked, column * TILE)
        store(scores, key * TILE, softcap * _tanh(sums / softcap) if softcap else sums)


@kernel
def _weigh(scores: Any, views: Any, first_key: int, state: Any) -> None:
    """Turns the scores into `exp(score - peak)`, and adds them to each query's softmax."""
    for query in range(len(views)):
        for key in range(min(len(scores), views[query, 2] - first_key)):
            scores[key, query] = _HIDDEN
        for key in range(max(0, views[query, 3] - first_key), len(scores)):
            scores[np.uintp(key), query] = _HIDDEN
    peaks, sums = load(state, _PEAK * LANES), fill(0)
    for start in range(0, scores.size, LANES):
        peaks = maximum(peaks, load(scores, start))
    # A query has a lane in each of the four rows.
    peaks = maximum(peaks, swapped(peaks, 16))
    peaks = maximum(peaks, swapped(peaks, 32))
    for start in range(0, scores.size, LANES):
        weights = exp(load(scores, start) - peaks)
        store(scores, start, weights)
        sums += weights
    sums += swapped(sums, 16)
    sums += swapped(sums, 32)
    fade = exp(load(state, _PEAK * LANES) - peaks)
    store(state, _PEAK * LANES, peaks)
    store(state, _TOTAL * LANES, load(state, _TOTAL * LANES) * fade + sums)
    store(state, _FADE * LANES, fade)


@kernel
def _mix(weights: Any, values: Any, state: Any, results: Any) -> None:
    """Brings each query's weighted sum of the values up to date."""
    width = values.shape[1]
    for column in range(0, width, LANES):
        for query in range(len(results)):
            sums = load(results, query * width + column) * state[_FADE, query]
            for key in range(len(weights)):
                sums += weights[key, query] * load(values, key * width + column)
            store(results, query * width + column, sums)


@kernel
def _merge(results: Any, states: Any, views: Any, mixed: Any, softmax: Any) -> None:
    """Adds each query's weighted sum to what an earlier pass gave it, and divides by the total of both."""
    _, heads, width = mixed.shape
    for query in range(len(views)):
        (tile, lane), place, head = divmod(query, TILE), views[query, 0], views[query, 1]
        peak, total = states[tile, _PEAK, lane], states[tile, _TOTAL, lane]
        before = softmax[place, head, 1] * math.exp(softmax[place, head, 0] - peak)
        softmax[place, head, 0], softmax[place, head, 1] = peak, total
        for column in range(0, width, LANES):
            at = (place * heads + head) * width + column
            store(mixed, at, (load(mixed, at) * before + load(results, query * width + column)) * (1 / total))


@kernel
def _tanh(number: Any) -> Any:
    positive = maximum(number, 0)
    up, down = exp(2 * (number - positive)), exp(-2 * positive)
    return (up - down) / (up + down)
