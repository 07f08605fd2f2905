"""What goes in comes back out, and a result can go back in."""

import datetime
import io
import json
from decimal import Decimal

import openpyxl
import pandas
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from structgen.errors import InputError
from structgen.records import OutputField
from structgen.tables import FORMATS, Layout, as_table, flatten_records, label_results, open_table, write_records

PARTS = (OutputField(("what",), "text"), OutputField(("count",), "integer"))
FIELDS = [OutputField(("shop",), "text"), OutputField(("items",), "json", items=PARTS)]
TEA, JAM, HAM = ({"what": what, "count": count} for what, count in [("tea", 1), ("jam", 2), ("ham", 3)])
DAY, MOMENT, TIME = datetime.date(2025, 4, 3), datetime.datetime(2025, 4, 3, 9, 30), datetime.time(14, 30)


def record(cells, output, row=0, **more):
    return {
        "row": row,
        "sample": 0,
        "input": cells,
        "status": "error" if output is None else "valid",
        "output": output,
        "confidence": dict.fromkeys(output or (), 0.5),
        "error": "Too long." if output is None else None,
        "warnings": [],
        "raw": "",
        **more,
    }


SURENESS = {"items": [{"what": 0.9, "count": 0.8}, {"what": 0.7, "count": 0.2}]}
RECORDS = [
    record({"shop": "+47 555"}, {"shop": "A", "items": [TEA, JAM]}, 0, item_confidence=SURENESS),
    record({"shop": "'@b"}, {"shop": "B", "items": []}, 1),
    record({"shop": "c"}, None, 2),
]


def corrected(items):
    model = RECORDS[0]["output"]
    return RECORDS[0] | {
        "output": model | {"items": items},
        "checked": True,
        "corrected": ["items"],
        "model_output": model,
    }


def answered(table, fields=()):
    return [record(cells, {}, row) for row, cells in enumerate(table)], Layout(table.columns, fields, table.types)


def test_a_row_for_each_item():
    layout = Layout(["shop"], FIELDS, explode="items")
    assert layout.header == [
        *("shop", "shop_generated", "items.what", "items.count", "_item", "_status", "_error", "_warnings"),
        *("_confidence.shop", "_confidence.items.what", "_confidence.items.count"),
    ]
    assert [row for one in RECORDS for row in layout.rows(one)] == [
        ["+47 555", "A", "tea", 1, 1, "valid", None, None, 0.5, 0.9, 0.8],
        ["+47 555", "A", "jam", 2, 2, "valid", None, None, 0.5, 0.7, 0.2],
        ["'@b", "B", None, None, None, "valid", None, None, 0.5, None, None],
        ["c", None, None, None, None, "error", "Too long.", None, None, None, None],
    ]
    with pytest.raises(InputError, match=r'"item" is not a list field.*Did you mean "items"'):
        Layout([], FIELDS, explode="item")


@pytest.mark.parametrize(
    ("items", "expected"),
    [
        ([TEA, JAM | {"count": 5}], [(None, 0.9), ("items.count", 0.7)]),
        ([HAM, TEA, JAM], [("items.what, items.count", None), (None, 0.9), (None, 0.7)]),
        ([JAM | {"count": 5}], [("items, items.count", 0.7)]),
        ([JAM, TEA], [(None, 0.7), (None, 0.9)]),
        ([], [("items", None)]),
    ],
)
def test_confidence_and_corrections_stay_with_their_item(items, expected):
    layout = Layout([], FIELDS, explode="items", checked=True)
    rows = [dict(zip(layout.header, row, strict=True)) for row in layout.rows(corrected(items))]
    assert [(row["_corrected"], row["_confidence.items.what"]) for row in rows] == expected
    assert all(row["_checked"] for row in rows)


def test_the_workbook_marks_cells_and_says_how_it_was_made(tmp_path):
    layout = Layout([], FIELDS, explode="items", checked=True)
    records = [RECORDS[0], corrected([TEA | {"what": "pie"}, JAM])]
    about = [("Prompt", "=1+1"), ("Model", "tiny")]
    write_records(records, tmp_path / "t.xlsx", layout, about, lambda one: [] if one.get("checked") else ["items"])
    book = openpyxl.load_workbook(tmp_path / "t.xlsx")
    fills = {cell.coordinate: cell.fill.fgColor.rgb for row in book["Results"] for cell in row if cell.fill.fill_type}
    legend = {cell.value: cell.fill.fgColor.rgb for cell in book["About"]["A"]}
    assert fills == {"C3": legend["Yellow cells"], "B4": legend["Green cells"]}
    assert list(book["About"].values)[:2] == about and book["About"]["B1"].data_type == "s"
    table = open_table(tmp_path / "t.xlsx")
    assert (table.columns, table.notes, len(list(table))) == (layout.header, [], 4)


