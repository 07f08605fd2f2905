"""How hosted services, gateways and proxies refuse, each on a stand-in that follows its documentation."""

import base64
import json
import time
from email.utils import formatdate
from typing import Annotated

import pytest
from aiohttp import web
from pydantic import BaseModel

import structgen
from structgen.engines.network import proxy_for
from structgen.engines.servers.refusals import retry_after
from structgen.errors import EngineError, InputError, RowError, TooLong
from tests.engines.servers.test_dialects import Pet, chat
from tests.support.mock_sglang import refusal
from tests.support.stand_ins import Gateway, LmStudio, Ollama, StandIn, Vllm


class Reasoning(Gateway):
    def chat(self, body):
        if body.get("temperature", 1) != 1 or "top_p" in body:
            return refusal(400, "Unsupported value: 'temperature' does not support 0 with this model.")
        if "logprobs" in body:
            return refusal(403, "You are not allowed to request logprobs from this model")
        return super().chat(body)


class Gemini(StandIn):
    base = ""

    def chat(self, body):
        if "frequency_penalty" in body:
            return web.json_response([{"error": {"message": 'Unknown name "frequency_penalty"'}}], status=400)
        return super().chat(body)


class Cutting(LmStudio):
    """A token is a word. It drops what does not fit, as LM Studio does by default."""

    def chat(self, body):
        words = sum(len(message["content"].split()) for message in body["messages"])
        return super().chat(body) | {"usage": {"prompt_tokens": min(words, 1_000)}}


def failing(server, word, response):
    """From now on, the server sends `response()` for a prompt with the word."""
    server.change = lambda reply: response() if word in json.dumps(server.bodies[-1]) else reply


def test_a_reasoning_model_answers_without_temperature_or_confidence(serve, engine_of):
    server = serve(Reasoning)
    engine = engine_of(server.url)
    assert engine.submit(chat(model=Pet)).result().finish == "end"
    assert server.bodies[-1]["max_completion_tokens"] > 1_000
    assert "takes no temperature" in " ".join(engine.notes(chat()))
    with pytest.raises(InputError, match="takes no temperature"):
        engine.notes(chat(temperature=0.5))


def test_a_penalty_is_sent_only_if_it_is_set(serve, engine_of):
    engine = engine_of(serve(Gemini).url)
    assert engine.submit(chat(model=Pet)).result().finish == "end"
    with pytest.raises(RowError, match=r'\(HTTP 400: Unknown name "frequency_penalty"\)'):
        engine.submit(chat(frequency_penalty=1)).result()


@pytest.mark.parametrize(
    "response",
    [
        lambda: refusal(403, "Your input was flagged"),
        lambda: {"error": {"code": 403, "message": "Your input was flagged"}},
        lambda: {"error": {"code": 502, "message": "The provider flagged it"}},
        lambda: {"error": "It was flagged"},
        lambda: {"choices": [{"finish_reason": "error", "message": {"content": "{"}, "error": {"message": "flagged"}}]},
    ],
)
def test_a_refusal_of_one_prompt_costs_no_other_row(serve, engine_of, response):
    engine = engine_of((server := serve(StandIn)).url)
    failing(server, "rude", response)
    with pytest.raises(RowError, match="flagged"):
        engine.submit(chat("rude")).result()
    assert engine.submit(chat("kind")).result().text == "Hello!"


@pytest.mark.parametrize(
    ("response", "said", "requests"),
    [
        (lambda: refusal(402), "no credit", 1),
        (lambda: {"error": {"code": 402, "message": "no"}}, "no credit", 1),
        (lambda: web.json_response({"error": {"code": "insufficient_quota"}}, status=429), "no credit", 1),
        (lambda: refusal(403), "STRUCTGEN_API_KEY", 2),
    ],
)
def test_a_spent_account_or_a_revoked_key_ends_the_run_at_once(serve, engine_of, response, said, requests):
    engine = engine_of((server := serve(StandIn)).url)
    server.bodies.clear()
    failing(server, "", response)
    with pytest.raises(EngineError, match=said):
        engine.submit(chat()).result()
    assert len(server.bodies) == requests


