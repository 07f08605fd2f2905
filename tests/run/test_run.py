import itertools
import json
import threading
from concurrent.futures import Future

import pytest
from pydantic import field_validator

import structgen
from structgen.engines.base import Answer
from structgen.errors import EngineError, RowError
from structgen.job import Job
from structgen.recipe import Recipe
from structgen.run.loop import run
from structgen.store import Journal
from structgen.tables import as_table
from tests.support.fake import FakeEngine
from tests.support.jobs import GREEDY, PROMPT, SOURCE, Person, asked, person


def generate(rows, reply=person, schema=Person, **options):
    with FakeEngine(reply) as engine:
        return structgen.generate(rows, schema, PROMPT, engine=engine, **options).records(), engine.requests


def test_a_record():
    (record,), _ = generate(["Ann"])
    assert record == {
        "row": 0,
        "sample": 0,
        "input": {"name": "Ann"},
        "status": "valid",
        "output": {"name": "Ann", "age": 3},
        "confidence": {"name": None, "age": None},
        "error": None,
        "warnings": [],
        "raw": '{"name": "Ann", "age": 3}',
        "model": "fake",
    }


def test_answers_that_come_backwards_are_yielded_in_order():
    class Backwards(FakeEngine):
        def submit(self, request):
            self.requests.append(request)
            self.futures.append(Future())
            if len(self.futures) == 4:
                for one, future in reversed(list(zip(self.requests, self.futures, strict=True))):
                    future.set_result(Answer(person(one), "end"))
            return self.futures[-1]

    with Backwards(None) as engine:
        records = structgen.generate(["a", "b"], Person, PROMPT, samples=2, engine=engine).records()
    found = [(record["row"], record["sample"], record["output"]["name"]) for record in records]
    assert found == [(0, 0, "a"), (0, 1, "a"), (1, 0, "b"), (1, 1, "b")]


