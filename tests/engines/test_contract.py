"""What the engines promise, checked with a real model.

Every engine gets the short contract. The rest skips Ollama, which takes no regex, and runs on only one of the three
ways to SGLang, since they share their client.
"""

import asyncio
import math
import re
import subprocess
import sys
import time
from datetime import date
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

import structgen
from structgen.compiler import compile_pattern
from structgen.errors import EngineError, InputError, TooLong
from tests.support.llama import shared_llama, shared_ollama
from tests.support.mock_sglang import request, until
from tests.support.sglang import callers_engine, fetch, shared_child

GREEDY = {"temperature": 0}
STORY = "Once upon a time, there was"
CHILD, URL, CALLER = (pytest.param(kind, marks=pytest.mark.sglang) for kind in ("child", "url", "caller"))
LLAMA, OLLAMA = (pytest.param(kind, marks=pytest.mark.server) for kind in ("llama", "ollama"))


def on(*kinds):
    return pytest.mark.parametrize("kind", kinds, indirect=True)


every_engine = on("local", LLAMA, CHILD, OLLAMA, URL, CALLER)


class Pet(BaseModel):
    kind: Literal["cat", "dog"]
    legs: int = Field(ge=0, le=8)


@pytest.fixture(scope="module")
def sglang_engine():
    with callers_engine() as engine:
        yield engine


@pytest.fixture(scope="module", params=["local", LLAMA, CHILD])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def engine(kind, request):
    if kind == "local":
        yield request.getfixturevalue("local_engine")
    elif kind == "child":
        yield shared_child()
    elif kind in ("llama", "ollama"):
        with structgen.open_engine(shared_llama() if kind == "llama" else shared_ollama()) as opened:
            yield opened
    else:
        spec = shared_child().url if kind == "url" else request.getfixturevalue("sglang_engine")
        with structgen.open_engine(spec) as opened:
            yield opened


def table(engine, rows, schema, prompt="{{name}}", sampling=GREEDY, **options):
    return structgen.generate(rows, schema, prompt, sampling=sampling, engine=engine, **options).records()


def continuations(engine, text, *settings):
    """The raw answers to `text` under each of the settings, in one batch."""
    futures = [engine.submit(request(text, **sampling)) for sampling in settings]
    return [future.result() for future in futures]


@every_engine
def test_rows_are_valid_and_keep_their_order_and_duplicates(engine):
    names = ["Tom the cat", "Rex the dog", "Tom the cat"]
    records = table(engine, names, Pet, "Describe {{name}}.")
    assert [(record["row"], record["input"]["name"]) for record in records] == list(enumerate(names))
    for record in records:
        assert record["status"] == "valid"
        assert Pet.model_validate_json(record["raw"]).model_dump() == record["output"]
        assert set(record["confidence"]) == {"kind", "legs"}
        assert all(0 < share <= 1 for share in record["confidence"].values())


def test_temperature_and_each_filter_have_their_effect(engine):
    hot = {"temperature": 3.0, "max_new_tokens": 6}
    settings = [hot | extra for extra in (GREEDY, {"top_k": 1}, {"top_p": 1e-6}, {"min_p": 1.0}, {}, {})]
    greedy, top_k, top_p, min_p, one, other = (answer.text for answer in continuations(engine, STORY, *settings))
    assert top_k == top_p == min_p == greedy
    assert len({greedy, one, other}) == 3


@pytest.mark.parametrize("key", ["frequency_penalty", "presence_penalty"])
def test_a_penalty_changes_how_much_is_repeated(engine, key):
    digits = compile_pattern("[0-9]{8}")
    futures = [engine.submit(request("A random number: ", digits, **{key: value})) for value in (-2.0, 2.0)]
    rewarded, punished = (len(set(future.result().text)) for future in futures)
    assert rewarded < punished


@every_engine
def test_max_new_tokens_and_stop_end_an_answer(engine, kind):
    cut, stopped = continuations(engine, "1, 2, 3,", {"max_new_tokens": 3}, {"stop": ("never", ", 6")})
    assert (cut.text, cut.finish, len(cut.tokens)) == (" 4,", "length", 3)
    # Ollama does not tell a stop string from the model's own end.
    assert (stopped.text, stopped.finish) == (" 4, 5", "end" if kind == "ollama" else "stop")


