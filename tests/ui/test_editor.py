from contextlib import closing

import pytest

from structgen.recipe import Recipe
from structgen.recipe.gallery import DEFAULT, gallery
from structgen.sampling import check_sampling
from structgen.settings import load_settings
from structgen.ui import notes
from structgen.ui.editor import Editor, with_example
from structgen.ui.form import SLIDERS, Form, parse_examples
from structgen.ui.host import EngineHost
from structgen.ui.scratch import Scratch
from tests.support.fake import FakeEngine
from tests.ui.site import character


@pytest.fixture
def editor():
    settings = load_settings()
    with closing(Scratch(settings)) as scratch, closing(EngineHost(lambda _: FakeEngine(character), 1)) as host:
        yield Editor(host, scratch, settings.limits)


AWKWARD = Recipe(
    None,
    "{{text}}",
    {"stop": ["\n", "a\\nb", " \t"], "sampling_seed": 2**60, "top_k": 500, "regex": "[a-z]+"},
    chat=False,
    samples=2,
    rows=[{"text": "two\nlines"}, {"text": "007"}],
)


@pytest.mark.parametrize("recipe", [*gallery().values(), AWKWARD], ids=lambda recipe: recipe.title)
def test_a_recipe_runs_the_same_after_passing_through_the_form(editor, recipe):
    form = Form.of(editor.open_recipe(recipe, Form()).values())
    back = form.recipe()
    assert check_sampling(back.sampling) == check_sampling(recipe.sampling)
    assert (back.schema or "").strip() == (recipe.schema or "").strip()
    assert (back.prompt, back.examples) == (recipe.prompt, recipe.examples)
    assert (back.chat, back.samples) == (recipe.chat, recipe.samples)
    assert list(editor.rows(form).table) == recipe.rows
    assert bool(form.upload) == (recipe is AWKWARD)


@pytest.mark.parametrize("name", SLIDERS)
def test_no_slider_position_is_illegal(name):
    slider = SLIDERS[name]
    for step in range(round((slider.maximum - slider.minimum) / slider.step) + 1):
        value = round(slider.minimum + step * slider.step, 2)
        checked = check_sampling(Form(mode="text", **{name: value}).recipe().sampling)
        assert getattr(checked, name) == (-1 if (name, value) == ("top_k", 0) else value)


@pytest.mark.parametrize(
    ("changes", "part"),
    [
        ({"rows": " "}, "rows"),
        ({"source": "class A(BaseModel):\n    a: nothing"}, "schema"),
        ({"source": ""}, "schema"),
        ({"mode": "text", "regex": "(a"}, "schema"),
        ({"prompt": "{{nmae}}"}, "prompt"),
        ({"temperature": -1}, "sampling"),
        ({"examples": '{"name": '}, "examples"),
        ({"examples": '{"input": {"name": "A"}, "output": {"house": 5}, "status": "valid"}'}, "examples"),
    ],
)
def test_an_error_appears_beside_its_cause(editor, changes, part):
    form = editor.open_recipe(gallery()[DEFAULT], Form()).model_copy(update=changes)
    shown = notes.for_review(editor.review(form, 1, "url"), form)
    assert [name for name, note in shown.items() if name and 'class="error"' in note] == [part]


def test_a_quoted_field_is_not_shown_as_merely_checked_afterwards(editor):
    form = editor.open_recipe(gallery()["job-adverts"], Form())
    note = notes.for_review(editor.review(form, 1, "url"), form)["schema"]
    assert "job_title and city must be copied" in note
    assert "afterwards" not in note


def test_the_exact_prompt_of_any_row_can_be_shown(editor):
    form = editor.open_recipe(gallery()[DEFAULT], Form())
    form.rows = "\n".join(f"Wizard {number}" for number in range(1, 301))
    assert "Wizard 299 is a character" in editor.review(form, 299, "url").prompt
    assert editor.review(form, 301, "url").prompt == "Choose a row from 1 to 300."


def test_keeping_a_row_again_replaces_its_example():
    text = '{"name": "A", "gold_house": "x"}\n{"input": {"name": "B"}, "output": "old"}'
    kept = parse_examples(with_example(text, '{"input": {"name": "B"}, "output": "new"}'))
    assert kept == [{"name": "A", "gold_house": "x"}, {"input": {"name": "B"}, "output": "new"}]
