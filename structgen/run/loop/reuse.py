"""Identical greedy rows are asked once: within a run, and across one owner's stored runs."""

from collections import OrderedDict

from structgen.job.answers import AnswerSchema
from structgen.job.outcome import Outcome, as_outcome, revalidate
from structgen.job.plan import Plan
from structgen.records import Record
from structgen.run.loop.flights import OpenRow
from structgen.run.loop.window import Place
from structgen.store import Journal

_REMEMBERED = 4_096


class Reuse:
    """Rows are found by `Planner.key`."""

    def __init__(self, schema: AnswerSchema, journal: Journal) -> None:
        self._schema, self._journal = schema, journal
        self._in_flight: dict[bytes, OpenRow] = {}
        self._recent: OrderedDict[bytes, Outcome] = OrderedDict()
        self._stored: dict[bytes, Record] = {}

    def look_up(self, keys: list[bytes | None]) -> None:
        """Ask the store for the next rows at once, which costs little more than asking for one."""
        self._stored = self._journal.reusable([key for key in keys if key])

    def join(self, key: bytes | None, place: Place) -> bool:
        """Let a row wait for an identical one that is with the engine, if there is one."""
        if key and (row := self._in_flight.get(key)):
            row.places.append(place)
            return True
        return False

    def known(self, key: bytes | None, plan: Plan) -> Outcome | None:
        if not (key and plan.requests):
            return None
        if recent := self._recent.get(key):
            return revalidate(self._schema, plan, recent)
        stored = self._stored.get(key)
        return revalidate(self._schema, plan, as_outcome(stored)) if stored else None

    def started(self, row: OpenRow) -> None:
        if row.key:
            self._in_flight[row.key] = row

    def ended(self, row: OpenRow, outcome: Outcome) -> None:
        if row.key:
            del self._in_flight[row.key]
            if outcome.status == "valid":
                self._recent[row.key] = outcome
                if len(self._recent) > _REMEMBERED:
                    self._recent.popitem(last=False)
