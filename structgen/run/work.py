"""One stretch of work on a run, from its start or resume to its end or stop."""

import threading
from collections.abc import Generator, Iterator
from contextlib import suppress

from structgen.engines.base import Engine, Progress
from structgen.errors import RowError
from structgen.job import Job
from structgen.records import InputRow, Record
from structgen.run.loop import run
from structgen.settings import Settings
from structgen.store import Journal
from structgen.tables import Table


class Work:
    """Iterate it for the records in input order. With no engine, it was cancelled before it began and has none."""

    def __init__(
        self, job: Job, table: Table, engine: Engine | None, journal: Journal | None, cancel: threading.Event
    ) -> None:
        self._job, self._table, self._engine, self._journal, self._cancel = job, table, engine, journal, cancel
        self.id = journal.run.id if journal else None
        self.total: int | None = journal.run.get("total") if journal else None
        self.done_before = journal.done_before if journal else 0
        self.notes: list[str] = []
        self._records: Generator[Record, None, None] | None = None
        self._yielded = 0

    @property
    def added(self) -> int:
        """The rows answered so far, also those that wait for an earlier one."""
        return self._journal.added if self._journal else self._yielded

    @property
    def stopped(self) -> bool:
        """After the last record: whether the run was stopped before its end."""
        return self._yielded < self.total if self.total is not None else self._cancel.is_set()

    def prepare(self, settings: Settings, progress: Progress) -> None:
        """Refuse what this engine cannot serve, before the first row."""
        if not (engine := self._engine):
            return
        job, table = self._job, self._table
        first = InputRow(dict.fromkeys(table.columns, "a")) if table.one_shot else next(table.input_rows(), None)
        if first and table.columns:
            with suppress(RowError):
                self.notes += engine.notes(job.planner(table.columns).task(first, 0, 0).request)
        if self._journal:
            self._journal.run.add_details(notes=self.notes)
        self._records = run(job, table, engine, self._journal, self._cancel)

    def __iter__(self) -> Iterator[Record]:
        for record in self._records or ():
            self._yielded += 1
            yield record

    def close(self) -> None:
        """Abort the rows in flight."""
        if self._records:
            self._records.close()
