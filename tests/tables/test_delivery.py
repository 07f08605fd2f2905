"""What a delivered file shows: values as people write them, warnings, evidence, and nothing that was hidden."""

import csv
import datetime
import gc
import io
import json
import os
import sys
import tempfile
from pathlib import Path

import openpyxl
import pandas
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from structgen.errors import InputError, StorageError
from structgen.records import OutputField
from structgen.tables import FORMATS, Layout, as_table, check_output, flatten_records, open_table, write_records
from structgen.tables.csv_guard import guard, unguard
from structgen.tables.hidden import follow_rows, hidden_attrs, hidden_rows
from structgen.tables.write import input_files

PRICE = OutputField(("price",), "decimal", places=2, quote="text")
ITEMS = OutputField(("items",), "json", items=(PRICE,))


def record(output, cells=None, **more):
    state = {"row": 0, "sample": 0, "status": "valid", "error": None, "warnings": [], "raw": "", "confidence": {}}
    return state | {"input": cells or {}, "output": output} | more


def written(records, layout, kind, **options):
    write_records(records, file := io.BytesIO(), layout, format=kind, **options)
    return io.BytesIO(file.getvalue())


def csv_rows(records, layout):
    return list(csv.DictReader(io.TextIOWrapper(written(records, layout, "csv"), "utf-8", newline="")))


@pytest.mark.parametrize("kind", FORMATS)
def test_every_format_carries_warnings(tmp_path, kind):
    write_records([record({}, warnings=["One.", "Two."])], tmp_path / f"t.{kind}", Layout([], []))
    [row] = open_table(tmp_path / f"t.{kind}")
    assert row.get("_warnings") == "One. Two." or row["warnings"] == ["One.", "Two."]


def test_numbers_are_written_without_exponents_and_with_their_places():
    fields = [PRICE, ITEMS, OutputField(("dose",), "decimal"), OutputField(("share",), "number")]
    records = [record({"price": "19.9", "items": [{"price": "5"}], "dose": "2.5E-7", "share": 2.5e-7})]
    [row] = csv_rows(records, Layout([], fields))
    assert list(row.values())[:4] == ["19.90", '[{"price": "5.00"}]', "0.00000025", "0.00000025"]
    output = json.load(written(records, Layout([], fields), "jsonl"))["output"]
    assert (output["price"], output["dose"], records[0]["output"]["price"]) == ("19.90", "0.00000025", "19.9")


def test_a_workbook_has_one_format_for_a_column_of_decimals_and_shows_long_integers():
    fields = [OutputField(("price",), "decimal"), OutputField(("code",), "integer")]
    records = [record({"price": price, "code": 4006381333931}) for price in ("19.9", "5", "0.25")]
    sheet = openpyxl.load_workbook(written(records, Layout([], fields), "xlsx")).active
    assert [[cell.number_format for cell in row] for row in sheet["A2:B4"]] == [["0.00", "0"]] * 3


def test_a_duration_keeps_its_type():
    layout, records = Layout([], [OutputField(("term",), "text", format="duration")]), [record({"term": "P1Y35D"})]
    days = datetime.timedelta(days=400)
    assert layout.frame(records)["term"][0] == days
    assert openpyxl.load_workbook(written(records, layout, "xlsx")).active["A2"].value == days
    assert pq.read_table(written(records, layout, "parquet"))["term"].to_pylist() == [days]
    assert csv_rows(records, layout)[0]["term"] == "P400D"


@pytest.mark.parametrize("separator", ";\t")
@pytest.mark.parametrize("cell", ["x;=1+1;", 'x;"=1+1";', "x\t@SUM(1)\t", "x\n=1+1\n", "x; -1+1;", ["x;=1+1;"]])
def test_no_separator_makes_a_formula(cell, separator):
    text = written([record({}, {"a": "b", "c": cell})], Layout(["a", "c"], []), "csv").read().decode()
    pieces = [piece for line in text.splitlines() for piece in line.split(separator)]
    assert not [piece for piece in pieces if piece.lstrip('" ').startswith(("=", "+", "-", "@"))]


@pytest.mark.parametrize("text", ["Needs:\n- tea\n- jam", "1;-5; -0.5", "a=b; c-d", "me@example.com"])
def test_harmless_text_is_not_guarded(text):
    assert guard(text) == text


@given(st.text("';=- \"\n\t1a", max_size=9))
def test_the_guard_comes_off_again(text):
    assert unguard(guard(text)) == text


