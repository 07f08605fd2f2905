"""Rows with no input table, distinct values, and seeds."""

import itertools
import json
import random
from concurrent.futures import Future
from contextlib import closing

import pytest

import structgen
from structgen.engines.base import Answer
from structgen.errors import InputError
from tests.support.fake import FakeEngine
from tests.support.jobs import PROMPT, Person, person

SEEDED = {"sampling_seed": 5}


def one_of(choices):
    def reply(request):
        number = random.Random(request.sampling.sampling_seed).randrange(choices)
        return json.dumps({"name": random.choice(["name %d", "NAME  %d"]) % number, "age": number})

    return reply


def invent(engine, count, **options):
    with engine:
        return structgen.generate(None, Person, "Invent someone.", count=count, engine=engine, **options).records()


def ages(records):
    return [record["output"]["age"] for record in records if record["status"] == "valid"]


def test_a_seeded_run_repeats_as_a_whole_and_its_rows_differ():
    first, second = (ages(invent(FakeEngine(one_of(10**9)), 20, sampling=SEEDED)) for _ in range(2))
    assert first == second
    assert len(set(first)) == 20


@pytest.mark.parametrize(
    ("rows", "sampling"),
    [([{"name": "a", "sampling.sampling_seed": "9"}] * 2, SEEDED), (["a"] * 2, [{"sampling_seed": 9}] * 2)],
)
def test_a_rows_own_seed_stays_literal(rows, sampling):
    with FakeEngine(person) as engine:
        structgen.generate(rows, Person, PROMPT, sampling=sampling, engine=engine)
    assert [request.sampling.sampling_seed for request in engine.requests] == [9, 9]


def test_rows_take_turns_as_seeds():
    with FakeEngine(person) as engine:
        records = structgen.generate(["a", "b"], Person, PROMPT, count=3, engine=engine).records()
    assert [tuple(record["input"].values()) for record in records] == [(1, "a"), (2, "b"), (3, "a")]


def test_unique_rows_do_not_depend_on_the_order_of_answers():
    class LaterRowsFirst(FakeEngine):
        """Holds back every other answer for a moment."""

        def submit(self, request):
            if len(self.requests) % 2:
                return super().submit(request)
            self.requests.append(request)
            future = Future()
            future.set_result(Answer(self.reply(request), "end"))
            return future

    in_order = ages(invent(FakeEngine(one_of(80), window=1), 40, unique="name", sampling=SEEDED))
    assert len(set(in_order)) == 40
    assert ages(invent(LaterRowsFirst(one_of(80), delay=0.002), 40, unique="name", sampling=SEEDED)) == in_order


def test_rows_that_stay_repeats_fail_after_a_bounded_number_of_tries():
    records = invent(engine := FakeEngine(one_of(2)), 5, unique=["name"], sampling=SEEDED)
    assert sorted(ages(records)) == [0, 1]
    assert sum("Another row already has name" in (record["error"] or "") for record in records) == 3
    assert len(engine.requests) <= 5 * 11


def test_unique_survives_a_resume():
    options = {"count": 40, "unique": "name", "sampling": SEEDED, "store": True}
    with (
        FakeEngine(one_of(80), delay=0.002) as engine,
        closing(structgen.stream(None, Person, "Invent someone.", engine=engine, **options)) as records,
    ):
        before = ages(itertools.islice(records, 15))
    after = ages(invent(FakeEngine(one_of(80)), **options))
    assert after[:15] == before
    assert len(set(after)) == 40


def test_an_unknown_unique_field_is_refused():
    with pytest.raises(InputError, match='Did you mean "name"'):
        invent(FakeEngine(person), 2, unique="nmae")
