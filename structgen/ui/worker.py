"""Work in a thread of its own, so that Gradio's event loop never blocks on the engine and can cancel at any time."""

import asyncio
import contextvars
import re
import threading
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import closing, suppress
from typing import TypeVar

from structgen.errors import StructgenError
from structgen.run import tickets

T = TypeVar("T")

_MAX_AHEAD = 16
_OPERATORS_FIX = re.compile(r"or ((?:raise|set) STRUCTGEN_)")


async def in_thread(produce: Callable[[threading.Event], Generator[T, None, None]]) -> AsyncGenerator[T, None]:
    """What `produce(cancel)` yields or raises. It waits for a slow reader, and closing this iterator sets `cancel`."""
    loop, cancel, room = asyncio.get_running_loop(), threading.Event(), threading.Semaphore(_MAX_AHEAD)
    ready: asyncio.Queue[T | Exception] = asyncio.Queue()

    def send(item: T | Exception) -> None:
        with suppress(RuntimeError):  # The loop is closed once the server has stopped.
            loop.call_soon_threadsafe(ready.put_nowait, item)

    def work() -> None:
        try:
            with closing(produce(cancel)) as items:
                for item in items:
                    while not (cancel.is_set() or room.acquire(timeout=0.1)):
                        pass
                    send(item)
            send(StopIteration())
        except Exception as error:
            send(error)

    # ZeroGPU finds the visitor to charge in a context variable.
    threading.Thread(target=contextvars.copy_context().run, args=(work,), name="structgen-run", daemon=True).start()
    try:
        while not isinstance(item := await ready.get(), Exception):
            room.release()
            yield item
        if not isinstance(item, StopIteration):
            raise item
    finally:
        cancel.set()


def explain(error: Exception) -> StructgenError:
    """The error as a visitor may see it, with no advice that only the server's operator can follow."""
    return StructgenError(_OPERATORS_FIX.sub(r"or ask whoever runs this server to \1", str(tickets.explain(error))))
