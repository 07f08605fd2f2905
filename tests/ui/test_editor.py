import html
import json
import re
import threading
import zipfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from structgen.errors import InputError
from structgen.job import Job
from structgen.recipe import Recipe
from structgen.recipe.gallery import DEFAULT, gallery
from structgen.run.host import EngineHost
from structgen.run.service import Service
from structgen.sampling import check_sampling
from structgen.settings import load_settings
from structgen.tables import open_table
from structgen.ui import columns, notes, uploads
from structgen.ui.continuing import FormRuns
from structgen.ui.editor import CHECKED_ROWS, Editor
from structgen.ui.feedback import check_form
from structgen.ui.form import SLIDERS, Form
from structgen.ui.scratch import Scratch
from structgen.ui.viewer import Viewer
from tests.support.fake import FakeEngine
from tests.support.jobs import until
from tests.ui.site import character

TOKEN = "a" * 32


@pytest.fixture(scope="module")
def scratch():
    with closing(Scratch(load_settings())) as scratch:
        yield scratch


@pytest.fixture(scope="module")
def host():
    with closing(EngineHost(load_settings(), lambda _: FakeEngine(character))) as host:
        yield host


@pytest.fixture(scope="module")
def service(host):
    with closing(Service(load_settings(), host, shared=True, in_memory=True)) as service:
        yield service


@pytest.fixture(scope="module")
def editor(scratch, host, service):
    settings = load_settings()
    return Editor(scratch, settings.limits, FormRuns(service, Viewer(service, host, scratch, None, settings)))


@pytest.fixture(scope="module")
def check(editor, host):
    return lambda form, row=1: check_form(form, editor, host, row)


@pytest.fixture
def ready(editor):
    return lambda name=DEFAULT, **changes: editor.open_recipe(gallery()[name], Form(token=TOKEN)).changed(changes)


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
    rows=[{"name": "One two three. Four five six."}],
    title="Teams",
    description="For the help desk.",
    split=3,
    learn=True,
    date_order="mdy",
    passages=600,
    choices={"team": ["a", ["b", "B team"]]},
)


@pytest.mark.parametrize("recipe", [*gallery().values(), AWKWARD, TAUGHT], ids=lambda recipe: recipe.title)
def test_a_recipe_is_the_same_after_it_is_opened_and_saved(editor, recipe):
    back = saved(editor, Form.of(editor.open_recipe(recipe, Form()).values()))
    assert Job(back).sampling.as_given() == Job(recipe).sampling.as_given()
    schema = recipe.schema and recipe.schema.rstrip("\n")
    assert back == replace(recipe, schema=schema, sampling=back.sampling)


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
        checked = check_sampling(Form(mode="text", **{name: value}).recipe([], {}).sampling)
        assert getattr(checked, name) == (-1 if (name, value) == ("top_k", 0) else value)


BAD_SCHEMA = {"source": "class A(BaseModel):\n    a: nothing"}


