"""Correcting and checking rows, in real Chromium."""

import json
import re

import pytest

import structgen
from structgen.engines.base import Answer
from structgen.errors import RowError
from structgen.tables import read_table
from tests.support.fake import FakeEngine
from tests.support.jobs import PROMPT, Person, person
from tests.ui.browsing import ROWS, cell, describe, download, expect, finished, generate, keys, on_show, press, records
from tests.ui.site import name_in, running

pytestmark = pytest.mark.browser

ORDER = """class Item(BaseModel):
    what: str
    count: int = Field(ge=1)

class Order(BaseModel):
    shop: Annotated[str, Quote("name")]
    paid: bool
    due: date | None
    size: Literal["small", "large"]
    items: list[Item]
    extra: dict[str, int]
"""
ITEMS = [{"what": "mug", "count": 2}, {"what": "pot", "count": 1}]


def order(request):
    if name_in(request) == "Torn":
        raise RowError("It cannot be read.")
    shop = name_in(request).split()[-1]
    return json.dumps({"shop": shop, "paid": False, "due": "2026-03-01", "size": "small", "items": ITEMS, "extra": {}})


def orders(visit):
    page = visit(reply=order)
    describe(page, "🦉 From Honeydukes\nTorn", ORDER, "Read {{name}}")
    generate(page, "1 of 2 valid")
    return page


def test_each_type_of_cell_is_corrected_in_place_by_a_control_that_fits(visit):
    page = orders(visit)
    form = page.locator(".cell-editor")

    def edit(field):
        cell(page, 0, field).click()
        expect(form).to_be_visible()

    edit(3)
    form.get_by_label("large").click()
    expect(page.locator("td.corrected")).to_have_text(["large"])
    press(page, "Undo")
    expect(cell(page, 0, 3)).to_have_text("small")

    edit(1)
    keys(page, "y", "Enter")
    expect(cell(page, 0, 1)).to_have_text("true")
    keys(page, "ArrowRight", "Enter")
    form.locator("input[type=date]").fill("2027-12-24")
    keys(page, "Enter")
    expect(cell(page, 0, 2)).to_have_text("2027-12-24")
    edit(2)
    form.get_by_label("due is empty").check()
    page.locator(".summary").click()
    expect(cell(page, 0, 2)).to_have_text("empty")

    edit(5)
    for text, fault in (("{", "not JSON"), ('{"a": "b"}', "extra")):
        form.locator("textarea").fill(text)
        keys(page, "Enter")
        expect(form.locator(".fault")).to_contain_text(fault)
    keys(page, "Escape")
    expect(cell(page, 0, 5)).to_be_focused()

    page.get_by_label("One row per item").check()
    expect(page.locator(ROWS)).to_have_count(3)
    cell(page, 1, 5).click()
    expect(form.get_by_label("count").last).to_be_focused()
    page.keyboard.type("1,200")
    keys(page, "Enter")
    expect(cell(page, 1, 5)).to_have_text("1200")
    expect(cell(page, 1, 5)).to_have_attribute("title", "The model said: 1")
    page.locator(".format").select_option("csv")
    assert list(read_table(download(page, "Download"))["items.count"])[:2] == ["2", "1200"]
    record = records(page)[0]
    assert record["corrected"] == ["paid", "due", "items"]
    assert record["model_output"]["items"] == ITEMS


def test_null_looks_like_no_value_and_a_cleared_box_is_null(visit):
    page = visit(
        reply=lambda request: Answer('{"paid": null, "note": "late"}', "end", [(9, 0.0), (4, -2.0), (17, 0.0)])
    )
    describe(page, "Ann", "class Bill(BaseModel):\n    paid: bool | None\n    note: str | None", PROMPT)
    generate(page, "1 of 1 valid")
    expect(page.locator("td.doubtful")).to_have_text("empty")
    page.locator(ROWS).locator("th").click()
    expect(page.locator(".review .pills label:has(:checked)")).to_have_text("Empty")
    keys(page, "Tab", "ControlOrMeta+a", "Backspace", "Enter")
    finished(page, "1 checked")
    assert records(page)[0]["output"] == {"paid": None, "note": None}


def test_items_are_added_and_removed_and_a_failed_row_is_filled_in(visit):
    page = orders(visit)
    page.locator(ROWS).first.locator("th").click()
    expect(page.locator(".source mark")).to_have_text("Honeydukes")
    page.get_by_label("Remove this item").first.click()
    press(page, "Add an item")
    keys(page, *"lid", "Tab", "3", "Enter")

    expect(page.locator(".answer .remarks")).to_contain_text("It cannot be read.")
    keys(page, "Enter")
    expect(page.locator(".review > .fault")).to_be_visible()
    page.get_by_label("shop", exact=True).fill("Torn")
    page.get_by_label("extra", exact=True).fill("{}")
    page.locator(".review").get_by_label("No", exact=True).check()
    page.locator(".review").get_by_label("large").check()
    keys(page, "Enter")
    finished(page, "2 of 2 valid · 2 checked")
    first, second = (record["output"] for record in records(page))
    assert first["items"] == [ITEMS[1], {"what": "lid", "count": 3}]
    assert second == {"shop": "Torn", "paid": False, "due": None, "size": "large", "items": [], "extra": {}}


