"""The form in real Chromium."""

import ast
import json
import re

import openpyxl
import pytest

import structgen
from structgen.errors import InputError
from structgen.recipe import load_recipe
from tests.support.fake import FakeEngine
from tests.support.jobs import PROMPT as PERSON_PROMPT
from tests.support.jobs import Person, person
from tests.ui.browsing import ROWS, download, expect, generate, press, type_schema
from tests.ui.site import character, running

pytestmark = pytest.mark.browser

PROMPT = "#prompt textarea"


def upload(page, button, *files):
    with page.expect_file_chooser() as chooser:
        press(page, button)
    chooser.value.set_files(files)


def view(page, name):
    page.locator("#mode").get_by_label(name).check()


def retype(page, selector, text):
    page.locator(selector).click()
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.type(text)


def type_prompt(page, text):
    """Ends when the server has seen the text, which is after the browser has kept it."""
    page.locator(PROMPT).fill(f"{text} {{{{{text}}}}}")
    expect(page.locator("#prompt-note .error")).to_contain_text(f"{{{{{text}}}}}")


def shows_prompt(page, text):
    expect(page.locator(PROMPT)).to_have_value(re.compile(f"^{text}"))


def bring_back(page, text):
    page.locator("#draft-list summary").click()
    page.locator("#draft-list .open", has_text=text).first.click()
    shows_prompt(page, text)


def test_a_sheet_is_classified_with_no_code_typed(visit, tmp_path):
    book = openpyxl.Workbook()
    book.active.title = "Staff"
    for row in (["name", "desk"], ["Ann", 1]):
        book.active.append(row)
    sheet = book.create_sheet("Tickets")
    for row in (["March", "draft"], ["message", "gold_team"], ["Charged twice", "billing"], ["Locked <b>out", "login"]):
        sheet.append(row)
    book.save(file := tmp_path / "tickets.xlsx")
    prompts = []
    page = visit(reply=lambda request: prompts.append(request.prompt.text) or '{"team": "login"}')

    upload(page, "Upload files", file)
    press(page, "Tickets")
    expect(page.locator("#as-read")).to_contain_text("Locked <b>out")
    retype(page, "#header_row input", "2")
    expect(page.locator("#as-read th")).to_have_text(["message", "gold_team"])
    expect(page.locator(".offer")).to_contain_text("{{message}}")
    press(page, "Use this prompt")

    view(page, "Columns")
    press(page, "Start empty")
    page.keyboard.type("team")
    page.get_by_label("Type of column 1").select_option("choice")
    expect(page.locator("#schema-note .error")).to_contain_text("no choices")
    page.reload()
    page.get_by_label("Take the choices from a column").select_option(label="gold_team (rows)")
    expect(page.get_by_label("Choices of column 1")).to_have_value("billing\nlogin")
    generate(page, "2 of 2 valid")
    assert all("message: " in prompt and "gold" not in prompt for prompt in prompts)
    view(page, "Code")
    expect(page.locator("#source")).to_contain_text('team: Literal["billing", "login"]')


def test_a_field_is_typed_into_the_code_and_columns_follows_what_it_can_hold(visit):
    page = visit()
    page.locator("#source .cm-content").click()
    page.keyboard.press("ControlOrMeta+End")
    page.keyboard.type("\nage: whole")
    expect(page.locator("#schema-note .error")).to_contain_text('Line 7, field "age"')
    page.keyboard.press("ControlOrMeta+Backspace")
    page.keyboard.type("int\nwand: str")
    expect(page.locator("#schema-note .good")).to_be_visible()
    view(page, "Columns")
    expect(page.get_by_label("Type of column 4")).to_have_value("integer")
    expect(page.get_by_label("Name of column 5")).to_have_value("wand")

    view(page, "Code")
    tags = {"type": "array", "items": {"type": "string"}, "uniqueItems": True}
    type_schema(page, schema := json.dumps({"type": "object", "properties": {"tags": tags}, "required": ["tags"]}))
    expect(page.locator("#schema-note .item")).to_contain_text("tags: uniqueItems")
    view(page, "Columns")
    expect(page.locator("#columns-view .fault")).to_contain_text("This is JSON Schema")
    expect(page.locator("#columns-view .view")).to_be_hidden()
    assert load_recipe(download(page, "Save recipe")).schema == schema
    press(page, "Compiled regex")
    expect(page.locator("#compiled")).to_contain_text("tags")


