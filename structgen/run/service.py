"""The owner of every run. The page, the client API, the command line, Python and Triton only translate to it."""

import hashlib
import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from itertools import islice
from typing import NamedTuple

from structgen.engines.base import Engine, Progress
from structgen.engines.local.choice import LARGE_MODEL, SMALL_MODEL
from structgen.errors import InputError, StructgenError, blame
from structgen.job import Job
from structgen.job.keys import read_columns, row_keys, shares_checks
from structgen.job.options import named_fields
from structgen.prompt.template import cell_text
from structgen.records import Origin, digest
from structgen.run.carry import carry_over, continuation, kept_cells
from structgen.run.host import Began, EngineHost, OwnEngine, log_progress
from structgen.run.opened import Run
from structgen.run.review.matching import key_columns
from structgen.run.tickets import Queue, Ticket
from structgen.run.upgrade import as_it_began
from structgen.run.work import StoppedElsewhere, Work
from structgen.settings import Settings
from structgen.store import Journal, NewRun, RunBusy, RunInfo, Store, StoredJournal, StoredRun
from structgen.tables import Table

_KEPT_TICKETS = 256
_PREVIEW_ROWS, _PREVIEW_CHARS = 3, 80
log = logging.getLogger(__name__)


class Options(NamedTuple):
    owner: str = ""  # the operator, or a visitor
    label: str = ""
    store: bool = True
    fresh: bool = False  # use no stored row
    retry_failed: bool = False  # keep the last run's valid rows, and ask again for the others
    base: str | None = None  # the id of the run to continue
    redo: Sequence[str] | None = None  # the fields to ask again, if all of the base's others are to be kept
    files: Sequence[str] = ()  # the inputs, as `input_files` gives them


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
            self._check_base(job, options)
            table = job.prepare(table)
            count = 0 if table.one_shot else job.check(table)
            self._tell([text for _, text in job.notes(table)])
            if not options.store:
                with self._working(job, table, self._host.wait(cancel), None, cancel, progress) as work:
                    yield work
                return
            new = _new_run(job, table, count, options)
            job, new = self._as_it_began(job, new, options)
            engine, journal = self._begin(new, options, cancel)
            with self._working(job, table, engine, journal, cancel, progress, options) as work:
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

    def _check_base(self, job: Job, options: Options) -> None:
        if options.redo is not None and options.base is None:
            raise InputError("redo asks again for some fields of an earlier run. Name that run as the base.")
        if options.base is None:
            return
        with blame("schema"):
            named_fields("redo", options.redo or (), job.fields)
        base = self.open(options.base, options.owner or None).stored
        if base.state().salt is None:
            raise InputError(f"Run {base.id} has no rows yet. Let it start, or name another base.")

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
            asking = job.amended(sampling={"max_new_tokens": max_new_tokens}) if max_new_tokens else job
            with self._working(asking, opened.table(), engine, journal, cancel, ticket.report, stored_job=job) as work:
                yield work

    def _claim(
        self, stored: StoredRun, engine: Engine, cancel: threading.Event, retry_failed: bool, only_failed: bool = False
    ) -> StoredJournal:
        # A run from store version 1 takes the fuller identity of today.
        stored.set_engine(engine.identity, engine.model)
        for old in self._store.with_row_checks():  # Opening a run upgrades it, and this one may get its checks.
            Run(old, self._settings.limits)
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
        engine: Engine | None,
        stored: StoredJournal | None,
        cancel: threading.Event,
        progress: Progress,
        options: Options | None = None,
        stored_job: Job | None = None,
    ) -> Iterator[Work]:
        delivered, failure, journal = False, None, stored or Journal()
        try:
            work = Work(job, table, engine, journal, cancel)
            if stored and engine:
                self._describe(stored, stored_job or job, table, engine, options or Options())
                carry_over(stored.run, stored_job or job, stored.run.base())
                self._tell(journal.details()["carried"])
                taught = Run(stored.run, self._settings.limits, job).taught
                work = Work(job, table, engine, journal, cancel, kept_cells(stored.run, job), taught)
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

    def _tell(self, notes: list[str]) -> None:
        """A server shows its notes on the page, and keeps its visitors' text out of its log."""
        for note in () if self._shared else notes:
            log.warning("%s", note)

    def _describe(self, journal: StoredJournal, job: Job, table: Table, engine: Engine, options: Options) -> None:
        """Keep all that is needed to read, export and resume the run without its input file."""
        run = journal.run
        if run.state().began_in < 3:
            Run(run, self._settings.limits, job)
        if "fields" not in run.details():
            run.add_details(
                columns=table.columns,
                types=table.types,
                fields=job.fields,
                precision=engine.precision,
                chosen=self._settings.model is None,
                from_class=job.from_class,
                redo=None if options.redo is None else list(options.redo),
            )
        run.add_details(files=list(dict.fromkeys([*run.details().get("files", ()), *options.files])))
        if not run.state().has_rows:
            columns, reads, shares = key_columns(job, table.columns), read_columns(job), shares_checks(job)
            run.add_details(reads=reads, shares=shares)
            run.set_recipe(job.recipe.dumps(), job.recipe.prompt)
            journal.add_rows(table.input_rows(), row_keys({name: columns.get(name, name) for name in reads}, shares))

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


def _new_run(job: Job, table: Table, count: int, options: Options) -> NewRun:
    rows = _digest(table)
    asked = job.fingerprint if options.base is None else digest(job.fingerprint, options.base, options.redo)
    label = options.label.encode(errors="replace").decode()  # A file's name need not be text.
    size = (job.samples, count * job.samples)
    return NewRun(options.owner, asked, rows, label, _preview(job, table), *size, not options.fresh, base=options.base)


def _identities(engine: Engine) -> list[str]:
    return [engine.identity, engine.identity_v1]


def _began(stored: StoredRun) -> Began | None:
    details, model = stored.details(), stored.state().model
    chosen = details.get("chosen", model in (SMALL_MODEL, LARGE_MODEL))
    return Began(model, details["precision"], chosen) if details.get("precision") else None


def _digest(table: Table) -> bytes:
    rows = hashlib.blake2b(digest_size=16)
    for row in table.input_rows():
        rows.update(ascii(row[:3] if row.shown or row.fault else row.cells).encode())
    return rows.digest()


def _preview(job: Job, table: Table) -> str:
    """The first cell that the prompt uses, from each of the first rows."""
    rows = islice(table.input_rows(), _PREVIEW_ROWS)
    texts = (cell_text(next(iter((job.cells(row) or row.cells).values()), None))[:_PREVIEW_CHARS] for row in rows)
    text = " ".join(", ".join(texts).split())
    return text if len(text) <= _PREVIEW_CHARS else text[: _PREVIEW_CHARS - 1] + "…"
