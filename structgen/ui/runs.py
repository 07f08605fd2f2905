"""The page's runs: started, stopped and stored, each for one owner."""

import hashlib
import re
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import islice

from structgen.errors import InputError, StructgenError, blame
from structgen.job import Job
from structgen.recipe import Recipe
from structgen.records import Record
from structgen.run import run
from structgen.settings import Limits
from structgen.store import RunInfo, Store
from structgen.tables import Table, as_table
from structgen.ui.host import EngineHost
from structgen.ui.results import Results
from structgen.ui.worker import explain

TRIAL_ROWS = 3
# Results that are not running are read from the store again once this many newer ones have been opened.
_CACHED_RESULTS = 8


def owner_of(token: object) -> str:
    """The store's name for a browser. A hash, so that the store holds no token and none names the command line."""
    if not (isinstance(token, str) and re.fullmatch("[0-9a-f]{32}", token)):
        raise InputError("This browser has no key for its runs. Reload the page.")
    return hashlib.sha256(token.encode()).hexdigest()


@dataclass
class Ticket:
    """What a tab knows of the run that it asked for."""

    owner: str
    cancel: threading.Event
    announce: Callable[[str], None]


class Runs:
    def __init__(self, host: EngineHost, store: Store, limits: Limits) -> None:
        self._host = host
        self._store = store
        self._limits = limits
        self._results: OrderedDict[tuple[str, str], Results] = OrderedDict()
        self._lock = threading.Lock()

    def start(self, ticket: Ticket, recipe: Recipe, table: Table, label: str, trial: bool) -> None:
        job = Job.from_recipe(recipe, self._limits)
        with blame("rows"):
            if trial:
                table = as_table(list(islice(table, TRIAL_ROWS)), self._limits)
            total = job.check(table) * recipe.samples
        if engine := self._host.wait(ticket.cancel):
            label = f"Trial: {label}" if trial else label
            with self._store.begin(job, table, engine, owner=ticket.owner, label=label, recipe=recipe) as journal:
                results = Results(recipe, job, table.columns, total)
                self._follow(ticket, journal.id, results, run(job, table, engine, journal, ticket.cancel))

    def resume(self, ticket: Ticket, run_id: str, retry_failed: bool) -> None:
        results, table = self._open(ticket.owner, run_id)
        job = results.job
        if engine := self._host.wait(ticket.cancel):
            with self._store.reopen(run_id, job, engine, ticket.owner, retry_failed=retry_failed) as journal:
                self._follow(ticket, run_id, results, run(job, table, engine, journal, ticket.cancel))

    def results(self, owner: str, run_id: str) -> Results:
        with self._lock:
            results = self._results.get((owner, run_id))
        return self._remember(owner, run_id, results or self._read(owner, run_id), replace=False)

    def stored(self, owner: str) -> list[RunInfo]:
        return self._store.runs(owner)

    def delete(self, owner: str, run_id: str) -> None:
        with self._lock:
            if (results := self._results.get((owner, run_id))) and results.live:
                raise InputError("This run is still going. Stop it first.")
            self._results.pop((owner, run_id), None)
        self._store.delete(run_id, owner)

    def _follow(self, ticket: Ticket, run_id: str, results: Results, records: Iterator[Record]) -> None:
        stored = next((info.done for info in self.stored(ticket.owner) if info.id == run_id), 0)
        results.live = True
        self._remember(ticket.owner, run_id, results, replace=True)
        ticket.announce(run_id)
        started = time.monotonic()
        try:
            with closing(records):  # type: ignore[type-var,unused-ignore]
                for record in records:
                    results.add(record)
                    if (fresh := len(results.records) - stored) > 0:
                        results.rate = fresh / max(time.monotonic() - started, 1e-3)
        except Exception as error:
            results.error = str(explain(error))
        finally:
            # Rows that finished ahead of their turn are stored but were never yielded.
            with suppress(StructgenError):
                if len(results.records) < results.total:
                    shown = {(record["row"], record["sample"]) for record in results.records}
                    for record in self._store.records(run_id, ticket.owner):
                        if (record["row"], record["sample"]) not in shown:
                            results.add(record)
            results.live = False

    def _open(self, owner: str, run_id: str) -> tuple[Results, Table]:
        recipe, rows = self._store.inputs(run_id, owner)
        job = Job.from_recipe(recipe, self._limits)
        table = as_table(rows, self._limits)
        total = next((info.total for info in self.stored(owner) if info.id == run_id), 0)
        return Results(recipe, job, table.columns, total), table

    def _read(self, owner: str, run_id: str) -> Results:
        results, _ = self._open(owner, run_id)
        for record in self._store.records(run_id, owner):
            results.add(record)
        return results

    def _remember(self, owner: str, run_id: str, results: Results, replace: bool) -> Results:
        key = (owner, run_id)
        with self._lock:
            if replace or key not in self._results:
                self._results[key] = results
            self._results.move_to_end(key)
            for idle in [key for key, kept in self._results.items() if not kept.live][:-_CACHED_RESULTS]:
                del self._results[idle]
            return self._results[key]
