"""Gradio queues replies for a client whether or not it reads them, and keeps them for good. This bounds that queue."""

import asyncio
import time

import gradio as gr

from structgen.errors import LimitError

_MAX_UNREAD = 16
_PATIENCE_SECONDS = 120.0
_KEPT_SECONDS = 300.0


class Backlog:
    def __init__(self, blocks: gr.Blocks) -> None:
        self._blocks = blocks
        self._watchers: dict[str, asyncio.Task[bool]] = {}  # by session; the event loop holds tasks only weakly

    async def make_room(self, session: str) -> None:
        """Wait until the client has caught up, if it is far behind."""
        if self._unread(session) >= _MAX_UNREAD and not await self._read_or_drop(session):
            raise LimitError(
                f"The stream was not read for {_PATIENCE_SECONDS:.0f} seconds, so the run was ended. "
                "Read its records as they come."
            )

    def expire(self, session: str) -> None:
        """When a call ends: drop its last reply too, unless the client reads it in time."""

        async def watch() -> bool:
            try:
                await asyncio.sleep(_KEPT_SECONDS)
                return await self._read_or_drop(session)
            finally:
                del self._watchers[session]

        if session not in self._watchers:
            self._watchers[session] = asyncio.create_task(watch())

    async def _read_or_drop(self, session: str) -> bool:
        """Whether the client empties its queue. It may be slow, as long as it keeps reading."""
        fewest, deadline = self._unread(session) + 1, 0.0
        while unread := self._unread(session):
            if unread < fewest:
                fewest, deadline = unread, time.monotonic() + _PATIENCE_SECONDS
            if time.monotonic() > deadline:
                for _ in range(unread):
                    self._blocks._queue.pending_messages_per_session[session].get_nowait()
                return False
            await asyncio.sleep(0.01)
        return True

    def _unread(self, session: str) -> int:
        queue = self._blocks._queue.pending_messages_per_session.get(session)
        return queue.qsize() if queue else 0
