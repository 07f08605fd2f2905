"""The page in real Chromium."""

import json
import re
import shutil
import threading
from pathlib import Path

import pytest

from structgen.engines.base import Answer
from structgen.errors import EngineError, RowError
from structgen.recipe import load_recipe
from structgen.tables import FORMATS, read_table
from tests.support.fake import FakeEngine
from tests.ui.site import SteppedEngine, character, name_in, until

pytestmark = pytest.mark.browser

ROWS = "#results tbody tr[data-index]"
TIMEOUT = 90_000


def expect(locator):
    from playwright.sync_api import expect

    expect.set_options(timeout=TIMEOUT)
    return expect(locator)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "These tests need Chromium on PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser, start):
    """Opens the page in a new browser profile. No test may raise a script error or reach another host."""
    faults, contexts = [], []

    def visit(*args, viewport=(1360, 900), **options):
        url = start(*args, **options)
        contexts.append(browser.new_context(viewport=dict(zip(("width", "height"), viewport, strict=True))))
        page = contexts[-1].new_page()
        page.set_default_timeout(TIMEOUT)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: request.url.startswith((url, "data:")) or faults.append(request.url))
        page.goto(url)
        expect(page.locator("#rows-note")).to_contain_text("6 rows")
        return page

    yield visit
    for context in contexts:
        context.close()
    assert not faults


def press(page, name):
    page.get_by_role("button", name=re.compile(f"^{name}( [▼↑↓])?$")).first.click()


def type_schema(page, text):
    page.locator("#source .cm-content").click()
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.insert_text(text)


def generate(page, summary):
    press(page, "Generate")
    finished(page, summary)


def finished(page, summary):
    expect(page.locator(".summary")).to_contain_text(summary)
    expect(page.locator("#stop-run")).to_be_hidden()


def download(page, button):
    with page.expect_download() as started:
        press(page, button)
    file = Path(started.value.path())
    return file.rename(file.with_name(started.value.suggested_filename))


def test_four_names_and_an_edited_schema_give_valid_rows_from_a_real_model(visit):
    from structgen.engines import open_engine

    page = visit(opener=lambda progress: open_engine("local", "HuggingFaceTB/SmolLM2-135M-Instruct", progress=progress))
    names = ["Cho Chang", "Ginny Weasley", "Severus Snape", "Sirius Black"]
    page.locator("#rows textarea").fill("\n".join(names))
    houses = ["Gryffindor", "Hufflepuff", "Ravenclaw", "Slytherin"]
    type_schema(page, f"class Character(BaseModel):\n    house: Literal{houses}\n    age: int = Field(ge=11, le=99)")
    generate(page, "4 of 4 valid")
    expect(page.locator("#engine")).to_contain_text("SmolLM2-135M-Instruct")
    for row, name in zip(page.locator(ROWS).all(), names, strict=True):
        shown, house, age, status = row.locator("td").all_inner_texts()
        assert (shown, status) == (name, "valid")
        assert house in houses
        assert 11 <= int(age) <= 99


def test_rows_appear_one_by_one_and_a_stopped_run_resumes_after_a_reload(visit):
    engine = SteppedEngine()
    page = visit(engine)
    page.locator("#rows textarea").fill("A\nB\nC\nD")
    press(page, "Generate")
    for count, name in enumerate("AB", 1):
        engine.answer(name)
        expect(page.locator(ROWS)).to_have_count(count)
        expect(page.locator("#results progress")).to_have_attribute("value", str(count))
    press(page, "Stop")
    finished(page, "Stopped at 2 of 4 rows")
    assert not engine.waiting()

    page.reload()
    expect(page.locator(ROWS)).to_have_count(2)
    press(page, "Resume")
    engine.answer("C")
    engine.answer("D")
    finished(page, "4 of 4 valid")
    assert [name_in(request) for request, _ in engine.held] == list("ABCDCD")

    page.get_by_text("Stored runs (1)").click()
    press(page, "Delete")
    press(page, r"Delete for good\?")
    expect(page.get_by_text("Your table will appear here")).to_be_visible()


def test_closing_the_tab_stops_the_run(visit):
    engine = SteppedEngine()
    page = visit(engine)
    press(page, "Generate")
    expect(page.get_by_text("Waiting for the first row")).to_be_visible()
    until(engine.waiting)
    page.close()
    until(lambda: not engine.waiting())


