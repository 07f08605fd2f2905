"""What a run needs from an engine."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from itertools import takewhile
from typing import TYPE_CHECKING, Literal, NamedTuple, Self

from structgen.sampling import Sampling

if TYPE_CHECKING:
    from structgen.compiler.grammar import Grammar

# Called with a line for the user and, where known, the share that is done.
Progress = Callable[[str, float | None], None]


Turn = tuple[str, str]  # a chat message: its role and its text


class Cell(str):
    """A part of a prompt that comes from the user's data. Control tokens in it are always plain text."""


class Prompt(NamedTuple):
    """What the model reads for one row, in this order:

    - `turns`: the messages that every row of a run shares, or None to use no chat template.
    - `examples`: messages chosen for this row alone.
    - `parts`: the row's own message, as template text and `Cell`s.

    Control tokens may act only in the template text of a prompt with no chat template.
    """

    turns: tuple[Turn, ...] | None
    parts: tuple[str, ...]
    examples: tuple[Turn, ...] = ()

    @property
    def text(self) -> str:
        return "".join(self.parts)

    @property
    def messages(self) -> tuple[Turn, ...]:
        return (*(self.turns or ()), *self.examples, ("user", self.text))

    def shared(self, rest: str) -> "Prompt":
        """The start that every row of the run has in common, with `rest` in place of all that follows."""
        lead = () if self.examples else takewhile(lambda part: not isinstance(part, Cell), self.parts)
        return Prompt(self.turns, (*lead, Cell(rest)))

    @property
    def transcript(self) -> str:
        """Every message under its role, for people to read."""
        if self.turns is None:
            return self.text
        return "\n\n".join(f"[{role}]\n{text}" for role, text in self.messages)


class Request(NamedTuple):
    """An engine ignores `sampling.regex`, which has already become `grammar`."""

    prompt: Prompt
    sampling: Sampling
    grammar: "Grammar | None" = None
    logprobs: bool = True


class Answer(NamedTuple):
    """`finish` is "end", "length" (out of tokens or context) or "stop" (a stop string, which `text` leaves out).

    `tokens` holds each token's length in UTF-8 bytes and its log-probability after the mask, at temperature 1.
    It is None where the engine cannot give that, and one token's log-probability is NaN where only that is unknown.
    """

    text: str
    finish: Literal["end", "length", "stop"]
    tokens: Sequence[tuple[int, float]] | None = None


class Engine(ABC):
    """A loaded model that several runs may use at once, from any thread."""

    name: str  # "local", "sglang" or "server"
    model: str  # as shown to the user
    identity: str  # changes whenever the same request could get another greedy answer
    identity_v1: str = ""  # the identity as a store of version 1 holds it, so that its runs resume
    device: str = ""  # where the model runs, as shown to the user; empty if unknown
    precision: str = ""  # the built-in engine's STRUCTGEN_DTYPE, with "auto" resolved
    remote: bool = False  # whether rows leave this machine
    window: int  # requests that one run keeps in flight
    reason: str = ""  # why this engine and model were chosen
    failure: str | None = None  # set once the engine has died or been closed

    @abstractmethod
    def submit(self, request: Request) -> Future[Answer]:
        """Queue a request without blocking. Cancelling the future aborts it, also while it is being answered.

        The future raises RowError for a fault of this request alone and EngineError when no request can succeed.
        """

    def preview(self, prompt: Prompt) -> str:
        """The text that the model reads, as far as this engine can tell."""
        return prompt.transcript

    def notes(self, request: Request) -> list[str]:
        """What the user should know of a run of such requests here. Raises InputError if it cannot be served."""
        return []

    def tokens_left(self, prompt: Prompt) -> int | None:
        """How many more tokens the model could take after this prompt, negative if it is too long. None if unknown."""
        return None

    def refresh(self) -> None:  # noqa: B027
        """Set `failure` if the engine has died or now serves another model. Never raises; may wait a few seconds."""

    @abstractmethod
    def close(self) -> None:
        """Fail what is pending and free the model. Safe to call twice."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
