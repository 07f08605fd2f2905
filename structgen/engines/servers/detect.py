"""Finding out which kind of server a URL leads to."""

import shlex
from contextlib import suppress

from structgen.engines.base import Engine, Progress
from structgen.engines.servers.client import Json
from structgen.engines.servers.dialect import Dialect, Server, cards_by_id, choose_model
from structgen.engines.servers.http import Http
from structgen.engines.servers.llama import Llama
from structgen.engines.servers.ollama import Ollama
from structgen.engines.servers.openai import OpenAI
from structgen.engines.servers.refusals import AccessDenied
from structgen.engines.servers.vllm import Vllm
from structgen.engines.sglang import server as sglang
from structgen.errors import InputError


def connect(url: str, model: str | None, api_key: str | None, progress: Progress) -> Engine:
    http = Http(url, api_key)
    server = Server(http)
    with server.opening():
        progress(f"Connecting to {http.url}", None)
        if dialect := server.call(lambda: _recognise(http, model)).result():
            progress(f"Trying {dialect.model} at {http.url}", None)
            server.call(lambda: server.start(dialect)).result()
            return server
    server.close()
    return sglang.connect(url, model, api_key, progress)


def refuse_gguf(name: str) -> None:
    if name.strip().lower().endswith(".gguf"):
        raise InputError(
            f"structgen does not load GGUF files itself. Serve this one with llama.cpp: "
            f"llama-server -m {shlex.quote(name.strip())} --port 8080. "
            "Then use the engine http://localhost:8080, and leave the model out."
        )


async def _recognise(http: Http, model: str | None) -> Dialect | None:
    """None for SGLang, which has an engine of its own."""
    base, listing = "/v1", await http.get("/v1/models")
    if "data" not in listing and "data" in (listing := await _optional(http, "/models")):
        base = ""
    cards = cards_by_id(listing)
    owners = {card.get("owned_by") for card in cards.values()}
    if owners == {"vllm"}:
        return Vllm(http, choose_model(cards, model, http.url))
    if owners == {"llamacpp"}:
        return Llama(http, choose_model(cards, model, http.url))
    if owners == {"sglang"} or "model_path" in await _optional(http, "/model_info", "/get_model_info"):
        return None
    if "version" in await _optional(http, "/api/version") and "models" in await _optional(http, "/api/tags"):
        return Ollama(http, choose_model(cards, model, http.url))
    if model and cards and not {model, f"{model}:latest"} & cards.keys():
        # A gateway takes more names than it lists.
        unlisted = OpenAI(http, model, base)
        if await unlisted.is_served(cards):
            return unlisted
    return OpenAI(http, choose_model(cards, model, http.url), base)


async def _optional(http: Http, *routes: str) -> Json:
    """A gateway may deny access to the routes that it does not know."""
    with suppress(AccessDenied):
        return await http.get(*routes)
    return {}
