"""Writing an Excel workbook."""

import contextlib
import datetime
import io
import re
import tempfile
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from structgen.records import Record
from structgen.tables.cells import as_text, escape_surrogates
from structgen.tables.column_types import restore
from structgen.tables.layout import Layout
from structgen.tables.spelling import decimal_places
from structgen.tables.spool import Spool

SHEET_ROWS = 1_048_576
ABOUT = "About"
BY_INPUT = "By input"
COUNTS = "Counts"
LONG_CELLS = "Long cells"
CUT = f'… [cut; the whole text is in the sheet "{LONG_CELLS}"]'
OWN_SHEETS = (ABOUT, BY_INPUT, COUNTS, LONG_CELLS)
LONG_CELLS_HEADER = ["sheet", "cell", "part", "text"]

_COUNTS_HEADER = ["field", "value", "count", "low", "high", "note"]
_CELL_UNITS = 32_767  # in UTF-16
_PIECE_CHARS = 16_000
_DIGITS = 15  # Excel zeroes the rest
_NARROWEST = 19  # column, in characters
_MOST_PLACES = 30  # in a number format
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
CountRows = Callable[[], Iterable[Sequence[Any]]]
Doubtful = Callable[[Record], Iterable[str]]


def write_xlsx(
    records: Iterable[Record],
    file: IO[bytes],
    layout: Layout,
    about: About | None,
    doubtful: Doubtful | None,
    counts: CountRows | None,
    folder: Path | None,
) -> list[str]:
    """Working files go into `folder`, or else the system's temporary one."""
    layouts = {"Results": layout, BY_INPUT: layout.unexploded()}
    sheets = {title: (one, _Sheet(one.header, one.types, folder)) for title, one in layouts.items() if one}
    for record in records:
        doubts = list(doubtful(record)) if doubtful else []
        for one, sheet in sheets.values():
            for cells, marks in zip(one.rows(record), one.marks(record, doubts), strict=True):
                sheet.add(cells, marks, layout.is_hidden(record))
    counted = _Sheet(_COUNTS_HEADER, [{}] * len(_COUNTS_HEADER), folder)
    for line in counts() if counts else ():
        counted.add(escape_surrogates(list(line)))

    with (
        tempfile.TemporaryDirectory(prefix=".structgen-", dir=folder) as work,
        contextlib.closing(_Workbook(file, work, folder)) as book,
    ):
        for title, (_, sheet) in sheets.items():
            book.add_table(title, sheet)
        if counted.rows:
            book.add_table(COUNTS, counted)
        if lines := about() if callable(about) else about:
            book.add_about(lines)
        if book.long_cells.rows:
            book.add_table(LONG_CELLS, book.long_cells)
        book.save()
    return [f'Text too long for an Excel cell is in the sheet "{LONG_CELLS}".'] if book.long_cells.rows else []


class _Sheet:
    """Rows that wait in a spool, since a column's format depends on all of them.

    XlsxWriter's temporary files also have names, and a killed run would leave them behind.
    """

    def __init__(self, header: list[str], types: list[dict[str, str]], folder: Path | None) -> None:
        self.header, self.types, self.rows = header, types, Spool(folder)
        self._places = {place: 0 for place, kind in enumerate(types) if kind.get("type") == "decimal"}

    def add(self, cells: list[Any], marks: dict[int, str] | None = None, hidden: bool = False) -> None:
        self.rows.append([cells, marks or {}, hidden])
        for place, most in self._places.items():
            if isinstance(value := restore(cells[place], self.types[place]), Decimal) and _is_excel_number(value):
                self._places[place] = max(most, decimal_places(value))

    def formatted_types(self) -> list[dict[str, str]]:
        """Every decimal of a column shows as many places as the one with the most."""
        formats = {place: {"format": _fixed(places)} for place, places in self._places.items()}
        return [formats.get(place, {}) | kind for place, kind in enumerate(self.types)]


