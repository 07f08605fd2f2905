"""The one way from rows to records: start rows while there is room, take the answers, yield what is in order."""

import threading
from collections.abc import Callable, Generator, Iterator
from copy import deepcopy
from itertools import chain, islice

from structgen.engines.base import Answer, Engine
from structgen.errors import RowError
from structgen.job import Job
from structgen.job.planner import SPLIT_HINT, Advice, Planner, Task
from structgen.records import InputRow, Record
from structgen.run.loop import retries
from structgen.run.loop.flights import Flight, Flights
from structgen.run.loop.outcome import Outcome, judge, revalidate, settled
from structgen.run.loop.reuse import Reuse
from structgen.run.loop.unique import Unique
from structgen.run.loop.window import Place, Window
from structgen.store import Journal
from structgen.tables import Table

# From the cells of several rows to what solved rows tell about each.
Advisor = Callable[[list[dict[str, str]]], list[Advice]]
_ADVISED_AT_ONCE = 32


def run(
    job: Job,
    table: Table,
    engine: Engine,
    journal: Journal | None = None,
    cancel: threading.Event | None = None,
    advisor: Advisor | None = None,
) -> Generator[Record, None, None]:
    """Yield a record for each row and sample, in input order. With a journal, each is stored before it is yielded."""
    rows = table.input_rows()
    if not (first := list(islice(rows, 1))):
        return
    planner = job.planner(table.columns)
    places = _places(chain(first, rows), job.samples, journal)
    if advisor:
        places = _advised(places, planner, advisor)
    loop = _Loop(job, planner, engine, journal)
    try:
        while not ((cancel and cancel.is_set()) or (journal and journal.stop_requested())):
            if not loop.fill(places):
                return
            yield from loop.collect()
    finally:
        loop.close()


def _places(rows: Iterator[InputRow], samples: int, journal: Journal | None) -> Iterator[Place]:
    for index, row in enumerate(rows):
        for sample in range(samples):
            position = index * samples + sample
            yield Place(position, index, sample, row, journal.stored(position) if journal else None)


def _advised(places: Iterator[Place], planner: Planner, advisor: Advisor) -> Iterator[Place]:
    while batch := list(islice(places, _ADVISED_AT_ONCE)):
        advice = iter(advisor([planner.cells(place.row) for place in batch if not place.stored]))
        yield from (place if place.stored else place._replace(advice=next(advice)) for place in batch)


class _Loop:
    def __init__(self, job: Job, planner: Planner, engine: Engine, journal: Journal | None) -> None:
        self._job, self._planner, self._engine, self._journal = job, planner, engine, journal
        self._round = journal.round if journal else 0
        self._window, self._flights, self._reuse = Window(engine.window), Flights(engine), Reuse(job, journal)
        self._unique = Unique(job.unique, journal.kept() if journal else ()) if job.unique else None

    def fill(self, places: Iterator[Place]) -> bool:
        """Start rows while there is room. False once every row has been yielded."""
        while not (self._flights.is_full or self._window.is_full) and (place := next(places, None)):
            self._window.open()
            self._start(place)
        return len(self._window) > 0

    def collect(self) -> Iterator[Record]:
        for flight, result in self._flights.answered(wait=not self._window.has_ready):
            if isinstance(result, RowError):
                self._end(flight, flight.outcome or self._refused(flight, result))
            else:
                self._answered(flight, result)
        self._commit()
        for record in self._window.ready():
            if self._unique:
                self._unique.release(record["row"] * self._job.samples + record["sample"])
            yield record
        if self._flights.failure:
            raise self._flights.failure

    def close(self) -> None:
        """Abort what is in flight, and store the valid answers that have already come."""
        for flight, answer in self._flights.abort():
            outcome = judge(self._job, flight.task, flight.request, answer)
            if outcome.status == "valid" and not self._unique:
                self._end(flight, outcome)
        self._commit()

    def _start(self, place: Place) -> None:
        try:
            task = self._planner.task(place.row, place.row_index, place.sample, place.advice)
        except RowError as error:
            self._finish(place, Outcome("error", "", str(error)), store=place.stored is None)
            return
        if place.stored and (outcome := revalidate(self._job, task, place.stored)):
            self._finish(place, outcome, store=False)
        elif outcome := self._reuse.known(task) or (None if self._unique else settled(self._job, task)):
            self._finish(place, outcome, task)
        elif not self._reuse.join(task, place):
            flight = Flight(task, task.request, [place])
            self._reuse.started(flight)
            self._flights.send(flight, task.request)

    def _refused(self, flight: Flight, error: RowError) -> Outcome:
        prompt = flight.request.prompt
        left = self._engine.tokens_left(prompt) if prompt.text.strip() else None
        return Outcome("error", "", f"{error} {SPLIT_HINT}" if left is not None and left <= 0 else str(error))

    def _answered(self, flight: Flight, answer: Answer) -> None:
        flight.outcome = outcome = judge(self._job, flight.task, flight.request, answer)
        if request := retries.after_failure(self._job, flight, answer, outcome, self._round):
            self._flights.send(flight, request)
            return
        loser = self._unique.claim(flight, outcome.output) if self._unique and outcome.status == "valid" else None
        if loser is not flight:
            self._end(flight, outcome)
            if loser:
                self._reopen(loser.places[0].position)
        if self._unique and loser:
            self._repeated(loser, self._unique.error(outcome.output, loser.tries))

    def _repeated(self, flight: Flight, error: str) -> None:
        flight.repeats += 1
        flight.outcome = Outcome("invalid", flight.outcome.raw if flight.outcome else "", error)
        if flight.repeats > retries.MAX_REPEATS:
            self._end(flight, flight.outcome)
        else:
            self._flights.send(flight, retries.after_repeat(flight, self._round))

    def _end(self, flight: Flight, outcome: Outcome) -> None:
        if flight.tries > 1:
            warnings = (*outcome.warnings, retries.warning(flight))
            outcome = outcome._replace(warnings=warnings, sampled=not flight.request.sampling.greedy)
        self._reuse.ended(flight, outcome)
        for count, place in enumerate(flight.places):
            self._finish(place, deepcopy(outcome) if count else outcome, flight.task)

    def _finish(self, place: Place, outcome: Outcome, task: Task | None = None, store: bool = True) -> None:
        record = outcome.record(place.row_index, place.sample, place.row.cells, self._engine.model)
        self._window.finish(place.position, record)
        if self._journal and store:
            reusable = task and outcome.status == "valid" and not outcome.sampled
            self._journal.add(place.position, record, task.key if task and reusable else None)

    def _reopen(self, position: int) -> None:
        self._window.reopen(position)
        if self._journal:
            self._journal.remove(position)

    def _commit(self) -> None:
        if self._journal:
            self._journal.commit()
