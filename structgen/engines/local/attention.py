"""Attention for many rows packed into one sequence.

A token attends to its row's shared prefix and to its row's own tokens. The scores against the prefix come from one
matrix product for many rows, against one copy of its keys. All indexing is worked out once per step, so that a layer
only gathers, multiplies and gathers back.
"""

from collections import defaultdict
from typing import Any, NamedTuple

import torch
from torch import Tensor

from structgen.engines.local.runner import Stream

# oneDNN builds and keeps a kernel for each shape, so rows' lengths are rounded up to a multiple of this.
_WIDTH_UNIT = 16
# Rows share a block while padding adds at most this many tokens to it. A block of their own costs about as much.
_PADDING = 16


class _Span(NamedTuple):
    """A stream's tokens in this step: where they start in the packed sequence, and how many they are."""

    stream: Stream
    offset: int
    length: int


class _Block:
    """Rows with the same prefix, padded to the same size.

    Queries are laid out as [key heads, rows, tokens, heads that share the key head], so that no key is copied per head.
    """

    def __init__(self, step: "Step", spans: list[_Span]) -> None:
        self._step = step
        self.rows = len(spans)
        offsets, lengths, fed = step.tensor([(span.offset, span.length, span.stream.fed) for span in spans]).T[
            ..., None
        ]
        width = -(-max(len(span.stream.cells) for span in spans) // _WIDTH_UNIT) * _WIDTH_UNIT
        # Padding repeats a row's last query and first cell: an unwritten cell could hold NaN, which no mask hides.
        cells = [span.stream.cells + span.stream.cells[:1] * (width - len(span.stream.cells)) for span in spans]
        within = torch.minimum(step.range(max(span.length for span in spans)), lengths - 1)
        heads = step.range(step.key_heads * step.groups).view(-1, 1, 1, step.groups)
        self.queries = ((offsets + within)[..., None] * heads.numel() + heads).flatten()
        self.own = step.entries(cells)
        self.prefix = spans[0].stream.prefix
        self._positions = (fed + within).repeat_interleave(step.groups, dim=1)[..., None]
        self._width = width
        self._masks: dict[int | None, Tensor] = {}

    def mask(self, window: int | None) -> Tensor:
        """What to add to the last columns of the scores. Without a window, the prefix needs no mask."""
        if window not in self._masks:
            first = -len(self.prefix.cells) if window and self.prefix else 0
            distance = self._positions - first - self._step.range(self._width - first)
            hidden = (distance < 0) | (distance >= window) if window else distance < 0
            self._masks[window] = torch.where(hidden, -torch.inf, 0.0).to(self._step.cache.dtype)
        return self._masks[window]


class Step:
    """Which token sees which, for one forward pass. The streams' cells already include this step's tokens."""

    def __init__(self, pieces: list[tuple[Stream, int]], cache: Tensor, size: int, heads: int) -> None:
        self.cache = cache  # [layers, cells, keys and values, key heads, head size]
        self.key_heads = cache.shape[3]
        self.groups = heads // self.key_heads
        alike: dict[tuple[Stream | None, int], list[_Span]] = defaultdict(list)
        cells: list[int] = []
        positions: list[int] = []
        for stream, count in pieces:
            alike[stream.prefix, (len(stream.cells) // 128).bit_length()].append(_Span(stream, len(cells), count))
            cells += stream.cells[stream.fed :]
            positions += range(stream.start + stream.fed, stream.start + stream.fed + count)
        self.cells = self.tensor(cells)
        self.positions = self.tensor(positions + [0] * (size - len(positions)))
        self.prefixes = {prefix: self.entries([prefix.cells]) for prefix, _ in alike if prefix}
        self.blocks = [_Block(self, group) for spans in alike.values() for group in _by_length(spans)]
        queries = torch.cat([block.queries for block in self.blocks])
        # Where each token's heads are among the blocks' results.
        self.sources = queries.new_zeros(size * heads).index_put_((queries,), self.range(len(queries)))

    def entries(self, cells: list[list[int]]) -> Tensor:
        """The lines of a layer's cache that make [keys and values, key heads, rows, cells]."""
        return (self.tensor(cells) * 2 * self.key_heads + self.range(2 * self.key_heads).view(-1, 1, 1)).flatten()

    def range(self, length: int) -> Tensor:
        return torch.arange(length, device=self.cache.device)

    def tensor(self, values: Any) -> Tensor:
        return torch.tensor(values, device=self.cache.device)


def _by_length(spans: list[_Span]) -> list[list[_Span]]:
    groups: list[list[_Span]] = []
    padding = 0
    for span in sorted(spans, key=lambda span: -span.length):
        if groups and (padding := padding + groups[-1][0].length - span.length) <= _PADDING:
            groups[-1].append(span)
        else:
            groups.append([span])
            padding = 0
    return groups


def attend(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    step: Step,
    scaling: float,
    sliding_window: int | None = None,
    softcap: float | None = None,
    **unused: Any,
) -> tuple[Tensor, None]:
    """For transformers' AttentionInterface: takes [1, heads, tokens, size] and returns [1, tokens, heads, size]."""
    _, heads, tokens, size = query.shape
    cache, key_heads = step.cache[module.layer_idx], step.key_heads
    fresh = torch.stack([key[0].transpose(0, 1), value[0].transpose(0, 1)], dim=1)
    cache.index_copy_(0, step.cells, fresh[: len(step.cells)])
    lines, queries = cache.view(-1, size), (query[0].transpose(0, 1) * scaling).reshape(-1, size)
    prefixes = {one: lines.index_select(0, at).view(2, key_heads, -1, size) for one, at in step.prefixes.items()}
    results = []
    for block in step.blocks:
        asked = queries.index_select(0, block.queries).view(key_heads, block.rows, -1, size)
        keys, values = lines.index_select(0, block.own).view(2, key_heads, block.rows, -1, size)
        scores = asked @ keys.mT
        if block.prefix:
            shared_keys, shared_values = prefixes[block.prefix]
            scores = torch.cat([(asked.flatten(1, 2) @ shared_keys.mT).unflatten(1, asked.shape[1:3]), scores], dim=-1)
        if softcap is not None:
            scores = torch.tanh(scores / softcap) * softcap
        mask = block.mask(sliding_window)
        scores[..., -mask.shape[-1] :] += mask
        weights, width = scores.softmax(-1), keys.shape[2]
        mixed = (weights[..., -width:] @ values).flatten(1, 2)
        if block.prefix:
            mixed.baddbmm_(weights[..., :-width].flatten(1, 2), shared_values)
        results.append(mixed.view(-1, size))
    return torch.cat(results).index_select(0, step.sources).view(1, tokens, heads, size), None