def test_no_recipe_reload_or_second_tab_loses_typed_work(visit):
    page = visit()
    expect(page.locator("#draft-list summary")).to_be_hidden()
    type_prompt(page, "first")
    press(page, "Classify")
    shows_prompt(page, "Which team")
    page.reload()
    shows_prompt(page, "Which team")
    type_prompt(page, "second")
    press(page, "Nested record")
    shows_prompt(page, "Turn this note")
    type_prompt(page, "third")
    bring_back(page, "first")

    other = page.context.new_page()
    other.goto(page.url)
    shows_prompt(other, "third")
    type_prompt(other, "fourth")
    type_prompt(page, "fifth")
    other.reload()
    shows_prompt(other, "fourth")
    other.close()

    # What is typed while a recipe is on its way is kept too.
    held = []
    page.route("**/queue/join*", lambda route: held.append(route), times=1)
    press(page, "Classify")
    type_prompt(page, "sixth")
    held[0].continue_()
    shows_prompt(page, "Which team")
    for text in ("first", "second", "third", "fourth", "sixth"):
        bring_back(page, text)
    page.locator("#draft-list summary").click()
    page.locator("#draft-list .quiet").first.dblclick()
    expect(page.locator("#draft-list .quiet").first).to_have_text("Delete for good?")
    expect(page.locator("#draft-list summary")).to_have_text("Bring back my edits (4)")


def test_the_form_of_the_first_release_is_restored_and_a_full_storage_is_reported(visit):
    page = visit()
    page.evaluate("""localStorage.setItem("structgen.form", '{"prompt": "Older {{name}}"}'); sessionStorage.clear()""")
    page.reload()
    shows_prompt(page, "Older")
    page.evaluate("""() => {
        for (let size = 1 << 23; size; size >>= 1) try { localStorage.setItem(size, "x".repeat(size)); } catch {}
    }""")
    page.locator(PROMPT).fill("Newer {{name}}")
    expect(page.locator("#draft-list .unkept")).to_be_visible()
    bring_back(page, "Older")


def test_a_saved_recipe_and_the_script_hold_all_that_was_typed(visit):
    page = visit()
    names = [f"Wizard {number}" for number in range(60)]
    page.locator("#rows textarea").fill("\n".join(names))
    type_schema(page, "class Edited(BaseModel):\n    house: str")
    view(page, "Plain text")
    for section in ("System prompt", "Sampling", "Use this recipe via API"):
        press(page, section)
    page.locator("#system textarea").fill("Be brief.")
    page.locator("#retries input[type=number]").fill("0")
    page.locator("#stop textarea").fill(r"\n\n")
    expect(page.locator("#client-code")).to_contain_text("first 50 of 60 rows")
    script = ast.parse(download(page, "Download the script").read_text())
    sent = {node.arg: ast.literal_eval(node.value) for node in ast.walk(script) if isinstance(node, ast.keyword)}
    assert (sent["rows"], sent["system"], sent["retries"]) == (names, "Be brief.", 0)

    page.reload()
    expect(page.locator("#rows-note")).to_contain_text("60 rows")
    recipe = load_recipe(file := download(page, "Save recipe"))
    assert (recipe.schema, recipe.system, recipe.retries, recipe.sampling["stop"]) == (None, "Be brief.", 0, ["\n\n"])
    press(page, "Nested record")
    expect(page.locator("#rows-note")).to_contain_text("4 rows")
    upload(page, "Open recipe", file)
    expect(page.locator("#rows-note")).to_contain_text("60 rows")
    view(page, "Code")
    expect(page.locator("#source")).to_contain_text("Edited")


