"""An .xls or .ods workbook as xlsx, so that one reader decides on sheets, headers, merged cells and formats."""

import datetime
import io
import re
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import xlrd
import xlsxwriter
from lxml import etree

from structgen.documents.document import LOCKED, Budget, Unreadable

_ROWS, _COLUMNS = 1 << 20, 1 << 14
_OFFICE, _TABLE, _TEXT = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("office", "table", "text")
)
_SHOWN_NUMBER = re.compile(r"([^\d]*)(\d(?:[\d.,'\s]*\d)?)([^\d]*)")
_DURATION = re.compile(r"(-?)P(?:(\d+)D)?T?(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?")

Cell = tuple[Any, str]  # a value and its number format


class _Writer:
    def __init__(self, book: Any, budget: Budget) -> None:
        self._book, self._budget = book, budget
        self._formats: dict[str, Any] = {}
        self.sheet: Any = None

    def add_sheet(self, name: str, hidden: bool) -> None:
        try:
            self.sheet = self._book.add_worksheet(re.sub(r"[\[\]:*?/\\]", " ", name)[:31].strip("'"))
        except xlsxwriter.exceptions.DuplicateWorksheetName:
            self.sheet = self._book.add_worksheet()
        if hidden:
            self.sheet.hide()
        elif sum(not sheet.hidden for sheet in self._book.worksheets()) == 1:
            self.sheet.activate()  # the active sheet cannot be hidden

    def add_row(self, row: int, cells: dict[int, Cell], hidden: bool) -> None:
        if row >= _ROWS or max(cells, default=0) >= _COLUMNS:
            raise Unreadable("has a sheet that is larger than Excel allows. Save it as CSV.")
        if row % 5_000 == 0:
            self._budget.restart_clock()
        if hidden:
            self.sheet.set_row(row, options={"hidden": True})
        for column, (value, number_format) in cells.items():
            if number_format not in self._formats:
                self._formats[number_format] = self._book.add_format({"num_format": number_format})
            self._budget.spend_unpacked(40 + len(value) if isinstance(value, str) else 40)
            write = self.sheet.write_string if isinstance(value, str) else self.sheet.write
            if write(row, column, value, self._formats[number_format]):
                raise Unreadable(f"has a cell in row {row + 1} that is longer than Excel allows. Save it as CSV.")

    def hide_columns(self, first: int, count: int) -> None:
        if first < _COLUMNS:
            self.sheet.set_column(first, min(first + count, _COLUMNS) - 1, options={"hidden": True})

    def merge(self, row: int, column: int, rows: int, columns: int) -> None:
        # `merge_range` would write to later rows, and rows have to be written in order.
        self.sheet.merge.append([row, column, row + rows - 1, column + columns - 1])


def to_xlsx(data: bytes, budget: Budget) -> bytes:
    saved = io.BytesIO()
    try:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            options = {"constant_memory": True, "tmpdir": folder, "remove_timezone": True, "nan_inf_to_errors": True}
            book = xlsxwriter.Workbook(saved, options | {"use_zip64": True})
            (_copy_ods if data.startswith(b"PK") else _copy_xls)(data, _Writer(book, budget), budget)
            budget.restart_clock()
            book.close()
    except (Unreadable, MemoryError):
        raise
    # A damaged workbook raises whatever its parser does.
    except Exception as error:
        if "encrypted" in str(error).lower() or "EncryptedPackage".encode("utf-16-le") in data:
            raise Unreadable(LOCKED) from None
        raise Unreadable(f"is damaged or is not a workbook ({error!s:.80}). Save it again as xlsx or CSV.") from None
    return saved.getvalue()


def _copy_xls(data: bytes, writer: _Writer, budget: Budget) -> None:
    book = xlrd.open_workbook(file_contents=data, formatting_info=True, ragged_rows=True, logfile=io.StringIO())
    for sheet in book.sheets():
        writer.add_sheet(sheet.name, bool(sheet.visibility))
        for column, settings in sheet.colinfo_map.items():
            if settings.hidden:
                writer.hide_columns(column, 1)
        for top, bottom, left, right in sheet.merged_cells:
            writer.merge(top, left, bottom - top, right - left)
        for row in range(sheet.nrows):
            cells = {column: _xls_cell(cell, book) for column, cell in enumerate(sheet.row(row)) if cell.value != ""}
            writer.add_row(row, cells, bool(row in sheet.rowinfo_map and sheet.rowinfo_map[row].hidden))


def _xls_cell(cell: Any, book: Any) -> Cell:
    found = book.format_map.get(book.xf_list[cell.xf_index].format_key)
    number_format = (found and found.format_str) or ("yyyy-mm-dd" if cell.ctype == xlrd.XL_CELL_DATE else "General")
    if cell.ctype == xlrd.XL_CELL_ERROR:
        return xlrd.error_text_from_code.get(cell.value, "#N/A"), "General"
    if cell.ctype == xlrd.XL_CELL_BOOLEAN:
        return bool(cell.value), "General"
    # Old Macs count days from 1904. A time or a duration is not counted from any day.
    if cell.ctype == xlrd.XL_CELL_DATE and book.datemode and cell.value >= 1 and "[h" not in number_format.lower():
        return cell.value + 1462, number_format
    return cell.value, number_format


