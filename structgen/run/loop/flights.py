"""The requests that are with the engine."""

import queue
from collections.abc import Iterator
from concurrent.futures import CancelledError, Future
from dataclasses import dataclass

from structgen.engines.base import Answer, Engine, Request
from structgen.errors import EngineError, RowError
from structgen.job.outcome import Outcome
from structgen.job.plan import Plan, PlannedRequest
from structgen.run.loop.window import Place

_WAIT_SECONDS = 0.1


@dataclass(slots=True)
class Flight:
    """One request of a plan, from its first try to its last."""

    planned: PlannedRequest
    first: Request
    request: Request
    tries: int = 0
    repeats: int = 0  # how many of the tries gave a value that another row has
    outcome: Outcome | None = None
    too_long: bool = False  # whether its prompt left the model no room


@dataclass(slots=True)
class OpenRow:
    """A plan that is being answered. `places` are its row and the identical rows that wait for it."""

    plan: Plan
    key: bytes | None
    places: list[Place]
    flights: list[Flight]
    waiting: int = 0  # how many of them are with the engine


class Flights:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._sent: dict[Future[Answer], tuple[OpenRow, Flight]] = {}
        self._answered: queue.SimpleQueue[Future[Answer]] = queue.SimpleQueue()
        self.failure: EngineError | None = None

    @property
    def is_full(self) -> bool:
        return len(self._sent) >= self._engine.window

    def send(self, row: OpenRow, flight: Flight, request: Request) -> None:
        flight.request = request
        flight.tries += 1
        row.waiting += 1
        future = self._engine.submit(request)
        self._sent[future] = (row, flight)
        future.add_done_callback(self._answered.put)

    def answered(self, wait: bool) -> Iterator[tuple[OpenRow, Flight, Answer | RowError]]:
        """What has come, up to one window of it. A dead engine sets `failure`."""
        for count in range(self._engine.window):
            try:
                future = self._answered.get(block=wait and not count, timeout=_WAIT_SECONDS)
            except queue.Empty:
                return
            row, flight = self._sent.pop(future)
            try:
                result: Answer | RowError = future.result()
            except RowError as error:
                result = error
            except CancelledError:
                self.failure = self.failure or EngineError(self._engine.failure or "The engine dropped a request.")
                continue
            except EngineError as error:
                self.failure = self.failure or error
                continue
            row.waiting -= 1
            yield row, flight, result

    def abort(self) -> Iterator[tuple[OpenRow, Flight, Answer]]:
        """Cancel all requests, and yield the answers that had already come."""
        sent, self._sent = self._sent, {}
        for future in [future for future in sent if not (future.cancel() or future.exception())]:
            row, flight = sent[future]
            row.waiting -= 1
            yield row, flight, future.result()