def test_documents_attached_examples_and_invented_rows(visit, tmp_path):
    page = visit()
    for name in ("a.md", "b.txt"):
        (tmp_path / name).write_text("One two three. Four five six.")
    upload(page, "Upload files", tmp_path / "a.md", tmp_path / "b.txt")
    expect(page.locator("#rows-note")).to_contain_text("2 rows · 2 columns: file and text")
    retype(page, "#split input", "3")
    expect(page.locator("#rows-note")).to_contain_text("4 rows")
    press(page, "Remove file")
    expect(page.locator("#rows-note")).to_contain_text("6 rows")

    solved = "".join(f"Wizard {number},green,House {number % 4}\n" for number in range(5_000))
    (file := tmp_path / "solved.csv").write_text(f"name,eye_color,house\n{solved}")
    press(page, "Worked examples")
    upload(page, "Attach examples", file)
    expect(page.locator("#attached")).to_contain_text("5,000 examples attached")
    expect(page.locator("#examples textarea")).to_have_value("")
    assert page.evaluate("JSON.stringify([localStorage, sessionStorage]).length") < 10_000
    press(page, "Remove attached examples")
    expect(page.locator("#attached")).to_be_hidden()

    page.locator("#rows textarea").fill("")
    page.locator(PROMPT).fill("Invent wizard {{number}}.")
    press(page, "Invent rows")
    retype(page, "#count input", "4")
    expect(page.locator("#rows-note")).to_have_text("4 rows will be invented.")
    generate(page, "4 of 4 valid")
    expect(page.locator(ROWS)).to_have_count(4)


