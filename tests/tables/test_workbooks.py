import datetime

import pytest
import xlwt

from structgen.errors import InputError
from structgen.tables import list_sheets, open_table
from tests.support.documents import write_open_document

HEADER = ["town", "postcode", "share", "price", "day", "paid"]
ROWS = [
    {"town": "Malmö", "postcode": "00421", "share": 0.15, "price": 1234.5, "day": "2031-03-04", "paid": True},
    {"town": "Malmö", "postcode": "=1+1", "share": 3, "price": None, "day": None, "paid": None},
]


def write_xls(path):
    book = xlwt.Workbook()
    book.dates_1904 = True
    book.add_sheet("Notes").write(0, 0, "Read this first.")
    sheet = book.add_sheet("Orders")
    for column, name in enumerate(HEADER):
        sheet.write(0, column, name)
    sheet.write_merge(1, 2, 0, 0, "Malmö")
    cells = [(421, "00000"), (0.15, "0%"), (1234.5, '"€"#,##0.00'), (datetime.date(2031, 3, 4), "dd/mm/yyyy")]
    for column, (value, number_format) in enumerate([*cells, (True, "General")], 1):
        sheet.write(1, column, value, xlwt.easyxf(num_format_str=number_format))
    sheet.write(2, 1, "=1+1")
    sheet.write(2, 2, 3)
    book.save(path)


def write_ods(path):
    def cell(shown, kind="string", value=None, more=""):
        attribute = f"{kind}-value" if kind in ("date", "boolean") else "value"
        stored = f'office:{attribute}="{value}"' if value else ""
        return (
            f'<table:table-cell office:value-type="{kind}" {stored} {more}><text:p>{shown}</text:p></table:table-cell>'
        )

    def sheet(name, *rows):
        rest = '<table:table-cell table:number-columns-repeated="16000"/>'
        body = "".join(f"<table:table-row>{''.join(row)}{rest}</table:table-row>" for row in rows)
        body += f'<table:table-row table:number-rows-repeated="1048000">{rest}</table:table-row>'
        return f'<table:table table:name="{name}">{body}</table:table>'

    first = [cell("Malmö", more='table:number-rows-spanned="2"'), cell("00421", "float", 421)]
    first += [cell("15%", "percentage", 0.15), cell("€1.234,50", "currency", 1234.5)]
    first += [cell("04.03.31", "date", "2031-03-04"), cell("WAHR", "boolean", "true")]
    second = ["<table:covered-table-cell/>", cell("=1+1"), cell("3", "float", 3)]
    body = sheet("Notes", [cell("Read this first.")]) + sheet("Orders", map(cell, HEADER), first, second)
    write_open_document(path, "spreadsheet", body)


@pytest.mark.parametrize(("name", "write"), [("t.xls", write_xls), ("t.ods", write_ods)])
def test_other_workbooks_read_as_xlsx_does(tmp_path, name, write):
    write(tmp_path / name)
    table = open_table(tmp_path / name)
    assert (list(table), table.sheet) == (ROWS, "Orders")
    shown = next(table.input_rows()).shown
    assert (shown["share"], shown["price"]) == ("15%", "€1,234.50")
    assert list_sheets(tmp_path / name) == ["Notes", "Orders"]


def test_text_under_the_ending_xls_is_read_as_text(tmp_path):
    (tmp_path / "t.xls").write_text("town\tcount\nOslo\t3\n")
    assert list(open_table(tmp_path / "t.xls")) == [{"town": "Oslo", "count": "3"}]
    assert list_sheets(tmp_path / "t.xls") == []


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.xls", b"\xd0\xcf\x11\xe0", "t.xls is damaged"),
        ("t.ods", b"PK\x03\x04", "t.ods is damaged"),
        ("t.xlsx", b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le"), "t.xlsx is locked with a password"),
        ("t.xls", b"<html><table>", "web page"),
    ],
)
def test_a_workbook_that_cannot_be_read(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        open_table(tmp_path / name)
