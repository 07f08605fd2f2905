"""Which rows run, and which of their tokens go into the next step."""

from collections import deque
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import NamedTuple

from structgen.engines.base import Answer, Request
from structgen.engines.local.runner import Runner, Stream
from structgen.engines.local.vocabulary import Vocabulary
from structgen.engines.local.writer import Writer
from structgen.errors import RowError

# A row starts only if the cache has this many tokens to spare for each running answer.
_HEADROOM = 24


class _Row(NamedTuple):
    future: Future[Answer]
    stream: Stream
    writer: Writer


class Scheduler:
    """Used from one thread, except that any thread may append to `waiting`."""

    def __init__(self, runner: Runner, vocabulary: Vocabulary) -> None:
        self._runner, self._vocabulary = runner, vocabulary
        self.waiting: deque[tuple[Request, Future[Answer]]] = deque()
        self._ready: deque[_Row] = deque()  # tokenised, with nothing in the cache
        self._running: list[_Row] = []  # the oldest first
        self._prefixes: dict[tuple[int, ...], Stream] = {}

    def step(self) -> bool:
        """Run the model once. False if there was nothing to do."""
        self._retire()
        self._admit()
        while self._held() > self._runner.capacity:
            # The youngest row gives its cells up, and is computed again when there is room.
            self._ready.appendleft(self._running.pop())
            self._runner.release(self._ready[0].stream)
        self._drop_prefixes()
        if not self._running:
            return False
        pieces = self._pieces()
        states = self._runner.feed(pieces)
        places = {stream: place for place, (stream, _) in enumerate(pieces)}
        choosing = [row for row in self._running if not row.stream.pending]
        states = states[[places[row.stream] for row in choosing]]
        for row, logits in zip(
            choosing, self._runner.logits(states, [row.writer.allowed for row in choosing]), strict=True
        ):
            try:
                row.writer.choose(logits)
            except RowError as error:
                settle(row.future, error)
            if row.writer.answer:
                settle(row.future, row.writer.answer)
        return True

    def _retire(self) -> None:
        running = []
        for row in self._running:
            if row.future.done():
                self._runner.release(row.stream)
            else:
                running.append(row)
        self._running = running

    def _admit(self) -> None:
        while len(self._running) < self._runner.max_rows and (self._ready or self.waiting):
            if not self._ready:
                self._prepare(*self.waiting.popleft())
                continue
            row = self._ready.popleft()
            if row.future.done():
                continue
            self._running.append(row)
            if len(self._running) > 1 and self._held() + _HEADROOM * len(self._running) > self._runner.capacity:
                self._ready.appendleft(self._running.pop())
                return

    def _prepare(self, request: Request, future: Future[Answer]) -> None:
        if future.done():
            return
        try:
            ids = self._vocabulary.encode(request.prompt)
            budget = min(request.sampling.max_new_tokens, self._room(len(ids)))
            shared = self._vocabulary.shared_length(request.prompt, ids) if self._runner.shares_prefixes else 0
            prefix = self._prefixes.setdefault(tuple(ids[:shared]), Stream(ids[:shared])) if shared else None
            stream = Stream(ids[shared:], prefix)
            writer = Writer(request, self._vocabulary, stream.ids, budget)
        except RowError as error:
            settle(future, error)
            return
        if writer.answer:
            settle(future, writer.answer)
        else:
            self._ready.append(_Row(future, stream, writer))

    def _room(self, length: int) -> int:
        """The tokens left for an answer."""
        context, capacity = self._runner.context, self._runner.capacity
        if length >= context:
            raise RowError(f"The prompt is too long: {length:,} tokens for a context of {context:,}. Shorten it.")
        if length >= capacity:
            raise RowError(
                f"The prompt is too long: {length:,} tokens for a cache of {capacity:,}. "
                "Shorten it, or raise STRUCTGEN_CACHE_MB."
            )
        return min(context, capacity) - length

    def _streams(self) -> list[Stream]:
        """Those that hold or will hold cells, prefixes first."""
        prefixes = dict.fromkeys(row.stream.prefix for row in self._running if row.stream.prefix)
        return [*prefixes, *(row.stream for row in self._running)]

    def _held(self) -> int:
        return sum(len(stream.ids) for stream in self._streams())

    def _drop_prefixes(self) -> None:
        running = set(self._streams())
        wanted = running | {row.stream.prefix for row in self._ready}
        for key, prefix in list(self._prefixes.items()):
            if prefix not in running:
                self._runner.release(prefix)
            if prefix not in wanted:
                del self._prefixes[key]

    def _pieces(self) -> list[tuple[Stream, int]]:
        """The oldest rows go first, so that rows finish steadily and not all at the end."""
        pieces, room = [], self._runner.step_tokens
        for stream in self._streams():
            if room and stream.pending and not (stream.prefix and stream.prefix.pending):
                pieces.append((stream, min(stream.pending, room)))
                room -= pieces[-1][1]
        return pieces


def settle(future: Future[Answer], result: Answer | Exception) -> None:
    with suppress(InvalidStateError):  # It was cancelled meanwhile.
        if isinstance(result, Exception):
            future.set_exception(result)
        else:
            future.set_result(result)
