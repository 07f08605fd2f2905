"""Attention for many rows packed into one sequence, in the same few operations however many they are.

The tokens of a block meet all the keys that any of them sees, and a mask hides other rows' keys. That wastes
arithmetic, of which a GPU has plenty. A step has one block, or two where that wastes much less: one for the rows that
read a prompt, and one for those that write.
"""

from itertools import accumulate
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from structgen.engines.local.cache import Cache
from structgen.engines.local.gpu.transfer import Arrays
from structgen.engines.local.runner import Piece, Stream
from structgen.engines.local.step import Scoring, Step

# A second block must save this many pairs of a query and a key.
_BLOCK_PAIRS = 500_000
# CUDA's kernel copies a mask whose width is not a multiple of this.
_WIDTH_UNIT = 16
_NOBODY, _NO_PREFIX = -1, -2


class _Block(NamedTuple):
    slots: Tensor  # [keys]
    distances: Tensor  # [queries, keys]: how far each key lies before each query; negative if it is hidden
    masks: dict[int | None, Tensor]  # by window, kept for the next layers

    def mask(self, window: int | None, dtype: torch.dtype) -> Tensor:
        if window not in self.masks:
            hidden = (self.distances < 0) | (self.distances >= window) if window else self.distances < 0
            self.masks[window] = torch.zeros_like(hidden, dtype=dtype).masked_fill_(hidden, -torch.inf)
        return self.masks[window]


class GpuStep(Step):
    """The longest pieces should come first. Upload `arrays`, and `receive` them before the model runs."""

    def __init__(self, pieces: list[Piece], cache: Cache, size: int) -> None:
        super().__init__(pieces, cache, size)
        owners = {stream: number for number, stream in enumerate(_seen(pieces))}
        pairs = [(owners[stream], owners[stream.prefix] if stream.prefix else _NO_PREFIX) for stream, _ in pieces]
        readers = np.repeat(np.array(pairs), [count for _, count in pieces], axis=0).T
        self.arrays: Arrays = {"queries": np.vstack([self.slots.numpy(), self.positions.numpy(), readers], dtype="i4")}
        split = _best_split(pieces)
        groups = [group for group in (pieces[:split], pieces[split:]) if group]
        self._sizes = [sum(count for _, count in group) for group in groups]
        for number, group in enumerate(groups):
            self.arrays[f"keys {number}"] = _keys(_seen(group), owners)

    def receive(self, tensors: dict[str, Tensor]) -> None:
        self.slots, self.positions = tensors["queries"][:2].long()
        self._blocks = []
        for number, queries in enumerate(tensors["queries"][1:, :, None].split(self._sizes, dim=1)):
            (positions, own, prefix), (slots, key_positions, owners) = queries, tensors[f"keys {number}"]
            distances = (positions - key_positions).masked_fill_((owners != own) & (owners != prefix), -1)
            self._blocks.append(_Block(slots.long(), distances, {}))

    def write(self, module: nn.Module, entries: Tensor) -> None:
        # No mask hides a NaN, so one row's overflow would spoil every other row. `spoil` fails that row alone.
        super().write(module, entries.nan_to_num_())

    def spoil(self, body: nn.Module, states: Tensor) -> Tensor:
        """The last states, with NaN for each token that sees one that overflowed, in this step or an earlier one."""
        self.cache.write(body, self.slots, ~states.isfinite().all(-1, keepdim=True))
        overflowed = self.cache.layer(body)[:, 0] > 0
        seen = [((block.distances >= 0) & overflowed[block.slots]).any(-1, keepdim=True) for block in self._blocks]
        return states.masked_fill(torch.cat(seen), torch.nan)

    def attend(self, module: nn.Module, queries: Tensor, scoring: Scoring) -> Tensor:
        layer, size = self.cache.layer(module), queries.shape[2]
        # [key heads, the heads that share each, tokens, size]
        asked = queries.unflatten(1, (layer.shape[1], -1)).permute(1, 2, 0, 3)
        results = []
        for block, part in zip(self._blocks, asked.split(self._sizes, dim=2), strict=True):
            entries = layer.index_select(0, block.slots).expand(asked.shape[1], -1, -1, -1).permute(2, 0, 1, 3)
            keys, values = entries.split([size, layer.shape[2] - size], dim=-1)
            mixed = _attention(part, keys, values, block.mask(scoring.window, queries.dtype), scoring)
            results.append(mixed.permute(2, 0, 1, 3))
        return (torch.cat(results) if len(results) > 1 else results[0]).flatten(1, 2)


def _seen(pieces: list[Piece]) -> list[Stream]:
    return list(dict.fromkeys(seen for stream, _ in pieces for seen in (stream.prefix, stream) if seen))


def _best_split(pieces: list[Piece]) -> int:
    """How many pieces go into the first block."""

    def pairs(pieces: list[Piece]) -> list[int]:
        """For the first none, one, two and so on of these."""
        keys: dict[Stream, int] = {}
        widths = []
        for stream, _ in pieces:
            new = {seen: len(seen.slots) for seen in (stream.prefix, stream) if seen and seen not in keys}
            keys |= new
            widths.append(sum(new.values()))
        return [0, *np.multiply(list(accumulate(widths)), list(accumulate(count for _, count in pieces)))]

    costs = np.add(pairs(pieces), pairs(pieces[::-1])[::-1])
    costs[1:-1] += _BLOCK_PAIRS
    return int(costs.argmin())


def _keys(streams: list[Stream], owners: dict[Stream, int]) -> np.ndarray:
    """The slot, the position and the owner of every key of these streams."""
    lengths = np.array([len(stream.slots) for stream in streams])
    slots = np.array([slot for stream in streams for slot in stream.slots])
    shifts = [stream.start for stream in streams] - (lengths.cumsum() - lengths)
    positions = np.arange(len(slots)) + shifts.repeat(lengths)
    keys = np.vstack([slots, positions, np.repeat([owners[stream] for stream in streams], lengths)])
    # Padding repeats a written slot, since any other could hold NaN.
    return np.hstack([keys, np.tile([[slots[0]], [0], [_NOBODY]], -len(slots) % _WIDTH_UNIT)], dtype="i4")


def _attention(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor, scoring: Scoring) -> Tensor:
    scale, _, softcap, sinks = scoring
    if softcap is None and sinks is None:
        return nn.functional.scaled_dot_product_attention(queries, keys, values, mask, scale=scale)
    # With the heads of a group as more queries, no key is copied for each.
    scores = ((queries * scale).flatten(1, 2) @ keys[:, 0].mT).float().unflatten(1, queries.shape[1:3])
    if softcap is not None:
        scores.div_(softcap).tanh_().mul_(softcap)
    weights = scores.add_(mask).softmax(-1).to(values.dtype)
    mixed = (weights.flatten(1, 2) @ values[:, 0]).unflatten(1, queries.shape[1:3])
    if sinks is not None:
        mixed *= torch.sigmoid(scores.logsumexp(-1, keepdim=True) - sinks.view(len(keys), -1, 1, 1))
    return mixed
