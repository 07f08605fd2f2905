"""What the scheduler needs from a model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray


@dataclass(eq=False)
class Stream:
    """Tokens that follow those of `prefix`. The first `fed` have been through the model."""

    ids: list[int]
    prefix: "Stream | None" = None
    fed: int = 0
    slots: list[int] = field(default_factory=list)  # The packed runner's cache slot for each fed token.
    cache: Any = None  # The plain runner's state, as the model returned it.

    @property
    def pending(self) -> int:
        return len(self.ids) - self.fed

    @property
    def start(self) -> int:
        return len(self.prefix.ids) if self.prefix else 0


class Runner(ABC):
    max_rows: int
    step_tokens: int  # the most that one step takes
    shares_prefixes: bool
    notes: tuple[str, ...] = ()  # for the user, before a run

    def __init__(self, network: Any, capacity: int) -> None:
        self.network = network
        self.capacity = min(capacity, 1 << 20)  # tokens that the cache holds
        config = network.config.get_text_config()
        self.context = getattr(config, "max_position_embeddings", None) or self.capacity
        rope = getattr(config, "rope_parameters", None) or {}
        if rope.get("rope_type") == "longrope":
            # Past this length the rotation changes for every token of a step, and with it what the cache means.
            self.context = rope.get("original_max_position_embeddings") or self.context

    @abstractmethod
    def feed(self, pieces: list[tuple[Stream, int]]) -> torch.Tensor:
        """Run each stream's next so many tokens. Returns a state for the last of each, for `logits`."""

    @abstractmethod
    def logits(self, states: torch.Tensor, allowed: list[NDArray[np.intp]]) -> list[NDArray[np.float32]]:
        """For each state, the logits of its allowed tokens."""

    def release(self, stream: Stream) -> None:
        """Forget what was fed. The stream can be fed again from its start."""
        stream.fed, stream.slots, stream.cache = 0, [], None
