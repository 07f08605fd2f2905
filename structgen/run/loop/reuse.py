"""Identical greedy rows are asked once: within a run, and across one owner's stored runs."""

from collections import OrderedDict

from structgen.job import Job
from structgen.job.planner import Task
from structgen.run.loop.flights import Flight
from structgen.run.loop.outcome import Outcome, revalidate
from structgen.run.loop.window import Place
from structgen.store import Journal

_REMEMBERED = 4_096


class Reuse:
    def __init__(self, job: Job, journal: Journal | None) -> None:
        self._job, self._journal = job, journal
        self._in_flight: dict[bytes, Flight] = {}
        self._recent: OrderedDict[bytes, Outcome] = OrderedDict()

    def join(self, task: Task, place: Place) -> bool:
        """Let a row wait for an identical one that is with the engine, if there is one."""
        if task.key and (flight := self._in_flight.get(task.key)):
            flight.places.append(place)
            return True
        return False

    def known(self, task: Task) -> Outcome | None:
        if not task.key:
            return None
        if recent := self._recent.get(task.key):
            # Validating the text again is the cheapest way to an output that no other record shares.
            outcome = revalidate(self._job, task, recent.record(0, 0, {}, ""))
            return outcome and outcome._replace(sampled=recent.sampled)
        stored = self._journal and self._journal.reusable(task.key)
        return revalidate(self._job, task, stored) if stored else None

    def started(self, flight: Flight) -> None:
        if flight.task.key:
            self._in_flight[flight.task.key] = flight

    def ended(self, flight: Flight, outcome: Outcome) -> None:
        if key := flight.task.key:
            del self._in_flight[key]
            if outcome.status == "valid":
                self._recent[key] = outcome
                if len(self._recent) > _REMEMBERED:
                    self._recent.popitem(last=False)