def test_upload_and_download_in_each_format(visit, tmp_path):
    page = visit()
    (file := tmp_path / "wizards.csv").write_text("id;name\n007;Luna Lovegood\n008;Zoë\n", encoding="cp1252")
    with page.expect_file_chooser() as chooser:
        press(page, "Upload a file")
    chooser.value.set_files(file)
    expect(page.locator("#rows-note")).to_contain_text("2 rows · 2 columns: id and name")
    generate(page, "2 of 2 valid")
    assert set(page.locator(".format option").evaluate_all("options => options.map(o => o.value)")) <= set(FORMATS)
    for suffix in ("csv", "xlsx", "json", "jsonl", "parquet"):
        page.locator(".format").select_option(suffix)
        saved = download(page, "Download")
        assert saved.suffix == f".{suffix}"
        assert all(text in read_table(saved).to_csv() for text in ("007", "Ravenclaw", "Zoë"))
    press(page, "Remove file")
    expect(page.locator("#rows-note")).to_contain_text("6 rows")


def test_the_schema_is_checked_as_it_is_typed(visit):
    page = visit()
    type_schema(page, "class A(BaseModel):\n    stars: whole")
    expect(page.locator("#schema-note .error")).to_contain_text("Line 2")
    press(page, "Generate")
    expect(page.locator("#run-note")).to_contain_text("Nothing was run")
    tags = {"type": "array", "items": {"type": "string"}, "uniqueItems": True}
    type_schema(page, json.dumps({"type": "object", "properties": {"tags": tags}, "required": ["tags"]}))
    expect(page.locator("#schema-note .item")).to_contain_text("tags: uniqueItems")
    press(page, "Compiled regex")
    expect(page.locator("#compiled")).to_contain_text("tags")


def test_a_click_after_sorting_opens_that_row_and_it_can_be_kept_as_an_example(visit):
    engine = FakeEngine(character)
    page = visit(engine)
    generate(page, "6 of 6 valid")
    press(page, "name")
    expect(page.locator(ROWS).first).to_contain_text("Cedric Diggory")
    page.locator(ROWS).first.click()
    expect(page.locator(".detail h2")).to_have_text("Row 6")
    expect(page.locator(".detail .prompt")).to_contain_text("Cedric Diggory is a character")
    answer = json.loads(page.locator(".answer").input_value())
    assert answer["house"] == "Hufflepuff"

    page.locator(".answer").fill(json.dumps(answer | {"house": 5}))
    press(page, "Keep as an example")
    expect(page.locator(".kept.error")).to_contain_text("house")
    page.locator(".answer").fill(json.dumps(answer | {"eye_color": "slate grey"}))
    press(page, "Keep as an example")
    press(page, "Worked examples")
    expect(page.locator("#examples textarea")).to_have_value(re.compile("slate grey"))

    page.get_by_label("Least sure first").check()
    expect(page.locator(ROWS).first.locator(".doubtful")).to_have_text("Slytherin")
    expect(page.locator(".doubtful")).to_have_count(1)
    press(page, "Try 3 rows")
    finished(page, "3 of 3 valid")
    assert "slate grey" in str(engine.requests[-1].prompt.turns)


def test_edits_survive_a_reload_a_recipe_file_and_the_gallery(visit):
    page = visit()
    page.locator("#rows textarea").fill("Cho Chang")
    page.locator("#prompt textarea").fill("Who is {{name}}?")
    type_schema(page, "class Edited(BaseModel):\n    house: str")
    press(page, "Sampling")
    page.locator("#top_k input[type=number]").fill("40")
    page.locator("#stop textarea").fill(r"\n\n")
    press(page, "Use this recipe via API")
    expect(page.locator("#client-code")).to_contain_text("'stop'")

    def check():
        expect(page.locator("#source")).to_contain_text("Edited")
        expect(page.locator("#rows textarea")).to_have_value("Cho Chang")
        recipe = load_recipe(file := download(page, "Save recipe"))
        assert (recipe.prompt, recipe.sampling["top_k"], recipe.sampling["stop"]) == ("Who is {{name}}?", 40, ["\n\n"])
        return file

    page.reload()
    file = check()
    press(page, "Nested record")
    expect(page.locator("#source")).to_contain_text("Customer")
    press(page, "Bring back my edits")
    check()
    type_schema(page, "spoilt")
    with page.expect_file_chooser() as chooser:
        press(page, "Open recipe")
    chooser.value.set_files(file)
    check()


