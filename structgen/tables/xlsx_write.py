"""Writing an Excel workbook."""

import contextlib
import datetime
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import chain, islice
from typing import IO, Any

from structgen.records import Record
from structgen.tables.cells import as_text, escape_surrogates
from structgen.tables.column_types import restore
from structgen.tables.layout import Layout
from structgen.tables.spool import Spool

SHEET_ROWS = 1_048_576
ABOUT = "About"
LONG_CELLS = "Long cells"
LONG_CELLS_HEADER = ["sheet", "cell", "part", "text"]

_CELL_UNITS = 32_767  # in UTF-16
_PIECE_CHARS = 16_000
_DIGITS = 15  # Excel zeroes the rest
_DATE_FORMATS = {
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.date: "yyyy-mm-dd",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}
# For each mark, its colour and its line in the legend.
_MARKS = {
    "corrected": ("#C6E7CE", "Green cells", "Corrected by the person who checked the row."),
    "doubtful": ("#FFE8A3", "Yellow cells", "The model was unsure, and nobody has checked them."),
}

About = Sequence[tuple[str, str]] | Callable[[], Sequence[tuple[str, str]]]
Doubtful = Callable[[Record], Iterable[str]]


def write_xlsx(
    records: Iterable[Record], file: IO[bytes], layout: Layout, about: About | None, doubtful: Doubtful | None
) -> list[str]:
    from xlsxwriter.exceptions import FileCreateError

    # XlsxWriter's temporary files have names, and a killed run would leave them behind, so the rows wait in a spool.
    spool = Spool()
    for record in records:
        marks = layout.marks(record, doubtful(record) if doubtful else ())
        for row in zip(layout.rows(record), marks, strict=True):
            spool.append(list(row))
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(_Workbook(file, folder)) as book:
        book.add_table("Results", layout.header, layout.types, iter(spool))
        if lines := about() if callable(about) else about:
            book.add_about(lines)
        if book.long_cells:
            book.add_table(LONG_CELLS, LONG_CELLS_HEADER, [{}] * 4, ([cells, {}] for cells in book.long_cells))
        try:
            book.save()
        except FileCreateError as error:
            raise error.args[0] from None
    return [f'Text too long for an Excel cell is in the sheet "{LONG_CELLS}".'] if book.long_cells else []


class _Exact(float):
    """XlsxWriter formats a float with 16 digits, and some need 17."""

    def __format__(self, spec: str) -> str:
        return repr(self)


