"""The engine for SGLang, however it is reached."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from structgen.engines.base import Answer, Prompt, Request
from structgen.engines.servers.client import MISSHAPEN, PROBE, Client, Json, Transport
from structgen.engines.servers.rescoring import respell
from structgen.engines.sglang.wire import Dialect, Reply, room_left, sampling_params
from structgen.errors import EngineError, RowError

_PROBE_PARAMS = {"temperature": 0, "max_new_tokens": 32, "regex": PROBE}
_SHORTEST_PREFIX = 128  # characters; below that, the extra round trip costs more than it saves
_CPU_WINDOW, _GPU_WINDOW = 64, 512


class SGLangClient(Client):
    """Made in two steps, since finding the dialect takes requests: construct it, then call `start`."""

    prompt_tokens = 0  # over all answered rows
    cached_tokens = 0  # those of them that the radix cache served

    def __init__(self, name: str, transport: Transport, on_close: Callable[[], None] = lambda: None) -> None:
        super().__init__(name, transport, on_close)
        self._warming: dict[Prompt, asyncio.Task[None]] = {}
        self._readers: Counter[Prompt] = Counter()

    def start(self, dialect: Dialect, info: Json, *, plain_logprobs: bool, window: int | None = None) -> None:
        """`info` holds the server's options. `plain_logprobs`: its log-probabilities ignore the temperature."""
        self._dialect = dialect
        self._info = info
        self._plain_logprobs = plain_logprobs
        self._replicas = max(1, info.get("workers_count") or info.get("dp_size") or 1)
        # Wider than the server's batch, so that its queue never runs dry.
        each = _CPU_WINDOW if info.get("device") == "cpu" else _GPU_WINDOW
        self._set_window(window or each * self._replicas)
        self.device = {"cpu": "CPU", "cuda": "GPU"}.get(info.get("device", ""), "")

    def preview(self, prompt: Prompt) -> str:
        return self._dialect.preview(prompt)

    def tokens_left(self, prompt: Prompt) -> int | None:
        try:
            return self._dialect.tokens_left(prompt)
        except RowError:
            return None

    def notes(self, request: Request) -> list[str]:
        sampling, notes = request.sampling, []
        if not sampling.greedy and request.logprobs and not self._plain_logprobs:
            notes.append("Above temperature 0 this SGLang gives no confidence, as it may scale its probabilities.")
        seeded = not sampling.greedy and sampling.sampling_seed is not None
        if seeded and not self._info.get("enable_deterministic_inference"):
            notes.append("SGLang repeats a sampling_seed's answers only with enable_deterministic_inference.")
        return notes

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
        ids = reply.get("output_ids")
        return ids if isinstance(ids, list) and all(type(one) is int and 0 <= one < 2**31 for one in ids) else []

    def probe_chat(self, dialect: Dialect) -> None:
        """The same on the chat route, where a reasoning parser can switch the regex off."""
        with suppress(RowError):  # With no chat template the route is refused, and raw prompts still work.
            text = self.call(lambda: dialect.ask(Prompt((), ("Say hello.",)), _PROBE_PARAMS, False)).result()[0].text
            if text.strip() != PROBE:
                raise _not_enforced(f"Its chat route answered {text!r:.80} to a regex whose only match is {PROBE!r}.")

    async def _answer(self, request: Request) -> Answer:
        params = sampling_params(request, self._info)
        # SGLang holds a greedy row at temperature 1 with top_k 1, so sampled rows in its batch do not scale it.
        logprobs = request.logprobs and (self._plain_logprobs or params["temperature"] == 0)
        async with self._prefix_cached(request.prompt, params), self._slots:
            reply = await self._ask(request.prompt, params, logprobs)
        self.prompt_tokens += reply.prompt_tokens
        self.cached_tokens += reply.cached_tokens
        text, _, tokens = reply.answer
        if tokens and reply.steps and request.grammar:
            tokens = await asyncio.to_thread(respell, text, tokens, reply.steps, request.grammar.compact)
        return reply.answer._replace(tokens=tokens)

    async def _ask(self, prompt: Prompt, params: Json, logprobs: bool) -> Reply:
        try:
            return await self._dialect.ask(prompt, params, logprobs)
        except RowError as error:
            # The router hides the context length, and speculative decoding reserves a part of it.
            if not 0 < room_left(error) < params["max_new_tokens"]:
                raise
            return await self._ask(prompt, params | {"max_new_tokens": room_left(error)}, logprobs)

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
            with suppress(RowError, *MISSHAPEN):
                await asyncio.gather(*(self._ask(prefix, params, False) for _ in range(self._replicas)))
        except EngineError as error:
            self.fail(str(error))


def _not_enforced(evidence: str) -> EngineError:
    return EngineError(
        f"SGLang does not enforce the regex. {evidence} "
        "Start it with --grammar-backend xgrammar, and with no --reasoning-parser or --skip-tokenizer-init."
    )
