"""Checking values against their evidence and their original, in real Chromium."""

import json

import pytest

from tests.support.documents import write_email, write_pdf, write_photo
from tests.ui.browsing import ROWS, expect, finished, generate, keys, records, type_schema

pytestmark = pytest.mark.browser

SCHEMA = """class Paper(BaseModel):
    total: Annotated[Decimal, Quote("text")]
    signed: Annotated[date, Quote("text")]
"""
FILLER = ["The parties agree to the terms that follow."] * 30


def paper(request):
    return json.dumps({"total": "12.50", "signed": "3 May 2021"})


def select(page, words):
    """Drags the mouse over these words of the row's text."""
    script = """(words) => {
        const walker = document.createTreeWalker(document.querySelector(".source dl"), NodeFilter.SHOW_TEXT);
        while (!walker.nextNode().data.includes(words));
        const [range, node] = [new Range(), walker.currentNode];
        range.setStart(node, node.data.indexOf(words));
        range.setEnd(node, node.data.indexOf(words) + words.length);
        return range.getBoundingClientRect().toJSON();
    }"""
    box = page.evaluate(script, words)
    page.mouse.move(box["left"] + 1, box["top"] + 8)
    page.mouse.down()
    page.mouse.move(box["right"] - 1, box["top"] + 8, steps=2)
    page.mouse.up()


def test_documents_are_checked_from_their_marks_beside_their_originals(visit, tmp_path):
    lines = ["Total 12.50", "Paid 1,200.75", "Signed 3 May 2021"]
    contract, receipt, mail, attached = (tmp_path / name for name in ("a.pdf", "b.png", "c.eml", "bill.pdf"))
    write_pdf(contract, [lines[:2] + FILLER, FILLER, FILLER + lines[2:]])
    write_photo(receipt, lines)
    write_pdf(attached, [lines])
    write_email(mail, "The bill is attached.", [attached])
    page = visit(reply=paper)
    page.locator("#rows-part input[type=file]").first.set_input_files([contract, receipt, mail])
    expect(page.locator("#rows-note")).to_contain_text("3 ")
    type_schema(page, SCHEMA)
    page.locator("#prompt textarea").fill("Read this: {{text}}")
    generate(page, "3 of 3 valid")

    mark, picture = page.locator("mark.current"), page.locator(".original img")
    page.locator(ROWS).first.locator("th").click()
    page.get_by_label("total", exact=True).focus()
    expect(mark).to_have_text("12.50")
    expect(picture).to_be_visible()
    pictures = {picture.get_attribute("src")}
    keys(page, "Tab")
    expect(mark).to_have_text("3 May 2021")
    expect(mark).to_be_in_viewport(ratio=1)
    expect(page.get_by_label("Page of the original")).to_have_value("3")
    for row in (1, 2, 3):
        expect(page.locator(".review[aria-busy=false] h2")).to_have_text(f"Row {row}")
        expect(mark).to_be_in_viewport(ratio=1)
        expect(picture).to_be_visible()
        pictures.add(picture.get_attribute("src"))
        if row == 2:
            page.get_by_label("total", exact=True).focus()
            select(page, "1,200.75")
            expect(page.get_by_role("button", name="Use “1,200.75” for total")).to_be_focused()
            keys(page, "Enter")
            expect(page.get_by_label("total", exact=True)).to_have_value("1200.75")
        keys(page, "Enter")
    finished(page, "3 checked")
    assert len(pictures) == 4
    assert [float(record["output"]["total"]) for record in records(page)] == [12.5, 1200.75, 12.5]