@pytest.mark.parametrize("kind", FORMATS)
def test_a_result_is_the_next_runs_rows(tmp_path, kind):
    layout = Layout(["shop"], FIELDS)
    write_records(RECORDS, tmp_path / f"t.{kind}", layout)
    table = flatten_records(open_table(tmp_path / f"t.{kind}"), ["shop_generated"])
    assert table.columns == ["shop", "shop_generated", "items", "_confidence.shop", "_confidence.items"]
    assert [(row["shop"], row["shop_generated"] or None) for row in table] == [
        ("+47 555", "A"),
        ("'@b", "B"),
        ("c", None),
    ]


def test_a_prompt_written_for_whole_records_keeps_them():
    table = as_table(RECORDS)
    assert flatten_records(table, ["Output"]) is table


@pytest.mark.parametrize("explode", [None, "items"])
@pytest.mark.parametrize("kind", ["csv", "xlsx", "parquet"])
def test_a_flat_result_is_the_next_runs_examples(tmp_path, kind, explode):
    write_records(RECORDS, tmp_path / f"t.{kind}", Layout(["shop"], FIELDS, explode=explode, checked=True))
    rows = list(label_results(open_table(tmp_path / f"t.{kind}"), FIELDS))
    for row in rows:
        row["gold_items"] = json.loads(items) if isinstance(items := row["gold_items"], str) else items
    assert rows == [
        {"shop": "+47 555", "gold_shop": "A", "gold_items": [TEA, JAM], "_labelled": "shop, items"},
        {"shop": "'@b", "gold_shop": "B", "gold_items": [], "_labelled": "shop, items"},
    ]


def test_the_csv_guard_is_told_and_can_be_left_off():
    guarded, exact, layout = io.BytesIO(), io.BytesIO(), Layout(["shop"], [])
    [note] = write_records(RECORDS, guarded, layout, format="csv")
    assert note.startswith("2 cells have") and b"\n'+47 555," in guarded.getvalue()
    assert write_records(RECORDS, exact, layout, exact=True, format="csv") == []
    assert b"\n+47 555," in exact.getvalue()


def test_a_quote_in_a_csv_that_is_not_ours_stays(tmp_path):
    (tmp_path / "t.csv").write_text("phone\n'+47")
    assert list(open_table(tmp_path / "t.csv")) == [{"phone": "'+47"}]


def test_a_workbook_keeps_its_values_and_number_formats(tmp_path):
    cells = [
        *((0.15, "0%"), (150, "00000"), (1234.5, '#,##0.00 "kr"'), (0.1 + 0.2, "General")),
        *((datetime.datetime(2025, 4, 3), "dd/mm/yyyy"), (MOMENT, "d mmm h:mm"), (TIME, "h:mm")),
        (datetime.timedelta(hours=26, minutes=5), "[h]:mm"),
    ]
    book = openpyxl.Workbook()
    for place, (value, number_format) in enumerate(cells, 1):
        book.active.cell(1, place, f"c{place}")
        book.active.cell(2, place, value).number_format = number_format
        book.active.cell(3, place, "unknown")
    book.save(tmp_path / "in.xlsx")
    table = open_table(tmp_path / "in.xlsx")
    table.types = json.loads(json.dumps(table.types))
    records, layout = answered(table)
    write_records(records, tmp_path / "out.xlsx", layout)
    before, after = (
        [
            (cell.value, cell.number_format)
            for row in openpyxl.load_workbook(tmp_path / name).active["A:H"]
            for cell in row
        ]
        for name in ("in.xlsx", "out.xlsx")
    )
    assert after == before


def test_a_column_with_two_formats_gets_neither(tmp_path):
    book = openpyxl.Workbook()
    for row in (["a"], [0.5], [3]):
        book.active.append(row)
    book.active["A2"].number_format = "0%"
    book.save(tmp_path / "t.xlsx")
    assert open_table(tmp_path / "t.xlsx").types == {}


@pytest.mark.parametrize("way_in", ["arrow", "pandas", "parquet"])
def test_typed_columns_come_back_in_pandas_and_parquet(tmp_path, way_in):
    summer_and_winter = [MOMENT, datetime.datetime(2025, 1, 1)]
    arrow = pa.table(
        {
            "day": [DAY, None],
            "moment": [MOMENT, None],
            "zoned": pa.array(summer_and_winter, pa.timestamp("us", "Europe/Oslo")),
            "time": [TIME, None],
            "took": [datetime.timedelta(days=1, seconds=5), None],
            "price": pa.array([Decimal("1.50"), None], pa.decimal128(38, 2)),
            "text": ["2025-04-03", None],
        }
    )
    pq.write_table(arrow, tmp_path / "in.parquet")
    rows = {"arrow": arrow, "pandas": arrow.to_pandas(), "parquet": open_table(tmp_path / "in.parquet")}[way_in]
    records, layout = answered(as_table(rows))
    write_records(records, tmp_path / "out.parquet", layout)
    assert pq.read_table(tmp_path / "out.parquet", columns=arrow.column_names).equals(arrow)
    frame = layout.frame(records)
    assert list(frame.iloc[0, :7]) == list(arrow.to_pandas().iloc[0])
    assert (frame["moment"].dtype.kind, str(frame["zoned"].dt.tz)) == ("M", "Europe/Oslo")


