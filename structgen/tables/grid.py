"""From rows of cells, as CSV and xlsx have them, to a table."""

import re
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from itertools import chain, dropwhile, islice, zip_longest
from typing import Any, NamedTuple

from structgen.errors import InputError
from structgen.records import InputRow, Row, column_key
from structgen.tables.cells import as_text, is_blank
from structgen.tables.column_types import ColumnTypes
from structgen.tables.csv_guard import unguard
from structgen.tables.header import SAMPLE_ROWS, clean_name, filled_cells, find_header, is_numeric, unused_name
from structgen.tables.hidden import with_hidden
from structgen.tables.number_format import show_number, unit_of
from structgen.tables.spool import Spool
from structgen.tables.table import Source, Table

_TOTAL = re.compile(r"(?i)((grand |sub)?totals?|sum|summe|gesamt|totale?|totaal|合计|合計|итого):?")
_UNIT = re.compile(r"\(.{1,12}\)|\[.{1,12}\]|[-–%$€£]|°[CF]|[kcm]?[gm]|m?[sl]|USD|EUR|GBP|years|units?")
_FOOTER = re.compile(r"[^\W\d]+( \w+)?: |[*©]|(?i:end of )")


class Line(NamedTuple):
    number: int  # in the file, from 1
    cells: list[Any]
    formatted: Mapping[int, tuple[Any, str]] = {}  # by place, a workbook's numbers and dates with their formats


class Hidden(NamedTuple):
    places: Container[int] = ()
    rows: bytes | bytearray = b""  # by a line's number, 1 if it is hidden


Grid = Iterator[Line]


def from_grid(
    grid: Grid, source: Source, header_row: int | None, separator: str | None = None, hidden: Hidden | None = None
) -> Table:
    """`separator` is that of a text file, where an empty cell is "" and a cell beyond the header is a fault."""
    unit = "line" if separator else "row"
    header, below = _split_header(grid, header_row, unit, source)
    guarded = separator is not None and {"_status", "_error"} <= set(header.cells)  # a CSV of our own
    names = [clean_name(as_text(unguard(cell) if guarded else cell)) for cell in header.cells]
    source.check_text(names, [], unit, header.number)
    used = {place for place, name in enumerate(names) if name}
    source.check_columns(len(used))

    spool, types = Spool(), ColumnTypes()
    unnamed = set(range(len(names))) - used
    first = last = None
    hidden_rows = bytearray()
    units: dict[int, set[str]] = defaultdict(set)
    for line in below:
        number, cells, formatted = line
        if _is_empty(cells):
            continue
        if unnamed or len(cells) > len(names):
            found = {place for place in chain(unnamed, range(len(names), len(cells))) if _has(cells, place)}
            if separator and names and found and max(found) >= len(names):
                raise InputError(
                    f"{source.name}, line {number} has {max(found) + 1} cells, but the header has {len(names)}. "
                    f"Put double quotes around a cell that holds {separator!r}, add the missing column name, "
                    "or choose another header row."
                )
            used |= found
            unnamed -= found
            source.check_columns(len(used))
        source.check_text(cells, names, unit, number)
        shown = {}
        for place, (value, number_format) in formatted.items():
            types.add(place, value, None if number_format == "General" else number_format)
            if (text := show_number(value, number_format)) and text != as_text(cells[place]):
                shown[place] = text
                units[place].add(unit_of(number_format))
        spool.append([list(map(unguard, cells)) if guarded else cells, shown])
        if hidden and hidden.rows:
            hidden_rows.append(hidden.rows[number])
        source.check_rows(len(spool))
        source.check_unpacked(spool.size)
        first, last = first or line, line
    if first and last and first is not last:
        _note_odd_rows(first, last, unit, source)
    columns = _name_columns(names, sorted(used), source)
    hidden_columns = [name for place, name in columns.items() if hidden and place in hidden.places]
    _note_hidden(hidden_columns, hidden_rows.count(1), source)
    # An output has one format for a column, and would lose which amounts are in $ and which in €.
    as_shown = [place for place, found in units.items() if len(found - {""}) > 1]
    for place in as_shown:
        mixed = " and ".join(sorted(units[place] - {""}))
        source.notes.append(
            f'{source.name}: "{columns[place]:.60}" mixes {mixed:.60}, so it is read as the text shown.'
        )
    empty = "" if separator else None
    table = Table(list(columns.values()), lambda: _rows(spool, columns, empty, as_shown), source.notes)
    table.types, table.header_row = with_hidden(types.by_name(columns), hidden_columns, hidden_rows), header.number
    return table


def first_rows(grid: Grid) -> Grid:
    """Enough rows to find the header in, from the first filled one."""
    return islice(dropwhile(lambda line: _is_empty(line.cells), grid), SAMPLE_ROWS)


def check_header_row(header_row: object) -> None:
    if header_row is not None and (type(header_row) is not int or header_row < 0):
        raise InputError(f"The header row is {header_row!r:.40}. Give its number, from 1, or 0 if there is no header.")


