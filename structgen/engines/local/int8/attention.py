"""Attention for many rows packed into one sequence, read straight from a bfloat16 cache.

It computes what `local.attention` does, without the copies and the padding that torch's operations need.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from structgen.engines.local.cache import Cache
from structgen.engines.local.int8.jit import kernel, parallel
from structgen.engines.local.int8.lanes import LANES, exp, fill, highest, load, maximum, store, total
from structgen.engines.local.runner import Piece, Stream
from structgen.engines.local.step import Scoring, Step

# A task converts its keys to float32 once for this many tokens.
_BLOCK_TOKENS = 96
# From this many queries, it pays to lay the keys out with one in each lane.
_MANY = 12
_HIDDEN = -1e30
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
        mixed = np.zeros((tokens, heads, entries.shape[2] - size), np.float32)
        # The log of each softmax's denominator so far, by which its parts are merged.
        sinks = _HIDDEN if scoring.sinks is None else scoring.sinks.numpy(force=True)
        totals = np.full((tokens, heads), sinks, np.float32)
        options = (float(scoring.scale), scoring.window or _NO_WINDOW, float(scoring.softcap or 0))
        for blocks, places, slots in self._passes:
            tasks = len(blocks) * entries.shape[1]
            _attend(tasks, blocks, places, slots, self.positions.numpy(), asked, entries, options, mixed, totals)
        return torch.from_numpy(mixed)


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
    totals: Any,
) -> None:
    """Merges what a block's tokens see of one key head into `mixed` and `totals`."""
    scale, window, softcap = options
    block, key_head = divmod(task, entries.shape[1])
    first_place, tokens, first_slot, key_count, start = blocks[block]
    size, value_size, group = queries.shape[2], mixed.shape[2], queries.shape[1] // entries.shape[1]

    # The heads that share a key head are more queries of it. Each has its place, its head and the keys that it sees.
    asked, views = np.zeros((tokens * group, _padded(size)), np.float32), np.empty((tokens * group, 4), np.intp)
    first, last = key_count, 0
    for query in range(len(asked)):
        place, head = places[first_place + query // group], key_head * group + query % group
        for column in range(size):
            asked[query, column] = queries[place, head, column] * np.float32(scale)
        end = positions[place] + 1 - start
        views[query, 0], views[query, 1] = place, head
        views[query, 2], views[query, 3] = max(0, end - window), min(key_count, end)
        first, last = min(first, views[query, 2]), max(last, views[query, 3])
    if first >= last:
        return

    scores = np.empty((len(asked), _padded(last - first)), np.float32)
    for chunk in range(first, last, LANES):
        keys = _float32(entries, slots, first_slot + chunk, min(LANES, last - chunk), key_head, 0, size)
        _score(asked, keys, scores, chunk - first)

    shares = np.zeros((len(asked), 2), np.float32)  # of what the query had, and of what it gets here
    for query in range(len(asked)):
        place, head, first_seen, last_seen = views[query]
        peak, new = _softmax(scores, query, first_seen - first, last_seen - first, softcap, totals[place, head])
        old = math.exp(totals[place, head] - peak)
        totals[place, head] = peak + math.log(old + new)
        shares[query, 0], shares[query, 1] = old / (old + new), 1 / (old + new)

    results = np.zeros((len(asked), _padded(value_size)), np.float32)
    for chunk in range(first, last, LANES):
        values = _float32(entries, slots, first_slot + chunk, min(LANES, last - chunk), key_head, size, value_size)
        _add_product(scores, chunk - first, values, results, 0)
    for query in range(len(asked)):
        place, head, old, new = views[query, 0], views[query, 1], shares[query, 0], shares[query, 1]
        for column in range(value_size):
            mixed[place, head, column] = old * mixed[place, head, column] + new * results[query, column]


@kernel
def _padded(size: int) -> int:
    return size + -size % LANES


@kernel
def _float32(entries: Any, slots: Any, first: int, count: int, head: int, start: int, size: int) -> Any:
    """The keys or the values in some slots, padded with zeros. A bfloat16 is the upper half of a float32."""
    bits = np.zeros((count, _padded(size)), np.uint32)
    for row in range(count):
        slot = slots[first + row]
        for column in range(size):
            bits[row, column] = np.uint32(entries[slot, head, np.uintp(start + column)]) << np.uint32(16)
    return bits.view(np.float32)


@kernel
def _score(queries: Any, keys: Any, scores: Any, start: int) -> None:
    """Writes `queries @ keys.T` into the scores from column `start`."""
    count, size = queries.shape
    if count < _MANY:
        for query in range(count):
            for key in range(len(keys)):
                products = fill(0)
                for column in range(0, size, LANES):
                    products += load(queries, query * size + column) * load(keys, key * size + column)
                scores[query, start + key] = total(products)
        return
    transposed = np.zeros((size, LANES), np.float32)
    for key in range(len(keys)):
        for column in range(size):
            transposed[column, key] = keys[key, column]
    for query in range(count):
        store(scores, query * scores.shape[1] + start, 0)
    _add_product(queries, 0, transposed, scores, start)


@kernel
def _add_product(left: Any, left_start: int, right: Any, out: Any, out_start: int) -> None:
    """Adds `left @ right` to `out`, each of the two taken from a column of its own."""
    inner, width = right.shape
    for column in range(0, width, LANES):
        for row in range(len(left)):
            place = row * out.shape[1] + out_start + column
            sums = load(out, place)
            for step in range(inner):
                sums += left[row, np.uintp(left_start + step)] * load(right, step * width + column)
            store(out, place, sums)


@kernel
def _softmax(scores: Any, query: int, first: int, last: int, softcap: float, floor: float) -> tuple[float, float]:
    """Turns a query's scores from `first` to `last` into `exp(score - peak)`, and hides the others.

    Gives the peak, which is at least `floor`, and the sum.
    """
    width = scores.shape[1]
    starts = range(query * width, (query + 1) * width, LANES)
    if softcap:
        for start in starts:
            store(scores, start, softcap * _tanh(load(scores, start) / softcap))
    for key in range(min(first, width)):
        scores[query, key] = _HIDDEN
    for key in range(width - last):
        scores[query, np.uintp(last + key)] = _HIDDEN
    peaks, sums = fill(floor), fill(0)
    for start in starts:
        peaks = maximum(peaks, load(scores, start))
    peak = highest(peaks)
    for start in starts:
        weights = exp(load(scores, start) - peak)
        store(scores, start, weights)
        sums += weights
    return peak, total(sums)


@kernel
def _tanh(number: Any) -> Any:
    positive = maximum(number, 0)
    up, down = exp(2 * (number - positive)), exp(-2 * positive)
    return (up - down) / (up + down)