def test_a_gateway_takes_a_name_that_it_does_not_list(serve, engine_of):
    server = serve(Gateway, ["small", "large"])
    assert engine_of(server.url, "small:fast").model == "small:fast"
    failing(server, "smal", lambda: refusal(404, "No such model"))
    with pytest.raises(InputError, match='Did you mean "small"'):
        engine_of(server.url, "smal")


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "2.5"}, 2.5),
        ({"Retry-After": "1", "retry-after-ms": "250"}, 0.25),
        ({"Retry-After": formatdate(1_030, usegmt=True)}, 30),
        ({"Retry-After": formatdate(5, usegmt=True)}, 0),
        *(({"Retry-After": text}, 0) for text in ("soon", "nan", "-1")),
    ],
)
def test_every_spelling_of_a_wait_is_read(monkeypatch, headers, seconds):
    monkeypatch.setattr(time, "time", lambda: 1_000)
    assert retry_after(headers) == seconds


def test_an_answer_that_is_filed_as_reasoning_is_found(serve, engine_of):
    def as_reasoning(reply):
        message = reply["choices"][0]["message"]
        message.update(content="", reasoning_content=message["content"])
        return reply

    server = serve(LmStudio)
    engine = engine_of(server.url)
    server.change = as_reasoning
    assert Pet.model_validate_json(engine.submit(chat(model=Pet)).result().text).kind == "cat"
    with pytest.raises(RowError, match="gave no answer"):
        engine.submit(chat()).result()


def test_a_prompt_that_the_server_cuts_in_silence_fails_its_row(serve, engine_of):
    engine = engine_of((server := serve(Cutting)).url)
    server.bodies.clear()
    assert [engine.submit(chat("word " * size)).result().text for size in (900, 800, 5)] == ["Hello!"] * 3
    assert len(server.bodies) == 4
    with pytest.raises(TooLong, match="read only 1,000 tokens"):
        engine.submit(chat("word " * 1_050)).result()


def test_a_prompt_that_is_refused_for_its_length_can_be_read_by_passages(serve, engine_of):
    engine = engine_of((server := serve(Gateway)).url)
    failing(server, "long", lambda: refusal(400, "This model's maximum context length is 8192 tokens."))
    assert isinstance(engine.submit(chat("long")).exception(), TooLong)


def test_ollamas_odd_models_and_endings(serve, engine_of):
    server = serve(Ollama)
    server.tag["details"] = {"family": "gptoss"}
    engine = engine_of(server.url)
    engine.submit(chat()).result()
    assert server.bodies[-1]["think"] == "low"
    failing(server, "", lambda: {"message": {"content": "0" * 31}, "done": False})
    with pytest.raises(RowError, match="repeats itself"):
        engine.submit(chat()).result()
    with pytest.raises(EngineError, match="a GGUF model"):
        engine_of(serve(Ollama, constrains=False).url)


def test_vllms_time_limit_is_named_before_a_run_with_quotes(serve, engine_of):
    class Place(BaseModel):
        near: Annotated[str, structgen.Quote("text")]

    engine = engine_of(serve(Vllm).url)
    assert "VLLM_REGEX_COMPILATION_TIMEOUT_S" in engine.notes(chat(model=Place))[0]
    assert engine.notes(chat(model=Pet)) == []


class Proxy(StandIn):
    """Answers plain requests itself, as if it had passed them on, and opens no tunnel."""

    def __init__(self):
        self.calls = []
        super().__init__()

    async def _route(self, call):
        self.calls.append((call.method, call.headers))
        return refusal(403) if call.method == "CONNECT" else await super()._route(call)


@pytest.fixture
def proxy(serve, monkeypatch):
    proxy = serve(Proxy)
    for name in ("http_proxy", "https_proxy"):
        monkeypatch.setenv(name, proxy.url.replace("//", "//ann:s3cret@"))
    monkeypatch.setenv("no_proxy", ".intranet.test,10.0.0.0/8")
    return proxy


def test_a_proxy_is_used_but_never_for_loopback(proxy, serve, engine_of):
    engine_of(serve(StandIn).url)
    assert proxy.calls == []
    assert engine_of("http://models.test").submit(chat()).result().text == "Hello!"
    assert proxy.calls[0][1]["Proxy-Authorization"] == f"Basic {base64.b64encode(b'ann:s3cret').decode()}"
    hosts = ["gpu.intranet.test:8000", "10.1.2.3", "localhost", "[::1]", "192.0.2.1"]
    assert [bool(proxy_for(f"http://{host}")) for host in hosts] == [False, False, False, False, True]


def test_a_proxy_that_refuses_is_named_and_sees_no_key(proxy, engine_of):
    with pytest.raises(EngineError, match=r"proxy answered HTTP 403.*NO_PROXY") as raised:
        engine_of("https://models.test", key="hush")
    assert "s3cret" not in str(raised.value)
    assert {(method, "Authorization" in headers) for method, headers in proxy.calls} == {("CONNECT", False)}