def test_a_csv_for_excel_has_a_mark_and_reads_back(tmp_path):
    write_records([record({}, {"é": "£"})], tmp_path / "t.csv", Layout(["é"], []), bom=True)
    assert (tmp_path / "t.csv").read_bytes().startswith("\ufeffé".encode())
    assert next(iter(open_table(tmp_path / "t.csv")))["é"] == "£"


def test_an_exploded_workbook_has_a_row_for_each_input_and_counts(tmp_path):
    records = [record({"price": "3", "items": [{"price": "1"}, {"price": "2"}]})]
    counts = ["kind", "=pub", 4, 3, 6, None]
    write_records(records, tmp_path / "t.xlsx", Layout([], [PRICE, ITEMS], explode="items"), counts=lambda: [counts])
    book = openpyxl.load_workbook(tmp_path / "t.xlsx")
    assert [[cell.value for cell in book[name]["A"][1:]] for name in ("Results", "By input")] == [[3, 3], [3]]
    assert [cell.value for cell in book["Counts"][2]] == counts and book["Counts"]["B2"].data_type == "s"
    assert open_table(tmp_path / "t.xlsx").notes == []


TEXT = "word " * 20 + "Tea 1.00\nJam 2.00\nTotal 3.00" + " word" * 20


def span(value, page):
    return {"column": "text", "start": TEXT.index(value), "end": TEXT.index(value) + len(value), "page": page}


RECEIPT = record(
    {"price": "3.00", "items": [{"price": "1.00"}, {"price": "2.00"}]},
    {"text": TEXT},
    evidence={"price": span("3.00", 2), "items.0.price": span("1.00", 1), "items.1.price": span("2.00", 2)},
)


def test_a_file_has_the_page_and_the_words_around_a_value():
    [row] = csv_rows([RECEIPT], Layout(["text"], [PRICE, ITEMS], records=[RECEIPT]))
    assert (row["_page.price"], row["_page.items"]) == ("2", "[1, 2]")
    assert row["_evidence.price"] == f"… {'word ' * 5}Tea 1.00 Jam 2.00 Total «3.00»{' word' * 9} …"
    assert "Tea «1.00»" in row["_evidence.items"] and "Jam «2.00»" in row["_evidence.items"]


def test_evidence_follows_its_item_and_a_corrected_value_has_none():
    output = {"price": "9.00", "items": [{"price": "2.00"}, {"price": "7.00"}]}
    corrected = RECEIPT | {"output": output, "model_output": RECEIPT["output"], "corrected": ["price", "items"]}
    first, second = csv_rows([corrected], Layout(["text"], [PRICE, ITEMS], explode="items", records=[corrected]))
    assert "Jam «2.00»" in first["_evidence.items.price"] and first["_page.items.price"] == "2"
    assert first["_evidence.price"] == first["_page.price"] == second["_evidence.items.price"] == ""


def test_there_is_no_column_for_evidence_that_no_row_has():
    unpaged = RECEIPT | {"evidence": {"price": span("3.00", None)}}
    assert Layout([], [PRICE, ITEMS], records=[unpaged]).header[-2:] == ["_confidence.items", "_evidence.price"]


@pytest.mark.parametrize("kind", FORMATS)
def test_a_result_as_input_loses_the_earlier_runs_status_and_checks(tmp_path, kind):
    checked = record({"price": "1"}, {"text": "a"}, checked=True, checked_fields=["price"], corrected=[])
    write_records([checked], tmp_path / f"t.{kind}", Layout(["text"], [PRICE], checked=True))
    table = flatten_records(open_table(tmp_path / f"t.{kind}"), ["text"])
    assert [*next(iter(table))] == table.columns == ["text", "price", "_confidence.price"]
    assert "_checked, _checked_fields" in table.notes[-1]
    assert "_error" in flatten_records(open_table(tmp_path / f"t.{kind}"), ["_error"]).columns


@pytest.fixture
def staff(tmp_path):
    """Rows, of which the second is hidden, and so are the columns `salary` and `bio`."""
    book = openpyxl.Workbook()
    for row in (["name", "salary", "bio"], ["Ann", 91234, "x"], [], ["Bob", 85678, "y" * 40_000], ["Cy", 70001, "z"]):
        book.active.append(row)
    book.active.column_dimensions.group("B", "C", hidden=True)
    book.active.row_dimensions[4].hidden = True
    book.save(tmp_path / "staff.xlsx")
    table = open_table(tmp_path / "staff.xlsx")
    table.types = json.loads(json.dumps(table.types))
    return table


