"""Long lists, with the real embedding model."""

import json
from enum import StrEnum

import pytest
from pydantic import BaseModel, create_model

import structgen
from structgen.errors import InputError
from structgen.learning import learner
from tests.learning.things import PROMPT, SOLVED, WORDS, answer
from tests.support.fake import FakeEngine
from tests.support.jobs import asked

NAMES = " ".join(WORDS.values()).split()
ROWS = [{"text": "A ripe banana"}, {"text": "My puppy barks"}]


class Found(BaseModel):
    thing: str


def generate(reply=None, schema=Found, rows=ROWS, prompt=PROMPT, **options):
    with FakeEngine(reply) as engine:
        return structgen.generate(rows, schema, prompt, engine=engine, **options), engine.requests


def test_a_file_is_searched_stored_with_the_run_and_embedded_once(tmp_path, embedded):
    path = tmp_path / "things.csv"
    path.write_text("thing,also\n" + "".join(f"{n},{name};a {name}\n" for n, name in enumerate(NAMES, 100)))
    result, requests = generate(choices={"thing": path}, store=True)
    assert ([one.thing for one in result.objects()], requests) == (["109", "110"], [])
    record = result.records()[0]
    assert (record["settled_by"], len(record["likeliest"]["thing"])) == ({"thing": "search"}, 5)

    embedded.clear(), learner._indexes.clear()
    generate(rows=[{"text": "A cab"}], choices={"thing": path}, store=True)
    assert embedded == ["A cab"]

    path.unlink()
    opened = structgen.open_run(result.run_id)
    assert opened.check(record, {"thing": "Mango"})["output"] == {"thing": "103"}
    with pytest.raises(InputError, match="not one of its 30 choices"):
        opened.check(record, {"thing": "durian"})


def test_a_long_enum_stays_out_of_the_prompt_and_the_regex():
    things = StrEnum("Things", NAMES + [f"x{number}" for number in range(1_000)])
    schema = create_model("Both", thing=(things, ...), note=(str, ...))
    result, requests = generate(lambda request: answer(note="fine"), schema, store=True)
    assert [one.thing for one in result.objects()] == [things.banana, things.dog]
    assert not any("x999" in request.prompt.transcript + request.grammar.regex for request in requests)
    assert structgen.open_run(result.run_id).check(result.records()[0], {"thing": "X7"})["output"]["thing"] == "x7"


@pytest.mark.parametrize(("knows", "winner"), [(True, "model"), (False, "search")])
def test_the_model_overrules_the_search_only_where_that_is_shown_to_help(knows, winner):
    entries = [f"{name} {side}" for name in NAMES for side in ("left", "right")]

    def right(text):
        (name,) = set(text.split()) & set(NAMES)
        return f"{name} {('left', 'right')[len(text) % 2]}"

    def reply(request):
        offered = json.loads(request.prompt.text.rpartition("is one of: ")[2])
        assert 2 <= len(offered) <= 5
        return answer(thing=right(asked(request)) if knows and right(asked(request)) in offered else offered[-1])

    examples = [{"text": row["text"], "thing": right(row["text"])} for row in SOLVED[::4] + SOLVED[2::4]]
    rows = [{"text": f"Look at the {name}"} for name in NAMES]
    result, _ = generate(reply, rows=rows, choices={"thing": entries}, examples=examples)
    assert {record["settled_by"]["thing"] for record in result.records()} - {"search"} == {winner} - {"search"}


def test_a_checked_row_teaches_the_search_about_rows_like_it():
    entries, rows = NAMES + [f"x{n}" for n in range(1_000)], [{"text": "The old banger"}, {"text": "the old bangers"}]
    options = {"rows": rows + ROWS, "choices": {"thing": entries}, "store": True, "learn": True}
    first, _ = generate(**options)
    assert first.objects()[1].thing != "tractor"
    first.check(first.records()[0], {"thing": "tractor"})
    later, _ = generate(**options, base=first.run_id)
    assert [one.thing for one in later.objects()] == ["tractor", "tractor", "banana", "dog"]


def test_invented_rows_draw_from_the_list():
    def reply(request):
        return answer(thing=json.loads(request.prompt.text.rpartition("is one of: ")[2])[0])

    result, _ = generate(reply, rows=None, prompt="Invent one.", count=10, choices={"thing": NAMES})
    assert len({one.thing for one in result.objects()}) > 3
