"""What each kind of server must say for itself, and the engine that serves any of them."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

from structgen.compiler import compile_pattern
from structgen.engines.base import Answer, Prompt, Request
from structgen.engines.servers.client import PROBE, Client, Json
from structgen.engines.servers.http import Http
from structgen.engines.servers.text import TextPrompts
from structgen.errors import EngineError, InputError, RowError, suggestion
from structgen.sampling import Sampling

HELLO = Prompt((), ("Say hello.",))
THINKING_TOKENS = 4096  # added to the budget of a model that always thinks, since servers count both together

# The shapes in which the common model families spell their control tokens.
_USUAL_CONTROL = re.compile(
    r"<[|｜].*>|<.*[|｜]>|</?(s|bos|eos|think|tool_\w+|(start|end)_of_\w+)>|\[/?(INST|SYSTEM_PROMPT|TOOL_\w+)\]"
)


class Dialect(ABC):
    """`model` is the id under which the server lists the model."""

    title: str  # the server's name, as it may start a sentence
    window: int
    fitting_model = "a model for which it supports structured output"
    forwards = False  # whether the server passes rows on to another machine

    def __init__(self, http: Http, model: str) -> None:
        self.http = http
        self.model = model
        self.prompts = TextPrompts(self.is_control)

    @abstractmethod
    async def ask(self, request: Request) -> Answer: ...

    @abstractmethod
    async def describe(self, thorough: bool) -> Json:
        """What decides the server's answers now. Unless `thorough`, it may leave out what is slow to find."""

    async def probe(self) -> None:
        """Raise EngineError unless the server applies a constraint."""
        request = Request(HELLO, Sampling(max_new_tokens=64), compile_pattern(PROBE), logprobs=False)
        if (text := (await self.ask(request)).text.strip()) != PROBE:
            raise self.not_enforced(text)

    def refusal(self, request: Request) -> str | None:
        """Why the server cannot take such a request."""
        return None

    def notes(self, request: Request) -> list[str]:
        return []

    async def tokens_left(self, prompt: Prompt) -> int | None:
        return None

    async def is_control(self, word: str) -> bool:
        return bool(_USUAL_CONTROL.fullmatch(word))

    def not_enforced(self, text: str) -> EngineError:
        return EngineError(
            f"{self.title} at {self.http.url} does not apply constraints: it answered {text!r:.80} where only "
            f"{PROBE!r} was allowed. Update it, or choose {self.fitting_model}."
        )


class Server(Client):
    """Made in two steps, since finding the dialect takes requests: construct it, then call `start`."""

    def __init__(self, http: Http) -> None:
        super().__init__("server", http)

    async def start(self, dialect: Dialect) -> None:
        self._dialect, url = dialect, dialect.http.url
        self._described = await dialect.describe(thorough=True)
        await dialect.probe()
        await self._confirm_model(attempts=1)
        self._set_window(dialect.window)
        self.model = dialect.model
        self.remote = dialect.http.remote or dialect.forwards
        self.identity = json.dumps([dialect.title, url, dialect.model, self._described], sort_keys=True)
        self.reason = f"{dialect.title} at {url} was chosen."

    def notes(self, request: Request) -> list[str]:
        if refusal := self._dialect.refusal(request):
            raise InputError(refusal)
        return self._dialect.notes(request)

    def tokens_left(self, prompt: Prompt) -> int | None:
        with suppress(RowError, EngineError):
            return self.call(lambda: self._dialect.tokens_left(prompt)).result()
        return None

    async def _answer(self, request: Request) -> Answer:
        if refusal := self._dialect.refusal(request):
            raise RowError(refusal)
        if not request.sampling.max_new_tokens:  # Some servers read 0 as no limit.
            return Answer("", "length")
        if request.sampling.greedy:
            request = request._replace(sampling=replace(request.sampling, temperature=0.0, top_k=-1, min_p=0.0))
        async with self._slots:
            return await self._dialect.ask(request)

    async def _describe_model(self, thorough: bool) -> Json:
        return await self._dialect.describe(thorough)


def settings(sampling: Sampling, length: str, seeds: int = 2**31) -> Json:
    """The settings that all dialects spell alike. `length` is the key for max_new_tokens; seeds lie below `seeds`."""
    body = {key: getattr(sampling, key) for key in ("temperature", "top_p", "frequency_penalty", "presence_penalty")}
    body[length] = sampling.max_new_tokens
    if sampling.stop:
        body["stop"] = list(sampling.stop)
    if sampling.sampling_seed is not None:
        body["seed"] = sampling.sampling_seed % seeds
    return body


def cards_by_id(listing: Json) -> dict[str, Json]:
    """The models in a reply of /v1/models."""
    return {card["id"]: card for card in listing.get("data") or ()}


def choose_model(offered: Collection[str], model: str | None, url: str) -> str:
    if model and (model in offered or not offered):
        return model
    if model and f"{model}:latest" in offered:
        return f"{model}:latest"
    if not offered:
        raise EngineError(
            f"{url} lists no model. Check that it is a model server's URL and that a model is loaded there, "
            "or name the model with --model."
        )
    if not model and len(offered) == 1:
        return next(iter(offered))
    fault = f'has no model "{model}".{suggestion(model, offered)}' if model else "has several models."
    raise InputError(f"The server at {url} {fault} Choose one with --model or model=: {', '.join(sorted(offered))}")