class _Workbook:
    def __init__(self, file: IO[bytes], folder: str) -> None:
        import xlsxwriter

        self.long_cells = Spool()
        self._book = xlsxwriter.Workbook(file, {"constant_memory": True, "tmpdir": folder, "use_zip64": True})
        self._styles: dict[tuple[Any, ...], Any] = {}
        self._marks: set[str] = set()

    def add_table(self, title: str, header: list[str], types: list[dict[str, str]], rows: Iterator[list[Any]]) -> None:
        """Add a sheet, and as many more as the rows need. A row is its cells and their marks."""
        self._add_sheet(title, header, types, islice(rows, SHEET_ROWS - 1))
        for number, first in enumerate(rows, 2):
            self._add_sheet(f"{title} {number}", header, types, chain([first], islice(rows, SHEET_ROWS - 2)))

    def add_about(self, lines: Sequence[tuple[str, str]]) -> None:
        sheet = self._book.add_worksheet(ABOUT)
        sheet.set_column(0, 0, 24)
        sheet.set_column(1, 1, 110)
        legend = [entry for mark, entry in _MARKS.items() if mark in self._marks]
        for row, (colour, label, text) in enumerate([*((None, *line) for line in lines), *legend]):
            self._write_text(sheet, row, 0, escape_surrogates(label), bold=True, valign="top", bg_color=colour)
            self._write_text(sheet, row, 1, escape_surrogates(as_text(text)), text_wrap=True, valign="top")

    def save(self) -> None:
        self._book.close()

    def close(self) -> None:
        """After a failure, the sheets' temporary files are still open."""
        for sheet in self._book.worksheets():
            with contextlib.suppress(OSError):
                sheet.row_data_fh.close()

    def _add_sheet(self, title: str, header: list[str], types: list[dict[str, str]], rows: Iterable[list[Any]]) -> None:
        sheet = self._book.add_worksheet(title)
        sheet.freeze_panes(1, 0)
        for column, name in enumerate(header):
            sheet.set_column(column, column, min(max(len(name) + 2, 19), 40))
            self._write_text(sheet, 0, column, name, bold=True)
        for row, (cells, marks) in enumerate(rows, 1):
            self._marks.update(marks.values())
            for column, cell in enumerate(cells):
                colour = _MARKS[marks[column]][0] if column in marks else None
                self._write(sheet, row, column, cell, types[column], colour)

    def _write(self, sheet: Any, row: int, column: int, cell: Any, kind: dict[str, str], colour: str | None) -> None:
        value, number_format = restore(cell, kind), kind.get("format")
        # A postcode that was read as text, with the leading zeros that its format shows.
        if number_format and isinstance(value, str) and re.fullmatch("00+", number_format):
            is_padded = re.fullmatch("[0-9]{1,15}", value) and str(int(value)).zfill(len(number_format)) == value
            value = int(value) if is_padded else value
        if value is None:
            sheet.write_blank(row, column, None, self._style(bg_color=colour))
        elif isinstance(value, bool):
            sheet.write_boolean(row, column, value, self._style(bg_color=colour))
        elif _is_excel_number(value):
            if isinstance(value, Decimal) and (places := -int(value.as_tuple().exponent)) > 0:
                number_format = number_format or "0." + "0" * min(places, 30)
            number = value if isinstance(value, int) else _Exact(value)
            sheet.write_number(row, column, number, self._style(num_format=number_format, bg_color=colour))
        elif _is_excel_date(value):
            style = self._style(num_format=number_format or _DATE_FORMATS[type(value)], bg_color=colour)
            sheet.write_datetime(row, column, value, style)
        else:
            self._write_text(sheet, row, column, as_text(cell), bg_color=colour)

    def _write_text(self, sheet: Any, row: int, column: int, text: str, **style: Any) -> None:
        if len(text) > _PIECE_CHARS and len(text.encode("utf-16-le")) > 2 * _CELL_UNITS:
            from xlsxwriter.utility import xl_rowcol_to_cell

            for part, start in enumerate(range(0, len(text), _PIECE_CHARS), 1):
                piece = text[start : start + _PIECE_CHARS]
                self.long_cells.append([sheet.name, xl_rowcol_to_cell(row, column), part, piece])
            text = f'{text[:_PIECE_CHARS]}… [cut; the whole text is in the sheet "{LONG_CELLS}"]'
        # The prefix keeps text from turning into a formula when its cell is edited.
        sheet.write_string(row, column, text, self._style(quote_prefix=text.startswith(("=", "+", "-", "@")), **style))

    def _style(self, **properties: Any) -> Any:
        key = tuple(item for item in properties.items() if item[1])
        if key and key not in self._styles:
            self._styles[key] = self._book.add_format(dict(key))
        return self._styles.get(key)


def _is_excel_number(value: Any) -> bool:
    if isinstance(value, Decimal):
        return value.is_finite() and len(value.as_tuple().digits) <= _DIGITS and abs(value.adjusted()) < 300
    return abs(value) < 10**_DIGITS if isinstance(value, int) else isinstance(value, float) and abs(value) < 1e308


def _is_excel_date(value: Any) -> bool:
    """Excel has no time zones, no negative times and no days before 1900, and its calendar starts off by one day."""
    if isinstance(value, datetime.timedelta):
        return value.days >= 0
    if isinstance(value, datetime.date) and (value.year, value.month) < (1900, 3):
        return False
    return type(value) in _DATE_FORMATS and getattr(value, "tzinfo", None) is None
