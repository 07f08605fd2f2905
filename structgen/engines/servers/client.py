"""What the engines of all servers share: an event loop on its own thread, a window, and a watch on the model."""

import asyncio
import threading
import time
from abc import abstractmethod
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from typing import Any, Protocol, TypeVar

from structgen.engines.base import Answer, Engine, Request
from structgen.errors import EngineError, RowError

T = TypeVar("T")
Json = dict[str, Any]

PROBE = "Qz7 the table é"  # text that no model writes unless a constraint forces it
# What reading a reply of the wrong shape raises.
MISSHAPEN = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)

_WIDEST_WINDOW = 4096
_QUICKEST_RESTART = 5  # seconds
_REFRESH_WAIT = 4  # seconds
_CHECK_ATTEMPTS = 5


class Transport(Protocol):
    """Carries requests to a server. Cancelling `post` aborts the request there."""

    faults: int  # attempts that have failed so far

    async def post(self, route: str, body: Json) -> Json: ...

    async def close(self) -> None: ...


class Client(Engine):
    """A subclass gives `_answer`, and `_describe_model` if the server's model can change."""

    def __init__(self, name: str, transport: Transport, on_close: Callable[[], None] = lambda: None) -> None:
        self.name = name
        self._transport = transport
        self._on_close = on_close
        self._tasks: set[asyncio.Task[Any]] = set()
        self._lock = threading.RLock()
        self._closed = False
        self._described: Json = {}  # the model as it was on connecting; empty where it cannot change
        self._checking = asyncio.Lock()
        self._checks_begun = self._last_passed = self._faults_seen = 0
        self._thorough_due = 0.0
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="structgen-client", daemon=True)
        self._thread.start()

    def submit(self, request: Request) -> Future[Answer]:
        return self.call(lambda: self._confirmed_answer(request))

    def refresh(self) -> None:
        self._thorough_due = 0.0
        wait([self.call(lambda: self._confirm_model(attempts=1))], _REFRESH_WAIT)

    def call(self, work: Callable[[], Coroutine[Any, Any, T]]) -> Future[T]:
        """Run `work` on the engine's thread; it ends with EngineError if the engine fails meanwhile."""
        with self._lock:
            if self.failure is None:
                return asyncio.run_coroutine_threadsafe(self._guard(work), self._loop)
        failed: Future[T] = Future()
        failed.set_exception(EngineError(self.failure))
        return failed

    def fail(self, why: str) -> None:
        """End every pending and later request with `why`. The first cause is the one kept."""
        with self._lock:
            if self.failure is None:
                self.failure = why
                self._loop.call_soon_threadsafe(self._cancel_all)

    def close(self) -> None:
        with self._lock:
            if self._closed:
                return
            self._closed = True
            self.fail("The engine has been closed. Open it again.")
        try:
            asyncio.run_coroutine_threadsafe(self._drain(), self._loop).result()
        finally:
            self._on_close()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    @contextmanager
    def opening(self) -> Iterator[None]:
        """Close the engine if the block fails. No row exists yet, so a request's fault is the engine's."""
        try:
            yield
        except BaseException as error:
            self.close()
            if isinstance(error, RowError):
                raise EngineError(f"The server cannot be used. {error}") from error
            raise

    @abstractmethod
    async def _answer(self, request: Request) -> Answer:
        """Ask the server, holding one of `_slots` meanwhile."""

    async def _describe_model(self, thorough: bool) -> Json:
        """What decides the server's answers now. Unless `thorough`, it may leave out what is slow to find."""
        return {}

    def _set_window(self, requests: int) -> None:
        self.window = min(requests, _WIDEST_WINDOW, _spare_sockets())
        # Slots go out in order of arrival and a run holds one window at most, so no run can starve another.
        self._slots = asyncio.Semaphore(self.window)

    async def _confirmed_answer(self, request: Request) -> Answer:
        """An answer or a refusal counts only once the server is seen to have the same model after giving it."""
        try:
            answer = await self._answer(request)
        except (RowError, *MISSHAPEN):
            await self._confirm_model(_CHECK_ATTEMPTS)
            raise
        await self._confirm_model(_CHECK_ATTEMPTS)
        return answer

    async def _confirm_model(self, attempts: int) -> None:
        """Wait for a check that begins after now. All that wait at the same time share one."""
        if not self._described:
            return
        needed = self._checks_begun + 1
        async with self._checking:
            if self._last_passed >= needed:
                return
            self._checks_begun += 1
            began, faults = time.monotonic(), self._transport.faults
            # A restart shows as failed requests, or else lies in a pause between two checks.
            thorough = began >= self._thorough_due or faults > self._faults_seen
            for key, value in (await self._describe_again(thorough, attempts)).items():
                self._expect(key, value)
            if thorough:
                self._thorough_due, self._faults_seen = began + _QUICKEST_RESTART, faults
            self._last_passed = self._checks_begun

    async def _describe_again(self, thorough: bool, attempts: int) -> Json:
        try:
            return await self._describe_model(thorough)
        except EngineError:
            if attempts == 1:
                raise
            return await self._describe_again(True, attempts - 1)
        except MISSHAPEN as error:
            raise EngineError(f"The server no longer says which model it runs: {error!r:.200}") from error

    def _expect(self, key: str, value: Any) -> None:
        if value != (before := self._described.get(key)):
            change = f"was {before!r:.100} and is now {value!r:.100}"
            raise EngineError(
                f"The server's model has changed: its {key} {change}. No answer of the new model was kept. "
                "Bring the old one back to resume, or open the engine again to start afresh with the new one."
            )

    async def _guard(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        task = asyncio.current_task()
        assert task
        self._tasks.add(task)
        try:
            if self.failure is None:
                return await work()
        except EngineError as error:
            self.fail(str(error))
        except MISSHAPEN as error:
            raise RowError(f"The server's reply cannot be read: {error!r:.200}") from error
        except asyncio.CancelledError:
            if self.failure is None:
                raise
        finally:
            self._tasks.discard(task)
        raise EngineError(self.failure)

    def _cancel_all(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def _drain(self) -> None:
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._transport.close()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)


def _spare_sockets() -> int:
    """Each request in flight takes a socket; half of the process's files are left for the rest."""
    try:
        import resource
    except ImportError:  # Windows has no such limit.
        return _WIDEST_WINDOW
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 < soft < 2 * _WIDEST_WINDOW:
        with suppress(ValueError, OSError):
            wanted = 2 * _WIDEST_WINDOW if hard == resource.RLIM_INFINITY else min(hard, 2 * _WIDEST_WINDOW)
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            soft = wanted
    return soft // 2 if soft > 0 else _WIDEST_WINDOW
