"""What is asked, and what is refused before anything is asked."""

import json
from decimal import Decimal
from typing import Annotated, Literal

import numpy as np
import pytest
from pydantic import BaseModel, Field

import structgen
from structgen.errors import InputError
from structgen.job import Job
from structgen.recipe import Recipe
from structgen.records import OutputField
from structgen.schema.fields import output_fields
from tests.support.fake import FakeEngine
from tests.support.jobs import GREEDY, PROMPT, Person, person


def job(model, prompt, **recipe):
    return Job(Recipe(None, prompt, **recipe), model)


def requests(rows=("Ann",), schema=Person, prompt=PROMPT, **options):
    with FakeEngine(person) as engine:
        structgen.generate(list(rows), schema, prompt, engine=engine, retries=0, **options)
    return engine.requests


def refusal(rows=("Ann", "Bo"), schema=Person, prompt=PROMPT, **options):
    with FakeEngine(person) as engine, pytest.raises(InputError) as caught:
        structgen.generate(list(rows), schema, prompt, engine=engine, **options)
    assert not engine.requests
    return caught.value


@pytest.mark.parametrize(
    ("sampling", "message"),
    [
        ({"temprature": 1}, 'Did you mean "temperature"?'),
        ({"temperature": -0.1}, "0 or more"),
        ({"temperature": float("nan")}, "temperature is nan"),
        ({"temperature": "0.5"}, "temperature is '0.5'"),
        ({"temperature": True}, "temperature is True"),
        ({"top_p": 0}, "above 0"),
        ({"top_p": 1.1}, "up to 1"),
        ({"top_k": 0}, "-1 for all"),
        ({"top_k": 2.5}, "whole number"),
        ({"min_p": 2}, "from 0 to 1"),
        ({"max_new_tokens": -1}, "0 or more"),
        ({"max_new_tokens": 10**6}, "STRUCTGEN_MAX_NEW_TOKENS"),
        ({"frequency_penalty": 2.1}, "-2 to 2"),
        ({"presence_penalty": -3}, "-2 to 2"),
        ({"sampling_seed": 10**5000}, "64 bits"),
        ({"stop": [""]}, "none of them empty"),
        ({"stop": ["x"] * 33}, "at most 32"),
        ({"regex": "a+"}, "cannot go with a schema"),
        ([{}], "1 entries for 2 rows"),
        ([{}, {"top_p": 7}], "Sampling settings 2 of the list: top_p is 7"),
        ("hot", "a dict"),
    ],
    ids=range(21),
)
def test_bad_sampling(sampling, message):
    error = refusal(sampling=sampling)
    assert message in str(error)
    assert error.part == "sampling"


def test_settings_reach_the_engine_row_by_row():
    rows = [
        {"name": "Ann", "Sampling.Temperature ": "0.25", "sampling.stop": '["a", "b"]'},
        {"name": "Bo", "Sampling.Temperature ": "", "sampling.stop": "END"},
    ]
    first, second = requests(rows, sampling=[{"top_k": np.int64(3)}, {"temperature": 2, "top_k": 5.0}])
    keys = ("temperature", "top_k", "stop", "max_new_tokens")
    assert [getattr(first.sampling, key) for key in keys] == [0.25, 3, ("a", "b"), 256]
    assert [getattr(second.sampling, key) for key in keys] == [2, 5, ("END",), 256]


def test_a_bad_sampling_cell_names_its_row():
    rows = [{"name": "Ann", "sampling.top_p": "0.5"}, {"name": "Bo", "sampling.top_p": "high"}]
    assert "Row 2, sampling columns: top_p is 'high'" in str(refusal(rows))
    assert 'Did you mean "top_p"' in str(refusal([{"name": "Ann", "sampling.topp": "1"}]))


def test_samples_get_different_seeds_and_cannot_be_greedy():
    assert [one.sampling.sampling_seed for one in requests(samples=3, sampling={"sampling_seed": 7})] == [7, 8, 9]
    assert "would all be the same" in str(refusal(samples=2, sampling=GREEDY))


@pytest.mark.parametrize(
    ("prompt", "message"),
    [
        ("Who is {{nmae}}?", 'Did you mean "name"? The columns are "name", "gold_age".'),
        ("Who is {name}?", "Write {{name}}"),
        ("Who is {{name}?", "Write {{name}}"),
        ("Who is {name}}?", "Write {{name}}"),
        ("{{name}} is {{Gold_Age}}", "holds the right answers"),
        ("  ", "needs text"),
        (None, "needs text"),
    ],
)
def test_bad_prompts(prompt, message):
    error = refusal([{"name": "Ann", "gold_age": "3"}], prompt=prompt)
    assert message in str(error)
    assert error.part == "prompt"


def test_cells_are_filled_in_once_as_text():
    row = {" Full  Name": "{{age}} \\1", "age": 7, "note": None}
    (request,) = requests([row], prompt='{"a": {"b": 1}} {{ full name }}, {{age}}{{note}}', chat=False)
    assert request.prompt.text == '{"a": {"b": 1}} {{age}} \\1, 7'
    assert request.prompt.turns is None


