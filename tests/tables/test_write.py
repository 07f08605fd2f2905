import csv
import json
import random
import resource
from decimal import Decimal

import openpyxl
import pyarrow.parquet as pq
import pytest

from structgen.errors import EngineError, InputError, StorageError
from structgen.records import OutputField
from structgen.tables import FORMATS, Layout, check_output, open_table, write_records, xlsx_write

KINDS = {"name": "text", "age": "integer", "mark": "number", "owed": "decimal", "here": "boolean", "pets": "json"}
OUTPUT = {"name": "Zoë", "age": -17, "mark": 0.1 + 0.2, "owed": "-1.50", "here": True, "pets": ["owl"]}
LAYOUT = Layout(["name"], [OutputField((name,), kind) for name, kind in KINDS.items()])


def record(row, output=None):
    valid = output is not None
    return {
        "row": 0,
        "sample": 0,
        "input": row,
        "status": "valid" if valid else "error",
        "output": output,
        "confidence": dict.fromkeys(output or (), 0.5),
        "error": None if valid else "Too long.",
        "warnings": [],
        "raw": "",
    }


RECORDS = [record({"name": "007"}, OUTPUT), record({"name": "Ron"})]


def column(path, values, name="x"):
    write_records([record({name: value}) for value in values], path, Layout([name], []))
    return path


def test_the_order_of_columns():
    layout = Layout(["Name", "text"], [OutputField(("name",), "text"), OutputField(("address", "city"), "text")])
    assert layout.header == [
        *("Name", "text", "name_generated", "address.city"),
        *("_status", "_error", "_warnings", "_confidence.name", "_confidence.address.city"),
    ]
    assert layout.field_columns == {"name": "name_generated", "address.city": "address.city"}
    row = record({"Name": "a", "text": "b"}, {"name": "c", "address": None})
    assert layout.flatten(row) == ["a", "b", "c", None, "valid", None, None, 0.5, None]


def test_our_own_columns_describe_the_latest_run():
    layout = Layout(["name", "_Status", "_checked", "_confidence.name"], [OutputField(("name",), "text")])
    assert layout.header == [
        *("name", "_Status_input", "_checked_input", "_confidence.name_input"),
        *("name_generated", "_status", "_error", "_warnings", "_confidence.name"),
    ]


def test_a_field_with_a_free_name_keeps_it():
    fields = [OutputField(("a",), "text"), OutputField(("a_generated",), "text")]
    assert Layout(["a"], fields).field_columns == {"a": "a_generated_2", "a_generated": "a_generated"}


def test_a_frame_keeps_types_across_gaps():
    frame = LAYOUT.frame(RECORDS)
    assert [str(frame[name].dtype) for name in ("age", "mark", "here")] == ["Int64", "float64", "boolean"]
    assert list(frame.iloc[0, :7]) == ["007", "Zoë", -17, 0.1 + 0.2, Decimal("-1.50"), True, ["owl"]]
    assert LAYOUT.frame([])["age"].dtype == "Int64"
    odd = LAYOUT.frame([record({"name": "\ud83d"}, OUTPUT | {"age": 10**30})])
    assert (odd["name"][0], odd["age"][0]) == ("\\ud83d", 10**30)


@pytest.mark.parametrize(
    ("kind", "values", "gap"),
    [
        ("csv", ["-17", "0.30000000000000004", "-1.50", "true", '["owl"]'], ""),
        ("xlsx", [-17, 0.1 + 0.2, -1.5, True, '["owl"]'], None),
        ("parquet", [-17, 0.1 + 0.2, "-1.50", True, ["owl"]], None),
    ],
)
def test_flat_files_keep_types(tmp_path, kind, values, gap):
    write_records(iter(RECORDS), tmp_path / f"t.{kind}", LAYOUT)
    table = open_table(tmp_path / f"t.{kind}")
    good, failed = (list(row.values()) for row in table)
    assert table.columns == LAYOUT.header
    assert json.dumps(good[:7]) == json.dumps(["007", "Zoë", *values])
    assert failed == ["Ron", *[gap] * 6, "error", "Too long.", *[gap] * 7]


def test_json_files_hold_the_records(tmp_path):
    records = [*RECORDS, record({"name": "=a\u2028b\ud83d"})]
    write_records(records, tmp_path / "t.jsonl", LAYOUT)
    write_records(records, tmp_path / "t.JSON", LAYOUT)
    assert list(map(json.loads, (tmp_path / "t.jsonl").read_text("utf-8").splitlines())) == records
    assert json.loads((tmp_path / "t.JSON").read_text("utf-8")) == records


def test_no_records(tmp_path):
    for kind in FORMATS:
        write_records([], tmp_path / f"t.{kind}", LAYOUT)
    assert json.loads((tmp_path / "t.json").read_text()) == []
    assert [cell.value for cell in openpyxl.load_workbook(tmp_path / "t.xlsx").active[1]] == LAYOUT.header
    types = list(map(str, pq.read_schema(tmp_path / "t.parquet").types))
    assert types[2:6] == ["int64", "double", "decimal128(38, 0)", "bool"]


