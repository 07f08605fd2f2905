import datetime
import itertools
import re
import subprocess
import sys
import tracemalloc
import zipfile
from decimal import Decimal

import numpy
import openpyxl
import pandas
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from structgen.errors import InputError, LimitError
from structgen.settings import Limits
from structgen.tables import as_table, list_sheets, open_table, parse_pasted, read_table
from structgen.tables.number_format import show_number


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return book


def opened(book, folder, name="t.xlsx"):
    book.save(folder / name)
    return open_table(folder / name)


def test_xlsx_cells_become_plain_values(tmp_path):
    day, moment = datetime.date(2025, 4, 3), datetime.datetime(2025, 4, 3, 9, 30)
    book = workbook(Data=[list("abcdefgh"), [7, "007", -1.5, True, day, moment, None, "a_x000D_b"]])
    book.active["A2"].number_format = "000"
    [row] = opened(book, tmp_path)
    assert list(row.values()) == ["007", "007", -1.5, True, "2025-04-03", "2025-04-03T09:30:00", None, "a\rb"]


def test_xlsx_table_away_from_the_corner(tmp_path):
    rows = [[], ["Pupils"], [], [None, "Name ", "Age"], [None, "Luna", 17], [], [None, "Ron", None, "odd"]]
    assert list(opened(workbook(Data=rows), tmp_path)) == [
        {"Name": "Luna", "Age": 17, "column_4": None},
        {"Name": "Ron", "Age": None, "column_4": "odd"},
    ]


def test_the_sheet_with_the_table_is_chosen_and_named(tmp_path):
    other = [["a", "b"], [1, 2]]
    book = workbook(Empty=[], Intro=[["Read this."], ["Then that."]], Old=other, Pupils=[["name"], ["Luna"]], Z=other)
    book["Old"].sheet_state = "hidden"
    table = opened(book, tmp_path)
    assert list(table) == [{"name": "Luna"}]
    assert '"Pupils" was read, not "Intro", "Z"' in table.notes[0]


def test_a_formula_without_a_result_is_told(tmp_path):
    assert "formula in B2" in opened(workbook(Data=[["a", "b"], [1, "=A2+1"]]), tmp_path).notes[0]


def test_a_workbook_called_csv(tmp_path):
    assert list(opened(workbook(Data=[["a"], [1]]), tmp_path, "t.csv")) == [{"a": 1}]


def test_parquet_cells_become_plain_values(tmp_path):
    columns = {
        "count": [1, None],
        "share": pa.array([0.1, float("nan")], pa.float32()),
        "day": [datetime.date(2025, 4, 3), None],
        "price": [Decimal("1.50"), None],
        "parts": [[{"at": datetime.datetime(2025, 4, 3, 9)}], []],
        "__index_level_0__": [5, 9],
    }
    pq.write_table(pa.table(columns), tmp_path / "t.parquet")
    assert [list(row.values()) for row in open_table(tmp_path / "t.parquet")] == [
        [1, 0.1, "2025-04-03", "1.50", [{"at": "2025-04-03T09:00:00"}]],
        [None, None, None, None, []],
    ]
    assert read_table(tmp_path / "t.parquet")["count"].dtype == "Int64"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.xlsx", b"name\nLuna", "not an xlsx workbook"),
        ("t.xlsx", b"PK\x05\x06" + bytes(18), "not an xlsx workbook"),
        ("t.xlsx", b"", "is empty"),
        ("t.csv", b"\xd0\xcf\x11\xe0", "old Excel file"),
        ("t.parquet", b"PAR1 cut off", "not Parquet"),
        ("t.epub", b"PK\x03\x04", r"one of \.csv"),
        ("t.csv", None, "cannot be read"),
        ("", None, "has no documents"),
    ],
)
def test_files_that_cannot_be_read(tmp_path, name, content, message):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        open_table(tmp_path / name)


@pytest.mark.parametrize("kind", ["csv", "xlsx", "json", "parquet", "pasted", "frame", "iterator"])
def test_row_and_column_limits(tmp_path, kind):
    frame = pandas.DataFrame({"a": [1, 2, 3], "b": [4, 5, 6]})
    frame.to_csv(tmp_path / "t.csv", index=False)
    frame.to_excel(tmp_path / "t.xlsx", index=False, engine="openpyxl")
    frame.to_json(tmp_path / "t.json", orient="records")
    frame.to_parquet(tmp_path / "t.parquet")
    read = {
        "pasted": lambda limits: parse_pasted(frame.to_csv(sep="\t", index=False), limits),
        "frame": lambda limits: as_table(frame, limits),
        "iterator": lambda limits: list(as_table(iter(frame.to_dict("records")), limits)),
    }.get(kind, lambda limits: open_table(tmp_path / f"t.{kind}", limits))
    assert len(list(read(Limits(max_rows=3, max_columns=2)))) == 3
    with pytest.raises(LimitError, match=r"more than 2 rows.*STRUCTGEN_MAX_ROWS"):
        read(Limits(max_rows=2))
    with pytest.raises(LimitError, match="more than 1 columns"):
        read(Limits(max_columns=1))


