"""The thread that runs the model, behind the Engine protocol."""

import atexit
import logging
import threading
from concurrent.futures import Future

import torch

from structgen.engines.base import Answer, Engine, Prompt, Request
from structgen.engines.local.runner import Runner
from structgen.engines.local.scheduler import Scheduler, settle
from structgen.engines.local.vocabulary import Vocabulary
from structgen.errors import EngineError

log = logging.getLogger("structgen")


class LocalEngine(Engine):
    name = "local"

    def __init__(self, runner: Runner, vocabulary: Vocabulary, threads: int) -> None:
        # A few more than can run, so that a finished row's place is taken in the next step.
        self.window = runner.max_rows + 16
        self._vocabulary = vocabulary
        self._longest = min(runner.context, runner.capacity)
        self._notes = runner.notes
        scheduler = Scheduler(runner, vocabulary)
        self._incoming = scheduler.incoming
        self._open: set[Future[Answer]] = set()
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._serve, args=(scheduler, threads), name="structgen", daemon=True)
        self._thread.start()
        # A daemon thread that is inside torch when Python exits aborts the process.
        atexit.register(self.close)

    def submit(self, request: Request) -> Future[Answer]:
        future: Future[Answer] = Future()
        with self._changed:
            if self.failure:
                future.set_exception(EngineError(self.failure))
                return future
            self._open.add(future)
            future.add_done_callback(self._open.discard)
            self._incoming.append((request, future))
            self._changed.notify()
        return future

    def preview(self, prompt: Prompt) -> str:
        return self._vocabulary.text(prompt)

    def tokens_left(self, prompt: Prompt) -> int:
        return self._longest - len(self._vocabulary.encode(prompt))

    def notes(self, request: Request) -> list[str]:
        return list(self._notes)

    def close(self) -> None:
        self._fail("The engine was closed. Open it again.")
        self._thread.join()
        atexit.unregister(self.close)

    def _serve(self, scheduler: Scheduler, threads: int) -> None:
        torch.set_num_threads(threads)
        try:
            with torch.inference_mode():
                while not self.failure:
                    if not scheduler.step():
                        with self._changed:
                            self._changed.wait_for(lambda: self._incoming or self.failure)
        except Exception as error:  # Such as running out of memory. No caller may be left waiting.
            log.exception("The built-in engine failed.")
            self._fail(
                f"The built-in engine failed: {type(error).__name__}: {error!s:.300}. "
                "If memory ran out, lower STRUCTGEN_CACHE_MB or use a smaller model."
            )

    def _fail(self, reason: str) -> None:
        with self._changed:
            self.failure = self.failure or reason
            self._changed.notify()
        for future in self._open.copy():
            settle(future, EngineError(self.failure))
