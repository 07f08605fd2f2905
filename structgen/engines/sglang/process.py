"""A supervised SGLang process: its log, its progress and the cause of its end."""

import logging
import os
import re
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

_log = logging.getLogger("structgen.sglang")

_STAGES = (
    ("Load weight begin", "loading the weights"),
    ("Load weight end", "setting up the cache"),
    ("Capture ", "capturing GPU graphs"),
    ("Uvicorn running", "warming up"),
)
_CAUSE = re.compile(r"^[\w.]*(?:Error|Exception)\b.*|(?<=: )error: .*|Subprocess .* crashed.*|.*: No module named .*")
# A failed compile ends in a general error. The line that names the missing tool, header or library is another.
_MISSING = re.compile(
    r"(?:nvcc|ninja|[cg]\+\+|gcc)\b.*(?:not found|No such file)|No such file.*\b(?:nvcc|ninja|[cg]\+\+|gcc)'"
    r"|Could not find nvcc|find C compiler|fatal error: |nvcc fatal|cannot find -l"
)
_HINTS = (
    (
        f"{_MISSING.pattern}|Failed to build JIT|Ninja build failed",
        "A GPU kernel did not compile. Run `structgen doctor`.",
    ),
    ("out of memory|not enough memory", "Use a smaller model, or set mem_fraction_static or tp_size in its options."),
    ("No module named 'vllm", 'SGLang needs a GPU here. Without one, use the engine "local".'),
    (
        "error: (?:unrecognized|argument|ambiguous)",
        "Check STRUCTGEN_SGLANG_OPTIONS against `python -m sglang.launch_server --help`.",
    ),
    ("(?:code|status) -9", "It was killed, which most often means that the machine ran out of memory."),
)
_RECENT = 120  # seconds; an older error is not the cause


class Process:
    def __init__(self, command: list[str], env: dict[str, str]) -> None:
        self.stage = "importing"
        self.last_output = time.monotonic()
        self._lines: deque[tuple[float, str]] = deque(maxlen=500)
        self._supervisor = subprocess.Popen(
            [sys.executable, "-I", str(Path(__file__).with_name("supervisor.py")), str(os.getpid()), *command],
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            start_new_session=True,
        )
        self.pid = self._supervisor.pid
        self._lock = threading.Lock()
        self._reader = threading.Thread(target=self._read, name="structgen-sglang-log", daemon=True)

    def watch(self, on_end: Callable[[str], None]) -> None:
        """Follow the log, and call `on_end` with an explanation, from another thread, when the process ends."""

        def wait() -> None:
            # Left unreaped, so that its id still names our group and nobody else's when `stop` kills that.
            with suppress(ChildProcessError):
                os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOWAIT)
            self.stop()
            on_end(self._explain())

        self._reader.start()
        threading.Thread(target=wait, name="structgen-sglang-wait", daemon=True).start()

    def stop(self) -> None:
        """Kill every process of the group. SGLang has nothing to save, and a clean exit waits for requests."""
        with self._lock:
            if self._supervisor.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(self.pid, signal.SIGKILL)
                self._supervisor.wait()
        if self._reader.is_alive():
            self._reader.join(10)  # The pipe closes when the last of them is gone, and the GPU is free.

    def _read(self) -> None:
        assert self._supervisor.stdout
        with self._supervisor.stdout as output:
            for line in filter(None, map(str.rstrip, output)):
                _log.debug("%s", line)
                self.last_output = time.monotonic()
                self._lines.append((self.last_output, line[:400]))
                self.stage = next((stage for sign, stage in _STAGES if sign in line[:200]), self.stage)

    def _explain(self) -> str:
        lines = [line for when, line in list(self._lines) if time.monotonic() - when < _RECENT]
        status = lines.pop() if lines and lines[-1].startswith("exit status") else "exit status -9"
        causes = list(dict.fromkeys(found[0] for line in lines if (found := _CAUSE.search(line))))
        # A worker's error comes first; the lines after it tell how the others noticed.
        missing = [line for line in lines if _MISSING.search(line)][:1]
        said = " | ".join(dict.fromkeys(missing + (causes[-3:] or lines[-1:])))
        hint = next(
            (hint for sign, hint in _HINTS if re.search(sign, said if causes or missing else status, re.IGNORECASE)), ""
        )
        return " ".join(filter(None, (f"SGLang stopped ({status}).", said and f"Its log says: {said}", hint)))
