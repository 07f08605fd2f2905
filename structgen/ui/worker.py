"""A run in a thread of its own, so that Gradio's workers never block on the engine and can cancel it at any time."""

import asyncio
import logging
import threading
from collections.abc import AsyncGenerator, Callable
from concurrent.futures import Future

from structgen.errors import StructgenError

log = logging.getLogger(__name__)


class Worker:
    def __init__(self, work: Callable[[threading.Event], None]) -> None:
        self.cancel = threading.Event()
        self.error: StructgenError | None = None
        self._work = work

    async def ticks(self, seconds: float) -> AsyncGenerator[None, None]:
        """Start the work; yield every so often and once more at its end. Closing the iterator cancels the work."""
        ended: Future[None] = Future()
        threading.Thread(target=self._run, args=(ended,), name="structgen-run", daemon=True).start()
        waiter = asyncio.wrap_future(ended)
        try:
            while not waiter.done():
                await asyncio.wait([waiter], timeout=seconds)
                if not waiter.done():
                    yield
            yield
        finally:
            self.cancel.set()

    def _run(self, ended: Future[None]) -> None:
        try:
            self._work(self.cancel)
        except Exception as error:
            self.error = explain(error)
        finally:
            ended.set_result(None)


def explain(error: Exception) -> StructgenError:
    """The error as a visitor may see it. One that we did not raise on purpose goes to the log only."""
    if isinstance(error, StructgenError):
        return error
    log.error("Unexpected error", exc_info=error)
    return StructgenError("Something unexpected went wrong on the server. Its log has the details.")
