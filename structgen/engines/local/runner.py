"""What the scheduler needs from a model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, NamedTuple

from structgen.engines.local.sampler import Draw, Drawn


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


Piece = tuple[Stream, int]  # a stream, and how many of its pending tokens go into a step


class Read(NamedTuple):
    """A choice of the token that follows a stream's first so many."""

    stream: Stream
    length: int
    draw: Draw


def places_of(pieces: list[Piece], reads: list[Read]) -> list[int]:
    """Where the token before each choice is, with the pieces laid end to end."""
    starts = accumulate((count for _, count in pieces), initial=0)
    shifts = {stream: start - stream.fed for (stream, _), start in zip(pieces, starts, strict=False)}
    return [shifts[read.stream] + read.length - 1 for read in reads]


class Runner(ABC):
    max_rows: int
    step_tokens: int  # the most that one step takes
    spare_tokens = 0  # a step with fewer takes about as long, so drafts may fill it up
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
    def run(self, pieces: list[Piece], reads: list[Read]) -> list[Drawn]:
        """Feed these tokens to the model, and make the choices, each of which follows one of them."""

    @abstractmethod
    def rewind(self, stream: Stream, length: int) -> None:
        """Forget what was fed after so many tokens, or more."""

    def release(self, stream: Stream) -> None:
        """Forget what was fed. The stream can be fed again from its start."""
        self.rewind(stream, 0)

    def revise(self, stream: Stream, start: int, ids: list[int]) -> None:
        """Replace a stream's tokens from `start`. What was fed and still holds is kept, except for the last token."""
        kept = min(stream.fed, start + len(ids) - 1)
        while kept > start and stream.ids[start:kept] != ids[: kept - start]:
            kept -= 1
        stream.ids[start:] = ids
        if kept < stream.fed:
            self.rewind(stream, kept)
