"""Ollama, by its own routes: only there can it be told not to cut a long prompt short."""

import asyncio
import re
from typing import Any

from structgen.engines.base import Answer, Request
from structgen.engines.servers.by_schema import BySchema
from structgen.engines.servers.client import Json
from structgen.engines.servers.dialect import HELLO, THINKING_TOKENS, settings
from structgen.engines.servers.portable_schema import PortableSchema
from structgen.engines.servers.replies import text_of
from structgen.engines.servers.rescoring import read_step, rescore
from structgen.errors import EngineError, RowError, TooLong

_OLDEST = (0, 12, 11)  # Earlier ones ignore `truncate` or give no log-probabilities.
_FINISHES: dict[str, Any] = {"stop": "end", "length": "length"}
_WHOLE_PROMPT = {"stream": False, "truncate": False, "shift": False}


class Ollama(BySchema):
    title = "Ollama"
    window = 4
    fitting_model = "a GGUF model: its MLX runner ignores the schema"
    _always_thinks = False

    async def describe(self, thorough: bool) -> Json:
        tags = (await self.http.get("/api/tags"))["models"]
        tag: Json = next((tag for tag in tags if tag["name"] == self.model), {})
        self._always_thinks = (tag.get("details") or {}).get("family") == "gptoss" or "gpt-oss" in self.model
        self.forwards = bool(tag.get("remote_host"))
        return {"digest": tag.get("digest")} | ({"version": await self._version()} if thorough else {})

    async def probe(self) -> None:
        version = await self._version()
        # A build from source calls itself 0.0.0.
        if (0, 0, 0) < tuple(map(int, re.findall(r"\d+", version)[:3])) < _OLDEST:
            raise EngineError(
                f"Ollama {version} may cut a long prompt short without saying so. "
                f"Update it to {'.'.join(map(str, _OLDEST))} or later."
            )
        body = {"model": self.model, "prompt": HELLO.text, "options": {"num_predict": 1}}
        self.http.canary = ("/api/generate", body | _WHOLE_PROMPT)
        await super().probe()

    def notes(self, request: Request) -> list[str]:
        notes = super().notes(request)
        if request.sampling.frequency_penalty or request.sampling.presence_penalty:
            notes.append("Ollama ignores frequency_penalty and presence_penalty for some models.")
        return notes

    async def complete(self, request: Request, schema: PortableSchema | None) -> Answer:
        sampling, is_chat = request.sampling, request.prompt.turns is not None
        # What is left out comes from the model's own defaults.
        options = {"top_k": max(sampling.top_k, 0), "min_p": sampling.min_p, "repeat_penalty": 1.0}
        body: Json = {"model": self.model, "think": False, "options": settings(sampling, "num_predict") | options}
        if is_chat and self._always_thinks:
            body["think"] = "low"
            body["options"]["num_predict"] += THINKING_TOKENS
        if is_chat:
            body["messages"] = await self.prompts.messages(request.prompt)
        else:
            body |= {"prompt": await self.prompts.raw(request.prompt), "raw": True}
        if schema:
            body["format"] = schema.document
        if request.logprobs:
            body |= {"logprobs": True, "top_logprobs": 20 if schema else 0}
        try:
            reply = await self.http.post("/api/chat" if is_chat else "/api/generate", body | _WHOLE_PROMPT)
        except RowError as error:
            if "exceeds" not in str(error):
                raise
            raise TooLong(
                f"The prompt is too long for the context that Ollama gives this model. {error}. "
                "Shorten this row's cells, or start Ollama with a larger OLLAMA_CONTEXT_LENGTH."
            ) from None
        text = text_of(reply["message"]["content"] if is_chat else reply["response"])
        if not reply.get("done_reason"):
            raise RowError(f"Ollama broke the answer off, as it does when the model repeats itself: {text[-60:]!r}")
        steps = [read_step(score) for score in reply.get("logprobs") or ()]
        tokens = await asyncio.to_thread(rescore, text, steps, body.get("format")) if steps else None
        return Answer(text, _FINISHES[reply["done_reason"]], tokens)

    async def _version(self) -> str:
        return (await self.http.get("/api/version"))["version"]