def test_size_limits(tmp_path):
    (tmp_path / "t.csv").write_text("name\n" + "x" * 2**20)
    with pytest.raises(LimitError, match="more than 1 MB"):
        open_table(tmp_path / "t.csv", Limits(max_file_mb=1))
    with zipfile.ZipFile(tmp_path / "t.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(2**21))
    # One value repeated is stored once, so the size that the file declares is small.
    pq.write_table(pa.table({"a": ["x" * 5_000] * 1_000}), tmp_path / "t.parquet")
    for name in ("t.xlsx", "t.parquet"):
        with pytest.raises(LimitError, match="1 MB when unpacked"):
            open_table(tmp_path / name, Limits(max_unpacked_mb=1))


def test_a_large_file_streams_repeatably_and_outlives_its_path(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("n,text\n" + "".join(f"{n},{'x' * 2_000}\n" for n in range(12_000)))
    tracemalloc.start()
    try:
        table = open_table(path)
        path.unlink()
        count = sum(a["n"] == b["n"] == str(n) for n, (a, b) in enumerate(zip(table, table, strict=True)))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert count == 12_000
    assert peak < 12 << 20


def test_csv_to_jsonl_loads_no_heavy_library(tmp_path):
    (tmp_path / "t.csv").write_text("name\nLuna")
    script = f"""
import sys, structgen.recipe, structgen.quality.scoring
from structgen.tables import Layout, open_table, write_records
table = open_table({str(tmp_path / "t.csv")!r})
write_records(table, {str(tmp_path / "t.jsonl")!r}, Layout(table.columns, []))
assert not {{"pandas", "pyarrow", "openpyxl", "numpy", "xlsxwriter", "docx", "bs4", "pypdfium2"}} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_list_keeps_every_row():
    table = as_table(["Luna", "", {" Name": numpy.str_("Ron"), "age": numpy.int64(18)}])
    assert list(table) == list(table)
    assert list(table) == [{"name": "Luna", "age": None}, {"name": "", "age": None}, {"name": "Ron", "age": 18}]
    assert [type(value) for value in list(table)[2].values()] == [str, int]
    assert as_table(table) is table


def test_a_data_frame():
    frame = pandas.DataFrame(
        {
            "name": ["Luna", "Ron"],
            "age": pandas.array([17, None], "Int64"),
            0: [0.5, numpy.nan],
            "seen": pandas.to_datetime(["2025-04-03", None]),
            "marks": [numpy.array([1, 2]), None],
        }
    )
    assert list(as_table(frame.set_index("name"))) == [
        {"name": "Luna", "age": 17, "0": 0.5, "seen": "2025-04-03T00:00:00", "marks": [1, 2]},
        {"name": "Ron", "age": None, "0": None, "seen": None, "marks": None},
    ]
    assert as_table(frame[:0]).columns == ["name", "age", "0", "seen", "marks"]


def test_an_iterator_stays_lazy_and_one_shot():
    counter = itertools.count()
    table = as_table({"n": n} for n in counter)
    assert (table.columns, table.one_shot) == (["n"], True)
    assert list(itertools.islice(table, 2)) == [{"n": 0}, {"n": 1}]
    assert next(counter) == 2
    with pytest.raises(InputError, match="only once"):
        list(table)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("people.csv", "read_table"),
        ({"name": ["Luna"]}, "not a list"),
        (None, "not a list"),
        (["Luna", 7], "row 2 is 7"),
        ([{"a": 1, "A": 2}], "both called"),
        (pandas.DataFrame([[1, 2]], columns=["a", "a"]), "both called"),
    ],
)
def test_rows_of_the_wrong_shape(rows, message):
    with pytest.raises(InputError, match=message):
        as_table(rows)


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        (0.15, "0%", "15%"),
        (0.12345, "0.00%", "12.35%"),
        (0, "0%", "0%"),
        (2.5, "0", "3"),
        (-0.001, "0.00", "0.00"),
        (0.5, "#.##", ".5"),
        (1234567.891, "#,##0.00", "1,234,567.89"),
        (5, "#,##0", "5"),
        (1234567, '0.0,,"M"', "1.2M"),
        (-5, '"$"#,##0.00', "-$5.00"),
        (-5, r"#,##0.00_);[Red]\(#,##0.00\)", "(5.00)"),
        (0, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', "$-"),
        (19.9, r"#,##0.00\ [$€-407]", "19.90 €"),
        (21341234, r"00000\-0000", "02134-1234"),
        (2125550100, r"[<=9999999]###\-####;\(###\)\ ###\-####", "(212) 555-0100"),
        (7, 'General" kg"', "7 kg"),
        (0.1 + 0.2, "General", "0.3"),
        (0.25, "# ?/?", None),
        (1200, "0.00E+00", None),
        (5, ";;;", None),
    ],
)
def test_a_number_as_the_sheet_shows_it(value, number_format, shown):
    assert show_number(value, number_format) == shown


def test_the_prompt_gets_what_the_sheet_shows_and_the_cell_its_value(tmp_path):
    book = workbook(Data=[["item", "discount", "count"], ["tea", 0.15, 2]])
    book.active["B2"].number_format = "0%"
    [row] = opened(book, tmp_path).head(1).input_rows()
    assert (row.cells["discount"], row.shown) == (0.15, {"discount": "15%"})
    assert read_table(tmp_path / "t.xlsx")["discount"][0] == 0.15


def test_merged_and_hidden_cells(tmp_path):
    book = workbook(Data=[["country", "city"], ["Peru", "Lima"], [None, "Cusco"], [None, "Oslo"]])
    book.active.merge_cells("A2:A3")
    book.active.row_dimensions[2].hidden = True
    table = opened(book, tmp_path)
    assert [row["country"] for row in table] == ["Peru", "Peru", None]
    assert "hidden or filtered rows" in table.notes[0]


def test_a_header_of_two_rows(tmp_path):
    book = workbook(Data=[["City", "Price"], [None, "net", "gross"], ["Oslo", 4, 5]])
    book.active.merge_cells("A1:A2")
    book.active.merge_cells("B1:C1")
    table = opened(book, tmp_path)
    assert list(table) == [{"City": "Oslo", "Price net": 4, "Price gross": 5}]
    assert "rows 1 and 2 are read as one header" in table.notes[0]


def test_the_user_chooses_the_sheet_and_the_header_row(tmp_path):
    survey = [["Survey"], ["draft", None, "do not share"], ["City", "Country", "Size"], ["Oslo", "Norway", 3]]
    table, path = opened(workbook(Firms=[["Company"], ["Acme"]], Survey=survey), tmp_path), tmp_path / "t.xlsx"
    assert (list(table), table.sheet, table.header_row) == ([{"Company": "Acme"}], "Firms", 1)
    assert table.sheets == list_sheets(path) == ["Firms", "Survey"]
    assert "choose the header row" in open_table(path, sheet="survey").notes[0]
    assert list(open_table(path, sheet="Survey", header_row=3)) == [{"City": "Oslo", "Country": "Norway", "Size": 3}]
    assert list(open_table(path, header_row=0)) == [{"column_1": "Company"}, {"column_1": "Acme"}]
    for choice, message in [({"sheet": "Firm"}, 'Did you mean "Firms"'), ({"header_row": 9}, "row 9 is empty")]:
        with pytest.raises(InputError, match=message):
            open_table(path, **choice)


def test_styles_that_openpyxl_refuses_do_not_matter(tmp_path):
    book = workbook(Data=[["share"], [0.15]])
    book.active["A2"].number_format = "0%"
    book.save(tmp_path / "in.xlsx")
    with zipfile.ZipFile(tmp_path / "in.xlsx") as old, zipfile.ZipFile(tmp_path / "t.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(b"<fills.*</fills>", b"<fills><fill/></fills>", old.read(name)))
    assert [row.shown for row in open_table(tmp_path / "t.xlsx").input_rows()] == [{"share": "15%"}]


@pytest.mark.parametrize("nested", [False, True])
def test_a_repeated_parquet_cell_is_refused_before_it_is_unpacked(tmp_path, nested):
    column = pa.DictionaryArray.from_arrays([0] * 200, ["x" * 2_000_000])
    if nested:
        column = pa.ListArray.from_arrays([0, 200], pa.StructArray.from_arrays([column], ["text"]))
    pq.write_table(pa.table({"a": column}), tmp_path / "t.parquet", compression="zstd", store_schema=False)
    script = f"""
import pyarrow
from structgen.errors import LimitError
from structgen.settings import SPACE_LIMITS
from structgen.tables import open_table
try:
    open_table({str(tmp_path / "t.parquet")!r}, SPACE_LIMITS)
except LimitError:
    print(pyarrow.default_memory_pool().max_memory())
"""
    assert int(subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout) < 30 << 20


def test_any_table_that_offers_an_arrow_stream():
    class Frame:
        schema = None

        def __arrow_c_stream__(self, requested_schema=None):
            return pa.table({"name": pa.array(["Luna"], pa.string_view()), "age": [17]}).__arrow_c_stream__()

    assert list(as_table(Frame())) == [{"name": "Luna", "age": 17}]
    assert list(as_table(pandas.Series(["Luna"]))) == [{"name": "Luna"}]


def test_a_lone_surrogate_is_refused_with_its_place(tmp_path):
    (tmp_path / "t.jsonl").write_text('{"a": "\\ud83d\\ude00"}\n{"a": "x", "b": ["\\ud83d"]}')
    workbook(Data=[["a", "b"], ["_xD83D__xDE00_"], ["x", "_xD83D_"]]).save(tmp_path / "t.xlsx")
    for read, place in [
        (lambda: open_table(tmp_path / "t.jsonl"), 'row 2, column "b"'),
        (lambda: open_table(tmp_path / "t.xlsx"), 'row 3, column "b"'),
        (lambda: parse_pasted("a\tb\nx\t\ud83d"), 'line 2, column "b"'),
        (lambda: list(as_table(iter(["x", "\ud83d"]))), 'row 2, column "name"'),
        (lambda: as_table([{"\ud83d": 1}]), "row 1, column 1"),
    ]:
        with pytest.raises(InputError, match=rf"{place} holds \\ud83d"):
            read()