def test_generated_dates_and_decimals_keep_their_types(tmp_path):
    output = {"date": "2025-04-03", "time": "14:30:00", "date-time": "2025-04-03T09:30:00"}
    fields = [OutputField((name,), "text", format=name) for name in output]
    fields += [OutputField(("price",), "decimal"), OutputField(("utc",), "text", format="date-time")]
    records = [record({}, output | {"price": "1.50", "utc": "2025-04-03T09:30:00Z"})]
    layout = Layout([], fields)
    expected = [DAY, TIME, MOMENT, Decimal("1.50"), MOMENT.replace(tzinfo=datetime.UTC)]
    assert list(layout.frame(records).iloc[0, :5]) == expected
    write_records(records, tmp_path / "t.parquet", layout)
    assert list(pq.read_table(tmp_path / "t.parquet").to_pylist()[0].values())[:5] == expected
    write_records(records, tmp_path / "t.xlsx", layout)
    row = openpyxl.load_workbook(tmp_path / "t.xlsx").active[2][:5]
    assert [cell.value for cell in row] == [datetime.datetime(2025, 4, 3), TIME, MOMENT, 1.5, "2025-04-03T09:30:00Z"]
    assert row[3].number_format == "0.00"


@pytest.mark.parametrize("name", [None, "id"])
def test_answers_land_on_the_right_rows_of_a_sorted_frame(name):
    frame = pandas.DataFrame({"shop": ["b", "c", "a"]}).rename_axis(name).sort_values("shop")
    table = as_table(frame)
    records = [record(cells, {"shop": cells["shop"].upper()}, row) for row, cells in enumerate(table)]
    frame["answer"] = Layout(table.columns, FIELDS[:1]).frame(records, table.index)["shop_generated"]
    assert list(frame["answer"]) == ["A", "B", "C"]
    assert list(Layout([], FIELDS, explode="items").frame(RECORDS, table.index).index) == [2, 2, 0, 1]


def test_a_long_cell_comes_back_whole(tmp_path):
    text = " ".join(map(str, range(9_000)))
    [note] = write_records([record({"text": text}, {})], tmp_path / "t.xlsx", Layout(["text"], []))
    assert "Long cells" in note
    assert [row["text"] for row in open_table(tmp_path / "t.xlsx")] == [text]


@pytest.mark.parametrize("kind", FORMATS)
def test_a_lone_surrogate_in_an_older_run_still_exports(kind):
    file, old = io.BytesIO(), record({"a\ud83d": "x\ud83d"}, {"shop": "\ud83d", "items": [{"\ud83d": "\ud83d"}]})
    write_records([old], file, Layout(["a\ud83d"], FIELDS), [("Prompt", "\ud83d")], format=kind)
    read = {"xlsx": pandas.read_excel, "parquet": pandas.read_parquet}.get(kind)
    assert "x\\ud83d" in (read(file).iloc[0, 0] if read else file.getvalue().decode())


def test_a_long_cell_comes_back_whole_from_a_sheet_that_was_sorted(tmp_path):
    texts = ["a" * 40_000, "b" * 40_000]
    write_records([record({"text": text}, {}) for text in texts], tmp_path / "t.xlsx", Layout(["text"], []))
    book = openpyxl.load_workbook(tmp_path / "t.xlsx")
    book.active["A2"], book.active["A3"] = book.active["A3"].value, book.active["A2"].value
    book.save(tmp_path / "t.xlsx")
    assert [row["text"] for row in open_table(tmp_path / "t.xlsx")] == texts[::-1]


def test_a_column_of_two_currencies_keeps_both(tmp_path):
    book = openpyxl.Workbook()
    for row in (["price"], [5], [7.5], [2]):
        book.active.append(row)
    book.active["A2"].number_format, book.active["A3"].number_format = '"$"0.00', "0.00 [$€-407]"
    book.save(tmp_path / "t.xlsx")
    table = open_table(tmp_path / "t.xlsx")
    assert [row["price"] for row in table] == ["$5.00", "7.50 €", 2] and "mixes $ and €" in table.notes[0]
