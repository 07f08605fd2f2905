"""A shared server's queue, and its runs that go on in the background."""

import logging
import secrets
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import copy_context

from structgen.errors import LimitError, StructgenError
from structgen.settings import Limits
from structgen.store import RunBusy

log = logging.getLogger(__name__)


class Queue:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._runs: Counter[str] = Counter()
        self._lock = threading.Lock()

    def __len__(self) -> int:
        with self._lock:
            return self._runs.total()

    @contextmanager
    def place(self, visitor: str) -> Iterator[None]:
        with self._lock:
            if self._runs.total() >= self._limits.max_queue:
                raise LimitError(
                    f"The queue is full: this server takes {self._limits.max_queue} runs at a time. "
                    "Try again in a moment."
                )
            if self._runs[visitor] >= self._limits.max_visitor_runs:
                raise LimitError(
                    f"You have {self._runs[visitor]} runs going, which is your share of this server. "
                    "Stop one, or wait for it to end."
                )
            self._runs[visitor] += 1
        try:
            yield
        finally:
            with self._lock:
                self._runs -= Counter([visitor])


class Ticket:
    """A request for a run. `run_id` is None until the engine has loaded and the run is in the store."""

    def __init__(self, owner: str) -> None:
        self.id, self.owner = secrets.token_hex(6), owner
        self.run_id: str | None = None
        self.error: StructgenError | None = None
        self.progress: tuple[str, float | None] | None = None  # what happens before the first row, if that takes long
        self.cancelled, self.ended = threading.Event(), threading.Event()

    def cancel(self) -> None:
        self.cancelled.set()

    def report(self, message: str, share: float | None) -> None:
        self.progress = (message, share)

    def start(self, work: Callable[[], None]) -> None:
        threading.Thread(target=copy_context().run, args=(self._run, work), name="structgen-run", daemon=True).start()

    def _run(self, work: Callable[[], None]) -> None:
        try:
            work()
        except RunBusy as busy:
            self.run_id = busy.run_id  # It is going already, so there is only the watching left to do.
        except Exception as error:
            self.error = explain(error)
        finally:
            self.ended.set()


def explain(error: Exception) -> StructgenError:
    """The error as a visitor may see it. One that we did not raise on purpose goes to the log only."""
    if isinstance(error, StructgenError):
        return error
    log.error("Unexpected error", exc_info=error)
    return StructgenError("Something unexpected went wrong on the server. Its log has the details.")