FORMULAS = ["=1+1", "+A1", "-A1", "-1+1", "@SUM(A1)", " =1", "\t=1", "\r=1"]


def test_csv_has_no_formula(tmp_path):
    path = column(tmp_path / "t.csv", [*FORMULAS, -5, "-5", "-1.5e-3", "a=b"], "=x")
    with path.open(newline="") as file:
        cells = [row[0] for row in csv.reader(file)]
    assert cells == ["'=x", *(f"'{text}" for text in FORMULAS[:-2]), "'\t'=1", "'\r'=1", "-5", "-5", "-1.5e-3", "a=b"]


def test_xlsx_has_no_formula(tmp_path):
    texts = [*FORMULAS[:-1], "#N/A", "{=1}", "<r>x</r>", "http://example.com"]
    sheet = openpyxl.load_workbook(column(tmp_path / "t.xlsx", texts, "=x")).active
    assert [(cell.value, cell.data_type) for cell in sheet["A"]] == [(text, "s") for text in ["=x", *texts]]
    assert sheet["A2"].quotePrefix


def test_xlsx_loses_no_character_or_digit(tmp_path):
    texts = ["a\x00\x1b\r\nb", "_x0041_", " <&> ", "😀\uffff"]
    table = open_table(column(tmp_path / "t.xlsx", [*texts, 10**15 - 1, 10**15 + 1]))
    assert [row["x"] for row in table] == [*texts, 10**15 - 1, "1000000000000001"]


def test_xlsx_moves_a_long_cell_to_its_own_sheet(tmp_path):
    long = "😀" * 16_384
    book = openpyxl.load_workbook(column(tmp_path / "t.xlsx", ["x" * 32_767, long]))
    assert book["Results"]["A2"].value == "x" * 32_767
    assert book["Results"]["A3"].value.endswith('in the sheet "Long cells"]')
    parts = list(book["Long cells"].values)[1:]
    assert [part[:3] for part in parts] == [("Results", "A3", 1), ("Results", "A3", 2)]
    assert "".join(part[3] for part in parts) == long


def test_xlsx_continues_on_further_sheets(tmp_path, monkeypatch):
    monkeypatch.setattr(xlsx_write, "SHEET_ROWS", 3)
    book = openpyxl.load_workbook(column(tmp_path / "t.xlsx", range(6)))
    assert {sheet.title: [cell.value for cell in sheet["A"]] for sheet in book} == {
        "Results": ["x", 0, 1],
        "Results 2": ["x", 2, 3],
        "Results 3": ["x", 4, 5],
    }


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([None, 1], [None, 1]),
        ([1, 2.5], [1.0, 2.5]),
        ([10**30], [Decimal(10**30)]),
        ([10**40], [str(10**40)]),
        ([2**60 + 1, 0.5], [str(2**60 + 1), "0.5"]),
        ([1, "a", True], ["1", "a", "true"]),
        ([[], [{"a": 1}, {"a": None}]], [[], [{"a": 1}, {"a": None}]]),
        ([{"a": 1}, {"b": 2}], ['{"a": 1}', '{"b": 2}']),
        ([[1, "a"]], ['[1, "a"]']),
        ([{}], ["{}"]),
        (["\ud83d"], ["\\ud83d"]),
    ],
)
def test_parquet_takes_the_type_that_holds_every_value(tmp_path, values, expected):
    assert repr(pq.read_table(column(tmp_path / "t.parquet", values))["x"].to_pylist()) == repr(expected)


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("error", [EngineError, KeyboardInterrupt, ConnectionError])
def test_a_run_that_breaks_off_leaves_the_older_file(tmp_path, kind, error):
    path = tmp_path / f"t.{kind}"
    path.write_text("older")

    def records():
        yield from RECORDS
        assert list(tmp_path.iterdir()) == [path]
        raise error

    with pytest.raises(error):
        write_records(records(), path, LAYOUT)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "older"


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("count", [100, 1_000])
def test_a_full_disk_leaves_the_older_file(tmp_path, kind, count):
    path = tmp_path / f"t.{kind}"
    path.write_text("older")
    draw = random.Random(0)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        with pytest.raises(StorageError, match="cannot be written"):
            column(path, [draw.randbytes(1_000).hex() for _ in range(count)])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "older"


def test_replacing_keeps_a_link_and_the_permissions(tmp_path):
    target, link = tmp_path / "t.csv", tmp_path / "link.csv"
    target.touch(0o600)
    link.symlink_to(target)
    column(link, ["new"])
    assert link.is_symlink() and "new" in target.read_text()
    assert target.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("in.csv", "also an input"),
        ("link.csv", "also an input"),
        ("folder.csv/../in.csv", "also an input"),
        ("folder.csv", "not a file"),
        ("gone/out.csv", "does not exist"),
        ("out.xls", r"\.csv, \.xlsx"),
    ],
)
def test_outputs_refused_before_a_run(tmp_path, name, message):
    source = tmp_path / "in.csv"
    source.touch()
    (tmp_path / "link.csv").symlink_to(source)
    (tmp_path / "folder.csv").mkdir()
    check_output(tmp_path / "out.csv", [source])
    with pytest.raises(InputError, match=message):
        check_output(tmp_path / name, [source])