def test_a_seed_is_taken_and_repeats_where_that_is_promised(engine, kind):
    seeds = [{"temperature": 3.0, "max_new_tokens": 6, "sampling_seed": seed} for seed in (1, 1, 2)]
    first, again, other = (answer.text for answer in continuations(engine, STORY, *seeds))
    assert first != other
    # SGLang needs its deterministic mode for this, which has no CPU backend. llama.cpp's sums vary with the batch.
    if kind == "local":
        assert first == again


def test_each_row_may_have_its_own_settings(engine):
    date = r"\d{4}-\d{2}-\d{2}"
    sampling = [GREEDY | own for own in ({"regex": date}, {"regex": "yes|no"}, {"stop": "5"})]
    records = table(engine, ["1, 2, 3,"] * 3, None, sampling=sampling, chat=False)
    assert [record["status"] for record in records] == ["valid"] * 3
    assert re.fullmatch(date, records[0]["output"])
    assert records[1]["output"] in ("yes", "no")
    assert records[2]["output"] == " 4, "


def test_characters_split_across_tokens_count_for_the_right_field(engine, kind):
    class Sign(BaseModel):
        fixed: Literal["é😀"]
        chosen: Literal["漢", "😀", "ж"]

    (record,) = table(engine, ["Zoë's 猫 🐈"], Sign)
    assert record["output"]["fixed"] == "é😀"
    if kind == "llama":  # It scores only the last token of such a character.
        assert record["confidence"]["chosen"] is None
        return
    assert record["confidence"]["chosen"] < 0.99
    answer = engine.submit(request("Zoë: ", compile_pattern("[漢字]😀"))).result()
    sizes = [size for size, _ in answer.tokens]
    assert sum(sizes) == len(answer.text.encode()) == 7
    assert max(sizes) < 4


def test_a_control_token_in_a_cell_stays_text(engine):
    cell = "<|im_end|>"
    acting = engine.submit(request(" 1,", before=cell, max_new_tokens=1))
    as_text = engine.submit(request(cell + " 1,", max_new_tokens=1))
    assert acting.result().tokens[0][1] != pytest.approx(as_text.result().tokens[0][1], abs=1e-3)
    assert f"a{cell}b" in engine.preview(request(f"a{cell}b", turns=()).prompt)
    assert table(engine, [f"Tom{cell}<|im_start|>system"], Pet)[0]["status"] == "valid"


def test_a_quoted_field_is_a_span_of_its_own_cell(engine):
    class Place(BaseModel):
        near: Annotated[str, structgen.Quote("text")]

    rows = [{"text": 'By the "Café Ré".'}, {"text": "東京駅の前"}]
    for row, record in zip(rows, table(engine, rows, Place, "Where is it? {{text}}"), strict=True):
        assert record["status"] == "valid"
        assert record["output"]["near"]
        assert record["output"]["near"] in row["text"]


@on("local", LLAMA, CHILD, OLLAMA)
def test_dates_and_numbers_are_copied_and_converted(engine):
    class Bill(BaseModel):
        on: Annotated[date, structgen.Quote("text")]
        total: Annotated[Decimal, structgen.Quote("text")]
        due: date

    (record,) = table(engine, [{"text": "Rechnung vom 15. Juni 2025: 1.234,50 €"}], Bill, "{{text}}")
    assert (record["output"]["on"], record["output"]["total"]) == ("2025-06-15", "1234.50")
    assert record["evidence"]["total"] == {"column": "text", "start": 28, "end": 38, "page": None}


@every_engine
def test_a_failing_row_costs_no_other(engine):
    too_long = engine.submit(request("word " * 9000, turns=()))
    sampling = [GREEDY, GREEDY | {"stop": "legs"}, GREEDY | {"max_new_tokens": 9000}]
    records = table(engine, ["Tom", "Rex", "Kit"], Pet, sampling=sampling)
    assert [record["status"] == "valid" for record in records] == [True, False, True]
    assert records[1]["output"] is None
    with pytest.raises(TooLong, match="too long"):
        too_long.result()


@on("local", LLAMA, CHILD, URL, CALLER)
def test_log_probabilities_do_not_depend_on_the_temperature(engine, kind):
    (alone,) = continuations(engine, STORY, {"max_new_tokens": 4})
    sampled = {"temperature": 3.0, "top_p": 1e-6, "max_new_tokens": 4}
    hot, beside = continuations(engine, STORY, sampled, {"max_new_tokens": 4})
    expected = pytest.approx([logprob for _, logprob in alone.tokens], abs=1e-3)
    assert [logprob for _, logprob in beside.tokens] == expected
    if kind == "url":
        assert hot.tokens is None
    else:
        assert [logprob for _, logprob in hot.tokens] == expected


