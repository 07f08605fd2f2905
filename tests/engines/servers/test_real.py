"""What only a real llama-server or Ollama can show, beyond the contract."""

import re
from datetime import date
from typing import Literal

import pytest
from pydantic import BaseModel, Field

import structgen
from structgen.compiler import compile_pattern, compile_schema
from structgen.engines.servers import detect
from structgen.engines.servers.openai import OpenAI
from structgen.errors import EngineError, InputError, RowError
from tests.compiler.engines import CASES, define
from tests.support.llama import llama_server, random_walker, shared_ollama
from tests.support.mock_sglang import request
from tests.support.sglang import fetch, free_port

pytestmark = pytest.mark.server


class Pet(BaseModel):
    kind: Literal["cat", "dog"]
    legs: int = Field(ge=2, le=8)


@pytest.fixture(scope="module")
def walker(tmp_path_factory):
    path = random_walker(tmp_path_factory.mktemp("walker") / "walker.gguf")
    with llama_server(path) as url, structgen.open_engine(url + "/v1") as engine:
        yield engine


def walks(engine, grammar, count):
    """The random texts that ended. An answer that leaves the grammar, as when it was not taken, raises."""
    asked = [request("a", grammar, temperature=1.0, sampling_seed=seed, max_new_tokens=300) for seed in range(count)]
    futures = [engine.submit(one._replace(logprobs=False)) for one in asked]
    answers = [future.result() for future in futures]
    # llama.cpp lets bytes through that are not UTF-8, whatever the grammar says.
    return [answer.text for answer in answers if answer.finish == "end" and "\ufffd" not in answer.text]


def test_llama_server_takes_every_schemas_grammar_and_walks_to_valid_text(walker):
    ended = 0
    for case in CASES:
        model = define(case["source"])
        texts = walks(walker, compile_schema(model)._grammar, 4)
        ended += bool(texts)
        for text in texts:
            model.model_validate_json(text)
    assert ended > 0.8 * len(CASES)


@pytest.mark.parametrize("pattern", ["(a?b?)*c", "[ab]{0,5000}c", "(([ab]{0,90}c){0,90}d){1,90}e", r'[\]\\^"-]é\n'])
def test_llama_server_takes_the_patterns_that_need_rewriting(walker, pattern):
    texts = walks(walker, compile_pattern(pattern), 4)
    assert texts
    assert texts == walks(walker, compile_pattern(pattern), 4)  # The seeds reach the server.
    assert all(re.fullmatch(pattern, text) for text in texts)


def test_an_answer_outside_our_grammar_fails_the_row(walker):
    grammar = compile_pattern("never mind")
    grammar.gbnf = 'root ::= "another text"'
    with pytest.raises(RowError, match="did not apply"):
        walks(walker, grammar, 1)


def test_a_llama_server_that_comes_back_with_another_file_ends_the_run(tmp_path, engine_of):
    port, asked = free_port(), request("a", compile_pattern("ok"))
    with llama_server(random_walker(tmp_path / "one.gguf"), "--alias", "same", port=port) as url:
        engine = engine_of(url)
    with llama_server(tmp_path / "one.gguf", "--alias", "same", port=port):
        assert engine.submit(asked).result().text == "ok"
        assert engine.tokens_left(asked.prompt) > 2000
    other = random_walker(tmp_path / "other.gguf")
    with llama_server(other, "--alias", "same", port=port), pytest.raises(EngineError, match="model has changed"):
        engine.submit(asked).result()


def test_long_rows_that_fill_the_default_slots_are_all_answered(tmp_path, engine_of):
    with llama_server(random_walker(tmp_path / "walker.gguf"), "--ctx-size", "1024") as url:
        engine, grammar = engine_of(url), compile_pattern("[ab]{60}")
        futures = [engine.submit(request(f"{row:x}" * 500, grammar, max_new_tokens=100)) for row in range(16)]
        assert [len(future.result().text) for future in futures] == [60] * 16


def test_a_llama_router_lists_its_models_and_loads_ours_only_for_a_row(tmp_path):
    for name in ("one", "other"):
        random_walker(tmp_path / f"{name}.gguf")
    with llama_server(None, "--models-dir", str(tmp_path), "--models-max", "1") as url:
        with pytest.raises(InputError, match="one, other"):
            structgen.open_engine(url)
        with structgen.open_engine(url, "other") as engine:
            structgen.open_engine(url, "one").close()
            engine.refresh()
            assert not fetch(url + "/props?model=other&autoload=false")
            assert engine.submit(request("a", compile_pattern("ok"))).result().text == "ok"


def test_openais_dialect_on_a_real_server(monkeypatch):
    monkeypatch.setattr(detect, "Ollama", lambda http, model: OpenAI(http, model, "/v1"))
    with structgen.open_engine(shared_ollama()) as engine:
        rows = ["Rex the dog" + " " * 1000 + "barks.", "word " * 600]
        record, cut = structgen.generate(rows, Pet, "{{name}}", sampling={"temperature": 0}, engine=engine).records()
    assert record["status"] == "valid"
    assert 0 < record["confidence"]["kind"] < 1
    assert cut["passages"]  # On these routes Ollama cuts the prompt and answers, which must not pass for all of it.


def test_ollama_enforces_bounds_and_dates():
    class Born(Pet):
        born: date

    with structgen.open_engine(shared_ollama()) as engine:
        assert engine.model == "smol:latest"
        assert engine.notes(request("a", compile_schema(Born)._grammar, turns=())) == []