def test_a_slow_reply_confirms_only_the_row_on_show(visit, shared_site):
    page = visit()
    generate(page, "6 of 6 valid")
    press(page, "name")
    expect(page.locator(ROWS).first).to_contain_text("Cedric Diggory")
    page.locator(ROWS).first.locator("th").click()
    expect(page.locator(".review h2")).to_have_text("Row 6")
    expect(page.locator(".prompt")).to_contain_text("Cedric Diggory is a character")
    page.get_by_label("eye_color", exact=True).fill("slate grey")

    held = []
    page.route("**/component_server/**", lambda route: hold(route, held))
    keys(page, "Enter")
    while not held:
        page.wait_for_timeout(50)
    keys(page, "Enter", "Enter")
    page.locator(".confirm").click()
    held[0].abort()
    page.unroute_all()
    expect(page.locator(".review > .fault")).to_be_visible()
    expect(page.locator(".review[aria-busy=false] h2")).to_have_text("Row 6")
    keys(page, "Escape")
    expect(page.locator(".badge.checked")).to_have_count(1)
    for outcome in ("Added 1 example.", "Nothing changed"):
        press(page, "Use 1 checked row as an example")
        expect(page.locator(".kept")).to_contain_text(outcome)
    press(page, "Try 3 rows")
    finished(page, "3 of 3 valid")
    assert str(shared_site[1].requests[-1].prompt.turns).count("slate grey") == 1


def hold(route, held):
    if route.request.post_data_json["data"].get("about") == "row":
        held.append(route)
    else:
        route.fallback()


def test_a_sample_by_keyboard_gives_a_statement_and_scores_the_next_run(visit):
    def unsure_of_every_fourth(request):
        wrong = int(name_in(request)) % 4 == 0 and "Sort" not in str(request.prompt)
        text = json.dumps({"house": "Slytherin" if wrong else "Ravenclaw"})
        return Answer(text, "end", [(11, 0.0), (9, -1.0 if wrong else -0.02), (2, 0.0)])

    page = visit(reply=unsure_of_every_fourth)
    schema = 'class Wizard(BaseModel):\n    house: Literal["Ravenclaw", "Slytherin"]'
    describe(page, "\n".join(map(str, range(1, 201))), schema, PROMPT)
    generate(page, "200 of 200 valid")
    expect(page.locator(".accuracy")).to_contain_text("Too few rows are checked")
    expect(page.locator(".accuracy li")).to_have_count(0)

    def check(rows):
        for done in range(rows):
            expect(page.locator(".review[aria-busy=false] .tally")).to_have_text(f"{done} of {rows} checked")
            keys(page, "r", "Enter")
        expect(page.locator(".pause h3")).to_have_text(f"You checked {rows} rows.")

    page.get_by_role("button", name="Check a random sample").press("Enter")
    check(20)
    expect(page.locator(".pause li")).to_have_text(re.compile(r"^house[\d.]+%[\d.]+% to [\d.]+%$"))
    expect(page.locator(".pause .statement")).to_have_text(re.compile("^Checked: 20 of 200 rows.*Method: a random"))
    keys(page, "Tab", "Tab", "Enter")
    expect(page.locator(".review [value=doubt]")).to_have_attribute("aria-pressed", "true")
    expect(page.locator(".review[aria-busy=false] h2")).to_have_text(re.compile("^Row "))
    expect(page.locator(".source dd")).to_have_text(re.compile("[048]$|[13579][26]$"))
    first = page.locator(".review h2").inner_text()
    keys(page, "PageDown")
    expect(page.locator(".review[aria-busy=false] h2")).to_have_text(re.compile(f"^(?!{first}$)Row "))
    keys(page, "PageUp")
    expect(page.locator(".review h2")).to_have_text(first)
    keys(page, "Escape")
    finished(page, "20 checked")
    page.get_by_label("Target, in percent").fill("100")
    expect(page.locator(".accuracy .target")).to_contain_text("out of reach")
    page.get_by_label("Rows to show").select_option("Doubtful")
    expect(page.locator(f"{ROWS} td.generated:not(.doubtful)")).to_have_count(0)
    expect(cell(page, 0, 0)).to_have_text("Slytherin")

    page.locator("#prompt textarea").fill("Sort {{name}}.")
    press(page, "Generate")
    expect(page.locator(".stored summary")).to_have_text("Stored runs (2)")
    finished(page, "200 of 200 valid · 20 checked")
    expect(page.locator(".accuracy td").nth(1)).to_have_text("100% (20 of 20)")
    expect(page.locator(".accuracy td").nth(2)).to_have_text(re.compile(r"\(\d+ of 20\)"))
    changed = int(page.locator(".changes").first.inner_text().split()[0])
    assert 30 <= changed <= 50
    press(page, "Show them")
    expect(page.locator(ROWS)).to_have_count(changed)
    expect(page.locator("td .before").first).to_have_text("was: Slytherin")
    page.get_by_text("Stored runs (2)").click()
    expect(page.locator(".stored li").first).to_have_text(re.compile("Sort {{name}}.*continues the run of.*20 checked"))

    aim = page.locator(".accuracy .target")
    for percent, outcome in (("50", "is proven"), ("90", "not proven yet")):
        page.get_by_label("Target, in percent").fill(percent)
        expect(aim).to_contain_text(outcome)
    press(page, "Check a random sample")
    done = 0
    while on_show(page, done):
        keys(page, "Enter")
        done += 1
    expect(page.locator(".pause .target")).to_contain_text("90% of rows right is proven")
    assert 0 < done < 40


