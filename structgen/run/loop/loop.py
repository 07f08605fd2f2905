"""The one way from rows to records: start rows while there is room, take the answers, yield what is in order."""

import threading
from collections.abc import Generator, Iterator, Sequence
from copy import deepcopy
from itertools import islice

from structgen.engines.base import Engine
from structgen.errors import EmptyRow, RowError, TooLong
from structgen.job import Job
from structgen.job.outcome import Outcome, as_outcome, assemble, judge, revalidate
from structgen.job.passages import Passages
from structgen.job.plan import Plan, Step
from structgen.job.planner import SPLIT_HINT, Planner
from structgen.records import InputRow, Record
from structgen.run.loop import retries
from structgen.run.loop.flights import Flight, Flights, OpenRow
from structgen.run.loop.reuse import Reuse
from structgen.run.loop.unique import Unique
from structgen.run.loop.window import Place, Window
from structgen.store import Journal
from structgen.tables import Table

_PLANNED_AT_ONCE = 32
# A place with its plan and the key by which that is reused, or with its outcome if there is nothing to ask.
Planned = tuple[Place, Plan | Outcome, bytes | None]
_ROOM_FOR_AN_ANSWER = 256  # tokens


def run(
    job: Job, table: Table, engine: Engine, journal: Journal, cancel: threading.Event, steps: Sequence[Step] = ()
) -> Generator[Record, None, None]:
    """Yield a record for each row and sample, in input order. Each is in the journal before it is yielded."""
    loop = _Loop(job, table, engine, journal)
    places = loop.planned(table, steps)
    try:
        while not (cancel.is_set() or journal.stop_requested()):
            if not loop.fill(places):
                return
            yield from loop.collect()
    finally:
        loop.close()


