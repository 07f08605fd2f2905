"""Learning from checks and choosing from a long list, in real Chromium with a real embedding model."""

import json
import re
from itertools import product

import openpyxl
import pytest

from tests.support.fake import FakeEngine
from tests.ui.browsing import ROWS, cell, describe, expect, finished, generate, keys, on_show, records, saved
from tests.ui.site import name_in

pytestmark = pytest.mark.browser

# Only checks can tell which desk takes what.
DESKS = {
    "north": ["my refund", "an invoice", "a double charge", "the price"],
    "south": ["my password", "logging in", "a locked account", "my user name"],
    "east": ["a late parcel", "the courier", "my delivery", "a lost package"],
    "west": ["a vegan recipe", "baking bread", "the soup", "cooking rice"],
}
OPENINGS = ["Help with", "A question about", "I am writing about", "Please advise on", "Trouble with"]


@pytest.fixture(autouse=True)
def small_embedding_model(monkeypatch):
    monkeypatch.setenv("STRUCTGEN_EMBEDDING_MODEL", "sentence-transformers/all-MiniLM-L6-v2")


def tab_to(page, name):
    target = page.get_by_role("button", name=name).last
    for _ in range(12):
        keys(page, "Tab")
        if target.evaluate("(node) => node === document.activeElement"):
            return keys(page, "Enter")
    pytest.fail(f"Tab does not reach {name}.")


def label_batch(page, choose):
    done = 0
    while on_show(page, done):
        choose(page.locator(".source > dl dd").inner_text())
        keys(page, "Enter")
        done += 1


def test_by_keyboard_from_no_labels_to_a_workbook_with_counts_and_a_statement(visit):
    right = {f"{start} {DESKS[desk][at]}": desk for start, at, desk in product(OPENINGS, range(4), DESKS)}
    page = visit(FakeEngine(lambda request: '{"desk": "north"}'))
    describe(page, "\n".join(right), f"class Message(BaseModel):\n    desk: Literal{list(DESKS)}", "Route: {{name}}")
    page.keyboard.press("Control+Enter")
    finished(page, "80 of 80 valid")

    def choose(message):
        keys(page, right[message][0])

    page.get_by_role("button", name="Check a random sample").press("Enter")
    label_batch(page, choose)
    tab_to(page, "Check the least sure")
    label_batch(page, choose)
    tab_to(page, "Learn from the checks")
    expect(page.locator(".pause h3")).to_have_text(re.compile(r"^Learnt from \d+ checked rows: [1-9]\d* other cells"))
    now, before = (int(text.split("%")[0]) for text in page.locator(".pause td").all_inner_texts()[1:])
    assert now > before

    # From now on, each batch is learnt from unasked.
    tab_to(page, "Check the least sure")
    label_batch(page, choose)
    expect(page.locator(".pause h3")).to_have_text(re.compile("^Learnt from"))
    expect(page.locator(".stored summary")).to_have_text("Stored runs (3)")
    keys(page, "Escape")
    expect(page.get_by_role("button", name="Check a random sample")).to_be_focused()
    page.get_by_text("Counts of desk").press("Enter")
    expect(page.locator(".bars li")).to_have_count(4)
    for line in page.locator(".bars small").all_inner_texts():
        low, high = map(int, (line or "20 to 20").split(" to "))
        assert low <= 20 <= high

    with page.expect_download() as started:
        page.get_by_role("button", name="Download").press("Enter")
    book = openpyxl.load_workbook(saved(started.value))
    assert set(DESKS) <= {value for line in book["Counts"].values for value in line}
    assert "a random sample of 20 rows" in str([list(sheet.values) for sheet in book])


def test_a_long_list_offers_its_likeliest_entries_on_number_keys_and_a_search(visit):
    jobs = ["baker", "pastry cook", "bus driver", "taxi driver", "zoo keeper", *(f"code {at}" for at in range(1_000))]
    page = visit(FakeEngine(lambda request: json.dumps({"job": name_in(request)})))
    schema = {"type": "object", "properties": {"job": {"enum": jobs}}, "required": ["job"]}
    describe(page, "baker\nbus driver", json.dumps(schema), "Which job is this: {{name}}")
    generate(page, "2 of 2 valid")
    page.locator(ROWS).first.locator("th").click()
    offered = page.locator(".review .pills label")
    expect(offered).to_have_count(5)
    expect(offered.nth(1)).to_have_text("2pastry cook")
    keys(page, "2", "Enter")
    expect(page.locator(".review[aria-busy=false] h2")).to_have_text("Row 2")
    page.keyboard.type("zoo\n")
    expect(page.get_by_label("zoo keeper")).to_be_focused()
    keys(page, "Enter")
    expect(cell(page, 1, 0)).to_have_text("zoo keeper")
    assert [record["output"]["job"] for record in records(page)] == ["pastry cook", "zoo keeper"]
