"""The main way, in real Firefox."""

import openpyxl
import pytest

from tests.support.jobs import until
from tests.ui.firefox import ENTER, ESCAPE, firefox

pytestmark = pytest.mark.browser


def test_generate_correct_check_and_download_in_firefox(start, tmp_path):
    with firefox(tmp_path / "firefox") as page:
        page.send("Navigate", url=start())
        page.find("#rows-note", "6 rows")
        page.click("#generate")
        page.find(".summary", "6 of 6 valid")

        page.click("td.generated", "green", times=2)
        page.find(".cell-editor:has(textarea:focus)")
        page.type(f"hazel{ENTER}")
        page.find("td.corrected", "hazel")

        page.click(".accuracy .check-random")
        page.find(".review[aria-busy=false] .tally", "0 of")
        page.click(".review .confirm", times=2)
        page.find(".review[aria-busy=false] .tally", "1 of")
        page.type(ENTER)
        page.find(".review[aria-busy=false] .tally", "2 of")
        page.type(ESCAPE)

        page.click(".download")
        file = tmp_path / "firefox" / "results.xlsx"
        until(lambda: file.exists() and file.stat().st_size and not list(file.parent.glob("*.part")))
    header, *lines = openpyxl.load_workbook(file).worksheets[0].values
    assert [line[header.index("eye_color")] for line in lines] == ["hazel"] + ["green"] * 5
