"""A scriptable engine."""

import threading
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from queue import SimpleQueue

from structgen.engines.base import Answer, Engine
from structgen.errors import EngineError


class FakeEngine(Engine):
    """Answers one request at a time, in order, with `reply(request)`: a text, an Answer, or an error that it raises."""

    name = model = identity = "fake"

    def __init__(self, reply, delay=0.0, window=8):
        self.reply, self.delay, self.window = reply, delay, window
        self.requests, self.futures = [], []
        self._queue, self._closed = SimpleQueue(), threading.Event()
        threading.Thread(target=self._serve, daemon=True).start()

    def submit(self, request):
        future = Future()
        self.requests.append(request)
        self.futures.append(future)
        if self._closed.is_set():
            future.set_exception(EngineError(self.failure))
        else:
            self._queue.put((request, future))
        return future

    def close(self):
        self.failure = self.failure or "The engine was closed."
        self._closed.set()
        self._queue.put(None)

    def _serve(self):
        for request, future in iter(self._queue.get, None):
            if future.cancelled():
                continue
            self._closed.wait(self.delay)
            with suppress(InvalidStateError):
                try:
                    if self.failure:
                        raise EngineError(self.failure)
                    answer = self.reply(request)
                except Exception as error:
                    if isinstance(error, EngineError):
                        self.failure = str(error)
                    future.set_exception(error)
                else:
                    future.set_result(Answer(answer, "end") if isinstance(answer, str) else answer)