def answered(table):
    records = [record({}, cells, row=row) for row, cells in enumerate(table)]
    return records, Layout(table.columns, [], table.types, read=["Name", "BIO"])


def test_what_was_hidden_stays_hidden_in_a_workbook(staff):
    records, layout = answered(staff)
    records[0]["input"]["bio"] = "y" * 40_000
    book = openpyxl.load_workbook(written(records, layout, "xlsx"))
    sheet, long = book["Results"], book["Long cells"]
    assert [(one.min, one.max) for one in sheet.column_dimensions.values() if one.hidden] == [(2, 3)]
    assert [sheet.cell(row, 1).value for row, one in sheet.row_dimensions.items() if one.hidden] == ["Bob"]
    assert sheet["B2"].value == 91234
    assert [long.row_dimensions[row].hidden for row in (2, 3, 4)] == [True] * 3


@pytest.mark.parametrize("kind", ["csv", "json", "jsonl", "parquet"])
def test_other_formats_leave_out_a_hidden_column_that_the_job_does_not_read(staff, tmp_path, kind):
    records, layout = answered(staff)
    [note] = write_records(records, tmp_path / f"t.{kind}", layout)
    text = str(list(open_table(tmp_path / f"t.{kind}")))
    assert "left out: salary." in note and "salary" not in text and "91234" not in text and "bio" in text
    assert list(layout.frame(records).columns[:3]) == ["name", "bio", "_status"]


def test_hidden_cells_are_followed_through_a_frame_and_a_split(staff):
    frame = pandas.DataFrame(list(staff))
    frame.attrs |= hidden_attrs(staff.types, staff)
    _, layout = answered(table := as_table(frame[frame["name"] != "Ann"].reset_index(drop=True)))
    assert (layout.private, hidden_rows(table.types)) == (["salary"], b"\1\0")
    assert hidden_rows(follow_rows(staff.types, [0, 1, 1, 2])) == b"\0\1\1\0"


def test_a_redirected_stream_is_an_input_like_any_other(tmp_path, monkeypatch):
    (path := tmp_path / "s.csv").write_text("name\nAnn")
    with path.open() as stdin, path.open("a") as stdout:
        monkeypatch.setattr(sys, "stdin", stdin)
        monkeypatch.setattr(sys, "stdout", stdout)
        check_output(tmp_path / "other.csv", ["-"])
        check_output("-", [tmp_path / "other.csv"])
        assert input_files(["-", tmp_path, tmp_path / "." / "s.csv"]) == input_files(["-"]) == [str(path)]
        with pytest.raises(InputError, match="also an input"):
            check_output(path, [Path("-")])
        with pytest.raises(InputError, match="redirected to an input"):
            check_output("-", [path])


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("kind", FORMATS)
def test_a_stream_to_a_full_disk_gives_one_clear_error(kind):
    class Full(io.RawIOBase):
        def writable(self):
            return True

        def write(self, data):
            raise OSError(28, "No space left on device")

    stream = io.BufferedWriter(Full(), 64)
    with pytest.raises(StorageError, match="No space left on device"):
        write_records([record({}, {"a": "b"})], stream, Layout(["a"], []), format=kind)
    assert stream.closed
    gc.collect()


@pytest.mark.parametrize("kind", FORMATS)
def test_an_export_needs_no_room_in_the_temporary_folder(tmp_path, kind, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    write_records([record({}, {"a": "b" * 30_000})] * 40, tmp_path / f"t.{kind}", Layout(["a"], []))
    assert [path.name for path in tmp_path.iterdir()] == [f"t.{kind}"]


def test_an_unwritable_folder_is_found_without_tempfile_which_would_retry_on_windows(tmp_path, monkeypatch):
    tries = []

    def refuse(name, *_):
        tries.append(name)
        raise PermissionError(13, "Access is denied")

    monkeypatch.setattr(os, "open", refuse)
    monkeypatch.delattr(tempfile, "TemporaryFile")
    with pytest.raises(InputError, match="Access is denied"):
        check_output(tmp_path / "t.csv")
    with pytest.raises(StorageError, match="Access is denied"):
        write_records([], tmp_path / "t.csv", Layout([], []))
    assert len(tries) == 2
