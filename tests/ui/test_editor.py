import json
from contextlib import closing
from dataclasses import replace

import pytest

from structgen.errors import InputError
from structgen.job import Job
from structgen.recipe import Recipe
from structgen.recipe.gallery import DEFAULT, gallery
from structgen.run.host import EngineHost
from structgen.sampling import check_sampling
from structgen.settings import load_settings
from structgen.ui import columns, notes
from structgen.ui.editor import CHECKED_ROWS, Editor
from structgen.ui.feedback import check_form
from structgen.ui.form import SLIDERS, Form
from structgen.ui.scratch import Scratch
from tests.support.fake import FakeEngine
from tests.ui.site import character


@pytest.fixture(scope="module")
def scratch():
    with closing(Scratch(load_settings())) as scratch:
        yield scratch


@pytest.fixture(scope="module")
def editor(scratch):
    return Editor(scratch, load_settings().limits)


@pytest.fixture(scope="module")
def check(editor):
    with closing(EngineHost(load_settings(), lambda _: FakeEngine(character))) as host:
        yield lambda form, row=1: check_form(form, editor, host, row)


@pytest.fixture
def ready(editor):
    return lambda name=DEFAULT, **changes: editor.open_recipe(gallery()[name], Form()).model_copy(update=changes)


@pytest.fixture
def shown(check):
    return lambda form: notes.for_feedback(check(form), form)


@pytest.fixture
def uploaded(scratch):
    def uploaded(name, text):
        (file := scratch.new_file(name)).write_text(text, encoding="utf-8")
        return str(file)

    return uploaded


def saved(editor, form):
    link, _ = editor.save_recipe(form)
    return editor.read_recipe(link.partition("=")[2])


AWKWARD = Recipe(
    None,
    "{{text}}",
    {"stop": ["\n", "a\\nb", " \t"], "sampling_seed": 2**60, "top_k": 500, "regex": "[a-z]+"},
    chat=False,
    samples=2,
    retries=0,
    rows=[{"text": "two\nlines"}, {"text": "007"}],
    unused_schema="class Later(BaseModel):\n    a: int",
)
TAUGHT = Recipe(
    "class Ticket(BaseModel):\n    team: str",
    "{{name}}",
    examples=[{"name": f"Ticket {number}", "gold_team": "ab"[number % 2]} for number in range(300)],
    system="Be brief.",
    nearest=3,
    rows=[{"name": "Ticket"}],
)


@pytest.mark.parametrize("recipe", [*gallery().values(), AWKWARD, TAUGHT], ids=lambda recipe: recipe.title)
def test_a_recipe_is_the_same_after_it_is_opened_and_saved(editor, recipe):
    back = saved(editor, Form.of(editor.open_recipe(recipe, Form()).values()))
    assert check_sampling(back.sampling) == check_sampling(recipe.sampling)
    schema = recipe.schema and recipe.schema.rstrip("\n")
    assert back == replace(recipe, schema=schema, sampling=back.sampling, title="", description="")


def test_a_recipe_without_rows_keeps_only_rows_that_fit_it(editor, ready):
    recipe = replace(gallery()["support-tickets"], rows=[])
    assert editor.open_recipe(recipe, ready()).rows == ""
    assert editor.open_recipe(recipe, ready(rows="id\tmessage\n1\tHelp")).rows == "id\tmessage\n1\tHelp"


def test_sampling_for_each_row_is_refused_and_not_dropped(editor):
    with pytest.raises(InputError, match="settings for each row"):
        editor.open_recipe(Recipe(None, "{{name}}", [{"temperature": 0}]), Form())


@pytest.mark.parametrize("name", SLIDERS)
def test_no_slider_position_is_illegal(name):
    slider = SLIDERS[name]
    for step in range(round((slider.maximum - slider.minimum) / slider.step) + 1):
        value = round(slider.minimum + step * slider.step, 2)
        checked = check_sampling(Form(mode="text", **{name: value}).recipe([]).sampling)
        assert getattr(checked, name) == (-1 if (name, value) == ("top_k", 0) else value)


BAD_SCHEMA = {"source": "class A(BaseModel):\n    a: nothing"}