def test_markup_stays_text_everywhere(visit):
    markup = "<img src=x onerror=window.hacked=1> ${window.hacked=1} **bold** {{value}}"

    def reply(request):
        if name_in(request) == "fails":
            raise RowError(markup)
        return character(request)

    page = visit(FakeEngine(reply))
    page.locator("#rows textarea").fill(f"name\t{markup}\n{markup}\t1\nfails\t2")
    expect(page.locator("#rows-note")).to_contain_text(markup)
    page.locator("#prompt textarea").fill("{{name}} <img src=x onerror=window.hacked=1>")
    generate(page, "1 failed")
    assert page.locator("#results table").inner_text().count(markup) == 4
    page.locator(ROWS).last.click()
    expect(page.locator(".remarks")).to_contain_text(markup)
    expect(page.locator(".earlier li")).to_contain_text("<img src=x")
    assert page.locator("#desk img").count() == 0
    assert page.evaluate("window.hacked") is None


def test_retry_failed_rows_keeps_the_good_ones(visit):
    broken = {"Ron Weasley"}

    def reply(request):
        if name_in(request) in broken:
            raise RowError("The server rejected it.")
        return character(request)

    engine = FakeEngine(reply)
    page = visit(engine)
    generate(page, "5 of 6 valid")
    broken.clear()
    asked = len(engine.requests)
    press(page, "Retry failed rows")
    finished(page, "6 of 6 valid")
    assert [name_in(request) for request in engine.requests[asked:]] == ["Ron Weasley"]


def test_the_page_works_while_the_model_loads_and_restarts_a_failed_engine(visit):
    failed, attempts = threading.Event(), []

    def opener(progress):
        attempts.append(progress("Downloading the model", 0.5))
        if len(attempts) == 1:
            failed.wait(90)
            raise EngineError("SGLang ran out of <b>memory</b>.")
        return FakeEngine(character)

    page = visit(opener=opener)
    expect(page.locator("#engine")).to_contain_text("Downloading the model")
    press(page, "Generate")
    expect(page.locator(".summary")).to_contain_text("Waiting for the model")
    failed.set()
    expect(page.locator("#engine .failure")).to_contain_text("SGLang ran out of <b>memory</b>.")
    expect(page.locator("#run-note")).to_contain_text("Restart")
    press(page, "Restart")
    expect(page.locator("#engine .failure")).to_be_hidden()
    generate(page, "6 of 6 valid")


def test_scores_and_plain_text_on_a_phone(visit):
    def reply(request):
        return "2021-03-03" if "YYYY" in request.prompt.text else Answer('{"team": "login"}', "end", [(17, -0.1)])

    page = visit(FakeEngine(reply), viewport=(375, 720))
    press(page, "Classify")
    expect(page.locator("#rows-note")).to_contain_text("gold_team")
    generate(page, "8 of 8 valid")
    expect(page.locator(".scores")).to_contain_text("2 of 8 right")
    expect(page.locator(".plot svg")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    press(page, "Plain regex")
    expect(page.locator("#regex input")).to_be_visible()
    expect(page.locator("#source")).to_be_hidden()
    generate(page, "4 of 4 valid")
    expect(page.locator(ROWS).first).to_contain_text("2021-03-03")


def test_ten_thousand_rows_by_keyboard(visit, tmp_path):
    page = visit()
    (file := tmp_path / "many.txt").write_text("\n".join(f"Wizard {row}" for row in range(1, 10_001)))
    page.locator("#rows-part input[type=file]").set_input_files(file)
    expect(page.locator("#rows-note")).to_contain_text("10,000 rows")
    page.keyboard.press("Control+Enter")
    finished(page, "10,000 of 10,000 valid")
    expect(page.locator(ROWS)).to_have_count(100)
    page.get_by_label("Next page").press("Enter")
    expect(page.locator(".range")).to_have_text("101–200 of 10,000")
    page.get_by_label("Search the results").fill("wizard 999")
    expect(page.locator(ROWS)).to_have_count(11)
    page.locator("#results thead button").last.focus()
    for key in ("Tab", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".detail h2")).to_have_text("Row 9990")
