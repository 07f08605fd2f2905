"""What a person does on the page, for the tests in Chromium."""

import json
import re
from pathlib import Path

ROWS = "#results tbody tr[data-position]"
TIMEOUT = 90_000


def expect(locator):
    from playwright.sync_api import expect

    expect.set_options(timeout=TIMEOUT)
    return expect(locator)


def press(page, name):
    page.get_by_role("button", name=re.compile(f"^{name}( [▼↑↓])?$")).first.click()


def keys(page, *names):
    for name in names:
        page.keyboard.press(name)


def type_schema(page, text):
    page.locator("#source .cm-content").click()
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.insert_text(text)


def describe(page, rows, schema, prompt):
    page.locator("#rows textarea").fill(rows)
    type_schema(page, schema)
    page.locator("#prompt textarea").fill(prompt)


def generate(page, summary):
    press(page, "Generate")
    finished(page, summary)


def finished(page, summary):
    expect(page.locator("#results .summary[aria-busy=false]")).to_contain_text(summary)


def on_show(page, done):
    """Waits for the review view to move on after that many rows. Returns whether it shows another, or has paused."""
    expect(page.locator(".review[aria-busy=false] .tally")).to_have_text(re.compile(f"^{done} of "))
    return page.locator(".review form").is_visible()


def download(page, button):
    with page.expect_download() as started:
        press(page, button)
    return saved(started.value)


def saved(download):
    file = Path(download.path())
    return file.rename(file.with_name(download.suggested_filename))


def records(page):
    page.locator(".format").select_option("json")
    return json.loads(download(page, "Download").read_text())


def cell(page, line, field):
    """A generated cell, by its place among the generated columns."""
    return page.locator(ROWS).nth(line).locator("td.generated").nth(field)