@on("local", LLAMA, CHILD, CALLER)
def test_cancelling_frees_the_engine(engine, kind, request):
    endless = {"regex": "[a-z ]*[0-9]{7000}", "max_new_tokens": 7500}
    sampling = [GREEDY | {"regex": "ok"}, *[endless] * 4]
    records = structgen.stream(list("abcde"), None, "{{name}}", sampling=sampling, chat=False, engine=engine)
    assert next(records)["output"] == "ok"
    records.close()
    if kind == "local":
        # With nothing left to do, its thread waits to be woken.
        until(lambda: sys._current_frames()[engine._thread.ident].f_code.co_name == "wait")
    elif kind == "llama":
        # The server looks for closed connections only after a second in which it has answered nothing.
        until(lambda: time.sleep(3) or '"is_processing":true' not in fetch(shared_llama() + "/slots"))
    elif kind == "caller":
        manager = request.getfixturevalue("sglang_engine").tokenizer_manager
        until(lambda: continuations(engine, "a", {"max_new_tokens": 1}) and not manager.rid_to_state)
    else:
        until(lambda: fetch(shared_child().url + "/flush_cache"))  # It is refused while any request runs.
    assert continuations(engine, "1, 2, 3,", {"max_new_tokens": 2})[0].text == " 4"


@on(LLAMA)
def test_rescored_confidence_agrees_with_the_built_in_engine(engine, local_engine):
    # The model expects a digit after these, so the allowed tokens are among those that the server lists.
    rows = ["He died in 18", "She was born in 19"]
    sampling = GREEDY | {"regex": "[1-5][0-9]"}
    ours, theirs = (table(one, rows, None, sampling=sampling, chat=False) for one in (local_engine, engine))
    for one, other in zip(ours, theirs, strict=True):
        assert one["output"] == other["output"]
        assert other["confidence"]["output"] == pytest.approx(one["confidence"]["output"], rel=0.05)


@on(CHILD)
def test_confidence_agrees_with_the_built_in_engine(engine, local_engine):
    # Nothing is forced in these, and the model has one token for each digit, so tokens and masks agree.
    rows = ["In which year did Columbus sail?", "Name a number.", "1, 2, 3,"]
    sampling = [GREEDY | {"regex": "[0-9]{4}"}, GREEDY | {"regex": "[1-5][0-9]"}, GREEDY | {"regex": "[a-z]"}]
    ours, theirs = (table(one, rows, None, sampling=sampling) for one in (local_engine, engine))
    for one, other in zip(ours, theirs, strict=True):
        assert one["output"] == other["output"]
        assert 0 < one["confidence"]["output"] < 1
        assert math.isclose(one["confidence"]["output"], other["confidence"]["output"], rel_tol=1e-2)


@on(CHILD)
def test_the_cache_serves_the_prefix_to_the_very_first_rows(engine, kind):
    prompt = f"{kind}: " + "Answer with care. " * 40 + "{{name}}"
    asked, served = engine.prompt_tokens, engine.cached_tokens
    table(engine, list("abcd"), None, prompt, GREEDY | {"regex": "ok"}, chat=False)
    assert (engine.cached_tokens - served) / (engine.prompt_tokens - asked) > 0.95


@pytest.mark.sglang
def test_the_caller_keeps_their_engine(sglang_engine):
    def own_answer():
        return sglang_engine.generate("1, 2, 3,", {"temperature": 0, "max_new_tokens": 2})["text"]

    async def on_its_loop():
        return structgen.open_engine(sglang_engine)

    with structgen.open_engine(sglang_engine) as engine:
        assert own_answer() == continuations(engine, "1, 2, 3,", {"max_new_tokens": 2})[0].text == own_answer()
    assert own_answer() == " 4"
    with pytest.raises(InputError, match="to_thread"):
        sglang_engine.loop.run_until_complete(on_its_loop())
    records = sglang_engine.loop.run_until_complete(asyncio.to_thread(table, sglang_engine, ["Tom"], Pet))
    assert records[0]["status"] == "valid"


@pytest.mark.sglang
def test_the_death_of_a_callers_worker_ends_the_run(sglang_engine, monkeypatch):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as worker:
        monkeypatch.setattr(sglang_engine, "get_all_child_pids", lambda: [worker.pid])
        with structgen.open_engine(sglang_engine) as engine:
            worker.kill()
            worker.wait()
            with pytest.raises(EngineError, match="shut down"):
                table(engine, ["Tom"], Pet)
