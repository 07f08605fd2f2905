"""One stretch of work on a run, from its start or resume to its end or stop."""

import threading
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress

from structgen.engines.base import Engine, Progress
from structgen.errors import RowError, StructgenError
from structgen.job import Job
from structgen.job.plan import Step
from structgen.job.planner import Planner
from structgen.records import InputRow, Record
from structgen.run.learning import Taught, learn
from structgen.run.loop import run
from structgen.settings import Settings
from structgen.store import Journal
from structgen.tables import Table


class StoppedElsewhere(StructgenError):
    """Another process stopped the run, so the caller must not take its records for all."""


class _Stopped(Exception):
    """The run was stopped before its first row."""


class Work:
    """Iterate it for the records in input order. With no engine, it was cancelled before it began and has none."""

    def __init__(
        self,
        job: Job,
        table: Table,
        engine: Engine | None,
        journal: Journal,
        cancel: threading.Event,
        steps: Sequence[Step] = (),
        taught: Taught = tuple,
    ) -> None:
        """`steps` come before all others. `taught` gives the rows whose checks may teach, with their values."""
        self._first_steps, self._taught = steps, taught
        self._job, self._table, self._engine, self._journal, self._cancel = job, table, engine, journal, cancel
        self.id, self.total, self.done_before = journal.run_id, journal.total, journal.done_before
        self.notes: list[str] = []
        self._records: Generator[Record, None, None] | None = None
        self._yielded = 0

    @property
    def added(self) -> int:
        """The rows answered so far, also those that wait for an earlier one."""
        return self._journal.added

    @property
    def stopped(self) -> bool:
        """After the last record: whether the run was stopped before its end."""
        return self._yielded < self.total if self.total is not None else self._cancel.is_set()

    def prepare(self, settings: Settings, progress: Progress) -> None:
        """Before the first row: refuse what this engine cannot serve, and learn what there is to learn."""
        if not (engine := self._engine):
            return
        job, table = self._job, self._table
        first = InputRow(dict.fromkeys(table.columns, "a")) if table.one_shot else next(table.input_rows(), None)
        if first and table.columns:
            with suppress(RowError):
                planner = Planner(job)
                plan = planner.plan(first)
                self.notes += engine.notes(planner.request(plan, plan.requests[0]))
        try:
            model = settings.embedding_model
            learnt = learn(job, table, self._taught, engine, self._journal, model, self._check_stop, progress)
        except _Stopped:
            return
        except BaseException:
            self._cancel.set()  # Ends the thread that reads the examples.
            raise
        self.notes += learnt.notes
        steps = [*self._first_steps, *learnt.steps]
        self._journal.add_details(notes=self.notes)
        self._records = run(job, learnt.table, engine, self._journal, self._cancel, steps)

    def __iter__(self) -> Iterator[Record]:
        for record in self._records or ():
            self._yielded += 1
            yield record
        if self.stopped and not self._cancel.is_set():
            raise StoppedElsewhere("The run was stopped from elsewhere. Its rows are kept; repeat it to do the rest.")

    def close(self) -> None:
        """Abort the rows in flight."""
        if self._records:
            self._records.close()

    def _check_stop(self) -> None:
        if self._cancel.is_set() or self._journal.stop_requested():
            raise _Stopped
