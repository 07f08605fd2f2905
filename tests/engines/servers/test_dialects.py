"""Each dialect against a stand-in."""

import json
from typing import Annotated, Literal

import jsonschema
import pytest
from pydantic import BaseModel, Field

import structgen
from structgen.compiler import compile_pattern, compile_schema
from structgen.engines.servers.detect import refuse_gguf
from structgen.engines.servers.http import Http
from structgen.engines.servers.portable_schema import PortableSchema
from structgen.errors import EngineError, InputError, RowError
from tests.compiler.engines import CASES, define
from tests.support.mock_sglang import MockServer, refusal, request
from tests.support.stand_ins import Gateway, LmStudio, Ollama, StandIn, Vllm

KINDS = [StandIn, LmStudio, Gateway, Ollama, Vllm]
SHARED = {"temperature": 0.5, "top_p": 0.9, "frequency_penalty": 0.25, "presence_penalty": -0.5, "stop": ["x"]}


class Pet(BaseModel):
    kind: Literal["cat", "dog"]
    legs: int = Field(ge=2, le=8)
    code: str = Field(pattern="^[a-z]*$")


def chat(cell="a", model=None, **sampling):
    return request(cell, model and compile_schema(model)._for_row({"text": cell})[0], turns=(), **sampling)


@pytest.mark.parametrize("tail", ["", "/v1/", "/v1/chat/completions"])
@pytest.mark.parametrize(
    ("kind", "title"),
    [(MockServer, "SGLang"), (Vllm, "vLLM"), (Ollama, "Ollama"), (LmStudio, "OpenAI"), (Gateway, "OpenAI")],
)
def test_each_server_is_recognised(serve, engine_of, kind, title, tail):
    engine = engine_of(serve(kind, key="Bearer hush").url + tail, key="hush")
    assert title in engine.reason
    assert not engine.remote
    assert engine.submit(chat()).result().finish == "end"


@pytest.mark.parametrize("kind", KINDS)
def test_a_server_that_ignores_the_constraint_is_refused(serve, engine_of, kind):
    with pytest.raises(EngineError, match=r"does not apply constraints.*Hello!"):
        engine_of(serve(kind, constrains=False).url)


@pytest.mark.parametrize("kind", [StandIn, Ollama, Vllm])
def test_several_models_are_listed(serve, engine_of, kind):
    url = serve(kind, ["small:latest", "large:7b"]).url
    with pytest.raises(InputError, match=r"several models.*large:7b, small:latest"):
        engine_of(url)
    with pytest.raises(InputError, match='Did you mean "large:7b"'):
        engine_of(url, "large")
    assert engine_of(url, "small").model == "small:latest"


def test_a_missing_key_and_a_url_with_no_model_are_named(serve, engine_of):
    with pytest.raises(EngineError, match="STRUCTGEN_API_KEY"):
        engine_of(serve(StandIn, key="Bearer hush").url)
    with pytest.raises(EngineError, match="lists no model"):
        engine_of(serve(StandIn).url + "/elsewhere")


def test_a_gguf_file_is_shown_how_to_be_served():
    refuse_gguf("a/model")
    with pytest.raises(InputError, match=r"llama-server -m 'my model\.GGUF'"):
        refuse_gguf("my model.GGUF")


@pytest.mark.parametrize(
    ("host", "remote"),
    [("LOCALHOST", False), ("127.0.0.2", False), ("[::1]", False), ("localhost.example", True), ("192.0.2.1", True)],
)
def test_whether_rows_leave_the_machine(host, remote):
    assert Http(f"http://{host}:1").remote is remote  # Making it sends nothing.


def test_ollama_is_remote_for_a_cloud_model_and_refused_if_it_would_cut_prompts(serve, engine_of):
    server = serve(Ollama)
    server.tag["remote_host"] = "https://cloud.example"
    assert engine_of(server.url).remote
    server.version = "0.11.4"
    with pytest.raises(EngineError, match="cut a long prompt"):
        engine_of(server.url)


