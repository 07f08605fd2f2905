"""One forward pass of many rows packed into one sequence, as the model's attention layers see it."""

from abc import ABC, abstractmethod
from collections import defaultdict
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from structgen.engines.local.cache import Cache
from structgen.engines.local.runner import Piece, Stream


class Scoring(NamedTuple):
    """How a layer scores keys."""

    scale: float
    window: int | None
    softcap: float | None
    sinks: Tensor | None  # for each head, the score of one more key whose value is zero


class Step(ABC):
    """Which token sees which. The streams' slots already include this step's tokens."""

    def __init__(self, pieces: list[Piece], cache: Cache, size: int) -> None:
        self.cache = cache
        # The places in the packed sequence of each stream's tokens, and of the tokens that follow each prefix.
        self.own: dict[Stream, list[int]] = {}
        self.shared: dict[Stream, list[int]] = defaultdict(list)
        slots: list[int] = []
        positions: list[int] = []
        for stream, count in pieces:
            self.own[stream] = list(range(len(slots), len(slots) + count))
            if stream.prefix:
                self.shared[stream.prefix] += self.own[stream]
            slots += stream.slots[stream.fed :]
            positions += range(stream.start + stream.fed, stream.start + stream.fed + count)
        self.slots = torch.tensor(slots)
        self.positions = torch.tensor(positions + [0] * (size - len(positions)))

    def write(self, module: nn.Module, entries: Tensor) -> None:
        """Keep a layer's keys and values, as [tokens, key heads, key size + value size]."""
        self.cache.write(module, self.slots, entries)

    @abstractmethod
    def attend(self, module: nn.Module, queries: Tensor, scoring: Scoring) -> Tensor:
        """Takes and returns [tokens, heads, size]. The layer's keys and values are in the cache."""


def attend(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    step: Step,
    scaling: float,
    sliding_window: int | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    **unused: Any,
) -> tuple[Tensor, None]:
    """For transformers' AttentionInterface: takes [1, heads, tokens, size] and returns [1, tokens, heads, size]."""
    step.write(module, torch.cat([key, value], dim=-1)[0].transpose(0, 1))
    return step.attend(module, query[0].transpose(0, 1), Scoring(scaling, sliding_window, softcap, s_aux))[None], None
