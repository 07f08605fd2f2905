"""The owner of every run. The page, the client API, the command line, Python and Triton only translate to it."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress

from structgen.engines.base import Engine, Progress
from structgen.engines.local.choice import LARGE_MODEL, SMALL_MODEL
from structgen.errors import InputError, StructgenError, blame
from structgen.job import Job
from structgen.job.options import named_fields
from structgen.records import Origin
from structgen.run.carry import carry_over, continuation, kept_cells, taught_cells
from structgen.run.host import Began, EngineHost, OwnEngine, log_progress
from structgen.run.opened import Run
from structgen.run.storing import Options, new_run, store_inputs
from structgen.run.tickets import Queue, Ticket
from structgen.run.upgrade import as_it_began
from structgen.run.work import StoppedElsewhere, Work
from structgen.settings import Settings
from structgen.store import Journal, NewRun, RunBusy, RunInfo, Store, StoredJournal, StoredRun
from structgen.tables import Table

__all__ = ["Options", "Service"]

_KEPT_TICKETS = 256
log = logging.getLogger(__name__)


class Service:
    """`shared` is for a server, where a run that is going already is watched; elsewhere the caller waits for it.

    With `in_memory`, runs last only as long as the service.
    """

    def __init__(
        self, settings: Settings, host: EngineHost | OwnEngine, shared: bool = False, in_memory: bool = False
    ) -> None:
        self._settings, self._host, self._shared = settings, host, shared
        self._store = Store(None if in_memory else settings.home)
        self._queue = Queue(settings.limits)
        self._tickets: list[Ticket] = []
        self._lock = threading.Lock()

    @contextmanager
    def start(
        self,
        job: Job,
        table: Table | None,
        options: Options,
        cancel: threading.Event | None = None,
        progress: Progress = log_progress,
    ) -> Iterator[Work]:
        """Start the job, or go on with its unfinished run. The run is finished once the block ends with no error."""
        cancel = cancel or threading.Event()
        if options.fresh and options.retry_failed:
            raise InputError("A fresh run has no failed rows to retry. Ask for one of the two.")
        with self._queue.place(options.owner):
            base = self._base(job, options)
            table = job.prepare(table)
            count = 0 if table.one_shot else job.check(table)
            self._tell([text for _, text in job.notes(table)])
            if options.store:
                job, new = self._as_it_began(job, new_run(job, table, count, options, base), options)
                engine, journal = self._begin(new, options, cancel)
            else:
                engine, journal = self._host.wait(cancel), None
            with self._working(job, table, options, engine, journal, cancel, progress) as work:
                yield work

    def continuation(
        self, job: Job, table: Table | None, base: str, owner: str, redo: Sequence[str] | None = None
    ) -> str | None:
        """What a run of this job would take from the base, in words. None if the two have no row in common."""
        stored = self.open(base, owner or None).stored
        engine = self._host.engine if isinstance(self._host, EngineHost) else None
        if stored.state().salt is None:
            return None
        return continuation(job, job.prepare(table), stored, redo, engine.identity if engine else None)

    def document(self, owner: str, digest: str) -> tuple[str, Origin] | None:
        """A file's text as the owner's latest run stored it, so that it need not be read again."""
        row = self._store.document(owner, digest)
        return (row.cells[row.origin["column"]], row.origin) if row and row.origin else None

    def submit(self, job: Job, table: Table | None, options: Options) -> Ticket:
        """As `start`, in the background."""
        return self._in_background(
            options.owner, lambda ticket: self.start(job, table, options, ticket.cancelled, ticket.report)
        )

    def resume(
        self, run_id: str, owner: str | None, retry_failed: bool = False, max_new_tokens: int | None = None
    ) -> Ticket:
        """Do the rest of a run or, with `retry_failed`, only its failed rows, perhaps with another token limit."""
        return self._in_background(
            owner or "", lambda ticket: self._reopen(run_id, owner, retry_failed, max_new_tokens, ticket), retry_failed
        )

    def tickets(self, owner: str) -> list[Ticket]:
        """The owner's latest requests, the oldest first."""
        with self._lock:
            return [ticket for ticket in self._tickets if ticket.owner == owner]

    def stop(self, run_id: str, owner: str | None) -> None:
        """The worker may be in another process."""
        self._store.open(run_id, owner).request_stop()
        for ticket in self.tickets(owner or ""):
            if ticket.run_id == run_id:
                ticket.cancel()

    def runs(self, owner: str | None) -> list[RunInfo]:
        return self._store.runs(owner)

    def open(self, run_id: str, owner: str | None, job: Job | None = None) -> Run:
        return Run(self._store.open(run_id, owner), self._settings.limits, job)

    def delete(self, run_id: str, owner: str | None) -> None:
        self._store.delete(run_id, owner)

    def close(self) -> None:
        """Stop the runs in the background. The host is its maker's to close."""
        with self._lock:
            tickets = list(self._tickets)
        for ticket in tickets:
            ticket.cancel()
        for ticket in tickets:
            ticket.ended.wait(5)
        self._store.close()

    def _base(self, job: Job, options: Options) -> StoredRun | None:
        if options.redo is not None and options.base is None:
            raise InputError("redo asks again for some fields of an earlier run. Name that run as the base.")
        if options.base is None:
            return None
        with blame("schema"):
            named_fields("redo", options.redo or (), job.fields)
        base = self.open(options.base, options.owner or None).stored
        if base.state().salt is None:
            raise InputError(f"Run {base.id} has no rows yet. Let it start, or name another base.")
        return base

    def _as_it_began(self, job: Job, new: NewRun, options: Options) -> tuple[Job, NewRun]:
        """A run that an earlier release left unfinished goes on at the temperature that was the default then."""
        for stored in () if options.fresh else self._store.unfinished(new.owner, new.input):
            state = stored.state()
            goes_on = state.began_in < 3 and (options.retry_failed or not state.finished)
            if goes_on and (old := as_it_began(job)).fingerprint == state.job:
                return old, new._replace(job=state.job)
        return job, new

    def _begin(
        self, new: NewRun, options: Options, cancel: threading.Event
    ) -> tuple[Engine | None, StoredJournal | None]:
        # This also reports a store that cannot be used, before the model loads.
        earlier = self._store.latest(new)
        goes_on = earlier and not options.fresh and (options.retry_failed or not earlier.state().finished)
        engine = self._host.wait(cancel, _began(earlier) if earlier and goes_on and not self._shared else None)
        if engine is None:
            return None, None
        new = new._replace(engine=engine.identity, model=engine.model)
        stored = self._store.find_or_create(new, [] if options.fresh else _identities(engine), options.retry_failed)
        return engine, self._claim(stored, engine, cancel, options.retry_failed)

    @contextmanager
    def _reopen(
        self, run_id: str, owner: str | None, retry_failed: bool, max_new_tokens: int | None, ticket: Ticket
    ) -> Iterator[Work]:
        with self._queue.place(ticket.owner):
            opened = self.open(run_id, owner)
            stored, cancel = opened.stored, ticket.cancelled
            if stored.info().running:
                raise RunBusy(run_id)
            if not (opened.recipe and stored.state().has_rows):
                raise InputError("This run's rows are not all in the store. Repeat its command to resume it.")
            job = opened.job or Job(opened.recipe, limits=self._settings.limits)
            # A class is stored as its JSON Schema, which earlier releases tell only by the fingerprint.
            is_json = (opened.recipe.schema or "").startswith("{")
            if stored.details().get("from_class", is_json and job.fingerprint != stored.state().job):
                raise InputError("This run's schema is a class in a Python program. Repeat its call to resume it.")
            engine = self._host.wait(cancel, _began(stored) if len(self._queue) == 1 else None)
            if engine and stored.state().engine not in _identities(engine):
                raise InputError(
                    "This run was started with another model, and the two models' rows cannot be mixed. "
                    "Open it to download its rows, or generate it again."
                )
            journal = self._claim(stored, engine, cancel, retry_failed, only_failed=retry_failed) if engine else None
            with self._working(
                job, opened.table(), Options(), engine, journal, cancel, ticket.report, max_new_tokens
            ) as work:
                yield work

    def _claim(
        self, stored: StoredRun, engine: Engine, cancel: threading.Event, retry_failed: bool, only_failed: bool = False
    ) -> StoredJournal:
        # A run from store version 1 takes the fuller identity of today.
        stored.set_engine(engine.identity, engine.model)
        waiting = False
        while True:
            try:
                return StoredJournal(stored, self._settings.limits, self._settings.shared, retry_failed, only_failed)
            except RunBusy:
                if self._shared or cancel.is_set():
                    raise
                if not waiting:
                    log.warning("Run %s of the same job is being worked on elsewhere. Waiting for it.", stored.id)
                waiting = True
                time.sleep(0.2)

    @contextmanager
    def _working(
        self,
        job: Job,
        table: Table,
        options: Options,
        engine: Engine | None,
        stored: StoredJournal | None,
        cancel: threading.Event,
        progress: Progress,
        max_new_tokens: int | None = None,
    ) -> Iterator[Work]:
        delivered, failure, journal = False, None, stored or Journal()
        try:
            asking = job.amended(sampling={"max_new_tokens": max_new_tokens}) if max_new_tokens else job
            if stored and engine:
                run = self._set_up(stored, job, table, options, engine)
                steps = [*kept_cells(stored.run, job), *taught_cells(stored.run, job)]
                work = Work(asking, table, engine, stored, cancel, steps, run.taught)
            else:
                work = Work(asking, table, engine, journal, cancel)
            with closing(work):
                work.prepare(self._settings, progress)
                self._tell(work.notes)
                yield work
            delivered = True
        except Exception as error:
            failure = str(error) if isinstance(error, StructgenError) else "The run broke off with an unexpected error."
            raise
        finally:
            journal.close(delivered, failure)

    def _set_up(self, journal: StoredJournal, job: Job, table: Table, options: Options, engine: Engine) -> Run:
        stored = journal.run
        if stored.state().began_in < 3:
            Run(stored, self._settings.limits, job)  # Opening a run upgrades it.
        if "precision" not in stored.details():
            stored.add_details(precision=engine.precision, chosen=self._settings.model is None)
        store_inputs(journal, job, table, options)
        for old in self._store.with_row_checks():  # This run may get their checks.
            Run(old, self._settings.limits)
        carry_over(stored, job, stored.base())
        self._tell(stored.details()["carried"])
        return Run(stored, self._settings.limits, job)

    def _tell(self, notes: list[str]) -> None:
        """A server shows its notes on the page, and keeps its visitors' text out of its log."""
        for note in () if self._shared else notes:
            log.warning("%s", note)

    def _in_background(
        self, owner: str, start: Callable[[Ticket], AbstractContextManager[Work]], retry: bool = False
    ) -> Ticket:
        ticket = Ticket(owner)

        def drive() -> None:
            with start(ticket) as work:
                ticket.progress, ticket.run_id = None, work.id
                # Retried rows replace stored ones, so the run's own counts show no progress.
                failed = self._store.open(work.id, None).state().done - work.done_before if work.id and retry else 0
                with suppress(StoppedElsewhere):
                    for _ in work:
                        if failed:
                            ticket.report(f"Retried {work.added:,} of {failed:,} failed rows", work.added / failed)

        with self._lock:
            forgotten = [one for one in self._tickets if one.ended.is_set()][:-_KEPT_TICKETS]
            self._tickets = [one for one in self._tickets if one not in forgotten] + [ticket]
        ticket.start(drive)
        return ticket


def _identities(engine: Engine) -> list[str]:
    return [engine.identity, engine.identity_v1]


def _began(stored: StoredRun) -> Began:
    details, model = stored.details(), stored.state().model
    chosen = details.get("chosen", model in (SMALL_MODEL, LARGE_MODEL))
    return Began(model, details.get("precision") or "", chosen)