def test_two_tabs_lose_no_correction_and_undo_takes_back_one_cell(visit):
    first = orders(visit)
    second = first.context.new_page()
    second.goto(first.url)
    for tab, item, what in ((first, 0, "cup"), (second, 1, "pan")):
        tab.locator(ROWS).first.locator("th").click()
        tab.get_by_label("what", exact=True).nth(item).fill(what)
        tab.get_by_label("shop", exact=True).fill(f"Shop {item}")
    keys(first, "PageDown")
    expect(first.locator(".review h2")).to_have_text("Row 2")
    keys(first, "Escape")
    keys(second, "PageDown")
    expect(second.locator(".review > .fault")).to_contain_text('changed elsewhere to "Shop 0"')
    expect(second.locator(".review")).to_have_attribute("aria-busy", "false")
    keys(second, "PageDown")
    expect(second.locator(".review h2")).to_have_text("Row 2")
    record = records(first)[0]
    assert record["checked_fields"] == ["shop", "items"]
    assert [record["output"]["shop"], *(item["what"] for item in record["output"]["items"])] == ["Shop 1", "cup", "pan"]

    first.locator(ROWS).first.locator("th").click()
    expect(first.locator(".review .value")).to_have_text(["Shop 1", "cup, 2; pan, 1"])
    first.get_by_label("Undo shop").click()
    expect(first.get_by_label("shop", exact=True)).to_have_value("Honeydukes")
    keys(first, "Escape")
    assert records(first)[0]["checked_fields"] == ["items"]


def test_a_phone_shows_the_text_that_was_read_and_confirms_no_field_unseen(visit):
    page = visit(reply=order, viewport=(390, 720))
    describe(page, "a\tb\tc\td\tname\n1\t2\t3\t4\tFrom Honeydukes", ORDER, "Read {{name}}")
    generate(page, "1 of 1 valid")
    cell(page, 0, 0).click()
    expect(page.locator(".cell-editor .read")).to_have_text("From Honeydukes")
    expect(page.locator(".cell-editor")).to_be_in_viewport(ratio=0.99)
    press(page, "Cancel")
    press(page, "Check a random sample")
    expect(page.locator(".source > dl")).to_have_text("nameFrom Honeydukes")
    press(page, "More fields")
    expect(page.get_by_label("extra", exact=True)).to_be_in_viewport()
    expect(page.locator(".tally")).to_have_text("0 of 1 checked")
    page.get_by_label("Fields to check").select_option("paid")
    expect(page.locator(".review .field:has(input) strong")).to_have_text(["paid"])
    press(page, "Confirm")
    press(page, "Back to the table")
    assert records(page)[0]["checked_fields"] == ["paid"]


def test_the_review_address_opens_a_command_lines_run_to_its_holder_alone(visit, home):
    result = structgen.generate(["Ann", "Bo"], Person, PROMPT, engine=FakeEngine(person), store=True)
    with running(home, FakeEngine(person), review=result.run_id) as url:
        page = visit(url=url)
        finished(page, "2 of 2 valid")
        cell(page, 1, 1).click()
        expect(page.locator(".cell-editor input")).to_be_focused()
        page.keyboard.type("41\n")
        finished(page, "1 checked")
        page.locator("#prompt textarea").fill("Describe {{name}} again.")
        press(page, "Generate")
        expect(page.locator(".stored summary")).to_have_text("Stored runs (2)")
        finished(page, "1 checked")
        page.context.close()
    assert [record["output"]["age"] for record in structgen.open_run(result.run_id).records()] == [3, 41]
