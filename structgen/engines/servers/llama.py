"""llama.cpp's `llama-server`, which takes our regex as a GBNF grammar."""

import asyncio
import hashlib
import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from structgen.engines.base import Answer, Prompt, Request
from structgen.engines.servers.client import Json
from structgen.engines.servers.dialect import HELLO, Dialect, settings
from structgen.engines.servers.replies import text_of, token_bytes, too_long, typed
from structgen.engines.servers.rescoring import Step, follows, read_step, rescore
from structgen.engines.servers.shared_context import SharedContext
from structgen.engines.thinking import answer_opening
from structgen.errors import EngineError, RowError

_LISTED = 64  # alternatives at each step, from which its probability after the mask is worked out
_FINISHES: dict[str, Any] = {"eos": "end", "limit": "length", "word": "stop"}
# These replace the server's own defaults, and put the filters in SGLang's order.
_PLAIN = {"samplers": ["penalties", "temperature", "top_k", "top_p", "min_p"], "repeat_penalty": 1, "mirostat": 0}
_MARK = "QzQ"
_FULL = "Context size has been exceeded"
_TRIES_WHEN_FULL = 5  # Another client may be filling it too.


class Llama(Dialect):
    title = "llama-server"
    _answer_opening = ""
    _context = 0

    async def describe(self, thorough: bool) -> Json:
        # A router unloads a model to make room for another. Once connected, only a row may make it load ours again.
        if not (props := await self._props(load=not self._context)):
            return {}
        described = {
            "model file": props["model_path"],
            "build": props.get("build_info"),
            "chat template": hashlib.sha256(props["chat_template"].encode()).hexdigest()[:16],
        }
        if not self.http.remote and Path(props["model_path"]).is_absolute():
            with suppress(OSError):
                status = Path(props["model_path"]).stat()
                described["file's size and time"] = [status.st_size, status.st_mtime_ns]
        if thorough:
            cards = (await self.http.get("/v1/models"))["data"]
            meta = next((card.get("meta") for card in cards if card["id"] == self.model), None) or {}
            if meta or not self._context:
                described["size"] = [meta.get("n_params"), meta.get("size")]
        return described

    async def probe(self) -> None:
        props = await self._props(load=True)
        self.window = 2 * props["total_slots"]
        self._context = typed(props["default_generation_settings"]["n_ctx"], int)
        self._shared, self.http.not_retried = SharedContext(self._context), (_FULL,)
        turns = [{"role": role, "content": _MARK} for role in ("user", "assistant", "user")]
        asked, history = await self._apply_template(turns[:1]), (await self._apply_template(turns)).split(_MARK)
        between = history[1] if len(history) == 4 else ""
        self._answer_opening = answer_opening(asked.rpartition(_MARK)[2], between, props["chat_template"])
        await super().probe()
        self.http.canary = ("/completion", {"model": self.model, "prompt": HELLO.text, "n_predict": 1})

    def notes(self, request: Request) -> list[str]:
        sampling, notes = request.sampling, []
        if sampling.frequency_penalty or sampling.presence_penalty:
            notes.append("llama-server applies the penalties to the last 64 tokens, which may include the prompt's.")
        if sampling.sampling_seed is not None and not sampling.greedy:
            notes.append("llama-server takes the seed, but its answers also vary with the rows that share a batch.")
        return notes

    async def tokens_left(self, prompt: Prompt) -> int:
        return self._context - len(await self._encode(prompt)) - 1

    async def is_control(self, word: str) -> bool:
        return len(await self._tokenize(word, add_special=False)) == 1

    async def ask(self, request: Request) -> Answer:
        sampling, grammar = request.sampling, request.grammar
        ids = await self._encode(request.prompt)
        if len(ids) + 1 >= self._context:
            raise too_long(len(ids), self._context)
        body = settings(sampling, "n_predict") | _PLAIN
        body |= {
            "prompt": ids,
            # Past its context the server may go on by dropping a part of the prompt.
            "n_predict": min(sampling.max_new_tokens, self._context - len(ids) - 1),
            "top_k": max(sampling.top_k, 0),
            "min_p": sampling.min_p,
            "repeat_last_n": 64,
            "n_probs": (_LISTED if grammar else 1) if request.logprobs else 0,
            "return_tokens": True,
            "response_fields": ["content", "stop_type", "tokens", "completion_probabilities"],
        }
        if grammar:
            body["grammar"] = await asyncio.to_thread(lambda: grammar.gbnf)
        return await asyncio.to_thread(_read, await self._complete(body), grammar and grammar.compact)

    async def _complete(self, body: Json) -> Json:
        """By default all slots share one context, and when that fills the server fails every row in it."""
        for pause in range(_TRIES_WHEN_FULL):
            await asyncio.sleep(max(pause - 1, 0))
            try:
                async with self._shared.hold(len(body["prompt"]) + body["n_predict"]):
                    return await self._post("/completion", body)
            except RowError as error:
                if _FULL not in str(error):
                    raise
                self._shared.has_filled = True
        raise RowError("llama-server's context stays full of other requests. Start it with a larger --ctx-size.")

    async def _encode(self, prompt: Prompt) -> list[int]:
        if prompt.turns is None:
            text = await self.prompts.raw(prompt)
        else:
            text = await self._apply_template(await self.prompts.messages(prompt)) + self._answer_opening
        return await self._tokenize(text, add_special=True)

    async def _apply_template(self, messages: list[Json]) -> str:
        body = {"messages": messages, "chat_template_kwargs": {"enable_thinking": False}}
        return text_of((await self._post("/apply-template", body))["prompt"])

    async def _tokenize(self, text: str, *, add_special: bool) -> list[int]:
        return typed((await self._post("/tokenize", {"content": text, "add_special": add_special}))["tokens"], list)

    # A server with several models needs the model's name in every request. One with a single model ignores it.

    async def _props(self, load: bool) -> Json:
        route = f"/props?model={quote(self.model, safe='')}{'' if load else '&autoload=false'}"
        if not (props := await self.http.get(route, slow=True)) and load:
            raise EngineError(f"llama-server at {self.http.url} does not load {self.model}. Load it there first.")
        return props

    async def _post(self, route: str, body: Json) -> Json:
        return await self.http.post(route, body | {"model": self.model})


def _read(reply: Json, regex: str | None) -> Answer:
    text = text_of(reply["content"])
    # Given a grammar that it cannot parse, the server answers without one and reports nothing. U+FFFD stands for
    # bytes that are no character, which its grammars let through and validation is left to judge.
    if regex and not follows(text.partition("\ufffd")[0], regex):
        raise RowError(f"llama-server did not apply this row's grammar, and wrote {text!r:.80}. See its log.")
    steps = list(_steps(reply))
    return Answer(text, _FINISHES[reply["stop_type"]], rescore(text, steps, regex) if steps else None)


def _steps(reply: Json) -> Iterator[Step]:
    ids, at = reply["tokens"], 0
    for score in reply.get("completion_probabilities") or ():
        step, place = read_step(score), ids.index(score["id"], at)
        if place > at:
            # Of a character that is split over tokens, only the last token has a score.
            yield step._replace(logprob=math.nan, listed=[])
        else:
            # A score's own bytes are held back while they might begin a stop string. Those in its list are not.
            own = (token_bytes(other) for other in score["top_logprobs"] if other["id"] == score["id"])
            yield step._replace(piece=next(own, step.piece))
        at = place + 1
