"""The owner of every run. The page, the client API, the command line, Python and Triton only translate to it."""

import hashlib
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from itertools import islice
from typing import NamedTuple

from structgen.engines.base import Engine, Progress
from structgen.engines.local.choice import LARGE_MODEL, SMALL_MODEL
from structgen.errors import InputError, StructgenError
from structgen.job import Job
from structgen.prompt.template import cell_text
from structgen.run.host import Began, EngineHost, OwnEngine, log_progress
from structgen.run.opened import Run
from structgen.run.tickets import Queue, Ticket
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
            table = job.prepare(table)
            count = 0 if table.one_shot else job.check(table)
            self._tell([text for _, text in job.notes(table)])
            if options.store:
                engine, journal = self._begin(job, table, count, options, cancel)
            else:
                engine, journal = self._host.wait(cancel), Journal()
            with self._working(job, table, engine, journal, cancel, progress) as work:
                yield work

    def submit(self, job: Job, table: Table | None, options: Options) -> Ticket:
        """As `start`, in the background."""
        return self._in_background(
            options.owner, lambda ticket: self.start(job, table, options, ticket.cancelled, ticket.report)
        )

    def resume(self, run_id: str, owner: str | None, retry_failed: bool = False) -> Ticket:
        return self._in_background(owner or "", lambda ticket: self._reopen(run_id, owner, retry_failed, ticket))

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

    def _begin(
        self, job: Job, table: Table, count: int, options: Options, cancel: threading.Event
    ) -> tuple[Engine | None, Journal]:
        identity = (options.owner, job.fingerprint, _digest(table))
        label = options.label.encode(errors="replace").decode()  # A file's name need not be text.
        new = NewRun(*identity, label, _preview(job, table), job.samples, count * job.samples, not options.fresh)
        # This also reports a store that cannot be used, before the model loads.
        earlier = self._store.latest(new)
        goes_on = earlier and not options.fresh and (options.retry_failed or not earlier.state().finished)
        engine = self._host.wait(cancel, _began(earlier) if earlier and goes_on and not self._shared else None)
        if engine is None:
            return None, Journal()
        new = new._replace(engine=engine.identity, model=engine.model)
        stored = self._store.find_or_create(new, [] if options.fresh else _identities(engine), options.retry_failed)
        return engine, self._claim(stored, engine, options.retry_failed, cancel)

    @contextmanager
    def _reopen(self, run_id: str, owner: str | None, retry_failed: bool, ticket: Ticket) -> Iterator[Work]:
        with self._queue.place(ticket.owner):
            opened = self.open(run_id, owner)
            stored, cancel = opened.stored, ticket.cancelled
            if stored.info().running:
                raise RunBusy(run_id)
            if not (opened.recipe and stored.state().has_rows):
                raise InputError("This run's rows are not all in the store. Repeat its command to resume it.")
            job = opened.job or Job(opened.recipe, limits=self._settings.limits)
            if job.fingerprint != stored.state().job:
                raise InputError("This run's schema is a class in a Python program. Repeat its call to resume it.")
            engine = self._host.wait(cancel, _began(stored) if len(self._queue) == 1 else None)
            if engine and stored.state().engine not in _identities(engine):
                raise InputError(
                    "This run was started with another model, and the two models' rows cannot be mixed. "
                    "Open it to download its rows, or generate it again."
                )
            journal = self._claim(stored, engine, retry_failed, cancel) if engine else Journal()
            with self._working(job, opened.table(), engine, journal, cancel, ticket.report) as work:
                yield work

    def _claim(self, stored: StoredRun, engine: Engine, retry_failed: bool, cancel: threading.Event) -> Journal:
        # A run from store version 1 takes the fuller identity of today.
        stored.set_engine(engine.identity, engine.model)
        waiting = False
        while True:
            try:
                return StoredJournal(stored, self._settings.limits, retry_failed)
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
        journal: Journal,
        cancel: threading.Event,
        progress: Progress,
    ) -> Iterator[Work]:
        delivered, failure = False, None
        try:
            if journal.run_id and engine:
                self._describe(journal, job, table, engine)
            with closing(Work(job, table, engine, journal, cancel)) as work:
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

    def _describe(self, journal: Journal, job: Job, table: Table, engine: Engine) -> None:
        """Keep all that is needed to read, export and resume the run without its input file."""
        if "columns" not in journal.details():
            journal.add_details(
                columns=table.columns,
                types=table.types,
                fields=job.fields,
                precision=engine.precision,
                chosen=self._settings.model is None,
            )
        journal.add_inputs(job.recipe.dumps(), table.input_rows())

    def _in_background(self, owner: str, start: Callable[[Ticket], AbstractContextManager[Work]]) -> Ticket:
        ticket = Ticket(owner)

        def drive() -> None:
            with start(ticket) as work:
                ticket.progress, ticket.run_id = None, work.id
                with suppress(StoppedElsewhere):
                    deque(work, maxlen=0)

        with self._lock:
            forgotten = [one for one in self._tickets if one.ended.is_set()][:-_KEPT_TICKETS]
            self._tickets = [one for one in self._tickets if one not in forgotten] + [ticket]
        ticket.start(drive)
        return ticket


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