def test_the_job_fits_a_laptop_and_a_phone(visit):
    page = visit(viewport=(1366, 650))
    for selector in (PROMPT, "#generate"):
        expect(page.locator(selector)).to_be_in_viewport(ratio=1)
    type_prompt(page, "nmae")
    error, button = (page.locator(selector).bounding_box() for selector in ("#prompt-note .error", "#generate"))
    assert error["y"] + error["height"] <= min(button["y"], 650)

    page.set_viewport_size({"width": 390, "height": 740})
    press(page, "More…")
    expect(page.get_by_role("button", name="Plain regex")).to_be_visible()
    for name in ("Open recipe", "Save recipe"):
        expect(page.get_by_role("button", name=name)).to_be_in_viewport(ratio=1)
    view(page, "Columns")
    expect(page.get_by_label("Name of column 3")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_items_and_choices_are_made_in_columns_and_code_never_shows_an_older_schema(visit):
    page = visit()
    view(page, "Columns")
    press(page, "Invoices")
    expect(page.get_by_label("Name of column 4.3")).to_be_visible()
    press(page, "Start empty")
    page.keyboard.type("lines ")
    page.get_by_label("Type of column 1").select_option(label="list of items")
    page.get_by_label("Name of column 1.1").click()
    page.keyboard.type("state")
    page.get_by_label("Type of column 1.1").select_option(label="one of")
    page.get_by_label("Choices of column 1.1").click()
    page.keyboard.type("open, closed, pending")
    expect(page.locator(".as-choices")).to_contain_text("3 choices")
    for _ in range(2):
        page.locator(".columns > .add").click()
    page.get_by_role("button", name="Remove column 2").dblclick()
    view(page, "Code")
    expect(page.locator("#schema-note .error")).to_contain_text("Column 2 has no name")
    expect(page.locator("#source")).to_be_hidden()
    press(page, "Leave it out")
    expect(page.locator("#source")).to_contain_text('state: Literal["open", "closed", "pending"]')
    expect(page.locator("#source")).to_contain_text("lines: list[Lines]")


def test_uploads_outlast_a_recipe_and_a_notice_does_not_outlast_an_edit(visit, tmp_path):
    page = visit()
    for name, text in (("a.md", "Total 5"), ("b.md", "Total 6"), ("c.csv", "name,desk\nAnn,1"), ("bad.toml", "=")):
        (tmp_path / name).write_text(text)
    upload(page, "Upload files", tmp_path / "a.md")
    expect(page.locator("#as-read")).to_contain_text("Total 5")
    upload(page, "Upload files", tmp_path / "b.md")
    expect(page.locator("#upload-note")).to_contain_text("Added to a.md")
    press(page, "Invoices")
    expect(page.locator("#schema-note")).to_contain_text("copied")
    expect(page.get_by_text("The rows are still a.md and 1 more")).to_be_visible()
    upload(page, "Upload files", tmp_path / "c.csv")
    expect(page.locator("#as-read")).to_contain_text("Ann")
    page.locator("#upload-note").get_by_role("button", name="Undo").click()
    expect(page.locator("#as-read")).to_contain_text("Total 6")

    upload(page, "Open recipe", tmp_path / "bad.toml")
    expect(page.locator("#recipe-note .error")).to_be_visible()
    page.locator(PROMPT).press("x")
    expect(page.locator("#recipe-note .error")).to_be_hidden()
    press(page, "Remove file")
    retype(page, "#rows textarea", "Wizard\nCho\nLuna")
    press(page, r"First line is a header\?")
    expect(page.locator("#rows-note")).to_contain_text("2 rows · 1 column: Wizard")


def test_the_temperature_on_show_is_the_one_that_is_used(visit):
    used = []
    page = visit(reply=lambda request: used.append(request.sampling.temperature) or character(request))
    line = page.locator("#temperature-line")
    press(page, "Sampling")
    retype(page, "#temperature input[type=number]", "0.5")
    press(page, "Make it automatic")
    expect(line).to_have_text("Temperature 0, automatic")
    retype(page, "#seed input", "7")
    expect(line).to_have_text("Temperature 1, automatic")
    expect(page.locator("#temperature input[type=number]")).to_have_value("1")
    retype(page, "#temperature input[type=number]", "0.5")
    press(page, "Sampling")
    expect(line).to_have_text("Temperature 0.5", use_inner_text=True)
    generate(page, "6 of 6 valid")
    assert set(used) == {0.5}


def test_the_form_and_the_results_are_one_job_and_generate_continues_it(visit):
    asked = []
    page = visit(reply=lambda request: asked.append(request) or character(request))
    generate(page, "6 of 6 valid")
    expect(page.locator("#continuation-note")).to_contain_text("its answers in 6 rows")
    type_prompt(page, "draft")
    press(page, "Classify")
    expect(page.locator("#results .empty")).to_be_visible()
    expect(page.locator("#continuation-note")).to_be_hidden()

    page.locator(".stored summary").click()
    press(page, "Open")
    shows_prompt(page, "{{name}} is a character")
    page.reload()
    expect(page.locator(ROWS)).to_have_count(6)
    other = page.context.new_page()
    other.goto(page.url)
    expect(other.locator(ROWS)).to_have_count(6)
    other.close()

    retype(page, "#rows textarea", "Luna Lovegood\nDobby")
    expect(page.locator("#continuation-note")).to_contain_text("its answers in 1 row")
    press(page, "house")
    expect(page.locator("#continuation-note")).to_contain_text("for name, eye_color in 1 row")
    press(page, "Start anew")
    press(page, "Continue it")
    expect(page.locator("#continuation-note")).to_contain_text("its answers in 1 row")
    generate(page, "2 of 2 valid")
    assert len(asked) == 7
    bring_back(page, "draft")
    expect(page.locator(ROWS)).to_have_count(6)


def test_a_review_opens_the_runs_job_and_loads_a_model_only_to_continue_it(visit, home):
    names, opened = [f"Person {number}" for number in range(6)], []
    first = structgen.generate(names, Person, PERSON_PROMPT, engine=FakeEngine(person), store=True)
    with running(home, opener=lambda _: opened.append(FakeEngine(person)) or opened[0], review=first.run_id) as url:
        page = visit(url=url)
        expect(page.locator(PROMPT)).to_have_value(PERSON_PROMPT)
        expect(page.locator("#engine")).to_contain_text("No model is loaded")
        expect(page.locator("#continuation-note")).to_contain_text("Continues the run on show")
        assert not opened
        press(page, "Remove file")
        retype(page, "#rows textarea", "Person 1\nPerson 9")
        generate(page, "2 of 2 valid")
        page.reload()
        expect(page.locator(ROWS)).to_have_count(2)


def test_reading_shows_progress_and_stop_ends_it(visit, tmp_path, monkeypatch):
    stops = []

    def endless(files, limits, *, progress, cancel, **options):
        stops.append(cancel)
        progress(1, len(files))
        cancel.wait(120)
        raise InputError("Stopped.")

    monkeypatch.setattr("structgen.ui.uploads.open_table", endless)
    page = visit()
    for name in ("slow.md", "slower.md"):
        (tmp_path / name).write_text(name)
    upload(page, "Upload files", tmp_path / "slow.md", tmp_path / "slower.md")
    expect(page.locator("#rows-note")).to_contain_text("1 of 2 files")
    press(page, "Stop reading")
    expect(page.locator("#rows-note")).to_contain_text("6 rows")
    assert [stop.is_set() for stop in stops] == [True]