@pytest.mark.parametrize(("sampling", "sent"), [(GREEDY, 20), ({"temperature": 1}, 60)])
def test_duplicates_are_kept_and_greedy_ones_asked_once(sampling, sent):
    names = [str(number // 2 % 20) for number in range(60)]
    records, requests = generate(names, sampling=sampling)
    assert [record["output"]["name"] for record in records] == names
    assert len({id(record["output"]) for record in records}) == 60
    assert len(requests) == sent


def test_each_fault_costs_one_row(monkeypatch):
    def reply(request):
        if asked(request) == "refused":
            raise RowError("Too long.")
        faults = {"cut": Answer('{"na', "length"), "stopped": Answer('{"na', "stop"), "wrong": '{"name": 1, "age": 1}'}
        return faults.get(asked(request)) or person(request)

    monkeypatch.setenv("STRUCTGEN_MAX_PROMPT_CHARS", "1000")
    records, _ = generate(["a", "refused", "cut", "stopped", "wrong", "x" * 1000, "b"], reply)
    statuses = ["valid", "error", "truncated", "truncated", "invalid", "error", "valid"]
    assert [record["status"] for record in records] == statuses
    reasons = ["Too long.", "max_new_tokens", "stop string", '"name"', "past the limit"]
    for record, reason in zip(records[1:-1], reasons, strict=True):
        assert reason in record["error"]
        assert record["output"] is None
    assert records[2]["raw"] == '{"na'


def test_a_cut_off_row_gets_more_room_within_the_limit(monkeypatch):
    def reply(request):
        return person(request) if request.sampling.max_new_tokens >= 30 else Answer("{", "length")

    monkeypatch.setenv("STRUCTGEN_MAX_NEW_TOKENS", "30")
    (record,), requests = generate(["Ann"], reply, sampling=GREEDY | {"max_new_tokens": 10})
    tries = [(request.sampling.max_new_tokens, request.sampling.temperature) for request in requests]
    assert tries == [(10, 0), (20, 0), (30, 0.7)]
    assert record["status"] == "valid"
    assert record["warnings"] == ["Asked 3 times, the last with max_new_tokens 30 and temperature 0.7."]


@pytest.mark.parametrize("retries", [0, 3])
def test_an_invalid_row_is_told_why_a_bounded_number_of_times(retries):
    class Adult(Person):
        @field_validator("age")
        @classmethod
        def grown(cls, age):
            raise KeyError("too young")

    (record,), requests = generate(["Ann"], schema=Adult, sampling={"sampling_seed": 1}, retries=retries)
    assert record["status"] == "invalid"
    assert ["too young" in request.prompt.text for request in requests] == [False] + [True] * retries
    assert len({request.sampling.sampling_seed for request in requests}) == 1 + retries


@pytest.mark.parametrize(
    ("answer", "regex", "status", "tries"),
    [
        (Answer("Hello", "end"), None, "valid", 1),
        (Answer("Hello", "stop"), None, "valid", 1),
        (Answer("Hello", "length"), None, "truncated", 1),
        (Answer("12", "end"), r"\d+", "valid", 1),
        (Answer("12", "length"), r"\d+", "truncated", 3),
        (Answer("12x", "end"), r"\d+", "invalid", 3),
    ],
)
def test_plain_text(answer, regex, status, tries):
    (record,), requests = generate(["Ann"], lambda request: answer, None, sampling={"regex": regex})
    assert (record["status"], len(requests)) == (status, tries)
    assert record["output"] == (answer.text if status == "valid" else None)


def test_stream_reads_lazily_and_closing_it_aborts():
    with FakeEngine(person, delay=0.02) as engine:
        records = structgen.stream(map(str, itertools.count()), Person, PROMPT, engine=engine)
        assert [record["row"] for record in itertools.islice(records, 3)] == [0, 1, 2]
        records.close()
        assert len(engine.requests) < 10 * engine.window
        assert all(future.done() for future in engine.futures)
        assert any(future.cancelled() for future in engine.futures)


def test_cancelling_ends_a_run_that_is_waiting():
    cancel = threading.Event()
    with FakeEngine(person, delay=60) as engine:
        threading.Timer(0.05, cancel.set).start()
        assert list(run(Job(Recipe(SOURCE, PROMPT)), as_table(["a", "b"]), engine, Journal(), cancel)) == []
        assert all(future.cancelled() for future in engine.futures)


def test_a_dead_engine_ends_the_run_after_the_finished_rows():
    def reply(request):
        if asked(request) == "3":
            raise EngineError("Gone.")
        return person(request)

    seen = []
    with FakeEngine(reply) as engine, pytest.raises(EngineError, match="Gone"):
        seen.extend(structgen.stream(map(str, range(100)), Person, PROMPT, engine=engine))
    assert [record["row"] for record in seen] == [0, 1, 2]


def test_the_result_as_a_table_with_scores():
    rows = [{"name": "Ann", "gold_age": "3"}, {"name": "Bo", "gold_age": "40"}]
    with FakeEngine(person) as engine:
        result = structgen.generate(rows, Person, PROMPT, engine=engine)
    assert list(result.to_pandas().columns[:6]) == ["name", "gold_age", "name_generated", "age", "_status", "_error"]
    assert result.accuracy() == {"age": 0.5}
    assert "40" not in engine.requests[1].prompt.transcript


def test_arguments_amend_a_recipe():
    recipe = Recipe(SOURCE, "Ask {{name}}", {"temperature": 0, "top_k": 4})
    with FakeEngine(person) as engine:
        result = structgen.generate(["Ann"], recipe, sampling={"top_k": 9}, engine=engine)
    (request,) = engine.requests
    assert (request.sampling.temperature, request.sampling.top_k) == (0, 9)
    assert request.prompt.text.endswith("Ask Ann")
    assert json.loads(result.records()[0]["raw"]) == {"name": "Ann", "age": 3}


def test_no_rows_no_store(home):
    assert generate([]) == ([], [])
    generate(["Ann"])
    assert not list(home.iterdir())
