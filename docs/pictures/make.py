"""Follow both tutorials on the real page, with the model that the settings name, and draw the manual's pictures.

    uv run python -m docs.pictures.make

It needs Chromium, and Arial or Liberation Sans. The pictures are SVG, since a Space refuses binary files.
`teams.csv` plays the person who checks; its labels, like the messages, were written by a model.
"""

import csv
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from structgen.settings import load_settings
from structgen.ui.server import serve
from tests.ui import browsing
from tests.ui.browsing import ROWS, download, expect, on_show, press

HERE = Path(__file__).parent
ASSETS = HERE.parents[1] / "assets"
# Readers' machines have a font of these widths.
FONT = 'body, .gradio-container { --font: Arial, "Liberation Sans" !important; font-family: var(--font) !important; }'


def picture(page: Page, name: str, first: str, last: str = "", margin: int = 0) -> None:
    """Draw from the top left of one element to the bottom right of another, and print the text there."""
    page.mouse.move(0, 0)
    page.evaluate("scrollTo(0, 0)")
    page.wait_for_timeout(1_000)  # for transitions
    start, end = (page.locator(selector).first.bounding_box() for selector in (first, last or first))
    assert start and end, f"{name}: {first} or {last} is not on the page"
    x, y = start["x"] - margin, start["y"] - margin
    right = max(box["x"] + box["width"] for box in (start, end))
    area = {"x": x, "y": y, "width": right + margin - x, "height": end["y"] + end["height"] + margin - y}
    (HERE / f"{name}.svg").write_text(page.evaluate((HERE / "draw.js").read_text(), area), encoding="utf-8")
    print(f"{name}.svg:", " ".join(page.locator(last or first).first.inner_text().split())[:600], flush=True)


def upload(page: Page, *files: Path) -> None:
    with page.expect_file_chooser() as chooser:
        press(page, "Upload files")
    chooser.value.set_files(files)


def generate(page: Page, runs: int) -> None:
    press(page, "Generate")
    expect(page.locator(".stored summary")).to_have_text(f"Stored runs ({runs})")
    expect(page.locator("#results .summary[aria-busy=false]")).to_contain_text("valid")


def check_rows(page: Page, button: str, name: str = "") -> None:
    """Give each message its team until the view pauses."""
    with (ASSETS / "tickets.csv").open() as messages, (HERE / "teams.csv").open() as teams:
        right = {
            row["message"]: label["team"] for row, label in zip(*map(csv.DictReader, (messages, teams)), strict=True)
        }
    press(page, button)
    done = 0
    while on_show(page, done):
        if name and done == 2:
            picture(page, name, ".review")
        page.locator(".review .pills label", has_text=right[page.locator(".source > dl dd").inner_text()]).click()
        page.keyboard.press("Enter")
        done += 1


def learnt(page: Page) -> None:
    expect(page.locator(".review[aria-busy=false] .pause h3")).to_contain_text("Learnt from")
    print(page.locator(".pause h3").inner_text(), flush=True)
    press(page, "Back to the table")


def spreadsheet(page: Page) -> None:
    upload(page, ASSETS / "tickets.csv")
    expect(page.locator("#rows-note")).to_contain_text("160 rows")
    page.locator("#mode").get_by_label("Columns").check()
    press(page, "Start empty")
    page.keyboard.type("team")
    page.get_by_label("Type of column 1").select_option(label="one of")
    page.get_by_label("Choices of column 1").fill("billing, delivery, login, returns")
    page.locator("#prompt textarea").fill("Which team should handle this customer's message?\n\nMessage: {{message}}")
    expect(page.locator("#job :is(.error, .offer)")).to_have_count(0)
    picture(page, "describe", "#job", margin=8)

    generate(page, runs=1)
    picture(page, "run", "#results .main", margin=8)

    check_rows(page, "Check the least sure", "check")
    page.locator(".pause .learn").click()
    learnt(page)
    check_rows(page, "Check the least sure")
    learnt(page)

    page.get_by_label("Target, in percent").fill("80")
    check_rows(page, "Check a random sample")
    press(page, "Back to the table")
    picture(page, "statement", "#results .accuracy", margin=8)
    picture(page, "page", "#header", "#job", margin=14)

    press(page, r"\+ Add a column")
    page.keyboard.type("asks_a_question")
    page.get_by_label("Type of column 2").select_option(label="yes/no")
    expect(page.locator("#continuation-note")).to_contain_text("asks_a_question")
    press(page, "asks_a_question")
    expect(page.locator("#continuation-note")).to_contain_text("for team")
    picture(page, "continue", "#actions", margin=2)
    generate(page, runs=4)
    print(page.locator("#results .summary").inner_text(), download(page, "Download").name)


def documents(page: Page) -> None:
    press(page, "Receipts")
    expect(page.locator("#rows-note")).to_contain_text("3 rows")
    upload(page, *sorted((ASSETS / "receipts").iterdir()))
    expect(page.locator("#rows-note")).to_contain_text("4 rows")
    generate(page, runs=1)
    expect(page.locator(ROWS)).to_have_count(4)
    print(page.locator("#results .main table").inner_text())
    page.locator(ROWS, has_text="hotel.html").locator("td.lead").click()
    expect(page.locator(".review[aria-busy=false] form")).to_be_visible()
    picture(page, "evidence", ".review")


def main() -> None:
    browsing.TIMEOUT = 900_000  # A small machine needs minutes for a run.
    with tempfile.TemporaryDirectory() as home, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        with serve(replace(load_settings(), home=Path(home))) as url:
            for tutorial in (spreadsheet, documents):
                page = browser.new_page(viewport={"width": 1280, "height": 720})
                page.goto(url)
                expect(page.locator("#rows-note")).to_contain_text("6 rows")
                page.add_style_tag(content=FONT)
                tutorial(page)


if __name__ == "__main__":
    main()
