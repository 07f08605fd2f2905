"""The whole way, from rows to a workbook, in real Chromium with a real model."""

import openpyxl
import pytest

from structgen.engines import open_engine
from tests.conftest import SMALL_MODEL
from tests.ui.browsing import ROWS, describe, expect, finished, generate, press, saved
from tests.ui.site import free_port, running

pytestmark = pytest.mark.browser

SCHEMA = "class Thing(BaseModel):\n    tag: str = Field(max_length=12)"
PROMPT = "Give the tag of this thing: {{name}}"
FRUIT = ["apple", "banana", "cherry", "grape", "lemon", "mango", "peach", "pear", "plum", "melon", "orange", "lime"]
ANIMALS = ["dog", "cat", "horse", "cow", "sheep", "goat", "lion", "tiger", "wolf", "bear", "fox", "rabbit"]
# Only examples can tell the model how a tag is made.
TAGS = {name: f"my-{name}" for name in FRUIT + ANIMALS}


def opener(progress):
    return open_engine("local", SMALL_MODEL, progress=progress)


def answers(page):
    lines = page.locator(ROWS).all()
    return {line.locator("td.lead").inner_text(): line.locator("td.generated .text").inner_text() for line in lines}


def test_a_checked_sample_survives_a_restart_reaches_the_workbook_and_teaches_the_next_run(visit, tmp_path):
    port, names = free_port(), list(TAGS)
    with running(tmp_path, opener=opener, port=port) as url:
        page = visit(url=url)
        describe(page, "\n".join(names), SCHEMA, PROMPT)
        page.keyboard.press("Control+Enter")
        finished(page, "24 of 24 valid")
        expect(page.locator("#engine .title")).to_contain_text("SmolLM2-135M-Instruct · built-in engine · CPU")
        expect(page.locator(ROWS)).to_have_count(24)
        before, checked = answers(page), []

        page.get_by_role("button", name="Check a random sample").press("Enter")
        for done in range(20):
            expect(page.locator(".review[aria-busy=false] .tally")).to_have_text(f"{done} of 20 checked")
            checked.append(page.locator(".source dd").inner_text())
            page.keyboard.type(f"{TAGS[checked[-1]]}\n")
        expect(page.locator(".pause .statement")).to_contain_text("Checked: 20 of 24 rows")
        page.keyboard.press("Escape")
        corrected = {name for name in checked if before[name] != TAGS[name]}
        assert corrected

    with running(tmp_path, opener=opener, port=port):
        page.reload()
        finished(page, "20 checked")
        with page.expect_download() as started:
            page.get_by_role("button", name="Download").press("Enter")
        table, about = openpyxl.load_workbook(saved(started.value))
        header, *lines = table.values
        rows = [dict(zip(header, line, strict=True)) for line in lines]
        assert {row["name"]: row["tag"] for row in rows if row["_corrected"]} == {n: TAGS[n] for n in corrected}
        assert all(text in str(list(about.values)) for text in ("95% range", "a random sample of 20 rows", SMALL_MODEL))

        press(page, "Use 20 checked rows as examples")
        expect(page.locator(".accuracy .kept")).to_contain_text("Added 20 examples.")
        others = [name for name in names if name not in checked]
        page.locator("#rows textarea").fill("\n".join(others))
        generate(page, "4 of 4 valid")
        expect(page.locator(ROWS)).to_have_count(4)
        was, now = (sum(table[name] == TAGS[name] for name in others) for table in (before, answers(page)))
        assert now > was
