"""Keeping the requests in flight within a context that a server's slots share."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class SharedContext:
    """The server does not tell whether its slots share one, so nothing waits until `has_filled` is set."""

    def __init__(self, size: int) -> None:
        self.has_filled = False
        self._free = size
        self._turn = asyncio.Lock()  # First come, first served, or short rows would starve a long one.
        self._freed = asyncio.Event()

    @asynccontextmanager
    async def hold(self, tokens: int) -> AsyncIterator[None]:
        async with self._turn:
            while self.has_filled and tokens > self._free:
                self._freed.clear()
                await self._freed.wait()
            self._free -= tokens
        try:
            yield
        finally:
            self._free += tokens
            self._freed.set()
