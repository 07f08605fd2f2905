"""Any other server with OpenAI's routes, such as LM Studio."""

import asyncio
from collections.abc import Collection
from contextlib import suppress

from structgen.engines.base import Answer, Request
from structgen.engines.servers.by_schema import BySchema
from structgen.engines.servers.client import Json
from structgen.engines.servers.dialect import HELLO, THINKING_TOKENS, cards_by_id, settings
from structgen.engines.servers.http import Http
from structgen.engines.servers.portable_schema import PortableSchema
from structgen.engines.servers.refusals import NotFound
from structgen.engines.servers.replies import text_of, typed
from structgen.engines.servers.rescoring import read_step, rescore
from structgen.errors import RowError, TooLong

_LOGPROBS = {"logprobs": True, "top_logprobs": 20}
_ALWAYS_FITS = 1_000  # bytes of a prompt, which no server's context is too short for
_PADDING = " x" * 16


class OpenAI(BySchema):
    """`base` is the path before /chat/completions."""

    title = "The OpenAI-compatible server"
    window = 8

    def __init__(self, http: Http, model: str, base: str) -> None:
        super().__init__(http, model)
        self._base = base
        self._length_key = "max_tokens"
        self._gives_logprobs = False
        self._reasons = False  # Such a model thinks first, and takes no temperature.
        self._longest_read = _ALWAYS_FITS  # bytes of the longest prompt that the server is known to read whole
        self._answering: set[str] = set()  # the models that its replies have named

    async def is_served(self, listed: Collection[str]) -> bool:
        """Whether the model answers though it is not listed. LM Studio lets its loaded model answer to any name."""
        with suppress(RowError, NotFound):
            await self._greet()
            return not any(name in listed and name not in self.model for name in self._answering)
        return False

    async def describe(self, thorough: bool) -> Json:
        if not self._answering:
            await self._greet()
        described: Json = {"name in replies": sorted(self._answering)}
        if thorough:
            described["listing"] = self.model in cards_by_id(await self.http.get(f"{self._base}/models"))
        return described

    def refusal(self, request: Request) -> str | None:
        sampling = request.sampling
        if not sampling.greedy and (lacking := {"top_k", "min_p"} & sampling.changed().keys()):
            return f"OpenAI's API has no {' or '.join(sorted(lacking))}. Turn that off, or use top_p."
        if self._reasons and not sampling.greedy and (sampling.temperature, sampling.top_p) != (1, 1):
            return f"{self.model} takes no temperature or top_p. Leave them out."
        if request.prompt.turns is None and request.grammar:
            return "OpenAI's API constrains only chat answers. Turn the chat template on."
        return super().refusal(request)

    def notes(self, request: Request) -> list[str]:
        notes = super().notes(request)
        if (schema := self.schema_of(request)) and not schema.strict:
            notes.append(
                "OpenAI's strict mode cannot hold this schema (it has a dict, a tuple or Any, or is no object), "
                "so the server may not enforce it. Every row is still validated."
            )
        if request.logprobs and not self._scores(request):
            notes.append("This server gives no confidence" + (" for these settings." if self._gives_logprobs else "."))
        if self._reasons and request.sampling.greedy:
            notes.append(f"{self.model} takes no temperature, so it samples, and a fresh run may answer differently.")
        return notes

    async def complete(self, request: Request, schema: PortableSchema | None) -> Answer:
        if request.prompt.turns is None:
            body = self._settings(request, "max_tokens") | {"prompt": await self.prompts.raw(request.prompt)}
            return read_choice(await self._post_whole("/completions", body))
        body = self._settings(request, self._length_key) | {"messages": await self.prompts.messages(request.prompt)}
        if schema:
            named = {"name": "row", "strict": schema.strict, "schema": schema.document}
            body["response_format"] = {"type": "json_schema", "json_schema": named}
        choice = await self._post_whole("/chat/completions", body | (_LOGPROBS if self._scores(request) else {}))
        answer = read_choice(choice, constrained=bool(schema))
        if not (steps := [read_step(score) for score in (choice.get("logprobs") or {}).get("content") or ()]):
            return answer
        # Where the server has applied the mask already, doing so again changes next to nothing.
        tokens = await asyncio.to_thread(rescore, answer.text, steps, schema.document if schema else None)
        return answer._replace(tokens=tokens)

    def _settings(self, request: Request, length: str) -> Json:
        body = settings(request.sampling, length)
        # Gemini refuses a penalty even of 0.
        left_out = [key for key in ("frequency_penalty", "presence_penalty") if not body[key]]
        if self._reasons:
            left_out += ["temperature", "top_p"]
            body[length] += THINKING_TOKENS
        return {key: value for key, value in body.items() if key not in left_out}

    def _scores(self, request: Request) -> bool:
        """Above temperature 0, the server may have scaled its log-probabilities."""
        is_chat = request.prompt.turns is not None
        return request.logprobs and self._gives_logprobs and request.sampling.greedy and is_chat

    async def _greet(self) -> None:
        """Find out how the server wants a request spelled, and which model it says answers."""
        body: Json = {"model": self.model, "messages": await self.prompts.messages(HELLO)}
        while True:
            asked = {self._length_key: THINKING_TOKENS} if self._reasons else {self._length_key: 16, "temperature": 0}
            try:
                await self._post("/chat/completions", body | asked)
                break
            except RowError as error:
                if "max_completion_tokens" in str(error) and self._length_key == "max_tokens":
                    self._length_key = "max_completion_tokens"
                elif "temperature" in str(error) and not self._reasons:
                    self._reasons = True
                else:
                    raise
        self.http.canary = (f"{self._base}/chat/completions", body | asked)
        with suppress(RowError):
            reply = await self._post("/chat/completions", body | asked | _LOGPROBS)
            self._gives_logprobs = bool(reply["choices"][0].get("logprobs"))

    async def _post_whole(self, route: str, body: Json) -> Json:
        """The reply's choice. These servers do not tell their context, and some cut a longer prompt without a word.

        So a prompt that is the longest yet is sent again with a few words more, which the server must count too.
        """
        reply = await self._post(route, body)
        texts = [message["content"] for message in body.get("messages", ())] or [body["prompt"]]
        size, counted = len("".join(texts).encode()), _prompt_tokens(reply)
        if size > self._longest_read and counted:
            if "prompt" in body:
                longer = {"prompt": texts[-1] + _PADDING, "max_tokens": 1}
            else:
                last = {"role": "user", "content": texts[-1] + _PADDING}
                longer = {"messages": [*body["messages"][:-1], last], self._length_key: 16}
            counted_again = 0
            with suppress(RowError):  # A server that refuses the longer prompt does not cut.
                counted_again = _prompt_tokens(await self._post(route, body | longer))
            if 0 < counted_again < counted + len(_PADDING.split()) // 2:
                raise TooLong(
                    f"The prompt is too long: the server read only {counted:,} tokens of it. "
                    "Shorten this row's cells, or give the model a longer context there."
                )
            self._longest_read = max(size, self._longest_read)
        return reply["choices"][0]

    async def _post(self, route: str, body: Json) -> Json:
        reply = await self.http.post(self._base + route, body | {"model": self.model})
        typed(reply["choices"][0], dict)
        self._answering.add(text_of(reply.get("model") or self.model))
        return reply


def _prompt_tokens(reply: Json) -> int:
    """0 where the server does not count them."""
    return typed((reply.get("usage") or {}).get("prompt_tokens") or 0, int)


def read_choice(choice: Json, constrained: bool = False) -> Answer:
    """One of the `choices` in a reply of either completion route, without its log-probabilities."""
    reason, message = typed(choice["finish_reason"], str), choice.get("message") or {}
    if reason == "content_filter" or message.get("refusal"):
        raise RowError(f"The server declined to answer: {message.get('refusal') or reason!s:.200}")
    text = (message["content"] or "") if message else choice["text"]
    if not text and reason != "length" and (reasoning := message.get("reasoning_content") or message.get("reasoning")):
        # A constraint keeps the model from closing its thinking block, so the server takes the answer for thought.
        if not constrained:
            raise RowError("The model thought, and then gave no answer. Turn its thinking off on the server.")
        text = reasoning
    return Answer(text_of(text), "length" if reason == "length" else "end")
