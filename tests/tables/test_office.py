"""A real spreadsheet opens our files, shows the values that we meant, and runs nothing."""

import csv
import subprocess

import openpyxl
import pytest

from structgen.records import OutputField
from structgen.tables import Layout, write_records

pytestmark = pytest.mark.office

FIELDS = [
    OutputField(("price",), "decimal", places=2),
    OutputField(("dose",), "decimal"),
    OutputField(("share",), "number"),
    OutputField(("code",), "integer"),
    OutputField(("day",), "text", format="date"),
    OutputField(("term",), "text", format="duration"),
]
OUTPUT = {"price": "19.9", "dose": "2.5E-7", "share": 2.5e-7, "code": 4006381333931, "day": "2025-04-03"}
SHOWN = ["19.90", "0.00000025", "0.00000025", "4006381333931", "2025-04-03"]
TEXTS = ["£3 café", "=1+1", "+1+1", "-1+1", "@SUM(1)", "x;=1+1;", 'x;"=1+1";', "x\t=1+1\t", "x\n=1+1\n"]
RECORDS = [
    {
        "row": row,
        "input": {"id": row, "text": text},
        "status": "valid",
        "output": OUTPUT | {"term": "P1Y35D"},
        "confidence": {},
        "error": None,
        "warnings": ["Look again."],
    }
    for row, text in enumerate(TEXTS)
]
LAYOUT = Layout(["id", "text"], FIELDS)


@pytest.fixture(scope="module")
def convert(tmp_path_factory):
    profile = tmp_path_factory.mktemp("profile")

    def convert(paths, to, *options):
        folder = tmp_path_factory.mktemp("converted")
        command = ["soffice", f"-env:UserInstallation={profile.as_uri()}", "--headless", *options]
        subprocess.run([*command, "--convert-to", to, "--outdir", folder, *paths], check=True, timeout=300)
        return [folder / f"{path.stem}.{to.partition(':')[0]}" for path in paths]

    return convert


def formulas(path):
    return [cell.value for row in openpyxl.load_workbook(path).active for cell in row if cell.data_type == "f"]


def test_a_workbook_shows_the_same_values(tmp_path, convert):
    write_records(RECORDS, tmp_path / "t.xlsx", LAYOUT)
    # The filter writes UTF-8, with each cell as the sheet shows it.
    [shown] = convert([tmp_path / "t.xlsx"], "csv:Text - txt - csv (StarCalc):44,34,76,1,,1033,false,true,true")
    with shown.open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == LAYOUT.header
    assert [row[1:11] for row in rows] == [[text, *SHOWN, "9600:00:00", "valid", "", "Look again."] for text in TEXTS]


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_a_csv_has_no_formula_whatever_the_separator(tmp_path, convert, separator):
    write_records(RECORDS, tmp_path / "guarded.csv", LAYOUT, bom=True)
    write_records(RECORDS, tmp_path / "exact.csv", LAYOUT, exact=True)
    paths = [tmp_path / "guarded.csv", tmp_path / "exact.csv"]
    guarded, exact = convert(paths, "xlsx", f"--infilter=CSV:{ord(separator)},34,76,1,,1033")
    assert "=1+1" in formulas(exact)
    assert formulas(guarded) == []
    if separator == ",":
        header, first, *_ = openpyxl.load_workbook(guarded).active.values
        assert list(header) == LAYOUT.header
        assert first[1:6] == ("£3 café", 19.9, 2.5e-7, 2.5e-7, 4006381333931)
