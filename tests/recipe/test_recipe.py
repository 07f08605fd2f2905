import json
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from structgen.errors import InputError, LimitError
from structgen.recipe import Recipe, load_recipe, parse_recipe, read_recipe
from structgen.settings import Limits

VERSION_1 = Path(__file__).parent / "recipe-v1.toml"
VERSION_2 = Path(__file__).parent / "recipe-v2.toml"
HEAD = 'version = 1\nprompt = "p"\n'

texts = st.text() | st.text("'\"\\\n\r\t\x00\x1b\x7f\u2028 a")
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | texts | st.just(2**70),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=4,
)
rows = st.lists(st.dictionaries(texts, values, max_size=3), max_size=2)
sampling = st.dictionaries(st.sampled_from(["temperature", "stop", "regex"]), values)


numbers = st.none() | st.integers(0)
recipes = st.builds(
    Recipe,
    schema=st.none() | texts,
    sampling=sampling | st.lists(sampling | st.none(), max_size=2),
    chat=st.booleans(),
    samples=st.integers(1, 9),
    unique=st.lists(texts, max_size=2),
    **dict.fromkeys(["prompt", "title", "description", "system", "unused_schema"], texts),
    **dict.fromkeys(["examples", "rows"], rows),
    **dict.fromkeys(["retries", "count", "nearest"], numbers),
)


@settings(derandomize=True, max_examples=200, deadline=None, suppress_health_check=[HealthCheck.too_slow])
@given(recipes)
def test_any_recipe_round_trips(recipe):
    again = parse_recipe(recipe.dumps().encode().decode())
    # As JSON, 1, 1.0 and true differ.
    assert json.dumps(vars(again), sort_keys=True) == json.dumps(vars(recipe), sort_keys=True)
    assert [list(row) for row in again.rows] == [list(row) for row in recipe.rows]


def test_a_version_1_file_keeps_its_meaning():
    recipe = load_recipe(VERSION_1)
    assert recipe == Recipe(
        schema='class Pet(BaseModel):\n    """A pet."""\n\n    animal: str | None = Field(pattern=r"^\\w+$")\n',
        prompt="Which animal is {{name}}?",
        sampling={"temperature": 0.5, "stop": ["\n"]},
        examples=[{"name": "Hedwig", "gold_animal": "owl"}, {"name": "Nobody", "gold_animal": None}],
        samples=2,
        title="Pets",
        description="Which animal is it?",
        rows=[{"name": "Crookshanks", "age in years": 3}],
    )


def test_a_version_2_file_keeps_its_meaning():
    recipe = load_recipe(VERSION_2)
    assert recipe == Recipe(
        schema=None,
        unused_schema="class Pet(BaseModel):\n    name: str\n",
        system="Be brief.",
        prompt="Name a pet {{animal}}.",
        retries=0,
        count=2,
        unique=["output"],
        nearest=1,
        sampling=[{"temperature": 0.5}, {"stop": ["\n"]}],
        examples=[{"animal": "owl", "gold_output": "Hedwig", "age": None}],
        rows=[{"animal": "cat"}],
    )
    assert recipe.dumps() == VERSION_2.read_text()


def test_a_recipe_comes_through_a_pipe():
    reading, writing = os.pipe()
    os.write(writing, VERSION_1.read_text().encode("utf-16"))
    os.close(writing)
    assert load_recipe(f"/dev/fd/{reading}") == load_recipe(VERSION_1)
    os.close(reading)


def test_a_file_past_the_limit_is_refused(tmp_path):
    (path := tmp_path / "recipe.toml").write_text(HEAD + "#" * 2**20)
    with pytest.raises(LimitError, match="over the 1 MB"):
        read_recipe(path, Limits(max_upload_mb=1))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows(tmp_path, encoding):
    path = tmp_path / "recipe.toml"
    path.write_text(VERSION_1.read_text(), encoding=encoding, newline="\r\n")
    assert load_recipe(path) == load_recipe(VERSION_1)


def test_short_forms():
    recipe = parse_recipe(HEAD + 'rows = ["Luna", {name = "Ron", born = 1980-03-01}]')
    assert recipe == Recipe(None, "p", rows=[{"name": "Luna"}, {"name": "Ron", "born": "1980-03-01"}])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('prompt = "p"', "no version"),
        ('version = 3\nprompt = "p"\nnew = 1', "Upgrade structgen"),
        ('version = "1"', "Write version = 2"),
        ("version = true", "Write version = 2"),
        ("version = 1", "no prompt"),
        (HEAD + 'shema = ""', 'unknown key "shema". Did you mean "schema"'),
        (HEAD + "temperature = 0", r"under \[sampling\]"),
        (HEAD + "[sampling]\nchat = false", "Move it above"),
        (HEAD + 'chat = "no"', "true or false"),
        (HEAD + "samples = true", "whole number"),
        (HEAD + 'unique = "name"', "a list of fields"),
        (HEAD + "unique = [1]", "a list of fields"),
        (HEAD + "samples = 0", "1 or more"),
        (HEAD + "examples = [1]", 'item 1 of "examples"'),
        (HEAD + 'examples = "examples.csv"', 'line 1 of "examples" is not JSON'),
        (HEAD + "schema = 'open", "not valid TOML"),
        pytest.param(HEAD + "rows = " + "[" * 5000, "not valid TOML", id="deep"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(InputError, match=message):
        parse_recipe(text)


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match=r"gone\.toml cannot be read"):
        load_recipe(tmp_path / "gone.toml")
