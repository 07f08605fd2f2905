"""Learning from checks, with the real embedding model."""

from typing import Literal

import pytest
from pydantic import BaseModel, Field, create_model

import structgen
from structgen.job import Job
from structgen.learning.names import choice_names
from structgen.recipe import Recipe
from structgen.schema import load_schema
from tests.learning.things import FRAMES, PROMPT, SOLVED, WORDS, answer, pile
from tests.support.fake import FakeEngine
from tests.support.jobs import asked

TOOLS = [{"text": frame.format(word), "kind": "tool"} for word in ("hammer", "wrench", "drill") for frame in FRAMES]
KINDS = {row["text"]: row["kind"] for row in SOLVED + TOOLS}
TABLE = [{"text": text} for text in KINDS]


class Thing(BaseModel):
    kind: Literal["fruit", "animal", "vehicle", "tool"]


def learn(schema, reply, base=None, rows=TABLE, **options):
    with FakeEngine(reply) as engine:
        options |= {"base": base.run_id} if base else {}
        result = structgen.generate(rows, schema, PROMPT, engine=engine, store=True, learn=True, **options)
    return result, engine.requests


def review(result, count, right, order="doubt"):
    records = result.to_check(count, order=order)
    for record in records:
        result.check(record, right(record["input"]["text"]))
    return {record["input"]["text"] for record in records}


def share_right(result, right):
    return sum(record["output"] == right(record["input"]["text"]) for record in result.records()) / len(result)


def test_the_names_alone_answer_a_table_with_no_model_call():
    result, requests = learn(Thing, None)
    assert share_right(result, lambda text: {"kind": KINDS[text]}) > 0.9
    assert not requests
    record = result.records()[0]
    assert (record["settled_by"], record["likeliest"]["kind"][0]) == ({"kind": "classifier"}, "fruit")


@pytest.mark.parametrize("rows", [TABLE[:1], [{"text": ""}], TABLE[:1] * 3])
def test_a_table_may_have_next_to_nothing_to_learn_from(rows):
    result, _ = learn(Thing, None, rows=rows)
    assert [one and one.kind for one in result.objects()] == ["fruit" if row["text"] else None for row in rows]


def test_rows_that_can_be_read_only_once_are_all_answered():
    with FakeEngine(None) as engine:
        records = list(structgen.stream(iter(TABLE), Thing, PROMPT, engine=engine, learn=True))
    assert [record["input"] for record in records] == TABLE
    assert records[-1]["output"] == {"kind": "tool"}


def test_checks_teach_codes_that_mean_nothing_and_nothing_is_embedded_twice(embedded):
    codes = dict(zip([*WORDS, "tool"], ["K1", "K2", "K3", "K4"], strict=True))
    schema = create_model("Coded", code=(Literal[tuple(codes.values())], ...))

    def right(text):
        return {"code": codes[KINDS[text]]}

    result, _ = learn(schema, None)
    assert share_right(result, right) < 0.7
    embedded.clear()
    for _ in range(3):
        review(result, 10, right)
        result, _ = learn(schema, lambda request: answer(code="K1"), result)
    assert share_right(result, right) > 0.95
    assert not embedded


def test_the_sample_never_teaches():
    first, _ = learn(Thing, None)
    before = [record["output"] for record in first.records()]
    review(first, 40, lambda text: {"kind": "tool"}, order="random")
    later, _ = learn(Thing, None, first)
    assert [record.get("model_output", record["output"]) for record in later.records()] == before


def test_a_field_that_embeddings_cannot_tell_stays_with_the_model_which_is_shown_the_checks():
    schema = create_model("Side", left=(bool, ...))

    def right(text):
        return {"left": pile(text) == "left"}

    def reply(request):
        return answer(**right(asked(request)))

    result, _ = learn(schema, reply)
    checked = review(result, 30, right)
    result, requests = learn(schema, reply, result)
    assert share_right(result, right) == 1
    assert {record["settled_by"]["left"] for record in result.records()} == {"model", "check"}
    for request in requests:
        shown = {text.removeprefix("Sort this: ") for role, text in request.prompt.examples if role == "user"}
        assert len(shown) == 2
        assert shown <= checked - {asked(request)}


@pytest.mark.parametrize(("knows", "holder"), [(True, "model"), (False, "classifier")])
def test_the_answers_of_a_base_are_given_up_only_on_evidence(knows, holder):
    def right(text):
        return {"kind": KINDS[text]}

    def reply(request):
        return answer(**right(asked(request)) if knows else {"kind": "tool"})

    with FakeEngine(reply) as engine:
        result = structgen.generate(TABLE, Thing, PROMPT, engine=engine, store=True)
    for _ in range(2):
        review(result, 10, right)
        result, _ = learn(Thing, reply, result)
        assert {record["settled_by"]["kind"] for record in result.records()} == {holder, "check"}
    assert share_right(result, right) > 0.9


def test_a_table_in_another_language_is_not_given_an_english_model_in_silence(caplog):
    learn(Thing, None, rows=[{"text": "Gestern haben wir einen Traktor gekauft"}])
    assert "reads only English" in caplog.text


def test_descriptions_are_found_wherever_they_are_written():
    class Ticket(BaseModel):
        team: Literal["billing", "techSupport", "A1", "other"] | None = Field(
            description="The team. billing: invoices, refunds; A1 (lost parcels)"
        )

    job = Job(Recipe(None, "Teams:\n- **techSupport** - crashes and bugs\nOn other: days\n{{text}}"), Ticket)
    assert choice_names(job, job.fields[0]) == {
        "billing": ["billing", "invoices, refunds"],
        "techSupport": ["tech Support", "crashes and bugs"],
        "A1": ["lost parcels"],
        "other": ["other"],
        None: [],
    }
    options = [{"const": 1, "description": "fruit"}, {"const": 2, "title": "animals"}]
    model = load_schema({"type": "object", "properties": {"kind": {"oneOf": options}}, "required": ["kind"]})
    job = Job(Recipe(None, PROMPT), model)
    assert choice_names(job, job.fields[0]) == {1: ["fruit"], 2: ["animals"]}


def test_a_correction_stays_one_after_it_has_taught():
    first, _ = learn(Thing, None)
    first.check(first.records()[0], {"kind": "tool"})
    record = learn(Thing, None, first)[0].records()[0]
    assert (record["output"], record["model_output"]) == ({"kind": "tool"}, {"kind": "fruit"})
    assert record["corrected"] == ["kind"]
