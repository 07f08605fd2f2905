"""The requests that are with the engine."""

import queue
from collections.abc import Iterator
from concurrent.futures import CancelledError, Future
from dataclasses import dataclass

from structgen.engines.base import Answer, Engine, Request
from structgen.errors import EngineError, RowError
from structgen.job.planner import Task
from structgen.run.loop.outcome import Outcome
from structgen.run.loop.window import Place

_WAIT_SECONDS = 0.1


@dataclass(slots=True)
class Flight:
    """A task from its first request to its last. `places` are its row and the identical rows that wait for it."""

    task: Task
    request: Request
    places: list[Place]
    tries: int = 0
    repeats: int = 0  # how many of the tries gave a value that another row has
    outcome: Outcome | None = None


class Flights:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._sent: dict[Future[Answer], Flight] = {}
        self._answered: queue.SimpleQueue[Future[Answer]] = queue.SimpleQueue()
        self.failure: EngineError | None = None

    @property
    def is_full(self) -> bool:
        return len(self._sent) >= self._engine.window

    def send(self, flight: Flight, request: Request) -> None:
        flight.request = request
        flight.tries += 1
        future = self._engine.submit(request)
        self._sent[future] = flight
        future.add_done_callback(self._answered.put)

    def answered(self, wait: bool) -> Iterator[tuple[Flight, Answer | RowError]]:
        """What has come, up to one window of it. A dead engine sets `failure`."""
        for count in range(self._engine.window):
            try:
                future = self._answered.get(block=wait and not count, timeout=_WAIT_SECONDS)
            except queue.Empty:
                return
            flight = self._sent.pop(future)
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
            yield flight, result

    def abort(self) -> list[tuple[Flight, Answer]]:
        """Cancel all requests, and return the answers that had already come."""
        sent, self._sent = self._sent, {}
        return [
            (flight, future.result()) for future, flight in sent.items() if not (future.cancel() or future.exception())
        ]
