"""Where a run gets its engine: one that all visitors share, or one of its own."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from structgen.engines import start_engine
from structgen.engines.base import Engine, Progress
from structgen.errors import EngineError, StructgenError
from structgen.job import Job
from structgen.records import InputRow, Row
from structgen.settings import Settings
from structgen.store import StoredRun

Opener = Callable[[Progress], Engine]

_REFRESH_SECONDS = 3
log = logging.getLogger(__name__)


class Began(NamedTuple):
    """A run's model when it began, and its precision on the built-in engine. `chosen`: the user named no model."""

    model: str
    precision: str
    chosen: bool

    def applied_to(self, settings: Settings) -> Settings:
        """The settings with what they leave open filled in, so that the run goes on as it began."""
        from structgen.engines import names_server
        from structgen.engines.hardware import inspect
        from structgen.engines.plan import make_plan
        from structgen.engines.sizing import LARGE_MODEL, SMALL_MODEL

        if not (settings.model == self.model or (settings.model is None and self.chosen)) or names_server(settings):
            return settings
        engine = make_plan(inspect(), settings).engine
        if engine == "local" and self.precision:
            dtype = self.precision if settings.dtype == "auto" else settings.dtype
            return replace(settings, model=self.model, dtype=dtype)
        # SGLang's default model follows the memory that is free.
        if engine == "sglang" and self.model in (LARGE_MODEL, SMALL_MODEL):
            return replace(settings, model=self.model)
        return settings


def settings_of_run(settings: Settings, run: StoredRun) -> Settings:
    """The settings with a stored run's own model, unless they name one or the run's was a server's."""
    from structgen.engines import names_server

    state, precision = run.state(), run.details().get("precision")
    # An SGLang that we started has its options where a server has its address.
    built_in, own_sglang = state.engine.startswith("local "), state.engine.startswith('["sglang", [')
    if settings.model or not (built_in or own_sglang) or names_server(settings):
        return settings
    engine = "local" if built_in and settings.engine == "auto" else settings.engine
    dtype = precision if precision and settings.dtype == "auto" else settings.dtype
    return replace(settings, engine=engine, model=state.model, dtype=dtype)


def log_progress(message: str, share: float | None) -> None:
    log.info("%s", message)


class OwnEngine:
    """The engine of one command or call, opened when it is first needed. An open one stays its caller's to close."""

    def __init__(self, settings: Settings, given: Any = None) -> None:
        self._settings = replace(settings, engine=given) if isinstance(given, str) else settings
        self._given = None if isinstance(given, str) else given
        self._engine: Engine | None = None

    def wait(self, cancel: threading.Event | None = None, began: Began | None = None) -> Engine:
        if isinstance(self._given, Engine):
            self._given.refresh()
            if self._given.failure:
                raise EngineError(self._given.failure)
            return self._given
        if self._engine is None:
            settings = began.applied_to(self._settings) if began else self._settings
            self._engine = start_engine(settings, log_progress, self._given)
        return self._engine

    def close(self) -> None:
        if self._engine:
            self._engine.close()
            self._engine = None


class EngineHost:
    """The engine that all visitors share: opened in the background, and opened again after it has failed.

    One that starts `idle` loads nothing until a run waits for it.
    """

    def __init__(self, settings: Settings, opener: Opener | None = None, idle: bool = False) -> None:
        self._settings, self._opener = settings, opener
        self._lock = threading.Lock()
        self._engine: Engine | None = None
        self._error: str | None = None
        self._closed = False
        self._refreshed = 0.0
        self._idle = idle
        if not idle:
            self._start(settings)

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
        if (engine := self.engine) and time.monotonic() - self._refreshed > _REFRESH_SECONDS:
            self._refreshed = time.monotonic()
            engine.refresh()
        if engine := self.engine:
            about = {"name": engine.name, "model": engine.model, "device": engine.device, "remote": engine.remote}
            return {"state": "ready", "message": engine.reason} | about
        if failure := self.failure:
            return {"state": "failed", "message": failure}
        if self._idle:
            return {
                "state": "idle",
                "message": "No model is loaded until a run needs one",
                "model": self._settings.model,
            }
        message, share = self._progress
        return {"state": "loading", "message": message, "share": share}

    def preview(self, job: Job, row: Row | InputRow) -> str:
        """Exactly what the model reads for a row; until it has loaded, the messages without its chat template."""
        engine = self.engine
        return engine.preview(job.prompt_for(row)) if engine else job.preview(row)

    def wait(self, cancel: threading.Event, began: Began | None = None) -> Engine | None:
        """The engine once it has loaded, or None if `cancel` is set first.

        With `began`, an engine in another precision is loaded again. Pass it only while no other run needs the engine.
        """
        with self._lock:
            if self._idle and not self._closed:
                self._start(self._settings)
                self._idle = False
        engine = self._wait(cancel)
        if engine and began and began.precision and engine.precision and (engine.model, engine.precision) != began[:2]:
            settings = began.applied_to(self._settings)
            if (settings.model, settings.dtype) == began[:2]:
                with self._lock:
                    self._start(settings)
                return self._wait(cancel)
        return engine

    def _wait(self, cancel: threading.Event) -> Engine | None:
        if engine := self.engine:
            engine.refresh()
        while not cancel.is_set():
            if engine := self.engine:
                return engine
            if failure := self.failure:
                raise EngineError(f"The engine is not running: {failure} Press Restart on the page.")
            cancel.wait(0.1)
        return None

    def restart(self) -> None:
        """Does nothing unless the engine has failed, since any visitor can call it."""
        with self._lock:
            if self.failure and not self._closed:
                self._start(self._settings)

    def close(self) -> None:
        with self._lock:
            self._closed, self._error = True, "The server is shutting down."
        if self._engine:
            self._engine.close()

    def _start(self, settings: Settings) -> None:
        self._progress: tuple[str, float | None] = ("Starting the engine", None)
        dead, self._error, self._engine = self._engine, None, None
        threading.Thread(target=self._load, args=(dead, settings), name="structgen-load", daemon=True).start()

    def _load(self, dead: Engine | None, settings: Settings) -> None:
        try:
            if dead:
                dead.close()
            engine = self._opener(self._report) if self._opener else start_engine(settings, self._report)
        except Exception as error:  # Whatever stops the engine, the page stays up to say so.
            self._error = str(error) if isinstance(error, StructgenError) else f"{type(error).__name__}: {error}"
            log.error("The engine did not start: %s", self._error, exc_info=not isinstance(error, StructgenError))
            return
        with self._lock:
            self._engine = engine
            if self._closed:
                engine.close()

    def _report(self, message: str, share: float | None) -> None:
        log_progress(message, share)
        self._progress = (message, share)
