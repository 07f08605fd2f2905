"""The built-in engine on a ZeroGPU Space, which lends a GPU to a forked worker for one call at a time.

The time is charged to the visitor whose request is in Gradio's context, so each run's rows go in calls of their own.
Import this before anything touches CUDA, and before the page is launched.
"""

import contextvars
import logging
import queue
import threading
import time
from collections.abc import Callable, Generator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing
from typing import Any

import gradio as gr
import spaces
from gradio.context import LocalContext

from structgen.compiler.grammar import Grammar
from structgen.engines import names_server
from structgen.engines.base import Answer, Engine, Progress, Prompt, Request
from structgen.engines.local import loading
from structgen.engines.local.scheduler import settle
from structgen.errors import EngineError, RowError
from structgen.settings import Settings

# A call is refused unless the visitor has all of its seconds left, and is ended by force once they are over.
_CALL_SECONDS = 20
_MARGIN_SECONDS = 4
_GATHER_SECONDS = 0.1  # A run's requests come one by one. After a pause this long, they go to the GPU together.

_Pending = tuple[Request, Future[Answer]]
_Results = list[tuple[int, Answer | RowError | EngineError]]

log = logging.getLogger("structgen")

# A worker inherits these from the server, and keeps its engine for as long as it is reused.
_start: Callable[[], Engine]
_engine: Engine | None = None


def prepare(settings: Settings) -> Callable[[Progress], Engine] | None:
    """Load the model, on the thread that imported `spaces`. Returns what opens its engine; None for a URL."""
    global _start
    if names_server(settings):
        return None
    loaded = loading.prepare(settings.model, settings, lambda message, share: log.info("%s", message), "cuda:0")
    _start = lambda: loading.start(loaded, settings)  # noqa: E731
    identity = loaded.identity  # The launch deletes the weights' files.
    return lambda progress: ZeroGpu(loaded, identity)


class ZeroGpu(Engine):
    name, device, window = "local", "ZeroGPU", 512
    reason = "A GPU is borrowed for each run, and the time counts against your daily share at Hugging Face."

    def __init__(self, loaded: loading.Loaded, identity: str) -> None:
        self.model, self.identity = loaded.model, identity
        self._vocabulary = loaded.vocabulary
        self._context = getattr(loaded.network.config.get_text_config(), "max_position_embeddings", None)
        self._waiting: dict[int, queue.SimpleQueue[_Pending]] = {}  # by the visitor's request
        self._lock = threading.Lock()

    def submit(self, request: Request) -> Future[Answer]:
        future: Future[Answer] = Future()
        visitor = id(LocalContext.request.get(None))
        with self._lock:
            if visitor not in self._waiting:
                self._waiting[visitor] = queue.SimpleQueue()
                serve = (self._serve, visitor)
                threading.Thread(target=contextvars.copy_context().run, args=serve, daemon=True).start()
            self._waiting[visitor].put((_picklable(request), future))
        return future

    def preview(self, prompt: Prompt) -> str:
        return self._vocabulary.text(prompt)

    def tokens_left(self, prompt: Prompt) -> int | None:
        return self._context and self._context - len(self._vocabulary.encode(prompt))

    def close(self) -> None:
        self.failure = "The engine was closed. Open it again."

    def _serve(self, visitor: int) -> None:
        LocalContext.event_id.set(None)  # A run outlives the event that began it, which `spaces` would take for gone.
        batch: list[_Pending] = []
        seconds = _CALL_SECONDS
        while batch := self._gather(visitor, batch):
            try:
                self._call(batch, seconds)
            except Exception as error:  # `spaces` raises Gradio's, its HTTP library's and plain errors.
                failure = _explained(error)
                for _, future in batch:
                    settle(future, failure)
            seconds = _CALL_SECONDS if any(future.done() for _, future in batch) else 2 * seconds

    def _gather(self, visitor: int, earlier: list[_Pending]) -> list[_Pending]:
        """The visitor's open requests. With none, their next one starts a new thread."""
        waiting, batch = self._waiting[visitor], list(earlier)
        while True:
            try:
                batch.append(waiting.get(timeout=_GATHER_SECONDS))
            except queue.Empty:
                if batch := [(request, future) for request, future in batch if not future.done()]:
                    return batch
                with self._lock:
                    if waiting.empty():
                        del self._waiting[visitor]
                        return []

    def _call(self, batch: list[_Pending], seconds: int) -> None:
        if self.failure:
            raise EngineError(self.failure)
        with closing(_on_gpu([request for request, _ in batch], seconds)) as news:
            for results in news:
                for place, result in results:
                    settle(batch[place][1], result)
                if self.failure or all(future.done() for _, future in batch):
                    return


@spaces.GPU(duration=lambda requests, seconds: seconds)
def _on_gpu(requests: list[Request], seconds: int) -> Generator[_Results, None, None]:
    """Runs in the worker. It yields also when nothing is done, since only then can it be stopped."""
    global _engine
    deadline = time.monotonic() + seconds - _MARGIN_SECONDS
    try:
        if _engine is None or _engine.failure:
            _engine = _start()
    except EngineError as error:  # Of an error that is raised here, `spaces` passes on only the class.
        yield [(place, error) for place in range(len(requests))]
        return
    places = {_engine.submit(request): place for place, request in enumerate(requests)}
    try:
        while places and time.monotonic() < deadline:
            done: set[Any] = wait(places, 0.25, FIRST_COMPLETED).done
            yield [(places.pop(future), future.exception() or future.result()) for future in done]
    finally:
        for future in places:
            future.cancel()


def _picklable(request: Request) -> Request:
    """Without the grammar's forms for other servers, which are functions."""
    return request._replace(grammar=request.grammar and Grammar(*request.grammar))


def _explained(error: Exception) -> EngineError:
    if isinstance(error, EngineError):
        return error
    if not isinstance(error, gr.Error):
        log.error("ZeroGPU failed", exc_info=error)
    cause = str(error.message).strip().rstrip(".") if isinstance(error, gr.Error) else "its scheduler failed"
    return EngineError(f"Hugging Face gave no more GPU time: {cause}. The rows that are done are kept.")
