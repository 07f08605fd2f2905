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
    cells: list[int] = field(default_factory=list)  # The packed runner's cache cell for each fed token.
    cache: Any = None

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

    def __init__(self, network: Any, cache_bytes: int) -> None:
        self.network = network
        config = network.config.get_text_config()
        self.heads = heads = getattr(config, "num_attention_heads", None) or 1
        self.layers = getattr(config, "num_hidden_layers", None) or 1
        self.key_heads = getattr(config, "num_key_value_heads", None) or heads
        self.head_size = getattr(config, "head_dim", None) or getattr(config, "hidden_size", 1024) // heads
        token_bytes = 2 * self.layers * self.key_heads * self.head_size * network.dtype.itemsize
        self.capacity = min(cache_bytes // token_bytes, 1 << 20)  # tokens that the cache holds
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
        stream.fed, stream.cells, stream.cache = 0, [], None