@pytest.mark.parametrize(
    ("changes", "parts"),
    [
        ({"rows": " "}, ["rows"]),
        ({"count": "many"}, ["invention"]),
        ({"count": "0"}, ["invention"]),
        ({"unique": "name, nmae"}, ["invention"]),
        ({"passages": "all"}, ["texts"]),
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
    form = Form(**editor.rows.upload(files, Form()))
    assert form.label() == "a.txt and 1 more"
    assert [row["file"] for row in editor.rows.read(form).table] == ["a.txt", "b.md"]
    parts = editor.rows.read(form.changed({"split": "3"})).table
    assert [row["text"].strip() for row in parts] == ["Seven.", "One two three.", "Four five six."]


def test_many_examples_stay_in_a_file_and_a_keystroke_reads_only_the_first(editor, ready, check, uploaded):
    lines = "".join(f"Message {number},{'billing' if number < 500 else 'login'}\n" for number in range(1_000))
    typed = ready("support-tickets")
    changes, _ = editor.attach_examples(typed, uploaded("solved.csv", f"message,team\n{lines}"))
    form = typed.changed(changes)
    assert form.examples == typed.examples
    assert len(Job(editor.recipe(form)).examples) == 1_004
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
        form = form.changed(editor.attach_examples(form, file)[0])
        assert (len(editor.examples(form)), form.examples_file) == (5, "")


def test_unfinished_columns_are_not_passed_over_in_code(ready, shown):
    form = ready(mode="columns")
    form.columns = json.dumps({"source": form.source, "view": {"columns": [{"name": "wand"}, {"name": ""}]}})
    note = shown(form.changed({"mode": "schema"}))["schema"]
    assert "Column 2 has no name" in note
    assert 'class="good"' not in note
    assert "wand: str" in form.changed(offered(note)).schema_text()


def offered(note):
    """The changes that a note's button makes."""
    return json.loads(html.unescape(re.search('data-fill="(.*?)"', note)[1]))


def test_an_error_names_the_control(ready, shown):
    note = shown(ready(count="0"))[None]
    assert "Invent rows: &quot;Rows to invent&quot; is 0." in note


@pytest.mark.parametrize(
    ("changes", "sent", "used"),
    [
        ({}, None, 0),
        ({"seed": "7"}, None, 1),
        ({"top_p": 0.9}, None, 1),
        ({"count": "3"}, None, 1),
        ({"samples": 2}, None, 1),
        ({"mode": "text"}, None, 1),
        ({"temperature": 1}, 1, 1),
        ({"seed": "7", "automatic": ""}, 0, 0),
    ],
)
def test_only_a_temperature_that_the_user_set_is_sent(editor, check, changes, sent, used):
    form = editor.open_recipe(replace(gallery()[DEFAULT], sampling={}), Form()).changed(changes)
    assert (editor.recipe(form).sampling.get("temperature"), check(form).temperature) == (sent, used)


@pytest.mark.parametrize(
    ("text", "prompt", "columns", "size"),
    [
        ("Customer message\nCharged twice, again\nLocked out", "", ["Customer message"], 2),
        ("\nCompany\nAcme\nZed", "{{name}}", ["Company"], 2),
        ("Wizard\nCho Chang\nLuna Lovegood", "{{wizard}}", ["Wizard"], 2),
        ("phone\n555 1234\n555 9876", "", ["phone"], 2),
        ("Great product\nBroke at once", "", ["name"], 2),
        ("note\napple\npear", "", ["name"], 3),
        ("Dobby\nCho Chang", "{{name}}", ["name"], 2),
    ],
)
def test_one_pasted_column_may_have_a_header_and_the_other_reading_is_offered(
    ready, check, shown, text, prompt, columns, size
):
    form = ready(rows=text, prompt=prompt)
    rows = check(form).rows
    assert (rows.table.columns, rows.size) == (columns, size)
    other = check(form.changed(offered(shown(form)["rows"]))).rows
    assert (other.size, other.table.columns == ["name"]) == ((size - 1, False) if "name" in columns else (3, True))


def test_a_prompt_that_shows_the_choices_column_is_named(ready, shown):
    form = ready("support-tickets", rows="message\tqueue\nHelp\tlogin", prompt="Who? {{message}}\nqueue: {{queue}}")
    note = shown(form)["prompt"]
    assert "shows the model the answers" in note
    assert offered(note) == {"prompt": "Who? {{message}}"}


def test_examples_may_be_typed_as_the_hint_says(editor, ready, check, shown):
    assert "the columns name, eye_color and house" in shown(ready())["examples"]
    form = ready(examples="name,eye_color,house\nCho Chang,brown,Ravenclaw")
    assert check(form).errors == {}
    assert "Ravenclaw" in check(form).prompt
    assert editor.examples(form) == [{"name": "Cho Chang", "eye_color": "brown", "house": "Ravenclaw"}]


@pytest.mark.parametrize("text", ["\n".join(f"Wizard {number}" for number in range(5_000)), "Company\nAcme\nZed"])
def test_typed_rows_come_back_typed(editor, ready, text):
    form = ready(rows=text, prompt="Describe this.")
    back = editor.open_recipe(saved(editor, form), Form())
    assert (back.rows, back.upload, back.title) == (text, "", "")


def test_a_ready_recipe_keeps_uploads_that_fit_it_and_the_view(editor, ready, uploaded):
    form = ready(mode="columns").changed(editor.rows.upload([uploaded("a.md", "Total: 5")], Form()))
    opened = editor.open_recipe(gallery()["invoices"], form)
    assert (opened.label(), opened.mode) == ("a.md", "columns")
    assert editor.open_recipe(gallery()["orders"], form).label() == ""


def test_documents_join_documents_and_a_table_takes_their_place(editor, uploaded):
    form = Form()
    for name, text in (("a.md", "Old"), ("b.html", "Two"), ("a.md", "New")):
        form = form.changed(editor.rows.upload([uploaded(name, text)], form))
    assert [row["text"] for row in editor.rows.read(form).table] == ["New", "Two"]
    assert form.changed(editor.rows.upload([uploaded("c.csv", "a,b\n1,2")], form)).label() == "c.csv"


def test_files_are_read_once_with_progress_and_can_be_stopped(editor, check, shown, uploaded, monkeypatch):
    calls, go = [], threading.Event()

    def slowly(files, limits, *, progress, cancel, known, **options):
        calls.append((cancel, known))
        progress(1, len(files))
        go.wait(60)
        return open_table(files, limits, cancel=cancel, known=known, **options)

    monkeypatch.setattr(uploads, "open_table", slowly)
    monkeypatch.setattr("structgen.ui.feedback.PATIENCE_SECONDS", 0)
    monkeypatch.setattr(uploads, "_STOPPED_SECONDS", 600)
    form = Form(**editor.rows.upload([uploaded("a.md", "Slow one"), uploaded("b.md", "Slow two")], Form()))
    until(lambda: "1 of 2 files" in shown(form)["rows"])
    assert "rows" not in check(form).errors
    editor.rows.stop_reading(form)
    assert [cancel.is_set() for cancel, _ in calls] == [True]
    go.set()
    assert check(form).reading  # A keystroke that was on its way does not begin it again.
    assert len(calls) == 1
    monkeypatch.setattr(uploads, "_STOPPED_SECONDS", -1)
    for split in ("", "1", ""):
        rows = editor.rows.read(form.changed({"split": split}))
    assert (rows.size, len(calls)) == (2, 2)
    assert [calls[1][1](row.origin["digest"])[0] for row in rows.table.input_rows()] == ["Slow one", "Slow two"]


def test_labels_join_the_documents_and_leave_with_them(editor, uploaded):
    form = Form(**editor.rows.upload([uploaded("a.md", "Total 5")], Form()))
    form = form.changed(editor.rows.attach_labels(uploaded("labels.csv", "file,gold_total\na.md,5")))
    assert list(editor.rows.read(form).table) == [{"file": "a.md", "text": "Total 5", "gold_total": "5"}]
    assert form.changed(editor.rows.upload([uploaded("c.csv", "a,b\n1,2")], form)).labels == ""


def test_a_list_goes_to_the_column_that_it_names_or_the_user_is_asked(editor, ready, check, uploaded):
    text, entries = "house,also\nRavenclaw,Eagles;Blue\nSlytherin,", [["Ravenclaw", "Eagles", "Blue"], "Slytherin"]
    form = ready()
    named = form.changed(editor.attach_list(form, uploaded("Houses.csv", text)))
    assert editor.recipe(named).choices == {"house": entries}
    unnamed = form.changed(editor.attach_list(form, uploaded("list.csv", text)))
    assert "belongs to no column" in check(unnamed).errors["texts"]
    last_button = notes.lists(check(unnamed), unnamed).rpartition("<button")[2]
    assert editor.recipe(unnamed.changed(offered(last_button))).choices == {"house": entries}


def test_a_long_literal_stays_out_of_the_regex_on_show(ready, check):
    choices = ", ".join(f'"job {number}"' for number in range(1_200))
    feedback = check(ready(source=f"class Row(BaseModel):\n    job: Literal[{choices}]"))
    assert feedback.errors == {}
    assert len(feedback.constraint.regex) < 1_000


def test_a_zip_is_a_folder_of_documents(editor, scratch):
    with zipfile.ZipFile(file := scratch.new_file("march.zip"), "w") as archive:
        archive.writestr("shop/a.md", "Total 5")
    [row] = editor.rows.read(Form(**editor.rows.upload([str(file)], Form()))).table
    assert (row["file"].endswith("shop/a.md"), row["text"]) == (True, "Total 5")


def stored(editor, service, form, trial=False):
    job, table = Job(editor.recipe(form)), editor.rows.read(form).table
    with service.start(job, table.head(1) if trial else table, editor.runs.options(form, job, table, trial)) as work:
        list(work)
    return work.id


@pytest.mark.parametrize("name", gallery())
def test_a_stored_run_opens_as_the_job_that_made_it(editor, service, ready, name):
    form = ready(name, retries=0)
    back = editor.open_run(run := stored(editor, service, form), Form(token=TOKEN))
    assert back.run == run
    assert Job(editor.recipe(back)).fingerprint == Job(editor.recipe(form)).fingerprint
    assert list(editor.rows.read(back).table) == list(editor.rows.read(form).table)


def test_a_runs_rows_outlast_their_upload_and_belong_to_its_owner(editor, service, ready, shown, uploaded):
    form = ready(upload=uploaded("staff.csv", "name,desk\nAnn,007"))
    form.run = stored(editor, service, form)
    Path(form.upload).unlink()
    for back in (editor.open_run(form.run, form), form.changed(offered(shown(form)["rows"]))):
        assert (back.label(), list(editor.rows.read(back).table)) == ("staff.csv", [{"name": "Ann", "desk": "007"}])
    with pytest.raises(InputError, match="no longer stored"):
        editor.rows.read(back.changed({"token": "b" * 32}))


def test_checks_come_along_past_a_trial_unless_the_user_starts_anew(editor, service, ready):
    form = ready()
    first = form.run = stored(editor, service, form)
    editor.runs.open(form, first).check(4, {"house": "Durmstrang"})
    form.prompt += " Be brief."
    form.run = stored(editor, service, form, trial=True)
    later = editor.runs.open(form, stored(editor, service, form))
    assert (later.base_id, later.record(4)["output"]["house"]) == (first, "Durmstrang")

    declined = {"continuing": json.dumps({"base": first, "declined": True, "redo": []})}
    for changes in (declined, {"rows": "Dobby"}, {"run": "deleted"}):
        assert editor.runs.open(form, stored(editor, service, form.changed(changes))).base_id is None
