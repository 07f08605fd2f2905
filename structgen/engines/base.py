"""What a run needs from an engine."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, Literal, NamedTuple, Self

# Called with a line for the user and, where known, the share that is done.
Progress = Callable[[str, float | None], None]


class Prompt(NamedTuple):
    """`turns` are the (role, text) messages before the row's own, or None to use no chat template.

    `parts` is the row's message: template text at even places, cells at odd ones. All rows of a run share `turns`
    and `parts[0]`. Control tokens may act only in the template text of a prompt with no chat template.
    """

    turns: tuple[tuple[str, str], ...] | None
    parts: tuple[str, ...]

    @property
    def text(self) -> str:
        return "".join(self.parts)

    @property
    def transcript(self) -> str:
        """Every message under its role, for people to read."""
        if self.turns is None:
            return self.text
        return "\n\n".join(f"[{role}]\n{text}" for role, text in (*self.turns, ("user", self.text)))


class Grammar(NamedTuple):
    """Two spellings of one regex: `regex` is fast in xgrammar, `compact` in llguidance."""

    regex: str
    compact: str


class Request(NamedTuple):
    """`sampling` is checked and complete, has SGLang's keys and no `regex`; `stop` is a tuple of strings."""

    prompt: Prompt
    sampling: dict[str, Any]
    grammar: Grammar | None = None
    logprobs: bool = True


class Answer(NamedTuple):
    """`finish` is "end", "length" (out of tokens or context) or "stop" (a stop string, which `text` leaves out).

    `tokens` holds each token's length in UTF-8 bytes and its log-probability after the mask, at temperature 1.
    It is None where the engine cannot give that.
    """

    text: str
    finish: Literal["end", "length", "stop"]
    tokens: Sequence[tuple[int, float]] | None = None


class Engine(ABC):
    """A loaded model that several runs may use at once, from any thread."""

    name: str  # "local", "sglang" or "server"
    model: str  # as shown to the user
    identity: str  # changes whenever the same request could get another greedy answer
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

    @abstractmethod
    def close(self) -> None:
        """Fail what is pending and free the model. Safe to call twice."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