@pytest.mark.parametrize(
    ("changes", "parts"),
    [
        ({"rows": " "}, ["rows"]),
        ({"count": "many"}, ["rows"]),
        ({"unique": "nmae"}, ["rows"]),
        ({"split": "-"}, ["rows"]),
        (BAD_SCHEMA, ["schema"]),
        ({"source": ""}, ["schema"]),
        ({"mode": "text", "regex": "(a"}, ["schema"]),
        ({"prompt": "{{nmae}}"}, ["prompt"]),
        ({"temperature": -1}, ["sampling"]),
        ({"examples": '{"name": '}, ["examples"]),
        ({"examples": '{"input": {"name": "A"}, "output": {"house": 5}, "status": "valid"}'}, ["examples"]),
        ({"examples_file": "gone"}, ["examples"]),
        (BAD_SCHEMA | {"prompt": "{{nmae}}"}, ["schema", "prompt"]),
        (BAD_SCHEMA | {"prompt": "{{nmae}}", "seed": "x"}, ["schema", "prompt", "sampling"]),
        ({"rows": "", "count": "5", "prompt": "Invent wizard {{number}}."}, []),
    ],
)
def test_each_error_appears_beside_its_cause(ready, shown, changes, parts):
    assert [part for part, note in shown(ready(**changes)).items() if part and 'class="error"' in note] == parts


@pytest.mark.parametrize("name", gallery())
def test_a_ready_recipe_opens_with_no_complaint(ready, check, name):
    feedback = check(ready(name))
    assert (feedback.errors, feedback.warnings, feedback.offer) == ({}, [], None)


def test_the_jobs_warnings_are_shown(ready, shown):
    assert 'class="warning"' in shown(ready(prompt="Describe {{name}} and {{name}."))["prompt"]


def test_a_rule_that_is_not_enforced_gets_no_green_tick(ready, shown):
    assert 'class="good"' in shown(ready())["schema"]
    source = 'class Review(BaseModel):\n    stars: int = Field(json_schema_extra={"minimum": 1})'
    note = shown(ready(source=source))["schema"]
    assert note.count("is not enforced") == 1
    assert 'class="good"' not in note


def test_a_quoted_field_is_not_shown_as_merely_checked_afterwards(ready, shown):
    note = shown(ready("job-adverts"))["schema"]
    assert "job_title and city must be copied" in note
    assert "afterwards" not in note


def test_the_exact_prompt_of_any_row_can_be_shown(ready, check):
    form = ready(rows="\n".join(f"Wizard {number}" for number in range(1, 301)))
    assert "Wizard 299 is a character" in check(form, 299).prompt
    assert check(form, 301).prompt == check(form, -1).prompt == "Choose a row from 1 to 300."


def test_documents_are_split_as_the_form_says(editor, uploaded):
    files = [uploaded("b.md", "One two three. Four five six."), uploaded("a.txt", "Seven.")]
    form = Form(**editor.upload(files))
    assert form.label() == "a.txt and 1 more"
    assert [row["file"] for row in editor.rows(form).table] == ["a.txt", "b.md"]
    parts = editor.rows(form.model_copy(update={"split": "3"})).table
    assert [row["text"].strip() for row in parts] == ["Seven.", "One two three.", "Four five six."]


def test_many_examples_stay_in_a_file_and_a_keystroke_reads_only_the_first(editor, ready, check, uploaded):
    lines = "".join(f"Message {number},{'billing' if number < 500 else 'login'}\n" for number in range(1_000))
    typed = ready("support-tickets")
    changes, _ = editor.attach_examples(typed, uploaded("solved.csv", f"message,team\n{lines}"))
    form = typed.model_copy(update=changes)
    assert form.examples == typed.examples
    assert len(Job.from_recipe(editor.recipe(form)).examples) == 1_004
    feedback = check(form)
    assert (feedback.errors, feedback.warnings) == ({}, [])
    assert len(feedback.recipe.examples) == 4 + CHECKED_ROWS
    assert "1,000 examples attached" in notes.attached(feedback, form)

    question = {"about": "choices", "form": form.model_dump(), "table": "examples", "column": "team"}
    assert json.loads(columns.answer(editor, question)) == {"choices": ["billing", "login"]}


def test_attaching_a_file_twice_adds_its_examples_once(editor, ready, uploaded):
    file = uploaded("solved.csv", "message,gold_team\nWhere is my parcel?,delivery\n")
    form = ready("support-tickets")
    for _ in range(2):
        form = form.model_copy(update=editor.attach_examples(form, file)[0])
        assert (len(editor.examples(form)), form.examples_file) == (5, "")


def test_the_columns_view_runs_only_until_the_source_is_edited(ready):
    form = ready(mode="columns")
    form.columns = json.dumps({"source": form.source, "view": {"columns": [{"name": "wand"}]}})
    assert "wand: str" in form.schema_text()
    form.source += "\n    age: int"
    assert form.schema_text() == form.source