class _Loop:
    def __init__(self, job: Job, table: Table, engine: Engine, journal: Journal) -> None:
        self._job, self._planner, self._engine, self._journal = job, Planner(job, table), engine, journal
        self._passages = Passages(job)
        self._window, self._flights, self._reuse = Window(engine.window), Flights(engine), Reuse(job.schema, journal)
        self._unique = Unique(job.unique, journal.kept()) if job.unique else None

    def planned(self, table: Table, steps: Sequence[Step]) -> Iterator[Planned]:
        samples = self._job.samples
        places = (
            self._plan(index * samples + sample, row)
            for index, row in enumerate(table.input_rows())
            for sample in range(samples)
        )
        # Rows that can be read only once may be slow to come, so none waits for the next without need.
        while batch := list(islice(places, 1 if table.one_shot and not steps else _PLANNED_AT_ONCE)):
            for step in steps:
                if plans := [plan for _, plan in batch if isinstance(plan, Plan) and plan.requests]:
                    step(plans)
            keyed = [self._keyed(place, plan) for place, plan in batch]
            self._reuse.look_up([key for _, _, key in keyed])
            yield from keyed

    def fill(self, places: Iterator[Planned]) -> bool:
        """Start rows while there is room. False once every row has been yielded."""
        while not (self._flights.is_full or self._window.is_full) and (planned := next(places, None)):
            self._window.open()
            place, plan, key = planned
            if isinstance(plan, Plan):
                self._start(place, plan, key)
            else:
                self._finish(place, plan)
        return len(self._window) > 0

    def collect(self) -> Iterator[Record]:
        for row, flight, result in self._flights.answered(wait=not self._window.has_ready):
            if isinstance(result, RowError):
                flight.outcome = flight.outcome or self._refused(flight, result)
            else:
                flight.outcome = judge(self._job.schema, row.plan, flight.planned, flight.request, result)
                if flight.outcome.status == "truncated" and result.finish == "length":
                    flight.too_long = self._has_less_room(flight, _ROOM_FOR_AN_ANSWER)
                if result.finish != "stop":  # A stop string ends the answer where the user asked it to.
                    self._retry(row, flight)
            if row.waiting:
                continue
            if any(one.too_long and one.outcome and one.outcome.status != "valid" for one in row.flights):
                self._ask(row, self._assembled(row))
            else:
                self._answered(row)
        self._journal.commit()
        for record in self._window.ready():
            if self._unique:
                self._unique.release(record["row"] * self._job.samples + record["sample"])
            yield record
        if self._flights.failure:
            raise self._flights.failure

    def close(self) -> None:
        """Abort what is in flight, and store the valid rows whose answers have already come."""
        for row, flight, answer in self._flights.abort():
            flight.outcome = judge(self._job.schema, row.plan, flight.planned, flight.request, answer)
            if not (row.waiting or self._unique) and (outcome := self._assembled(row)).status == "valid":
                self._end(row, outcome)
        self._journal.commit()

    def _plan(self, position: int, row: InputRow) -> tuple[Place, Plan | Outcome]:
        stored = self._journal.stored(position)
        try:
            plan = self._planner.plan(row, position)
        except RowError as error:
            notes = tuple(row.origin["notes"]) if row.origin else ()
            outcome = Outcome("error", "", str(error), warnings=notes, skipped=isinstance(error, EmptyRow))
            return Place(position, row, stored is not None), as_outcome(stored) if stored else outcome
        if stored and (kept := revalidate(self._job.schema, plan, as_outcome(stored))):
            return Place(position, row, stored=True), kept
        return Place(position, row), plan

    def _keyed(self, place: Place, plan: Plan | Outcome) -> Planned:
        if not isinstance(plan, Plan):
            return place, plan, None
        if not plan.requests and assemble(self._job.schema, plan, []).status != "valid":
            plan = self._planner.plan(place.row, place.position)  # The schema refuses the known cells, so ask.
        return place, plan, self._planner.key(plan)

    def _start(self, place: Place, plan: Plan, key: bytes | None) -> None:
        if outcome := self._reuse.known(key, plan):
            self._finish(place, outcome, key)
        elif not self._reuse.join(key, place):
            row = OpenRow(plan, key, [place], [])
            self._reuse.started(row)
            self._ask(row)

    def _ask(self, row: OpenRow, too_long: Outcome | None = None) -> None:
        """Send the plan's requests. After a prompt that was too long, shorter ones, or else end with that outcome."""
        plan = row.plan
        try:
            if not too_long:
                self._passages.begin(plan)
            elif not self._passages.shorten(plan):
                return self._end(row, too_long)
            requests = [self._planner.request(plan, planned) for planned in plan.requests]
        except RowError as error:
            failed = Outcome("error", "", str(error), warnings=tuple(plan.warnings))
            return self._ask(row, failed) if isinstance(error, TooLong) else self._end(row, failed)
        row.flights = [Flight(planned, first, first) for planned, first in zip(plan.requests, requests, strict=True)]
        for flight in row.flights:
            self._flights.send(row, flight, flight.first)
        if not row.flights:
            self._answered(row)

    def _refused(self, flight: Flight, error: RowError) -> Outcome:
        flight.too_long = isinstance(error, TooLong) or self._has_less_room(flight, 1)
        return Outcome("error", "", f"{error} {SPLIT_HINT}" if flight.too_long else str(error))

    def _has_less_room(self, flight: Flight, tokens: int) -> bool:
        prompt = flight.request.prompt
        left = self._engine.tokens_left(prompt) if prompt.text.strip() else None
        return left is not None and left < tokens

    def _retry(self, row: OpenRow, flight: Flight, outcome: Outcome | None = None) -> None:
        if request := retries.after_failure(self._job, flight, outcome or flight.outcome, self._journal.round):
            self._flights.send(row, flight, request)

    def _answered(self, row: OpenRow) -> None:
        """Every request of the row has had its last try."""
        outcome = self._assembled(row)
        if outcome.status != "valid" and all(one.outcome and one.outcome.status == "valid" for one in row.flights):
            for flight in row.flights:  # The parts are valid, and together they break a rule.
                self._retry(row, flight, outcome)
            if row.waiting:
                return
        loser = self._unique.claim(row, outcome.output) if self._unique and outcome.status == "valid" else None
        if loser is not row:
            self._end(row, outcome)
            if loser:
                self._window.reopen(loser.plan.position)
                self._journal.remove(loser.plan.position)
        if self._unique and loser:
            self._repeated(loser, self._unique.error(outcome.output, max((f.tries for f in loser.flights), default=1)))

    def _repeated(self, row: OpenRow, error: str) -> None:
        for flight in row.flights:
            flight.repeats += 1
            flight.outcome = Outcome("invalid", flight.outcome.raw if flight.outcome else "", error)
            if flight.repeats <= retries.MAX_REPEATS:
                self._flights.send(row, flight, retries.after_repeat(flight, self._journal.round))
        if not row.waiting:
            self._end(row, self._assembled(row) if row.flights else Outcome("invalid", "", error))

    def _assembled(self, row: OpenRow) -> Outcome:
        outcomes = [retries.told(flight, flight.outcome) for flight in row.flights if flight.outcome]
        return assemble(self._job.schema, row.plan, outcomes)

    def _end(self, row: OpenRow, outcome: Outcome) -> None:
        self._reuse.ended(row, outcome)
        for count, place in enumerate(row.places):
            self._finish(place, deepcopy(outcome) if count else outcome, row.key)

    def _finish(self, place: Place, outcome: Outcome, key: bytes | None = None) -> None:
        record = outcome.record(*divmod(place.position, self._job.samples), place.row.cells, self._engine.model)
        self._window.finish(place.position, record)
        if not place.stored:
            self._journal.add(
                place.position, record, key if outcome.status == "valid" and not outcome.sampled else None
            )
