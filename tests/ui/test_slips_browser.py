"""No slip of the hand saves a wrong value or loses work, in real Chromium."""

import pytest

from tests.support.fake import FakeEngine
from tests.ui.browsing import ROWS, cell, expect, finished, generate, keys, press, records, type_schema
from tests.ui.site import character, running

pytestmark = pytest.mark.browser


def double_click(page, target, once_shown, on=None):
    """The second click comes when the first has had its effect, as a hand's does. It lands on `on`, if given."""
    target.click()
    expect(once_shown).to_be_visible()
    if on:
        on.hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)


def test_the_second_half_of_a_double_click_does_nothing(visit):
    page = visit(reply=lambda request: '{"house": "Gryffindor"}')
    type_schema(page, 'class Wizard(BaseModel):\n    house: Literal["Gryffindor", "Slytherin"]')
    generate(page, "6 of 6 valid")
    editor = page.locator(".cell-editor")
    double_click(page, cell(page, 0, 0), editor, on=editor.get_by_label("Slytherin"))
    expect(editor.get_by_label("Gryffindor")).to_be_checked()
    expect(editor.get_by_label("Gryffindor")).to_be_focused()
    keys(page, "Escape")

    page.locator(ROWS).first.locator("th").click()
    double_click(page, page.locator(".confirm"), page.locator(".review[aria-busy=false] h2", has_text="Row 2"))
    expect(page.locator(".review[aria-busy=false] h2")).to_have_text("Row 2")
    keys(page, "Escape")
    assert [record.get("checked", False) for record in records(page)] == [True] + [False] * 5

    page.get_by_text("Stored runs (1)").click()
    delete, question = (page.get_by_role("button", name=name, exact=True) for name in ("Delete", "Keep"))
    double_click(page, delete, question)
    keys(page, "Enter", "Enter", "Enter")
    expect(delete).to_be_focused()
    assert len(records(page)) == 6


def test_the_cell_editor_moves_with_its_row(visit):
    page = visit()
    page.locator("#rows textarea").fill("\n".join(f"Wizard {row}" for row in range(40)))
    generate(page, "40 of 40 valid")
    editor, edited = page.locator(".cell-editor"), cell(page, 2, 1)
    edited.click()
    expect(editor.locator("textarea")).to_be_focused()
    page.keyboard.type("bl")

    def hangs_from_its_row():
        row = edited.bounding_box()
        return abs(editor.bounding_box()["y"] - row["y"] - row["height"]) < 2

    page.locator(ROWS).first.hover()
    page.mouse.wheel(0, 400)
    expect(editor).to_have_css("opacity", "0")
    assert hangs_from_its_row()
    page.keyboard.type("ue")
    expect(editor).to_have_css("opacity", "1")
    expect(edited).to_be_in_viewport()
    assert hangs_from_its_row()
    page.get_by_label("Search the results").click()
    expect(page.locator("td.corrected")).to_have_text(["blue"])


def test_leaving_a_row_keeps_what_was_typed_and_closing_asks_first(visit):
    page = visit()
    generate(page, "6 of 6 valid")
    title = page.locator(".review[aria-busy=false] h2")
    page.locator(ROWS).first.locator("th").click()
    for key, colour, row in (("PageDown", "grey", 2), ("PageUp", "blue", 1)):
        page.get_by_label("eye_color", exact=True).fill(colour)
        keys(page, key)
        expect(title).to_contain_text(f"Row {row}")
    page.get_by_label("eye_color", exact=True).fill("pink")
    keys(page, "Escape")
    expect(page.locator(".review > .fault")).to_contain_text("not saved")
    expect(page.get_by_label("eye_color", exact=True)).to_have_value("pink")
    keys(page, "Escape")
    expect(page.locator("td.corrected")).to_have_text(["grey", "blue"])


def test_the_same_browser_finds_its_runs_on_another_port(visit, tmp_path):
    with running(tmp_path, FakeEngine(character)) as first:
        page = visit(url=first)
        generate(page, "6 of 6 valid")
    with running(tmp_path, FakeEngine(character)) as second:
        page.goto(second)
        page.get_by_text("Stored runs (1)").click()
        press(page, "Open")
        finished(page, "6 of 6 valid")
