"""A process that reads documents. A parser can crash, hang or eat all memory, and cannot be stopped from inside."""

import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import psutil

from structgen.documents import wire
from structgen.documents.document import Unreadable
from structgen.documents.files import DocumentFile
from structgen.errors import StructgenError
from structgen.settings import Limits

_WATCH_SECONDS = 0.05
_CRASHED = "stopped the program that reads it. It is damaged, or too much for this machine's memory. Save it anew."


class Worker:
    """One thread calls it, and any thread may close it. Its process starts when needed, and again after a failure."""

    def __init__(self, limits: Limits, threads: int = 1) -> None:
        self._limits, self._threads = limits, threads
        self._process: _Process | None = None
        self._closed = False
        self._lock = threading.Lock()

    def call(self, task: str, file: DocumentFile, *arguments: Any) -> Any:
        with self._lock:
            if self._closed:
                raise Unreadable("was not read, since reading was stopped.")
            if self._process and not self._process.is_fit():
                self._process.end()
                self._process = None
            self._process = process = self._process or _Process(self._limits, self._threads)
        return process.call((task, tuple(file), *arguments))

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._process:
                self._process.end()


class _Process:
    def __init__(self, limits: Limits, threads: int) -> None:
        self._limits = limits
        self._deadline: float | None = None  # None while it is idle
        self._breach: str | None = None
        self._memory = 0
        self._ended = threading.Event()
        # -P keeps the user's own files out of the imports. Idle BLAS threads would spin, and take address space.
        paths = [str(Path(__file__).parents[2]), *filter(None, sys.path)]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths), "OPENBLAS_NUM_THREADS": "1"}
        try:
            self._child: Any = subprocess.Popen(
                [sys.executable, "-P", "-m", "structgen.documents.child"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=environment,
            )
        except OSError as error:
            raise StructgenError(f"No process can be started to read documents: {error}.") from None
        self._setup: Any = asdict(limits), threads
        threading.Thread(target=self._watch, name="structgen-watch", daemon=True).start()

    def is_fit(self) -> bool:
        """The next file must not be blamed for memory that an earlier one left in use."""
        return not self._ended.is_set() and self._child.poll() is None and self._memory < self._limits.max_read_mb << 19

    def call(self, request: Any) -> Any:
        state: str | None = wire.ALIVE
        value = None
        # The pipes break or close if the process is ended meanwhile.
        with suppress(OSError, ValueError):
            if self._setup:
                wire.send(self._child.stdin, self._setup)
                self._setup = None
            wire.send(self._child.stdin, request)
            while state == wire.ALIVE:
                self._deadline = time.monotonic() + self._limits.max_read_seconds
                state, value = wire.receive(self._child.stdout) or (None, None)
        self._deadline = None
        if state == wire.DONE:
            return value
        if state != wire.REFUSED:
            self.end()
        raise Unreadable(value or self._breach or _CRASHED)

    def end(self) -> None:
        self._ended.set()
        self._child.kill()
        self._child.wait()
        for pipe in (self._child.stdin, self._child.stdout):
            with suppress(OSError):
                pipe.close()

    def _watch(self) -> None:
        """Only Linux could enforce a limit on memory for us, and it would count address space that is never used."""
        with suppress(psutil.Error):
            process = psutil.Process(self._child.pid)
            while not self._ended.wait(_WATCH_SECONDS):
                # On Windows, a virtual environment's python.exe runs the real one as its child.
                family = [process, *(process.children() if os.name == "nt" else ())]
                self._memory = sum(member.memory_info().rss for member in family)
                if self._memory > self._limits.max_read_mb << 20:
                    self._stop(f"needs more than {self._limits.max_read_mb:,} MB of memory to read", "MB")
                elif (deadline := self._deadline) and time.monotonic() > deadline:
                    self._stop(f"takes more than {self._limits.max_read_seconds:,} s for one page", "SECONDS")

    def _stop(self, breach: str, unit: str) -> None:
        self._breach = f"{breach}. Print it to a new PDF, split it, or raise STRUCTGEN_MAX_READ_{unit}."
        self._ended.set()
        self._child.kill()
