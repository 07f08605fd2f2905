"""The engine: admits requests in turn on a thread of its own, and hands each to SGLang."""

import asyncio
import threading
from collections import Counter
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

from structgen.engines.base import Answer, Engine, Prompt, Request
from structgen.engines.sglang.wire import Dialect, Json, Reply, Transport, room_left, sampling_params
from structgen.errors import EngineError, RowError

T = TypeVar("T")

PROBE = "Qz7 the table é"
_PROBE_PARAMS = {"temperature": 0, "max_new_tokens": 32, "regex": PROBE}
_SHORTEST_PREFIX = 128  # characters; below that, the extra round trip costs more than it saves
_CPU_WINDOW, _GPU_WINDOW, _WIDEST_WINDOW = 64, 512, 4096


class Client(Engine):
    """Made in two steps, since finding the dialect takes requests: construct it, then call `start`."""

    prompt_tokens = 0  # over all answered rows
    cached_tokens = 0  # those of them that the radix cache served

    def __init__(self, name: str, transport: Transport, on_close: Callable[[], None] = lambda: None) -> None:
        self.name = name
        self._transport = transport
        self._on_close = on_close
        self._tasks: set[asyncio.Task[Any]] = set()
        self._warming: dict[Prompt, asyncio.Task[None]] = {}
        self._readers: Counter[Prompt] = Counter()
        self._lock = threading.RLock()
        self._closed = False
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="structgen-sglang", daemon=True)
        self._thread.start()

    def start(self, dialect: Dialect, facts: Json, *, plain_logprobs: bool) -> None:
        """`facts` are the server's options; `plain_logprobs` says that it does not scale them by the temperature."""
        self._dialect = dialect
        self._facts = facts
        self._plain_logprobs = plain_logprobs
        self._replicas = max(1, facts.get("workers_count") or facts.get("dp_size") or 1)
        # Wider than the server's batch, so that its queue never runs dry.
        each = _CPU_WINDOW if facts.get("device") == "cpu" else _GPU_WINDOW
        self.window = min(each * self._replicas, _WIDEST_WINDOW, _spare_sockets())
        # Slots go out in order of arrival and a run holds one window at most, so no run can starve another.
        self._slots = asyncio.Semaphore(self.window)

    def submit(self, request: Request) -> Future[Answer]:
        return self.call(lambda: self._answer(request))

    def preview(self, prompt: Prompt) -> str:
        return self._dialect.preview(prompt)

    def call(self, work: Callable[[], Coroutine[Any, Any, T]]) -> Future[T]:
        """Run `work` on the engine's thread; it ends with EngineError if the engine fails meanwhile."""
        with self._lock:
            if self.failure is None:
                return asyncio.run_coroutine_threadsafe(self._guard(work), self._loop)
        failed: Future[T] = Future()
        failed.set_exception(EngineError(self.failure))
        return failed

    def probe(self) -> list[int]:
        """Check that SGLang enforces a regex. Returns the ids with which it spelled PROBE."""
        # Sent as text: an id from a wrong tokenizer could lie outside the model's vocabulary.
        body = {"text": "Say hello.", "sampling_params": _PROBE_PARAMS}
        try:
            reply = self.call(lambda: self._transport.post("/generate", body)).result()
        except RowError as error:
            raise _not_enforced(str(error)) from None
        if str(reply.get("text")).strip() != PROBE:
            raise _not_enforced(f"It answered {reply.get('text')!r:.80} to a regex whose only match is {PROBE!r}.")
        return reply.get("output_ids") or []

    def probe_chat(self, dialect: Dialect) -> None:
        """The same on the chat route, where a reasoning parser can switch the regex off."""
        with suppress(RowError):  # With no chat template the route is refused, and raw prompts still work.
            text = self.call(lambda: dialect.ask(Prompt((), ("Say hello.",)), _PROBE_PARAMS, False)).result()[0].text
            if text.strip() != PROBE:
                raise _not_enforced(f"Its chat route answered {text!r:.80} to a regex whose only match is {PROBE!r}.")

    def fail(self, why: str) -> None:
        """End every pending and later request with `why`. The first cause is the one kept."""
        with self._lock:
            if self.failure is None:
                self.failure = why
                self._loop.call_soon_threadsafe(self._cancel_all)

    def close(self) -> None:
        with self._lock:
            if self._closed:
                return
            self._closed = True
            self.fail("The engine has been closed. Open it again.")
        try:
            asyncio.run_coroutine_threadsafe(self._drain(), self._loop).result()
        finally:
            self._on_close()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    async def _answer(self, request: Request) -> Answer:
        params = sampling_params(request, self._facts)
        # SGLang holds a greedy row at temperature 1 with top_k 1, so sampled rows in its batch do not scale it.
        logprobs = request.logprobs and (self._plain_logprobs or params["temperature"] == 0)
        async with self._prefix_cached(request.prompt, params), self._slots:
            reply = await self._ask(request.prompt, params, logprobs)
        self.prompt_tokens += reply.prompt_tokens
        self.cached_tokens += reply.cached_tokens
        return reply.answer

    async def _ask(self, prompt: Prompt, params: Json, logprobs: bool) -> Reply:
        try:
            return await self._dialect.ask(prompt, params, logprobs)
        except RowError as error:
            # The router hides the context length, and speculative decoding reserves a part of it.
            if not 0 < room_left(error) < params["max_new_tokens"]:
                raise
            return await self._ask(prompt, params | {"max_new_tokens": room_left(error)}, logprobs)
        except (LookupError, TypeError, ValueError) as error:
            raise RowError(f"The exchange with SGLang failed for this row: {error!r:.200}") from error

    @asynccontextmanager
    async def _prefix_cached(self, prompt: Prompt, params: Json) -> AsyncIterator[None]:
        """Hold a run's first rows until the prefix is in the radix cache: rows in one batch would each compute it."""
        prefix = prompt.shared("?")
        if sum(len(text) for _, text in prefix.messages) < _SHORTEST_PREFIX:
            yield
            return
        if prefix not in self._warming:
            self._warming[prefix] = asyncio.create_task(self._warm(prefix, params))
        self._readers[prefix] += 1
        try:
            await asyncio.wait([self._warming[prefix]])
            yield
        finally:
            self._readers[prefix] -= 1
            if not self._readers[prefix]:
                del self._readers[prefix]
                self._warming.pop(prefix).cancel()

    async def _warm(self, prefix: Prompt, params: Json) -> None:
        # The regex goes along, so that it is compiled once too. A fault of the prefix shows again in each row.
        params = params | {"max_new_tokens": 1}
        try:
            with suppress(RowError):
                await asyncio.gather(*(self._ask(prefix, params, False) for _ in range(self._replicas)))
        except EngineError as error:
            self.fail(str(error))

    async def _guard(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        task = asyncio.current_task()
        assert task
        self._tasks.add(task)
        try:
            if self.failure is None:
                return await work()
        except EngineError as error:
            self.fail(str(error))
        except asyncio.CancelledError:
            if self.failure is None:
                raise
        finally:
            self._tasks.discard(task)
        raise EngineError(self.failure)

    def _cancel_all(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def _drain(self) -> None:
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._transport.close()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)


def _not_enforced(evidence: str) -> EngineError:
    return EngineError(
        f"SGLang does not enforce the regex. {evidence} "
        "Start it with --grammar-backend xgrammar, and with no --reasoning-parser or --skip-tokenizer-init."
    )


def _spare_sockets() -> int:
    """Each request in flight takes a socket; half of the process's files are left for the rest."""
    try:
        import resource
    except ImportError:  # Windows has no such limit.
        return _WIDEST_WINDOW
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 < soft < 2 * _WIDEST_WINDOW:
        with suppress(ValueError, OSError):
            wanted = 2 * _WIDEST_WINDOW if hard == resource.RLIM_INFINITY else min(hard, 2 * _WIDEST_WINDOW)
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            soft = wanted
    return soft // 2 if soft > 0 else _WIDEST_WINDOW