class _Output:
    """After a failed write XlsxWriter leaves its archive open, and that writes again when it is collected."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file

    def __getattr__(self, name: str) -> Any:
        return getattr(self.file, name)


class _Exact(float):
    """XlsxWriter formats a float with 16 digits, and some need 17."""

    def __format__(self, spec: str) -> str:
        return repr(self)


class _Workbook:
    def __init__(self, file: IO[bytes], work: str, folder: Path | None) -> None:
        import xlsxwriter

        self.long_cells = _Sheet(LONG_CELLS_HEADER, [{}] * len(LONG_CELLS_HEADER), folder)
        self._output = _Output(file)
        self._book = xlsxwriter.Workbook(self._output, {"constant_memory": True, "tmpdir": work, "use_zip64": True})
        self._styles: dict[tuple[Any, ...], Any] = {}
        self._marks: set[str] = set()

    def add_table(self, title: str, table: _Sheet) -> None:
        """Add a sheet, and as many more as the rows need."""
        header, types, rows = table.header, table.formatted_types(), iter(table.rows)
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
        from xlsxwriter.exceptions import FileCreateError

        try:
            self._book.close()
        except FileCreateError as error:
            raise error.args[0] from None

    def close(self) -> None:
        """After a failure, the archive and the sheets' temporary files are still open."""
        self._output.file = io.BytesIO()
        for sheet in self._book.worksheets():
            with contextlib.suppress(OSError):
                sheet.row_data_fh.close()

    def _add_sheet(self, title: str, header: list[str], types: list[dict[str, str]], rows: Iterable[list[Any]]) -> None:
        sheet = self._book.add_worksheet(title)
        sheet.freeze_panes(1, 0)
        for column, name in enumerate(header):
            sheet.set_column(
                column,
                column,
                min(max(len(name) + 2, len(types[column].get("format", "")) + 12, _NARROWEST), 44),
                None,
                {"hidden": "hidden" in types[column]},
            )
            self._write_text(sheet, 0, column, name, bold=True)
        for row, (cells, marks, hidden) in enumerate(rows, 1):
            if hidden:
                sheet.set_row(row, None, None, {"hidden": True})
            self._marks.update(marks.values())
            for column, cell in enumerate(cells):
                colour = _MARKS[marks[column]][0] if column in marks else None
                self._write(sheet, row, column, cell, types[column], colour, hidden)

    def _write(
        self, sheet: Any, row: int, column: int, cell: Any, kind: dict[str, str], colour: str | None, hidden: bool
    ) -> None:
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
            number_format = number_format or _without_exponent(value)
            number = value if isinstance(value, int) else _Exact(value)
            sheet.write_number(row, column, number, self._style(num_format=number_format, bg_color=colour))
        elif _is_excel_date(value):
            style = self._style(num_format=number_format or _DATE_FORMATS[type(value)], bg_color=colour)
            sheet.write_datetime(row, column, value, style)
        else:
            self._write_text(sheet, row, column, as_text(cell), hidden or "hidden" in kind, bg_color=colour)

    def _write_text(self, sheet: Any, row: int, column: int, text: str, hidden: bool = False, **style: Any) -> None:
        if len(text) > _PIECE_CHARS and len(text.encode("utf-16-le")) > 2 * _CELL_UNITS:
            from xlsxwriter.utility import xl_rowcol_to_cell

            for part, start in enumerate(range(0, len(text), _PIECE_CHARS), 1):
                piece = text[start : start + _PIECE_CHARS]
                self.long_cells.add([sheet.name, xl_rowcol_to_cell(row, column), part, piece], hidden=hidden)
            text = text[:_PIECE_CHARS] + CUT
        # The prefix keeps text from turning into a formula when its cell is edited.
        sheet.write_string(row, column, text, self._style(quote_prefix=text.startswith(("=", "+", "-", "@")), **style))

    def _style(self, **properties: Any) -> Any:
        key = tuple(item for item in properties.items() if item[1])
        if key and key not in self._styles:
            self._styles[key] = self._book.add_format(dict(key))
        return self._styles.get(key)


def _fixed(places: int) -> str:
    return "0." + "0" * places if places else "0"


def _without_exponent(value: float | Decimal) -> str | None:
    """A format for the numbers that Excel's General one would show as 1.23457E+12 or 2.5E-07."""
    size = abs(float(value))
    if not size or 1e-4 <= size < 1e11 or size >= 10**_DIGITS:
        return None
    places = decimal_places(Decimal(f"{value:.{_DIGITS}g}"))
    # What is too wide for its column would show as ####.
    return _fixed(places) if places + 2 < _NARROWEST else None


def _is_excel_number(value: Any) -> bool:
    if isinstance(value, Decimal):
        digits = "".join(map(str, value.as_tuple().digits)).rstrip("0")
        fits = len(digits) <= _DIGITS and value.adjusted() < _DIGITS and decimal_places(value) <= _MOST_PLACES
        return value.is_finite() and fits
    return abs(value) < 10**_DIGITS if isinstance(value, int) else isinstance(value, float) and abs(value) < 1e308


def _is_excel_date(value: Any) -> bool:
    """Excel has no time zones, no negative times and no days before 1900, and its calendar starts off by one day."""
    if isinstance(value, datetime.timedelta):
        return value.days >= 0
    if isinstance(value, datetime.date) and (value.year, value.month) < (1900, 3):
        return False
    return type(value) in _DATE_FORMATS and getattr(value, "tzinfo", None) is None
