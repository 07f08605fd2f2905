"""The rows of one run, and its share of the engine when several runs use it at once."""

from collections import deque
from collections.abc import Hashable
from concurrent.futures import Future
from typing import NamedTuple

from structgen.engines.base import Answer, Request
from structgen.engines.local.runner import Stream
from structgen.engines.local.writer import Writer

# A run starts with so few rows, which then finish early. It widens once its first row is done, or after so many steps.
FIRST_WAVE, _FIRST_WAVE_STEPS = 8, 32
# Beside other callers, one caller's regexes may take this share of the time that the model takes.
_GRAMMAR_SHARE = 0.05
# In seconds: the time past that share at which a caller yields, and the most that is held against it.
_DEBT_ALLOWED, _MOST_DEBT = 0.05, 1.0


class Row(NamedTuple):
    future: Future[Answer]
    stream: Stream
    writer: Writer
    prompt_length: int  # of the stream's tokens, which the writer's follow


def caller_key(request: Request) -> Hashable:
    """A request does not name its run, but the rows of a run have the same opening and settings."""
    return request.prompt.shared(""), request.sampling.regex


class Caller:
    def __init__(self, first: Future[Answer]) -> None:
        self.waiting: deque[tuple[Request, Future[Answer]]] = deque()
        self.ready: deque[Row] = deque()  # tokenised, with nothing in the cache
        self.running: list[Row] = []  # the oldest first
        self.prefix: Stream | None = None  # of its latest row
        self._first = first
        self._steps = 0
        self.debt = 0.0  # the seconds that its regexes took beyond their share

    @property
    def queued(self) -> int:
        return len(self.waiting) + len(self.ready)

    @property
    def can_start_row(self) -> bool:
        if len(self.running) < FIRST_WAVE or self._first.done() or self._steps >= _FIRST_WAVE_STEPS:
            return self.queued > 0
        # A second wave would cost a short run too much. Its length shows after one step, when its rows have arrived.
        return self._steps > 0 and 0 < self.queued <= 2 * FIRST_WAVE

    def count_step(self, seconds: float) -> None:
        self._steps += bool(self.running)
        self.debt = max(0.0, self.debt - seconds * _GRAMMAR_SHARE)

    def count_grammar(self, seconds: float) -> None:
        self.debt = min(self.debt, _MOST_DEBT) + seconds

    def must_yield(self, least_debt: float) -> bool:
        return self.debt - least_debt > _DEBT_ALLOWED
