"""Keeping SGLang's compiled grammars within bounds. It keeps every one, and a quoted field gives each row its own."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from structgen.engines.base import Request

# For each character of a quoted field's regex, with a vocabulary of 128,000 tokens.
BYTES_PER_CHARACTER = 210
_SECONDS_PER_CHARACTER = 15e-6
# SGLang gives a grammar 50 s or more, its time in the queue included, and remembers a time-out as a failure.
_MOST_SECONDS_WAITING = 20


class GrammarGate:
    """Holds requests back so that few new grammars wait to be compiled, and the compiled ones fit in `budget` bytes.

    SGLang empties its cache only when idle, so before `flush` the gate lets the rows in flight finish. With no `flush`,
    as for somebody else's server, only the waiting is bounded. Use it from one event loop only.
    """

    def __init__(self, cores: int, budget: int = 2 << 30, flush: Callable[[], Awaitable[None]] | None = None) -> None:
        self.budget = budget
        self._flush = flush
        self._most_compiling = cores * _MOST_SECONDS_WAITING / _SECONDS_PER_CHARACTER
        self._known: set[int] = set()  # hashes of the regexes sent since the last flush
        self._cached = self._compiling = 0  # characters
        self._running = 0
        self._open = asyncio.Event()
        self._open.set()
        self._finished = asyncio.Event()
        self._turn = asyncio.Lock()  # New grammars go in order of arrival; known ones pass them.

    @asynccontextmanager
    async def admit(self, request: Request) -> AsyncIterator[None]:
        while not self._open.is_set():
            await self._open.wait()
        regex = request.grammar.regex if request.grammar else ""
        new = 0
        if regex and hash(regex) not in self._known:
            async with self._turn:
                new = await self._make_room(regex)
        self._running += 1
        self._compiling += new  # SGLang does not tell when it has compiled, so this counts until the answer.
        try:
            yield
        finally:
            self._running -= 1
            self._compiling -= new
            self._finished.set()

    async def _make_room(self, regex: str) -> int:
        """Wait until the server can take this regex. Returns how many characters it adds there."""
        if hash(regex) in self._known:
            return 0
        size = len(regex)
        await self._until(lambda: not self._compiling or self._compiling + size <= self._most_compiling)
        if self._cached and (self._cached + size) * BYTES_PER_CHARACTER > self.budget:
            if self._flush:
                self._open.clear()
                try:
                    await self._until(lambda: not self._running)
                    await self._flush()
                finally:
                    self._open.set()
            self._known.clear()
            self._cached = 0
        self._known.add(hash(regex))
        self._cached += size
        return size

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self._finished.clear()
            await self._finished.wait()


def cache_warning(request: Request) -> list[str]:
    """For a server that is not ours to flush."""
    if not (request.grammar and request.grammar.per_row):
        return []
    gigabytes = len(request.grammar.regex) * BYTES_PER_CHARACTER * 10_000 / 1e9
    return [
        "A quoted field or a date gives each row its own regex, and SGLang before 1.0 keeps them all in memory: "
        f"about {gigabytes:,.1f} GB for 10,000 rows like the first. structgen does not empty the cache of a server "
        "that it did not start. Run a long table in parts, and call the server's flush_cache between them."
    ]
