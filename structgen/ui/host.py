"""The one engine that all visitors share: opened in the background, and opened again only after it has failed."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from structgen.engines.base import Engine, Progress
from structgen.errors import EngineError, LimitError, StructgenError
from structgen.job import Job
from structgen.records import Row

Opener = Callable[[Progress], Engine]

log = logging.getLogger(__name__)


class EngineHost:
    def __init__(self, opener: Opener, max_runs: int) -> None:
        self._opener = opener
        self._max_runs = max_runs
        self._places = threading.Semaphore(max_runs)
        self._lock = threading.Lock()
        self._engine: Engine | None = None
        self._error: str | None = None
        self._closed = False
        self._start()

    @property
    def engine(self) -> Engine | None:
        """The engine, if it is ready."""
        engine = self._engine
        return engine if engine and not engine.failure else None

    @property
    def failure(self) -> str | None:
        engine = self._engine
        return engine.failure if engine else self._error

    def status(self) -> dict[str, Any]:
        if engine := self.engine:
            return {"state": "ready", "name": engine.name, "model": engine.model, "message": engine.reason}
        if failure := self.failure:
            return {"state": "failed", "message": failure}
        message, share = self._progress
        return {"state": "loading", "message": message, "share": share}

    def preview(self, job: Job, row: Row) -> str:
        """Exactly what the model reads for a row; until it has loaded, the messages without its chat template."""
        engine = self.engine
        return engine.preview(job.prompt_for(row)) if engine else job.preview(row)

    def wait(self, cancel: threading.Event) -> Engine | None:
        """The engine once it has loaded, or None if `cancel` is set first."""
        while not cancel.is_set():
            if engine := self.engine:
                return engine
            if failure := self.failure:
                raise EngineError(f"The engine is not running: {failure} Press Restart on the page.")
            cancel.wait(0.1)
        return None

    @contextmanager
    def place(self) -> Iterator[None]:
        """Hold one of the places in the queue, which the page and the API share."""
        if not self._places.acquire(blocking=False):
            raise LimitError(
                f"The queue is full: this server takes {self._max_runs} runs at a time. Try again in a moment."
            )
        try:
            yield
        finally:
            self._places.release()

    def restart(self) -> None:
        """Does nothing unless the engine has failed, since any visitor can call it."""
        with self._lock:
            if self.failure and not self._closed:
                self._start()

    def close(self) -> None:
        with self._lock:
            self._closed, self._error = True, "The server is shutting down."
        if self._engine:
            self._engine.close()

    def _start(self) -> None:
        self._progress: tuple[str, float | None] = ("Starting the engine", None)
        dead, self._error, self._engine = self._engine, None, None
        threading.Thread(target=self._load, args=(dead,), name="structgen-load", daemon=True).start()

    def _load(self, dead: Engine | None) -> None:
        try:
            if dead:
                dead.close()
            engine = self._opener(self._report)
        except Exception as error:  # Whatever stops the engine, the page stays up to say so.
            self._error = str(error) if isinstance(error, StructgenError) else f"{type(error).__name__}: {error}"
            log.error("The engine did not start: %s", self._error, exc_info=not isinstance(error, StructgenError))
            return
        with self._lock:
            self._engine = engine
            if self._closed:
                engine.close()

    def _report(self, message: str, share: float | None) -> None:
        log.info("%s", message)
        self._progress = (message, share)