def test_the_model_is_told_the_schema_before_the_row():
    class Pet(BaseModel):
        """An animal at home."""

        kind: Literal["cat", "dög"] = Field(description="What sort it is")

    shown = job(Pet, PROMPT).preview({"name": "Rex"})
    assert all(text in shown.partition("Rex")[0] for text in ("An animal at home.", "What sort it is", "dög"))


def test_with_examples_the_fields_are_listed_and_nulls_come_last():
    class Pet(BaseModel):
        """An animal at home."""

        kind: Literal["cat", "dog"] = Field(description="What sort it is")
        coat: Literal["long", "short", "bald"]
        age: int | None

    examples = [
        {"name": "Tom", "gold_kind": "cat", "gold_coat": "long", "gold_age": ""},
        {"name": "Rex", "gold_kind": "dog", "gold_coat": "short", "gold_age": "3"},
    ]
    system, first, _, second, _ = job(Pet, "{{name}}", examples=examples).prompt_for({"name": "Bo"}).turns
    assert system[1].splitlines() == [
        "An animal at home.",
        "Answer with one JSON object with these fields:",
        "- kind: What sort it is",
        '- coat: one of "long", "short", "bald"',
        "- age: null if not mentioned, else a whole number",
    ]
    assert (first, second) == (("user", "Rex"), ("user", "Tom"))


@pytest.mark.parametrize(("length", "order"), [(1, "baab"), (2000, "ab")])
def test_short_examples_of_one_field_are_shown_twice(length, order):
    class Label(BaseModel):
        spam: bool

    examples = [{"name": letter * length, "gold_spam": True} for letter in "ab"]
    turns = job(Label, "{{name}}", examples=examples).prompt_for({"name": "c"}).turns
    assert "".join(text[0] for role, text in turns if role == "user") == order


def test_rules_that_a_list_cannot_hold_stay_in_the_prompt():
    class Aged(Person):
        age: int = Field(le=120)

    assert '"maximum": 120' in job(Aged, PROMPT, examples=[{"name": "A", "gold_name": "A", "gold_age": 1}]).preview(
        {"name": "Bo"}
    )


def test_row_limit(monkeypatch):
    monkeypatch.setenv("STRUCTGEN_MAX_ROWS", "3")
    assert "STRUCTGEN_MAX_ROWS" in str(refusal(samples=2))


class Address(BaseModel):
    city: str
    floor: int | None


class Shop(BaseModel):
    title: Annotated[str, structgen.Quote("name")]
    open: bool
    price: Decimal
    tags: list[str]
    address: Address | None


def test_fields():
    class Tree(BaseModel):
        size: int | float = Field(alias="Size")
        parent: "Tree | None"

    kinds = {"title": "text", "open": "boolean", "price": "decimal", "tags": "json"}
    assert {field.name: field.kind for field in output_fields(Shop)} == kinds | {
        "address.city": "text",
        "address.floor": "integer",
    }
    assert {field.name: field.kind for field in output_fields(Tree)} == {"Size": "number", "parent": "json"}
    document = '{"type": "object", "properties": {"a": {"type": ["integer", "null"]}}}'
    assert output_fields(structgen.load_schema(document)) == [OutputField(("a",), "integer", nullable=True)]
    assert [field[:2] for field in output_fields(structgen.load_schema('{"type": "array"}'))] == [((), "json")]


SHOP = {
    "name": "Zoë's in Bath",
    "gold_title": "Zoë's",
    "GOLD_OPEN": "TRUE",
    "gold_price": "1.5",
    "gold_tags": '["a"]',
    "gold_address.city": "",
    "gold_address.floor": "",
}


def test_examples_are_shown_as_the_regex_would_have_them():
    shown = job(Shop, PROMPT, examples=[SHOP]).preview({"name": "Next"})
    answer = '{"title": "Zoë\'s", "open": true, "price": 1.5, "tags": ["a"], "address": null}'
    assert shown.index("Zoë's in Bath") < shown.index(answer) < shown.index("Next")


def test_an_earlier_run_gives_examples(tmp_path):
    with FakeEngine(lambda request: person(request) if "Ann" in request.prompt.text else "{") as engine:
        structgen.generate(["Ann", "Broken"], Person, PROMPT, engine=engine).save(tmp_path / "run.jsonl")
    shown = requests(["Bo"], examples=tmp_path / "run.jsonl")[0].prompt.transcript
    assert json.dumps({"name": "Ann", "age": 3}) in shown
    assert "Broken" not in shown


@pytest.mark.parametrize(
    ("example", "message"),
    [
        (SHOP | {"GOLD_OPEN": "maybe"}, 'Example 1: "open"'),
        (SHOP | {"gold_title": "Invented"}, "does not occur"),
        (SHOP | {"gold_tags": "[" * 100 + "]" * 100}, "nested"),
        ({"name": "x", "heading": "y"}, "Add the columns gold_title"),
        ({"text": "x", "gold_title": "x"}, "no such column"),
    ],
)
def test_bad_examples(example, message):
    error = refusal(schema=Shop, examples=[example])
    assert message in str(error)
    assert error.part == "examples"


