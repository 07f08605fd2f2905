"""Attention for many rows packed into one sequence.

A token attends to its row's shared prefix and to its row's own tokens. The two are computed apart, the first for all
rows at once against one copy of the prefix, and merged by their log-sum-exp.
"""

from collections import defaultdict
from typing import Any, NamedTuple

import torch
from torch import Tensor

from structgen.engines.local.runner import Stream

# Finite, so that a token whose window has left the prefix gives it a weight of 0 and not NaN.
_HIDDEN = -1e30


class _Span(NamedTuple):
    """A stream's tokens in this step: where they start in the packed sequence, and how many they are."""

    stream: Stream
    offset: int
    length: int


class _Block:
    """Queries [batch, tokens] by place in the packed sequence, against keys [batch, keys] by cache cell."""

    def __init__(self, queries: Tensor, real: Tensor, cells: Tensor, distance: Tensor) -> None:
        self.shape, self.key_count = queries.shape, cells.shape[1]
        self.queries, self.cells = queries.flatten(), cells.flatten()
        self.real = real.flatten().nonzero().squeeze(1)
        self.places = self.queries[self.real]
        self._distance = distance  # from each key on to each query
        self._masks: dict[int | None, Tensor | None] = {}

    def mask(self, window: int | None, groups: int) -> Tensor | None:
        if window not in self._masks:
            hidden = (self._distance < 0) | (self._distance >= window) if window else self._distance < 0
            mask = torch.where(hidden, _HIDDEN, 0.0).repeat_interleave(groups, dim=1)[:, None]
            self._masks[window] = mask if hidden.any() else None
        return self._masks[window]


class Step:
    """Which token sees which, for one forward pass. The streams' cells already include this step's tokens."""

    def __init__(self, pieces: list[tuple[Stream, int]], cache: Tensor, size: int) -> None:
        self.cache = cache
        alike: dict[tuple[int, int], list[_Span]] = defaultdict(list)
        sharing: dict[Stream, list[int]] = defaultdict(list)
        cells: list[int] = []
        positions: list[int] = []
        for stream, count in pieces:
            # Rows of like size share a block, which bounds the padding inside it.
            size_class = ((count - 1).bit_length() + 1) // 2, (len(stream.cells) // 128).bit_length()
            alike[size_class].append(_Span(stream, len(cells), count))
            if stream.prefix:
                sharing[stream.prefix] += range(len(cells), len(cells) + count)
            cells += stream.cells[stream.fed :]
            positions += range(stream.start + stream.fed, stream.start + stream.fed + count)
        self.cells = self._tensor(cells)
        self.positions = self._tensor(positions + [0] * (size - len(positions)))
        self.own = [self._own_block(spans) for spans in alike.values()]
        self.shared = [self._shared_block(prefix, places) for prefix, places in sharing.items()]

    def _own_block(self, spans: list[_Span]) -> _Block:
        offsets, lengths, fed = self._tensor([(span.offset, span.length, span.stream.fed) for span in spans]).T[
            ..., None
        ]
        width = max(len(span.stream.cells) for span in spans)
        # Padding repeats a written cell: an unwritten one could hold NaN, which no mask hides.
        cells = [span.stream.cells + span.stream.cells[:1] * (width - len(span.stream.cells)) for span in spans]
        steps = self._range(max(span.length for span in spans))
        within = torch.minimum(steps, lengths - 1)
        distance = (fed + within)[..., None] - self._range(width)
        return _Block(offsets + within, steps < lengths, self._tensor(cells), distance)

    def _shared_block(self, prefix: Stream, places: list[int]) -> _Block:
        queries = self._tensor([places])
        distance = self.positions[queries][..., None] - self._range(len(prefix.cells))
        return _Block(queries, queries >= 0, self._tensor([prefix.cells]), distance)

    def _tensor(self, values: Any) -> Tensor:
        return torch.tensor(values, device=self.cache.device)

    def _range(self, length: int) -> Tensor:
        return torch.arange(length, device=self.cache.device)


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
    cache = step.cache[module.layer_idx]  # [cells, keys and values, key heads, size]
    key_heads, size = cache.shape[2:]
    fresh = torch.stack([key[0].transpose(0, 1), value[0].transpose(0, 1)], dim=1)
    cache.index_copy_(0, step.cells, fresh[: len(step.cells)])
    queries = query[0].transpose(0, 1).unflatten(1, (key_heads, -1))  # [tokens, key heads, groups, size]
    groups = queries.shape[2]

    def over(block: _Block) -> tuple[Tensor, Tensor]:
        batch, length = block.shape
        # The heads that share a key head are laid along the tokens, so that keys need no copy for each.
        asked = queries.index_select(0, block.queries).view(batch, length, key_heads, groups, size).transpose(1, 2)
        asked = asked.to(torch.float32, memory_format=torch.contiguous_format).flatten(2, 3)
        seen = cache.index_select(0, block.cells).float().view(batch, block.key_count, 2, key_heads, size)
        keys, values = seen.permute(2, 0, 3, 1, 4)
        results = _attention(asked, keys, values, block.mask(sliding_window, groups), scaling, softcap)
        mixed, total = (part.unflatten(2, (length, groups)).transpose(1, 2).flatten(0, 1) for part in results)
        return mixed.index_select(0, block.real), total.index_select(0, block.real)

    output = queries.new_zeros(queries.shape, dtype=torch.float32)
    totals = output.new_empty(output.shape[:-1])
    for block in step.own:
        mixed, total = over(block)
        output.index_copy_(0, block.places, mixed)
        totals.index_copy_(0, block.places, total)
    for block in step.shared:
        mixed, total = over(block)
        own_share = torch.sigmoid(totals.index_select(0, block.places) - total)[..., None]
        output.index_copy_(0, block.places, mixed.lerp_(output.index_select(0, block.places), own_share))
    return output.flatten(1, 2)[None].to(query.dtype), None


def _attention(
    queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, scale: float, softcap: float | None
) -> tuple[Tensor, Tensor]:
    """The mixed values, and the log-sum-exp of the scores."""
    if queries.is_cpu and softcap is None:
        flash = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
        return flash(queries, keys, values, attn_mask=mask, scale=scale)
    scores = queries @ keys.transpose(-1, -2) * scale
    if softcap is not None:
        scores = torch.tanh(scores / softcap) * softcap
    if mask is not None:
        scores += mask
    return scores.softmax(-1) @ values, scores.logsumexp(-1)