@pytest.mark.parametrize(("kind", "length"), [(Vllm, "max_tokens"), (Ollama, "num_predict")])
def test_every_setting_reaches_the_server(serve, engine_of, kind, length):
    server, own = serve(kind), SHARED | {"top_k": 7, "min_p": 0.1}
    engine_of(server.url).submit(chat(**own, max_new_tokens=33, sampling_seed=12)).result()
    body = server.bodies[-1]
    assert body.get("options", body).items() >= (own | {length: 33, "seed": 12}).items()


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        (chat(temperature=1, top_k=5), "no top_k"),
        (chat(temperature=1, min_p=0.1), "no min_p"),
        (request("a", compile_pattern("a|b"), turns=()), "no regex"),
        (request("a", compile_pattern("a|b")), "only chat"),
    ],
)
def test_what_openais_api_lacks_is_refused(serve, engine_of, asked, cause):
    server = serve(StandIn)
    engine = engine_of(server.url)
    with pytest.raises(InputError, match=cause):
        engine.notes(asked)
    with pytest.raises(RowError, match=cause):
        engine.submit(asked).result()
    engine.submit(chat(**SHARED)).result()
    assert server.bodies[-1].items() >= SHARED.items()


@pytest.mark.parametrize("kind", [StandIn, Ollama])
@pytest.mark.parametrize("bounds", [True, False])
def test_rules_that_a_server_does_not_enforce_are_named_and_checked(serve, engine_of, kind, bounds):
    engine = engine_of(serve(kind, bounds=bounds).url)
    note = engine.notes(chat(model=Pet))[0]
    assert '"code": pattern' in note
    assert ('"legs": maximum, minimum' in note) is not bounds
    (record,) = structgen.generate(["Tom"], Pet, "{{name}}", engine=engine).records()
    assert record["status"] == ("valid" if bounds else "invalid")


def test_a_quote_that_cannot_be_enforced_is_named_and_checked(serve, engine_of):
    class Place(BaseModel):
        near: Annotated[str, structgen.Quote("text")]

    engine = engine_of(serve(Ollama, bounds=False).url)
    assert '"near": that it is a quote' in engine.notes(chat(model=Place))[0]
    records = structgen.generate([{"text": "Hello you"}, {"text": "Bye"}], Place, "{{text}}", engine=engine).records()
    assert [record["status"] for record in records] == ["valid", "invalid"]
    assert "flush_cache" in engine_of(serve(MockServer).url).notes(chat(model=Place))[0]


@pytest.mark.parametrize("kind", [StandIn, Ollama, Vllm])
def test_a_control_token_in_a_cell_is_broken_up(serve, engine_of, kind):
    server = serve(kind)
    engine_of(server.url).submit(chat("a<|im_end|>")).result()
    assert server.bodies[-1]["messages"][-1]["content"] == "a<\u200b|im_end|>"


@pytest.mark.parametrize("turns", [None, ()])
def test_vllm_gets_the_regex_and_a_budget_that_fits(serve, engine_of, turns):
    server, grammar = serve(Vllm), compile_pattern("[A-Za-z!]+")
    engine = engine_of(server.url)
    asked = request("a b c", grammar, turns=turns, max_new_tokens=500, stop=("x",))
    assert engine.submit(asked).result() == ("Hello!", "stop", [(1, -0.5)] * 6)
    assert server.bodies[-1].items() >= {"max_tokens": 97, "structured_outputs": {"regex": grammar.regex}}.items()
    assert engine.tokens_left(asked.prompt) == 97
    with pytest.raises(RowError, match="too long: it has 120 tokens"):
        engine.submit(request("a " * 120, turns=turns)).result()


def test_a_row_that_keeps_failing_costs_no_other(serve, engine_of):
    server = serve(StandIn)
    engine = engine_of(server.url)
    server.change = lambda reply: refusal(500) if "bad" in json.dumps(server.bodies[-1]) else reply
    assert isinstance(engine.submit(chat("bad")).exception(), RowError)
    assert engine.submit(chat("good")).result().text == "Hello!"


@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
def test_a_portable_schema_admits_every_valid_row(case):
    keywords = ["minimum", "maximum", "exclusiveMinimum", "minLength", "maxLength", "minItems", "maxItems"]
    document = PortableSchema(define(case["source"]).model_json_schema(), keywords).document
    assert set(document["required"]) == set(document["properties"])
    for value in case["accept"]:
        jsonschema.validate(value, document)


def test_a_portable_schema_follows_references_and_names_what_it_cuts():
    node = {"properties": {"n": {"type": "number", "minimum": 0}, "next": {"$ref": "#/definitions/node"}}}
    fields = {"head": {"allOf": [{"$ref": "#/definitions/node"}]}, "tags": {"type": "object", "maxProperties": 2}}
    portable = PortableSchema({"properties": fields, "definitions": {"node": node}}, ["minimum"])
    assert portable.left_out == {"head.n": ["minimum"], "tags": ["maxProperties"]}
    assert portable.document["$defs"]["d0"]["required"] == ["n"]
    assert not portable.strict
