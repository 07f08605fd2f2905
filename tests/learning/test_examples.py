"""Many solved rows, with the real embedding model."""

import re
from typing import Literal

import pytest
from pydantic import BaseModel, create_model

import structgen
from structgen.errors import InputError
from tests.learning.things import PROMPT, ROWS, SOLVED, Thing, answer, pile
from tests.support.fake import FakeEngine
from tests.support.jobs import GREEDY, asked


class Pile(BaseModel):
    pile: Literal["left", "right"]


def generate(reply, schema=Thing, examples=SOLVED, rows=ROWS, room=None, **options):
    with FakeEngine(reply) as engine:
        engine.tokens_left = lambda prompt: room and room - len(prompt.transcript) // 4
        result = structgen.generate(rows, schema, PROMPT, sampling=GREEDY, examples=examples, engine=engine, **options)
    return result, engine.requests


def test_a_row_that_the_classifier_settles_needs_no_model(caplog):
    result, requests = generate(lambda request: answer(kind="fruit"))
    assert [thing.kind for thing in result.objects()] == ["fruit", "animal", "vehicle"]
    assert not {asked(request) for request in requests} & {row["text"] for row in ROWS}
    for record in result.records():
        assert record["settled_by"] == {"kind": "classifier"}
        assert 0.5 < record["confidence"]["kind"] <= 1
    assert re.search(r'"kind" is answered by a classifier. The classifier got [\d.]+% of 120 held-out', caplog.text)


@pytest.mark.parametrize(("knows", "winner"), [(True, "model"), (False, "classifier")])
def test_the_model_takes_a_field_only_if_it_is_better_on_held_out_rows(knows, winner):
    examples = [{"text": row["text"], "pile": pile(row["text"])} for row in SOLVED]
    result, requests = generate(lambda request: answer(pile=pile(asked(request) + "a" * (not knows))), Pile, examples)
    assert {record["settled_by"]["pile"] for record in result.records()} == {winner}
    assert 8 <= len(requests) <= 64 + len(ROWS)
    assert len({request.prompt.turns for request in requests[-len(ROWS) :] if knows}) == knows
    for request in requests:
        assert ("user", request.prompt.text) not in (*request.prompt.examples, *request.prompt.turns)


def test_no_score_is_claimed_for_one_example_of_each_choice(caplog):
    words = [row["text"].split()[-1] for row in SOLVED[::4]]
    schema = create_model("Word", word=(Literal[tuple(words)], ...))
    for frame in ("{}", "It is a {}"):
        examples = [{"text": frame.format(word), "word": word} for word in words]
        result, _ = generate(lambda request: answer(word="apple"), schema, examples, nearest=1)
        assert [one.word for one in result.objects()] == ["peach", "tiger", "bus"]
    assert "is answered by a classifier" in caplog.text
    assert "%" not in caplog.text


def test_a_choice_that_no_example_has_is_found_where_the_text_names_it():
    class Coloured(BaseModel):
        colour: Literal["red", "green", "blue"] | None

    texts = [row["text"] for row in SOLVED[::3]]
    examples = [{"text": f"{text}, a {one} one", "colour": one} for text in texts for one in ("red", "green")]
    rows = [{"text": f"{texts[0]}, a {one} one"} for one in ("blue", "fine")]
    rows += [{"text": "Parliament met under a blue sky"}, {"text": "Inflation rose again in March"}]
    result, requests = generate(lambda request: answer(colour="red"), Coloured, examples, rows, nearest=2)
    assert ([one.colour for one in result.objects()], requests) == (["blue", None] * 2, [])


def test_each_row_is_shown_its_nearest_after_a_shared_prefix():
    examples = [{"text": row["text"], "gold_output": row["kind"]} for row in SOLVED[::4]]
    _, requests = generate(lambda request: "x", None, examples, nearest=2)
    assert [request.prompt.examples[-2:] for request in requests] == [
        (("user", f"Sort this: I saw a {word}"), ("assistant", kind))
        for word, kind in [("peach", "fruit"), ("tiger", "animal"), ("bus", "vehicle")]
    ]
    assert len({request.prompt.shared("") for request in requests}) == 1


def test_examples_are_embedded_once_for_each_owner_and_changed_ones_give_new_rows(embedded):
    generate(lambda request: answer(kind="fruit"), store=True)
    embedded.clear()
    swap = {"fruit": "animal", "animal": "fruit", "vehicle": "vehicle"}
    changed = [row | {"kind": swap[row["kind"]]} for row in SOLVED] + [{"text": "A new yacht", "kind": "vehicle"}]
    result, _ = generate(lambda request: answer(kind="vehicle"), examples=changed, store=True)
    assert [thing.kind for thing in result.objects()] == ["animal", "fruit", "vehicle"]
    assert set(embedded) == {"A new yacht", *(row["text"] for row in ROWS)}


def test_an_example_is_never_scored():
    rows = [{"text": SOLVED[0]["text"], "gold_kind": "fruit"}, {"text": "Where is the tiger?", "gold_kind": "fruit"}]
    assert generate(lambda request: answer(kind="fruit"), rows=rows)[0].accuracy() == {"kind": 0}


def test_a_few_examples_are_learnt_from_only_if_they_do_not_fit():
    for room, learnt in [(5_000, False), (600, True)]:
        result, _ = generate(lambda request: answer(kind="fruit"), examples=SOLVED[::3], room=room)
        assert ("settled_by" in result.records()[0]) == learnt


def test_examples_that_leave_no_room_are_refused_once():
    with pytest.raises(InputError, match="120 examples leave no room") as caught:
        generate(None, room=600, nearest=0)
    assert caught.value.part == "examples"


def test_examples_that_fit_still_serve_without_the_embedding_model(monkeypatch, tmp_path, caplog):
    monkeypatch.setenv("STRUCTGEN_EMBEDDING_MODEL", str(tmp_path))
    _, requests = generate(lambda request: answer(kind="fruit"))
    assert len(requests[0].prompt.turns) == 1 + 2 * len(SOLVED)
    assert "STRUCTGEN_EMBEDDING_MODEL" in caplog.text


def test_on_a_real_model(local_engine):
    class Named(Thing):
        word: str

    examples = [row | {"word": row["text"].split()[-1]} for row in SOLVED[::4] + SOLVED[3::4]]
    result = structgen.generate(
        ROWS[:2], Named, PROMPT, sampling=GREEDY, examples=examples, nearest=2, engine=local_engine
    )
    assert [thing.kind for thing in result.objects()] == ["fruit", "animal"]
    assert result.records()[0]["settled_by"]["word"] == "model"
