"""Attention for many rows packed into one sequence, by torch's operations on the CPU.

A token attends to its row's shared prefix and to its row's own tokens. The two parts are computed apart and then
merged, so that all the rows of a prefix meet one copy of its keys in one product. All indexing is worked out once per
step, so that a layer only gathers, multiplies and gathers back.
"""

from collections import defaultdict
from typing import NamedTuple

import torch
from torch import Tensor, nn

from structgen.engines.local.cache import Cache
from structgen.engines.local.runner import Piece, Stream
from structgen.engines.local.step import Scoring, Step

# oneDNN builds and keeps a kernel for each shape, so rows' lengths are rounded up to a multiple of this.
_WIDTH_UNIT = 16
# Rows share a block while padding adds at most this many queries to it. A block of their own costs about as much.
_PADDING = 16
# A block's keys and values are copied out of the cache. Up to this many, the copy stays in the processor's cache.
_BLOCK_SLOTS = 1024


class _Span(NamedTuple):
    """A stream's tokens in this step: where they start in the packed sequence, and how many they are."""

    stream: Stream
    offset: int
    length: int


class _Block(NamedTuple):
    """Rows of queries and the keys that they may see, padded to the same size."""

    queries: Tensor  # [rows, queries]: places in the packed sequence
    slots: Tensor  # [rows, keys]: places in the cache
    positions: Tensor  # [rows, queries]: counted from the row's first key
    causal: bool  # whether some keys come after some queries
    masks: dict[tuple[int | None, int], Tensor]  # kept for the next layers

    def mask(self, window: int | None, groups: int, dtype: torch.dtype) -> Tensor | None:
        """What to add to the scores, with each query repeated for the `groups` heads that share a key head."""
        if not (window or self.causal):
            return None
        if (window, groups) not in self.masks:
            positions = self.positions.repeat_interleave(groups, dim=1)[:, None, :, None]
            distance = positions - torch.arange(self.slots.shape[1])
            hidden = (distance < 0) | (distance >= window) if window else distance < 0
            # A window can hide the whole prefix, which with -inf would give NaN.
            self.masks[window, groups] = hidden.to(dtype) * (torch.finfo(dtype).min / 2)
        return self.masks[window, groups]


class TorchStep(Step):
    def __init__(self, pieces: list[Piece], cache: Cache, size: int) -> None:
        super().__init__(pieces, cache, size)
        by_width: dict[int, list[_Span]] = defaultdict(list)
        for stream, places in self.own.items():
            by_width[(len(stream.slots) // 128).bit_length()].append(_Span(stream, places[0], len(places)))
        self._own_blocks = [self._own_block(group) for spans in by_width.values() for group in _by_length(spans)]
        self._prefix_blocks = [self._prefix_block(prefix, places) for prefix, places in self.shared.items()]
        queries = torch.cat([block.queries.flatten() for block in self._own_blocks])
        # Where each token is among the results of the own blocks.
        self._sources = queries.new_zeros(size).index_put_((queries,), torch.tensor(range(len(queries))))

    def attend(self, module: nn.Module, queries: Tensor, scoring: Scoring) -> Tensor:
        own = [self._within(block, module, queries, scoring) for block in self._own_blocks]
        mixed, total = (torch.cat(parts).index_select(0, self._sources) for parts in zip(*own, strict=True))
        for block in self._prefix_blocks:
            places = block.queries[0]
            shared, shared_total = self._within(block, module, queries, scoring)
            own_total = total.index_select(0, places)
            share = torch.sigmoid(shared_total - own_total).to(mixed.dtype)
            mixed.index_copy_(0, places, mixed.index_select(0, places).lerp_(shared, share))
            if scoring.sinks is not None:
                total.index_copy_(0, places, torch.logaddexp(own_total, shared_total))
        if scoring.sinks is not None:
            mixed *= torch.sigmoid(total - scoring.sinks[:, None])
        return mixed

    def _within(self, block: _Block, module: nn.Module, queries: Tensor, scoring: Scoring) -> tuple[Tensor, Tensor]:
        """[queries, heads, size], and the log of each softmax's denominator, by which parts are merged."""
        # The products are faster with each head's keys side by side, which for a prefix is worth a copy of its own.
        entries = self.cache.read(module, block.slots).transpose(1, 2)
        entries = entries.to(queries.dtype, memory_format=torch.contiguous_format, copy=not block.causal)
        groups, size = queries.shape[1] // entries.shape[1], queries.shape[2]
        # The heads that share a key head become more queries of it, so that no key is copied per head.
        asked = queries.index_select(0, block.queries.flatten()).view(*block.queries.shape, -1, groups, size)
        asked = asked.transpose(1, 2).contiguous().flatten(2, 3)
        mask = block.mask(scoring.window, groups, queries.dtype)
        parts = _attention(asked, entries[..., :size], entries[..., size:], mask, scoring.scale, scoring.softcap)
        mixed, total = (part.unflatten(2, (-1, groups)).transpose(1, 2).flatten(2, 3).flatten(0, 1) for part in parts)
        return mixed, total

    def _own_block(self, spans: list[_Span]) -> _Block:
        offsets, lengths, fed = torch.tensor([(one.offset, one.length, one.stream.fed) for one in spans]).T[..., None]
        rows = [span.stream.slots for span in spans]
        width = -(-max(map(len, rows)) // _WIDTH_UNIT) * _WIDTH_UNIT
        # Padding repeats a row's last query and first slot: an unwritten slot could hold NaN, which no mask hides.
        slots = torch.tensor([row + row[:1] * (width - len(row)) for row in rows])
        within = torch.minimum(torch.tensor(range(spans[0].length)), lengths - 1)
        return _Block(offsets + within, slots, fed + within, causal=True, masks={})

    def _prefix_block(self, prefix: Stream, places: list[int]) -> _Block:
        queries = torch.tensor([places])
        return _Block(queries, torch.tensor([prefix.slots]), self.positions[queries], causal=False, masks={})


def _by_length(spans: list[_Span]) -> list[list[_Span]]:
    """Groups of spans of about the same length, each with its longest first."""
    groups: list[list[_Span]] = []
    padding = slots = 0
    for span in sorted(spans, key=lambda span: -span.length):
        padding += groups[-1][0].length - span.length if groups else 0
        slots += len(span.stream.slots)
        if groups and padding <= _PADDING and slots <= _BLOCK_SLOTS:
            groups[-1].append(span)
        else:
            groups.append([span])
            padding, slots = 0, len(span.stream.slots)
    return groups


def _attention(
    queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, scale: float, softcap: float | None
) -> tuple[Tensor, Tensor]:
    if softcap is None and keys.shape == values.shape:
        # The kernel behind scaled_dot_product_attention, which itself does not return the denominators.
        kernel = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
        mixed, total = kernel(queries, keys, values, attn_mask=mask, scale=scale)
        return mixed, total[..., None]
    scores = ((queries * scale) @ keys.mT).float()
    if softcap is not None:
        scores = torch.tanh(scores / softcap) * softcap
    if mask is not None:
        scores += mask
    return scores.softmax(-1).to(values.dtype) @ values, scores.logsumexp(-1, keepdim=True)