def require_rows(table: Table, source: Source) -> Table:
    if not table.columns:
        raise InputError(f"{source.name} is empty. Check that it is the right file and that it was saved in full.")
    if next(iter(table), None) is None:
        header = ", ".join(table.columns)
        raise InputError(f"{source.name} has a header ({header:.80}) and no rows. Put column names first, rows below.")
    return table


def _split_header(grid: Grid, header_row: int | None, unit: str, source: Source) -> tuple[Line, Grid]:
    """The header, and the lines below it."""
    if header_row:
        header = next((line for line in grid if line.number >= header_row), None)
        if header is None or header.number > header_row or _is_empty(header.cells):
            raise InputError(f"{source.name}, {unit} {header_row} is empty. Choose the {unit} with the column names.")
        return header, grid
    sample = [] if header_row == 0 else list(first_rows(grid))
    if not sample:
        return Line(0, []), grid
    start = find_header([line.cells for line in sample])
    header, *below = sample[start:]
    doubt = "If that is wrong, choose the header row."
    if start:
        title = filled_cells(sample[0].cells)[0]
        source.notes.append(
            f'{source.name}: the header is {unit} {header.number}. "{title:.40}" above it was skipped. {doubt}'
        )
    if len(below) > 1 and (joined := _join_headers(header.cells, below[0].cells)):
        source.notes.append(
            f"{source.name}: {unit}s {header.number} and {below[0].number} are read as one header. {doubt}"
        )
        header, below = Line(header.number, joined), below[1:]
    return header, chain(below, grid)


def _join_headers(upper: list[Any], lower: list[Any]) -> list[str] | None:
    """`City | Price | ` above ` | net | gross` gives `City | Price net | Price gross`. None for any other layout."""
    pairs = [(as_text(a).strip(), as_text(b).strip()) for a, b in zip_longest(upper, lower)]
    if not pairs[0][0] or pairs[0][1] not in ("", pairs[0][0]):
        return None
    if any(is_numeric(under) for _, under in pairs) or not any(under and not over for over, under in pairs):
        return None
    names, group = [], ""
    for over, under in pairs:
        if over:
            group = over if under not in ("", over) else ""
        elif under and not group:
            return None
        names.append(f"{group} {under}" if group and under else over)
    return names


def _name_columns(names: list[str], places: list[int], source: Source) -> dict[int, str]:
    """A distinct name for each place in use."""
    taken = set(map(column_key, names))
    columns, seen = {}, set()
    for place in places:
        name = names[place] if _has(names, place) else unused_name(f"column_{place + 1}", taken)
        if column_key(name) in seen:
            repeated, name = name, unused_name(name, taken)
            source.notes.append(f'{source.name}: column {place + 1} repeats "{repeated:.60}", so it is "{name:.70}".')
        seen.add(column_key(name))
        columns[place] = name
    return columns


def _rows(spool: Spool, columns: dict[int, str], empty: str | None, as_shown: list[int]) -> Iterator[Row | InputRow]:
    names, width = list(columns.values()), max(columns, default=-1) + 1
    for cells, shown in spool:
        for place in shown.keys() & as_shown if as_shown else ():
            cells[place] = shown.pop(place)
        if len(cells) < width:
            cells += [empty] * (width - len(cells))
        if len(columns) < width:
            cells = [cells[place] for place in columns]
        row = dict(zip(names, cells, strict=False))
        yield InputRow(row, {columns[place]: text for place, text in shown.items()}) if shown else row


def _note_hidden(columns: list[str], rows: int, source: Source) -> None:
    if columns:
        source.notes.append(
            f"{source.name} has hidden columns: {', '.join(columns):.200}. They stay hidden in xlsx. "
            "Other formats leave out those that the prompt does not read."
        )
    if rows:
        source.notes.append(
            f"{source.name} has hidden or filtered rows ({rows:,}), which are answered like the others. They stay "
            "hidden in xlsx, and other formats show them. To leave them out, copy the visible cells to a new sheet."
        )


def _note_odd_rows(first: Line, last: Line, unit: str, source: Source) -> None:
    """Such rows may be data after all, so they are kept."""
    advice = "It is read as a row like any other; delete it if it is not one."
    top, bottom = filled_cells(first.cells), filled_cells(last.cells)
    if len(first.cells) > 1 and is_blank(first.cells[0]) and all(map(_UNIT.fullmatch, top)):
        source.notes.append(f"{source.name}, {unit} {first.number} looks like a row of units. {advice}")
    if _TOTAL.fullmatch(bottom[0]):
        source.notes.append(f"{source.name}, {unit} {last.number} looks like a row of totals. {advice}")
    elif len(bottom) == 1 < len(top) and (_FOOTER.match(bottom[0]) or (unit == "line" and len(last.cells) == 1)):
        source.notes.append(f"{source.name}, {unit} {last.number} looks like a footnote. {advice}")


def _has(cells: list[Any], place: int) -> bool:
    return place < len(cells) and not is_blank(cells[place])


def _is_empty(cells: list[Any]) -> bool:
    return all(map(is_blank, cells))