@pytest.mark.parametrize(
    ("prompt", "warning"),
    [
        ("Describe someone.", "never uses the row"),
        ("{{name}} of {{city}", '"{{city}"'),
        ("{{name}} of {city}}", '"{city}}"'),
        ("{{name}} of {{city", '"{{city"'),
        ('{{name}} as {"a": {"b": 1}} or {{"a": 1}} or {}', None),
    ],
)
def test_a_doubtful_prompt_gets_a_warning(prompt, warning, caplog):
    with FakeEngine(lambda request: "text") as engine:
        structgen.generate(["Ann"], None, prompt, engine=engine)
    assert warning in caplog.text if warning else not caplog.text


@pytest.mark.parametrize("examples", [None, [{"name": "Cy", "gold_name": "Cy", "gold_age": 2}]])
def test_the_system_prompt_comes_first_and_once(examples):
    (request,) = requests(system="Be brief.", examples=examples)
    assert [role for role, _ in request.prompt.turns].count("system") == 1
    assert request.prompt.transcript.startswith("[system]\nBe brief.")
    assert "raw mode off" in str(refusal(system="Be brief.", chat=False))


@pytest.mark.parametrize(
    "given",
    [
        {"rows": ["a", "\ud83d"]},
        {"prompt": "{{name}}\ud83d"},
        {"system": "\ud83d"},
        {"sampling": {"stop": "\ud83d"}},
        {"examples": [{"name": "a", "gold_name": "\ud83d", "gold_age": 1}]},
    ],
    ids=range(5),
)
def test_a_lone_surrogate_is_refused_where_it_comes_in(given):
    assert "ud83d" in str(refusal(**given)).lower()


def test_labels_may_be_in_either_kind_of_column_and_unlabelled_rows_are_named(caplog):
    class Aged(BaseModel):
        age: int

    examples = [{"name": "Al", "gold_age": "2"}, {"name": "Bea", "age": "1,200"}, {"name": "Cy"}]
    with FakeEngine(person) as engine:
        structgen.generate(["Di"], Aged, PROMPT, examples=examples, engine=engine)
    assert {text for role, text in engine.requests[0].prompt.turns if role == "assistant"} == {
        '{"age": 2}',
        '{"age": 1200}',
    }
    assert "1 of the examples have no answer" in caplog.text


@pytest.mark.parametrize(("names", "warned"), [("ABA", 2), ("AAAB", 3), ("AB", None), ("", None)])
def test_an_item_that_is_repeated_gets_a_warning(names, warned):
    class Team(BaseModel):
        people: list[Person]
        scores: list[int]

    class Club(BaseModel):
        team: Team

    answer = json.dumps({"team": {"people": [{"name": name, "age": 3} for name in names], "scores": [1, 1]}})
    with FakeEngine(lambda request: answer) as engine:
        (record,) = structgen.generate(["Ann"], Club, PROMPT, engine=engine).records()
    assert record["status"] == "valid"
    warning = f'"team.people" holds the same item {warned} times. Check that the model did not repeat itself.'
    assert record["warnings"] == ([warning] if warned else [])


@pytest.mark.parametrize(
    ("options", "temperature"),
    [
        ({}, 0),
        ({"sampling": {"max_new_tokens": 9, "presence_penalty": 1, "temperature": None}}, 0),
        ({"sampling": {"temperature": 1}}, 1),
        ({"sampling": {"sampling_seed": 3}}, 1),
        ({"sampling": [{"top_p": 0.9}]}, 1),
        ({"rows": [{"name": "Ann", "sampling.min_p": "0.1"}]}, 1),
        ({"rows": [{"name": "Ann", "sampling.min_p": ""}]}, 0),
        ({"rows": [{"name": "Ann", "sampling.stop": "x"}], "sampling": {"temperature": 1}}, 1),
        ({"samples": 2}, 1),
        ({"count": 1}, 1),
        ({"schema": None}, 1),
    ],
)
def test_a_job_with_a_schema_is_greedy_unless_it_asks_to_sample(options, temperature):
    assert requests(**options)[0].sampling.temperature == temperature


@pytest.mark.parametrize("sampling", [{}, {"temperature": 1}, {"top_k": 5}])
def test_a_stored_recipe_samples_as_its_job_did(sampling):
    first = job(Person, PROMPT, sampling=sampling)
    assert first.recipe.sampling == sampling
    assert Job(first.recipe).sampling.entries == first.sampling.entries


def test_examples_that_lack_a_field_teach_the_others(caplog):
    class Longer(Person):
        town: str | None = None
        address: Address

    examples = [{"name": "Al", "gold_age": "2", "gold_address.city": "Oslo"}, {"name": "Cy", "gold_age": "3"}]
    turns = requests(schema=Longer, examples=examples)[0].prompt.turns
    answers = [text for role, text in turns if role == "assistant"]
    assert answers == ['{"age": 2, "address": {"city": "Oslo"}}', '{"age": 3}']
    assert "No example has name, town, address.floor" in caplog.text
    assert '"age"' in str(refusal(schema=Longer, examples=[examples[0] | {"gold_age": "many"}]))
