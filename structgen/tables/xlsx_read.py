"""Reading an Excel workbook."""

import datetime
import re
import warnings
import zipfile
from itertools import islice
from typing import IO, Any

from structgen.errors import InputError, StructgenError
from structgen.tables.cells import plain
from structgen.tables.grid import Grid, from_grid
from structgen.tables.header import SAMPLE_ROWS, filled_cells, is_labels
from structgen.tables.table import Source, Table
from structgen.tables.xlsx_write import SHEET_ROWS

_ESCAPE = re.compile("_x([0-9A-Fa-f]{4})_")
_NOTES = re.compile(r"(?i)notes?|read ?me|cover|about|info|instructions?|contents|legend")
_UNCALCULATED = re.compile(rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f[^>]*>(?:[^<]*</f>)?(?:<v ?/>|<v></v>)?</c>')


def read_xlsx(file: IO[bytes], source: Source) -> Table:
    import openpyxl

    try:
        with zipfile.ZipFile(file) as archive, warnings.catch_warnings():
            # zipfile never unpacks more than a member declares, so the declared sizes can be trusted.
            source.check_unpacked(sum(member.file_size for member in archive.infolist()))
            # openpyxl warns of each style and extension that it would lose in saving.
            warnings.filterwarnings("ignore", module="openpyxl")
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
            sheet = _choose_sheet(book.worksheets, source)
            _note_uncalculated(archive.open(sheet._worksheet_path), source)
            return from_grid(_grid(sheet), source)
    except StructgenError:
        raise
    # A damaged workbook raises whatever its zip, XML or number parser does.
    except Exception as error:
        raise InputError(
            f"{source.name} is damaged or is not an xlsx workbook ({error!s:.80}). Save it again as xlsx or CSV."
        ) from None


def _choose_sheet(sheets: list[Any], source: Source) -> Any:
    """The first visible sheet with rows, passing over notes that precede a table."""
    visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"] or sheets
    samples = {
        sheet: rows
        for sheet in visible
        if (rows := list(islice(filter(None, (filled_cells(cells) for _, cells in _grid(sheet))), SAMPLE_ROWS)))
    }

    def rank(sheet: Any) -> tuple[bool, bool, bool]:
        rows = samples[sheet]
        return len(rows) > 1, not _NOTES.fullmatch(sheet.title.strip()), is_labels(rows[0]) or max(map(len, rows)) > 1

    chosen = max(samples, key=rank, default=visible[0])
    if len(samples) > 1:
        others = ", ".join(f'"{sheet.title}"' for sheet in samples if sheet is not chosen)
        source.notes.append(
            f'{source.name}: the sheet "{chosen.title}" was read, not {others}. To read another, save it on its own.'
        )
    return chosen


def _grid(sheet: Any) -> Grid:
    # Some programs record a wrong size for the sheet, and openpyxl would stop there.
    sheet.reset_dimensions()
    for number, row in enumerate(sheet.iter_rows(), 1):
        if number > SHEET_ROWS:
            raise ValueError(f"a sheet has more than {SHEET_ROWS:,} rows")
        cells = [_value(cell) for cell in row]
        while cells and cells[-1] is None:
            cells.pop()
        yield number, cells


def _value(cell: Any) -> Any:
    value = cell.value
    if isinstance(value, str):
        return _ESCAPE.sub(lambda match: chr(int(match[1], 16)), value) if "_x" in value else value
    # A postcode or an id kept as a number, and shown with its leading zeros.
    if type(value) is int and value >= 0 and re.fullmatch("00+", cell.number_format):
        return str(value).zfill(len(cell.number_format))
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return plain(value if "h" in cell.number_format.lower() else value.date())
    return plain(value)


def _note_uncalculated(xml: IO[bytes], source: Source) -> None:
    """A workbook that a script wrote has formulas without results, which openpyxl gives as empty cells."""
    with xml:
        tail = b""
        while chunk := xml.read(1 << 20):
            if b"<f" in chunk and (match := _UNCALCULATED.search(tail + chunk)):
                source.notes.append(
                    f"{source.name}: the formula in {match[1].decode()} has no stored result, so it and others like it "
                    "are read as empty. Open the file in a spreadsheet program and save it."
                )
                return
            tail = chunk[-4096:]
