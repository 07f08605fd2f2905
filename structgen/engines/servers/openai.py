"""Any other server with OpenAI's routes, such as LM Studio."""

import asyncio
from contextlib import suppress

from structgen.engines.base import Answer, Request
from structgen.engines.servers.by_schema import BySchema
from structgen.engines.servers.client import Json
from structgen.engines.servers.dialect import HELLO, cards_by_id, settings
from structgen.engines.servers.http import Http
from structgen.engines.servers.portable_schema import PortableSchema
from structgen.engines.servers.replies import text_of, typed
from structgen.engines.servers.rescoring import read_step, rescore
from structgen.errors import RowError

_LOGPROBS = {"logprobs": True, "top_logprobs": 20}


class OpenAI(BySchema):
    """`base` is the path before /chat/completions."""

    title = "The OpenAI-compatible server"
    window = 8

    def __init__(self, http: Http, model: str, base: str) -> None:
        super().__init__(http, model)
        self._base = base
        self._length_key = "max_tokens"
        self._gives_logprobs = False
        self._answering: set[str] = set()  # the models that its replies have named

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
        return [*notes, "This server does not tell its context length. Check that it does not cut long prompts short."]

    async def complete(self, request: Request, schema: PortableSchema | None) -> Answer:
        if request.prompt.turns is None:
            body = settings(request.sampling, "max_tokens") | {"prompt": await self.prompts.raw(request.prompt)}
            return read_choice(await self._post("/completions", body))
        body = settings(request.sampling, self._length_key) | {"messages": await self.prompts.messages(request.prompt)}
        if schema:
            named = {"name": "row", "strict": schema.strict, "schema": schema.document}
            body["response_format"] = {"type": "json_schema", "json_schema": named}
        choice = await self._post("/chat/completions", body | (_LOGPROBS if self._scores(request) else {}))
        answer = read_choice(choice)
        if not (steps := [read_step(score) for score in (choice.get("logprobs") or {}).get("content") or ()]):
            return answer
        # Where the server has applied the mask already, doing so again changes next to nothing.
        tokens = await asyncio.to_thread(rescore, answer.text, steps, schema.document if schema else None)
        return answer._replace(tokens=tokens)

    def _scores(self, request: Request) -> bool:
        """Above temperature 0, the server may have scaled its log-probabilities."""
        is_chat = request.prompt.turns is not None
        return request.logprobs and self._gives_logprobs and request.sampling.greedy and is_chat

    async def _greet(self) -> None:
        """Find out how the server wants a request spelled, and which model it says answers."""
        body: Json = {"messages": await self.prompts.messages(HELLO)}
        try:
            await self._post("/chat/completions", body | {self._length_key: 16})
        except RowError as error:
            if "max_completion_tokens" not in str(error):
                raise
            self._length_key = "max_completion_tokens"
            await self._post("/chat/completions", body | {self._length_key: 16})
        body |= {"model": self.model, self._length_key: 16}
        self.http.canary = (f"{self._base}/chat/completions", body)
        with suppress(RowError):
            self._gives_logprobs = bool((await self._post("/chat/completions", body | _LOGPROBS)).get("logprobs"))

    async def _post(self, route: str, body: Json) -> Json:
        reply = await self.http.post(self._base + route, body | {"model": self.model})
        choice = typed(reply["choices"][0], dict)
        self._answering.add(text_of(reply.get("model") or self.model))
        return choice


def read_choice(choice: Json) -> Answer:
    """One of the `choices` in a reply of either completion route, without its log-probabilities."""
    reason, message = typed(choice["finish_reason"], str), choice.get("message") or {}
    if reason == "content_filter" or message.get("refusal"):
        raise RowError(f"The server declined to answer: {message.get('refusal') or reason!s:.200}")
    text = (message["content"] or "") if message else choice["text"]
    return Answer(text_of(text), "length" if reason == "length" else "end")
