"""One stretch of work on a run, from its start or resume to its end or stop."""

import math
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from structgen.engines.base import Engine, Progress, Prompt
from structgen.errors import EngineError, InputError, RowError, StructgenError, blame
from structgen.job import Job
from structgen.job.plan import Step
from structgen.job.planner import Planner
from structgen.records import InputRow, Record
from structgen.run.loop import run
from structgen.run.loop.trial import try_plans
from structgen.settings import Settings
from structgen.store import Journal
from structgen.tables import Table

# In tokens. Examples that leave less room than the first do not fit; those that leave less than the second fail all.
_ROOM_FOR_A_ROW, _SHORTEST_ANSWER = 256, 8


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
        taught: Callable[[], Iterable[tuple[InputRow, dict[str, Any]]]] = tuple,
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
        """Before the first row: refuse what this engine cannot serve, and learn from the examples if they are many."""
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
            steps = [*self._first_steps, *self._learning(engine, settings, progress)]
        except _Stopped:
            return
        except BaseException:
            self._cancel.set()  # Ends the thread that reads the examples.
            raise
        self._journal.add_details(notes=self.notes)
        self._records = run(job, table, engine, self._journal, self._cancel, steps)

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

    def _learning(self, engine: Engine, settings: Settings, progress: Progress) -> list[Step]:
        job, journal = self._job, self._journal
        if not job.examples:
            return []
        room = _room_after_examples(job, engine)
        wanted = job.examples.nearest != 0 and (job.examples.many or room < _ROOM_FOR_A_ROW)
        model = settings.embedding_model if wanted else None
        if journal.valid_before:  # A run goes on in the way that it began.
            model = journal.details().get("embedding_model")
        steps: list[Step] = []
        if model:
            try:
                from structgen.learning.step import LearningStep, Setting

                ask = partial(try_plans, job, engine, self._check_stop)
                steps.append(
                    step := LearningStep(job, model, Setting(engine, ask, journal, self._check_stop, progress))
                )
                self.notes += step.notes
            except (ImportError, EngineError) as error:
                # Without torch or the embedding model, as on Triton or offline, examples that fit still serve.
                if engine.failure or room <= 0 or journal.valid_before:
                    raise EngineError(f"The examples cannot be learnt from: {error}") from error
                self.notes.append(f"All examples go before every row, since they cannot be learnt from: {error}")
        elif room <= 0:
            with blame("examples"):
                raise InputError(
                    f"The {len(job.examples):,} examples leave no room for a row in the model's context. "
                    "Use fewer or shorter ones, or leave out nearest=0 so that each row is shown only its nearest."
                )
        journal.add_details(embedding_model=model if steps else None)
        return steps

    def _check_stop(self) -> None:
        if self._cancel.is_set() or self._journal.stop_requested():
            raise _Stopped


def _room_after_examples(job: Job, engine: Engine) -> float:
    """The tokens that are left for a row's cells and its answer once all examples are in the prompt."""
    if not job.examples.in_prefix:
        return 0
    left = engine.tokens_left(Prompt(job.turns, job.template.fill(dict.fromkeys(job.template.names, "a"))))
    return math.inf if left is None else left - _SHORTEST_ANSWER
