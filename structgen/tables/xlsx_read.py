"""Reading an Excel workbook."""

import datetime
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import IO, Any

from structgen.errors import InputError, StructgenError, suggestion
from structgen.records import column_key
from structgen.tables.cells import plain
from structgen.tables.grid import Grid, Hidden, Line, from_grid
from structgen.tables.header import SAMPLE_ROWS, filled_cells, is_labels
from structgen.tables.table import Source, Table
from structgen.tables.xlsx_write import CUT, LONG_CELLS, LONG_CELLS_HEADER, OWN_SHEETS, SHEET_ROWS

_SHEET_COLUMNS = 16_384
_ESCAPE = re.compile("_x([0-9A-Fa-f]{4})_")
_NOTES = re.compile(r"(?i)notes?|read ?me|cover|about|info|instructions?|contents|legend")
_HEADING = re.compile(r"(\S+ ){0,2}\S*[^\s.:!]")
# openpyxl's streaming reader reports none of these three.
_UNCALCULATED = re.compile(rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f[^>]*>(?:[^<]*</f>)?(?:<v ?/>|<v></v>)?</c>')
_HIDDEN = re.compile(rb'<(?:\w+:)?(row|col)(?=[^<>]*\s(?:hidden="(?:1|true)|(?:width|ht)="0(?:\.0*)?)")(\s[^<>]*)>')
_NUMBERED = re.compile(rb'\s(r|min|max)="(\d{1,7})"')
_MERGED = re.compile(rb'mergeCell ref="([A-Z]+)(\d+):[A-Z]+(\d+)"')

Merges = dict[int, dict[int, int]]  # by first row and place, the last row of a merged cell


def read_xlsx(file: IO[bytes], source: Source, sheet_name: str | None, header_row: int | None) -> Table:
    with _open(file, source) as book:
        sheet = _choose_sheet(book, source) if sheet_name is None else _named_sheet(book, sheet_name, source)
        merges, hidden = _scan(sheet, source)
        grid = _restore_long_cells(_fill_merged(_grid(sheet), merges), book, sheet.title)
        table = from_grid(grid, source, header_row, hidden=hidden)
        table.sheets, table.sheet = [other.title for other in book.worksheets], sheet.title
        return table


def sheet_names(file: IO[bytes], source: Source) -> list[str]:
    with _open(file, source) as book:
        return [sheet.title for sheet in book.worksheets]


@contextmanager
def _open(file: IO[bytes], source: Source) -> Iterator[Any]:
    """As `load_workbook`, but without fonts, fills and properties, where openpyxl refuses much that Excel accepts."""
    from openpyxl.reader.excel import ExcelReader

    try:
        reader = ExcelReader(file, read_only=True, data_only=True, keep_links=False)
        with reader.archive as archive, warnings.catch_warnings():
            # zipfile never unpacks more than a member declares, so the declared sizes can be trusted.
            source.check_unpacked(sum(member.file_size for member in archive.infolist()))
            # openpyxl warns of each extension that it would lose in saving.
            warnings.filterwarnings("ignore", module="openpyxl")
            reader.read_manifest()
            reader.read_strings()
            reader.read_workbook()
            if "xl/styles.xml" in archive.namelist():
                _read_number_formats(archive.read("xl/styles.xml"), reader.wb)
            reader.read_worksheets()
            yield reader.wb
    except StructgenError:
        raise
    # A damaged workbook raises whatever its zip, XML or number parser does.
    except Exception as error:
        raise InputError(
            f"{source.name} is damaged or is not an xlsx workbook ({error!s:.80}). Save it again as xlsx or CSV."
        ) from None


def _read_number_formats(xml: bytes, book: Any) -> None:
    from openpyxl.styles.stylesheet import Stylesheet
    from openpyxl.xml.functions import fromstring

    root: Any = fromstring(xml)
    root[:] = root.findall("{*}numFmts") + root.findall("{*}cellXfs")
    for style in root.findall("{*}cellXfs/*"):
        del style[:]
    styles: Any = Stylesheet.from_tree(root)
    if styles.cell_styles:
        book._cell_styles, book._number_formats = styles.cell_styles, styles.number_formats
        book._date_formats, book._timedelta_formats = styles.date_formats, styles.timedelta_formats


def _named_sheet(book: Any, name: str, source: Source) -> Any:
    for sheet in book.worksheets:
        if column_key(sheet.title) == column_key(name):
            return sheet
    titles = [sheet.title for sheet in book.worksheets]
    listed = ", ".join(f'"{title}"' for title in titles)
    raise InputError(f'{source.name} has no sheet "{name!s:.60}", only {listed:.400}.{suggestion(str(name), titles)}')


def _choose_sheet(book: Any, source: Source) -> Any:
    """The first visible sheet with rows, passing over notes that precede a table."""
    visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"] or book.worksheets
    samples = {
        sheet: rows
        for sheet in visible
        if (rows := list(islice(filter(None, (filled_cells(line.cells) for line in _grid(sheet))), SAMPLE_ROWS)))
    }

    def rank(sheet: Any) -> tuple[bool, bool, bool]:
        rows = samples[sheet]
        is_list = _HEADING.fullmatch(rows[0][0]) and not any(row[0].endswith(".") for row in rows[1:2])
        is_table = max(map(len, rows)) > 1 or is_labels(rows[0]) or bool(is_list)
        return len(rows) > 1, not _NOTES.fullmatch(sheet.title.strip()), is_table

    chosen = max(samples, key=rank, default=visible[0])
    ours = OWN_SHEETS if samples and "_status" in samples[chosen][0] else ()
    if others := ", ".join(f'"{sheet.title}"' for sheet in samples if sheet is not chosen and sheet.title not in ours):
        source.notes.append(
            f'{source.name}: the sheet "{chosen.title}" was read, not {others}. You can choose another.'
        )
    return chosen


def _grid(sheet: Any) -> Grid:
    # Some programs record a wrong size for the sheet, and openpyxl would stop there.
    sheet.reset_dimensions()
    for number, row in enumerate(sheet.iter_rows(), 1):
        if number > SHEET_ROWS:
            raise ValueError(f"a sheet has more than {SHEET_ROWS:,} rows")
        cells, formatted = [], {}
        for place, cell in enumerate(row):
            value = cell.value
            if isinstance(value, str):
                value = _unescape(value) if "_x" in value else value
            elif value is not None and not isinstance(value, bool):
                number_format = cell.number_format
                value = value.date() if _is_day(value, number_format) else value
                formatted[place] = value, number_format
                # A postcode or an id kept as a number, and shown with its leading zeros.
                if type(value) is int and value >= 0 and re.fullmatch("00+", number_format):
                    value = str(value).zfill(len(number_format))
            cells.append(plain(value))
        while cells and cells[-1] is None:
            cells.pop()
        yield Line(number, cells, formatted)


def _is_day(value: Any, number_format: str) -> bool:
    """Excel has one type for a day and a moment, and only the format tells them apart."""
    return isinstance(value, datetime.datetime) and value.time() == datetime.time() and "h" not in number_format.lower()


def _unescape(text: str) -> str:
    """Excel spells some UTF-16 units as _xHHHH_, and an emoji may be two of them."""
    units = _ESCAPE.sub(lambda match: chr(int(match[1], 16)), text)
    return units.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")


def _scan(sheet: Any, source: Source) -> tuple[Merges, Hidden]:
    """Find the merged cells and the hidden ones, and note formulas without results."""
    from openpyxl.utils import column_index_from_string

    merges: Merges = defaultdict(dict)
    hidden_places, hidden_rows = bytearray(_SHEET_COLUMNS), bytearray(SHEET_ROWS + 1)
    uncalculated, tail = None, b""
    with sheet.parent._archive.open(sheet._worksheet_path) as xml:
        while block := xml.read(1 << 20):
            block, tail = tail + block, block[-4096:]
            if b"<f" in block:
                uncalculated = uncalculated or _UNCALCULATED.search(block)
            for tag, attributes in _HIDDEN.findall(block):
                at = {name: int(number) for name, number in _NUMBERED.findall(attributes)}
                if tag == b"row":
                    hidden_rows[at.get(b"r", 0)] = 1
                else:
                    span = slice(at[b"min"] - 1, at[b"max"])
                    hidden_places[span] = b"\1" * len(hidden_places[span])
            for letters, first, last in _MERGED.findall(block):
                merges[int(first)][column_index_from_string(letters.decode()) - 1] = int(last)
    if uncalculated:
        source.notes.append(
            f"{source.name}: the formula in {uncalculated[1].decode()} has no stored result, so it and others like it "
            "are read as empty. Open the file in a spreadsheet program and save it."
        )
    return merges, Hidden({place for place, is_hidden in enumerate(hidden_places) if is_hidden}, hidden_rows)


def _fill_merged(grid: Grid, merges: Merges) -> Grid:
    """A cell that is merged down several rows belongs to each of them."""
    spans: dict[int, tuple[int, Line]] = {}  # by place, the last row and the line that holds the value
    for line in grid:
        if spans and line.cells:
            spans = {place: span for place, span in spans.items() if span[0] >= line.number}
            cells, formatted = line.cells + [None] * (max(spans, default=0) + 1 - len(line.cells)), {**line.formatted}
            for place, (_, top) in spans.items():
                cells[place] = top.cells[place]
                if place in top.formatted:
                    formatted[place] = top.formatted[place]
            line = Line(line.number, cells, formatted)
        for place, last in merges.get(line.number, {}).items():
            if place < len(line.cells):
                spans[place] = last, line
        yield line


def _restore_long_cells(grid: Grid, book: Any, title: str) -> Grid:
    """In a workbook of our own, put back the text that was too long for its cell."""
    from openpyxl.utils import get_column_letter

    pieces: dict[tuple[str, str], list[str]] = defaultdict(list)
    lines = _grid(book[LONG_CELLS]) if LONG_CELLS in book.sheetnames else iter(())
    if next(lines, Line(0, [])).cells == LONG_CELLS_HEADER:
        for _, cells, _ in lines:
            if len(cells) == len(LONG_CELLS_HEADER):
                pieces[cells[0], cells[1]].append(cells[3])
    # The user may have sorted the sheet since, so a text is known by its start. Its place only tells two such apart.
    wholes: dict[str, dict[tuple[str, str], str]] = defaultdict(dict)
    for place, texts in pieces.items():
        wholes[texts[0] + CUT][place] = "".join(texts)
    for line in grid:
        for column, cell in enumerate(line.cells if wholes else ()):
            if found := wholes.get(cell):
                place = title, f"{get_column_letter(column + 1)}{line.number}"
                line.cells[column] = found.get(place) or (
                    next(iter(found.values())) if len(set(found.values())) == 1 else cell
                )
        yield line