def _copy_ods(data: bytes, writer: _Writer, budget: Budget) -> None:
    """The libraries that read .ods drop how a number is shown, and with it a postcode's zeros and a percent sign."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if b"encryption-data" in archive.read("META-INF/manifest.xml"):
            raise Unreadable(LOCKED)
        budget.spend_unpacked(archive.getinfo("content.xml").file_size)
        tags = [f"{_TABLE}table", f"{_TABLE}table-row", f"{_TABLE}table-column", "{*}table-properties"]
        events = etree.iterparse(archive.open("content.xml"), ("start", "end"), tag=tags, resolve_entities=False)
        hidden_styles: set[str] = set()
        row = column = 0
        for event, element in events:
            name = event, etree.QName(element).localname
            hidden = element.get(f"{_TABLE}visibility", "visible") != "visible"
            if name == ("end", "table-properties") and element.get(f"{_TABLE}display") == "false":
                hidden_styles.update(value for key, value in element.getparent().items() if key.endswith("}name"))
            elif name == ("start", "table"):
                writer.add_sheet(element.get(f"{_TABLE}name", ""), element.get(f"{_TABLE}style-name") in hidden_styles)
                row = column = 0
            elif name == ("end", "table-column"):
                if hidden:
                    writer.hide_columns(column, _count(element, "columns-repeated"))
                column += _count(element, "columns-repeated")
            elif name == ("end", "table-row"):
                cells = dict(islice(_ods_cells(element, row, writer), _COLUMNS + 1))
                for repeat in range(_count(element, "rows-repeated") if cells else 0):
                    writer.add_row(row + repeat, cells, hidden)
                row += _count(element, "rows-repeated")
                element.clear()
                while element.getprevious() is not None:
                    del element.getparent()[0]


def _count(element: Any, what: str) -> int:
    return int(element.get(f"{_TABLE}number-{what}", 1))


def _ods_cells(element: Any, row: int, writer: _Writer) -> Iterator[tuple[int, Cell]]:
    column = 0
    for cell in element:
        repeats, span = (
            _count(cell, "columns-repeated"),
            (_count(cell, "rows-spanned"), _count(cell, "columns-spanned")),
        )
        if span != (1, 1):
            writer.merge(row, column, *span)
        if cell.tag == f"{_TABLE}table-cell" and (content := _ods_cell(cell))[0] != "":
            yield from ((column + repeat, content) for repeat in range(repeats))
        column += repeats


def _ods_cell(cell: Any) -> Cell:
    kind, shown = cell.get(f"{_OFFICE}value-type"), "\n".join(map(_ods_text, cell.iterchildren(f"{_TEXT}p")))
    with suppress(ValueError, TypeError, OverflowError):
        if kind in ("float", "percentage", "currency") and not shown.startswith(("#", "Err:")):
            number = float(cell.get(f"{_OFFICE}value"))
            return number, _number_format(number, shown)
        if kind == "boolean":
            return cell.get(f"{_OFFICE}boolean-value") == "true", "General"
        if kind == "date":
            moment = datetime.datetime.fromisoformat(cell.get(f"{_OFFICE}date-value"))
            if moment.year < 1901:  # before Excel's calendar holds
                return cell.get(f"{_OFFICE}date-value"), "General"
            return moment, "yyyy-mm-dd hh:mm:ss" if ":" in shown else "yyyy-mm-dd"
        if kind == "time" and (found := _DURATION.fullmatch(cell.get(f"{_OFFICE}time-value"))):
            days, hours, minutes, seconds = (float(part or 0) for part in found.groups()[1:])
            days += ((seconds / 60 + minutes) / 60 + hours) / 24
            return -days if found[1] else days, "hh:mm:ss" if days < 1 and not found[1] else "[h]:mm:ss"
    return shown or cell.get(f"{_OFFICE}string-value", ""), "General"


def _ods_text(element: Any) -> str:
    blanks = {"s": " " * min(int(element.get(f"{_TEXT}c", 1)), 40_000), "tab": "\t", "line-break": "\n"}
    own = blanks.get(str(element.tag).rpartition("}")[2], element.text or "")
    return own + "".join(_ods_text(child) + (child.tail or "") for child in element)


def _number_format(number: float, shown: str) -> str:
    """Excel's format for what the cell shows, since a file stores both the number and that text."""
    if not (found := _SHOWN_NUMBER.fullmatch(shown.replace("-", "").replace("−", ""))):
        return "General"
    before, written, after = found.groups()
    digits, size = re.sub(r"\D", "", written), abs(number) * (100 if "%" in before + after else 1)
    if written == digits and len(digits) > 1 and digits[0] == "0" and not before + after:
        return "0" * len(digits)
    last = len(re.split(r"[.,]", written)[-1]) if re.search("[.,]", written) else 0
    # The last separator parts either thousands or decimals, and only the number's size tells which.
    decimals = min((0, last), key=lambda count: abs(float(digits) / 10**count - size))
    grouped = len(written) - len(digits) > bool(decimals)
    if not (before or after or grouped or (decimals and digits[-1] == "0")) and float(digits) / 10**decimals == size:
        return "General"
    before, after = (
        "%".join(part and f'"{part}"' for part in side.replace('"', "").split("%")) for side in (before, after)
    )
    section = before + ("#,##0" if grouped else "0") + ("." + "0" * decimals) * bool(decimals) + after
    # Accountants put a negative number in brackets, and only a second section goes without the minus.
    return f"{section};{section}" if number < 0 and "(" in shown else section
