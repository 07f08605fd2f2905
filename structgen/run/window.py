"""The one way from rows to records. Every adapter calls `run`."""

import queue
import threading
from collections import OrderedDict
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import TYPE_CHECKING, NamedTuple

from structgen.engines.base import Answer, Engine, Request
from structgen.errors import EngineError, RowError
from structgen.job.job import Job, Task
from structgen.records import Record, Row
from structgen.run.outcome import Outcome, judge, next_try, retry_warning, revive
from structgen.tables import Table

if TYPE_CHECKING:
    from structgen.store import Journal

# Finished rows wait for a slow one before them. Past this many windows of them, no more are started.
_WINDOWS_AHEAD = 16
# Greedy outcomes kept in memory for identical rows further on.
_REMEMBERED = 4_096


def run(
    job: Job, table: Table, engine: Engine, journal: "Journal | None" = None, cancel: threading.Event | None = None
) -> Generator[Record, None, None]:
    """Yield a record for each row and sample, in input order. With a journal, each is stored before it is yielded."""
    rows = iter(table)
    if not (first := list(islice(rows, 1))):
        return
    samples = ((index, sample, row) for index, row in enumerate(chain(first, rows)) for sample in range(job.samples))
    slots = (_Slot(position, *sample) for position, sample in enumerate(samples))
    with closing(_Window(job, job.planner(table.columns), engine, journal)) as window:
        while not (cancel and cancel.is_set()):
            more = window.fill(slots)
            if not (more or window.open):
                return
            window.collect()
            yield from window.ready()
            if window.failure:
                raise window.failure


class _Slot(NamedTuple):
    position: int
    row_index: int
    sample: int
    row: Row


@dataclass(slots=True)
class _Flight:
    """A task with the engine, and the identical rows that wait for it."""

    task: Task
    request: Request
    slots: list[_Slot] = field(default_factory=list)
    tries: int = 0
    outcome: Outcome | None = None


class _Window:
    """The rows between the last one yielded and the last one read."""

    def __init__(
        self, job: Job, plan: Callable[[Row, int, int], Task], engine: Engine, journal: "Journal | None"
    ) -> None:
        self._job, self._plan, self._engine, self._journal = job, plan, engine, journal
        self._flights: dict[Future[Answer], _Flight] = {}
        self._by_key: dict[bytes, _Flight] = {}
        self._recent: OrderedDict[bytes, Outcome] = OrderedDict()
        self._answered: queue.SimpleQueue[Future[Answer]] = queue.SimpleQueue()
        self._finished: dict[int, Record] = {}
        self._next = 0
        self.open = 0
        self.failure: BaseException | None = None

    def fill(self, slots: Iterator[_Slot]) -> bool:
        """Start rows while there is room. False once there are no more."""
        while len(self._flights) < self._engine.window and self.open < self._engine.window * _WINDOWS_AHEAD:
            if (slot := next(slots, None)) is None:
                return False
            self.open += 1
            self._start(slot)
        return True

    def collect(self) -> None:
        """Take the answers that have come, waiting briefly for one if no row is ready."""
        try:
            future = self._answered.get(block=self._next not in self._finished, timeout=0.1)
            for _ in range(self._engine.window):
                self._settle(future)
                future = self._answered.get_nowait()
            self._settle(future)
        except queue.Empty:
            pass
        if self._journal:
            self._journal.commit()

    def ready(self) -> Iterator[Record]:
        while self._next in self._finished:
            self._next += 1
            self.open -= 1
            yield self._finished.pop(self._next - 1)

    def close(self) -> None:
        """Abort what is in flight, and store the valid answers that have already come."""
        for future, flight in list(self._flights.items()):
            if not future.cancel() and self._journal and not future.exception():
                outcome = judge(self._job, flight.task, flight.request, future.result())
                if outcome.status == "valid":
                    self._land(flight, outcome)
        if self._journal:
            self._journal.commit()

    def _start(self, slot: _Slot) -> None:
        stored = self._journal.stored(slot.position) if self._journal else None
        try:
            task = self._plan(slot.row, slot.row_index, slot.sample)
        except RowError as error:
            self._finish(slot, Outcome("error", "", str(error)), store=stored is None)
            return
        if stored and (outcome := revive(self._job, task, stored)):
            self._finish(slot, outcome, store=False)
        elif task.key in self._by_key:
            self._by_key[task.key].slots.append(slot)
        elif task.key and (outcome := self._known(task, task.key)):
            self._finish(slot, outcome, task.key)
        else:
            flight = _Flight(task, task.request, [slot])
            if task.key:
                self._by_key[task.key] = flight
            self._send(flight)

    def _known(self, task: Task, key: bytes) -> Outcome | None:
        if outcome := self._recent.get(key):
            # Validating the text again is the cheapest way to an output that no other record shares.
            return revive(self._job, task, outcome.record(0, 0, {}))
        stored = self._journal.reusable(key) if self._journal else None
        return revive(self._job, task, stored) if stored else None

    def _send(self, flight: _Flight) -> None:
        flight.tries += 1
        future = self._engine.submit(flight.request)
        self._flights[future] = flight
        future.add_done_callback(self._answered.put)

    def _settle(self, future: Future[Answer]) -> None:
        flight = self._flights.pop(future)
        try:
            answer = future.result()
        except RowError as error:
            self._land(flight, flight.outcome or Outcome("error", "", str(error)))
            return
        except CancelledError:
            self.failure = self.failure or EngineError(self._engine.failure or "The engine dropped a request.")
            return
        except EngineError as error:
            self.failure = self.failure or error
            return
        flight.outcome = outcome = judge(self._job, flight.task, flight.request, answer)
        salt = self._journal.round if self._journal else 0
        if flight.tries <= self._job.retries and (
            request := next_try(self._job, flight.task, flight.request, answer, outcome, salt)
        ):
            flight.request = request
            self._send(flight)
        else:
            self._land(flight, outcome)

    def _land(self, flight: _Flight, outcome: Outcome) -> None:
        task = flight.task
        if flight.tries > 1:
            warning = retry_warning(task.request, flight.request, flight.tries)
            outcome = outcome._replace(warnings=(*outcome.warnings, warning))
        if task.key:
            del self._by_key[task.key]
        if task.key and outcome.status == "valid":
            self._recent[task.key] = outcome
            if len(self._recent) > _REMEMBERED:
                self._recent.popitem(last=False)
        # An answer that a retry sampled is not greedy, so later runs do not reuse it.
        greedy = flight.request.sampling.temperature == task.request.sampling.temperature
        for place, slot in enumerate(flight.slots):
            self._finish(slot, deepcopy(outcome) if place else outcome, task.key if greedy else None)

    def _finish(self, slot: _Slot, outcome: Outcome, key: bytes | None = None, store: bool = True) -> None:
        self._finished[slot.position] = record = outcome.record(slot.row_index, slot.sample, slot.row)
        if self._journal and store:
            self._journal.add(slot.position, record, key if outcome.status == "valid" else None)
