"""The whole way, from rows to a workbook, in real Chromium with a real model."""

import re

import openpyxl
import pytest

from structgen.engines import open_engine
from tests.conftest import SMALL_MODEL
from tests.ui.browsing import ROWS, cell, describe, download, expect, finished, keys, on_show, press, type_schema
from tests.ui.site import free_port, running

pytestmark = pytest.mark.browser

SCHEMA = "class Thing(BaseModel):\n    tag: str = Field(max_length=12)"
FRUIT = ["apple", "banana", "cherry", "grape", "lemon", "mango", "peach", "pear", "plum", "melon", "orange", "lime"]
ANIMALS = ["dog", "cat", "horse", "cow", "sheep", "goat", "lion", "tiger", "wolf", "bear", "fox", "rabbit"]
MORE = ["fig", "owl", "kiwi"]


def opener(progress):
    return open_engine("local", SMALL_MODEL, progress=progress)


def generate_another(page, runs, summary):
    press(page, "Generate")
    expect(page.locator(".stored summary")).to_have_text(f"Stored runs ({runs})")
    finished(page, summary)


def check_rows(page, asked):
    """Gives each tag its right value until the view pauses. Every cell that has a control is added to `asked`."""
    press(page, "Check a random sample")
    done = 0
    while on_show(page, done):
        name = page.locator(".source > dl dd").inner_text()
        fields = page.locator(".review .field:has(input, textarea) strong").all_inner_texts()
        asked += [(name, field) for field in fields]
        if "tag" in fields:
            page.get_by_label("tag", exact=True).fill(f"my-{name}")
        keys(page, "Enter")
        done += 1
    keys(page, "Escape")


def test_checks_outlive_a_restart_a_new_prompt_a_new_column_and_a_longer_file(visit, tmp_path):
    port, names, asked = free_port(), FRUIT + ANIMALS, []
    with running(tmp_path, opener=opener, port=port) as url:
        page = visit(url=url)
        describe(page, "\n".join(names), SCHEMA, "Give the tag of this thing: {{name}}")
        generate_another(page, 1, "24 of 24 valid")
        expect(page.locator("#engine .title")).to_contain_text("SmolLM2-135M-Instruct · built-in engine · CPU")
        check_rows(page, asked)
        assert len(asked) == 20
        by_hand = next(name for name in names if (name, "tag") not in asked)
        cell(page, names.index(by_hand), 0).click()
        expect(page.locator(".cell-editor textarea")).to_be_focused()
        page.keyboard.type(f"my-{by_hand}\n")
        asked.append((by_hand, "tag"))
        finished(page, "21 checked")

    with running(tmp_path, opener=opener, port=port):
        page.reload()
        finished(page, "21 checked")
        page.locator("#prompt textarea").fill("Describe this: {{name}}")
        generate_another(page, 2, "24 of 24 valid · 21 checked")
        expect(page.locator(".accuracy table")).to_have_text(re.compile(r"Earlier runtag(\d+% \(\d+ of 2[01]\)){2}$"))

        type_schema(page, f"{SCHEMA}\n    alive: bool")
        generate_another(page, 3, "24 of 24 valid · 21 checked")
        (file := tmp_path / "longer.csv").write_text("\n".join(["name", *MORE, *reversed(names)]))
        page.locator("#rows-part input[type=file]").first.set_input_files(file)
        expect(page.locator("#rows-note")).to_contain_text("27 rows")
        generate_another(page, 4, "27 of 27 valid · 21 checked")
        expect(page.locator(ROWS)).to_have_count(27)
        check_rows(page, asked)
        table, *others = openpyxl.load_workbook(download(page, "Download"))

    assert len(asked) == len(set(asked))
    assert sum(field == "alive" for _, field in asked) == 20
    header, *lines = table.values
    rows = [dict(zip(header, line, strict=True)) for line in lines]
    corrected = {row["name"]: row["tag"] for row in rows if row["_corrected"]}
    assert corrected == {name: f"my-{name}" for name, field in asked if field == "tag"}
    about = str([list(sheet.values) for sheet in others])
    assert all(text in about for text in ("95% range", "a random sample of", SMALL_MODEL))
