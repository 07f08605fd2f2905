"""Which rows run, and which of their tokens go into the next step."""

from collections import deque
from collections.abc import Callable, Hashable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from functools import partial
from itertools import islice, zip_longest
from time import thread_time

from structgen.engines.base import Answer, Request
from structgen.engines.local.callers import Caller, Row, caller_key
from structgen.engines.local.runner import Read, Runner, Stream
from structgen.engines.local.vocabulary import Vocabulary
from structgen.engines.local.writer import Writer
from structgen.errors import EngineError, RowError, TooLong

# A row starts only if the cache has this many tokens to spare for each running answer.
_HEADROOM = 24


class Scheduler:
    """Used from one thread, except that any thread may append to `incoming`."""

    def __init__(self, runner: Runner, vocabulary: Vocabulary) -> None:
        self._runner, self._vocabulary = runner, vocabulary
        self.incoming: deque[tuple[Request, Future[Answer]]] = deque()
        self._callers: dict[Hashable, Caller] = {}
        self._prefixes: dict[tuple[int, ...], Stream] = {}

    def step(self) -> bool:
        """Run the model once. False if there was nothing to do."""
        self._receive()
        self._retire()
        self._admit()
        self._advance()
        self._retire()
        self._preempt()
        self._drop_prefixes()
        if rows := [row for row in self._running() if row.writer.draws]:
            start = thread_time()
            self._draft(rows)
            self._run(rows)
            for caller in self._callers.values():
                caller.count_step(thread_time() - start)
            self._advance()
        return bool(self._callers)

    def _receive(self) -> None:
        while self.incoming:
            request, future = self.incoming.popleft()
            self._callers.setdefault(caller_key(request), Caller(future)).waiting.append((request, future))

    def _retire(self) -> None:
        for key, caller in list(self._callers.items()):
            for row in [row for row in caller.running if row.future.done()]:
                caller.running.remove(row)
                self._runner.release(row.stream)
            if not (caller.running or caller.queued):
                del self._callers[key]

    def _admit(self) -> None:
        """The caller with the fewest running rows goes first, and gets its share even if others fill every place."""
        places = self._runner.max_rows
        while callers := [caller for caller in self._callers.values() if caller.can_start_row]:
            caller = min(callers, key=lambda caller: len(caller.running))
            running = len(self._running())
            if running >= places and len(caller.running) >= max(1, places // len(self._callers)):
                return
            if not caller.ready:
                self._prepare(caller, *caller.waiting.popleft())
            elif not (row := caller.ready.popleft()).future.done():
                caller.running.append(row)
                if running and self._held() + _HEADROOM * (running + 1) > self._runner.capacity:
                    caller.ready.appendleft(caller.running.pop())
                    return

    def _prepare(self, caller: Caller, request: Request, future: Future[Answer]) -> None:
        if future.done():
            return
        try:
            ids = self._vocabulary.encode(request.prompt)
            budget = min(request.sampling.max_new_tokens, self._room(len(ids)))
            shared = self._vocabulary.shared_length(request.prompt, ids) if self._runner.shares_prefixes else 0
        except (RowError, EngineError) as error:
            settle(future, error)
            return
        prefix = self._prefixes.setdefault(tuple(ids[:shared]), Stream(ids[:shared])) if shared else None
        stream, caller.prefix = Stream(ids[shared:], prefix), prefix
        caller.ready.append(Row(future, stream, Writer(request, self._vocabulary, budget), len(stream.ids)))

    def _room(self, length: int) -> int:
        """The tokens left for an answer."""
        context, capacity = self._runner.context, self._runner.capacity
        if length >= context:
            raise TooLong(f"The prompt is too long: {length:,} tokens for a context of {context:,}. Shorten it.")
        if length >= capacity:
            raise TooLong(
                f"The prompt is too long: {length:,} tokens for a cache of {capacity:,}. "
                "Shorten it, or raise STRUCTGEN_CACHE_MB."
            )
        return min(context, capacity) - length

    def _advance(self) -> None:
        """Bring each row to its next choice, unless its caller's regexes have had more than their share of time."""
        callers = [caller for caller in self._callers.values() if caller.running]
        for caller in callers:
            for row in caller.running:
                if row.writer.draws or row.future.done():
                    continue
                # A request that has just come may be a new caller's, who has no debt.
                if caller.must_yield(0.0 if self.incoming else min(other.debt for other in callers)):
                    break
                start = thread_time()
                _write(row, row.writer.advance)
                self._runner.revise(row.stream, row.prompt_length, row.writer.ids)
                caller.count_grammar(thread_time() - start)

    def _preempt(self) -> None:
        """While the cache is too small, the youngest row gives its slots up, to be computed again later."""
        while self._held() > self._runner.capacity:
            caller = max(reversed(self._callers.values()), key=lambda caller: len(caller.running))
            caller.ready.appendleft(caller.running.pop())
            self._runner.release(caller.ready[0].stream)

    def _drop_prefixes(self) -> None:
        """A prefix outlasts its rows until another row runs, since a run may send its next rows late.

        While more of its rows wait, it stays for as long as the cache has room.
        """
        if not (running := set(_streams(self._running()))):
            return
        callers, room = self._callers.values(), self._runner.capacity - self._held()
        wanted = {row.stream.prefix for caller in callers for row in caller.ready} | {one.prefix for one in callers}
        for key, prefix in list(self._prefixes.items()):
            if prefix in running:
                continue
            if prefix not in wanted or prefix.fed > room:
                self._runner.release(prefix)
            room -= prefix.fed
            if prefix not in wanted:
                del self._prefixes[key]

    def _draft(self, rows: list[Row]) -> None:
        """Shares the room in a step of few tokens among its rows."""
        spare = self._runner.spare_tokens - sum(stream.pending for stream in _streams(rows))
        if spare < len(rows):
            return
        idle = sum(prefix.fed for prefix in set(self._prefixes.values()) - set(_streams(self._running())))
        if (room := min(spare, self._runner.capacity - self._held() - idle) // len(rows)) > 0:
            for row in [row for row in rows if row.stream.fed]:  # Another may have to wait for its prefix.
                row.writer.draft(row.stream.ids[: row.prompt_length], room)
                self._runner.revise(row.stream, row.prompt_length, row.writer.ids)

    def _run(self, rows: list[Row]) -> None:
        pieces, room = [], self._runner.step_tokens
        for stream in _streams(rows):
            if room and stream.pending and not (stream.prefix and stream.prefix.pending):
                pieces.append((stream, min(stream.pending, room)))
                room -= pieces[-1][1]
        choosing = {stream for stream, count in pieces if count == stream.pending}
        rows = [row for row in rows if row.stream in choosing]
        reads = [
            Read(row.stream, row.prompt_length + at, draw) for row in rows for at, draw in row.writer.draws.items()
        ]
        results = iter(self._runner.run(pieces, reads))
        for row in rows:
            _write(row, partial(row.writer.accept, list(islice(results, len(row.writer.draws)))))

    def _running(self) -> list[Row]:
        """Callers take turns. Each one's oldest rows go first, so that rows finish steadily and not all at the end."""
        turns = zip_longest(*(caller.running for caller in self._callers.values()))
        return [row for turn in turns for row in turn if row]

    def _held(self) -> int:
        return sum(len(stream.ids) for stream in _streams(self._running()))


def _streams(rows: list[Row]) -> list[Stream]:
    """Those that hold or will hold slots for these rows, prefixes first."""
    prefixes = dict.fromkeys(row.stream.prefix for row in rows if row.stream.prefix)
    return [*prefixes, *(row.stream for row in rows)]


def _write(row: Row, action: Callable[[], None]) -> None:
    """Let the row's writer act, and hand over its answer or its error if that ends the row."""
    try:
        action()
    except RowError as error:
        settle(row.future, error)
    if row.writer.answer:
        settle(row.future, row.writer.answer)


def settle(future: Future[Answer], result: Answer | Exception) -> None:
    with suppress(InvalidStateError):  # It was cancelled meanwhile.
        if isinstance(result, Exception):
            future.set_exception(result)
        else:
            future.set_result(result)
