"""From rows of cells, as CSV and xlsx have them, to a table."""

import re
from collections.abc import Iterator
from itertools import chain, dropwhile, islice
from typing import Any

from structgen.errors import InputError
from structgen.records import Row, column_key
from structgen.tables.cells import as_text, is_blank
from structgen.tables.header import SAMPLE_ROWS, check_distinct, clean_name, filled_cells, find_header, unused_name
from structgen.tables.spool import Spool
from structgen.tables.table import Source, Table

Grid = Iterator[tuple[int, list[Any]]]  # each row with its number in the file

_TOTAL = re.compile(r"(?i)((grand |sub)?totals?|sum|summe|gesamt|totale?|totaal|合计|合計|итого):?")
_UNIT = re.compile(r"\(.{1,12}\)|\[.{1,12}\]|[-–%$€£]|°[CF]|[kcm]?[gm]|m?[sl]|USD|EUR|GBP|years|units?")


def from_grid(grid: Grid, source: Source, separator: str | None = None) -> Table:
    """`separator` is that of a text file, where an empty cell is "" and a cell beyond the header is a fault."""
    unit, empty = ("line", "") if separator else ("row", None)
    sample = list(first_rows(grid))
    if not sample:
        return Table([], lambda: iter(()))
    start = find_header([cells for _, cells in sample])
    line, header = sample[start]
    if start:
        title = filled_cells(sample[0][1])[0]
        source.notes.append(f'{source.name}: the header is {unit} {line}. "{title:.40}" above it was skipped.')
    names = [clean_name(as_text(cell)) for cell in header]
    used = {index for index, name in enumerate(names) if name}
    source.check_columns(len(used))
    check_distinct([name or f"\0{index}" for index, name in enumerate(names)], f"{source.name}, {unit} {line}")

    spool = Spool()
    unnamed = set(range(len(names))) - used
    first = last = None
    for line, cells in chain(sample[start + 1 :], grid):
        if _is_empty(cells):
            continue
        if unnamed or len(cells) > len(names):
            found = {index for index in chain(unnamed, range(len(names), len(cells))) if _has(cells, index)}
            if separator and found and max(found) >= len(names):
                raise InputError(
                    f"{source.name}, line {line} has {max(found) + 1} cells, but the header has {len(names)}. "
                    f"Put double quotes around a cell that holds {separator!r}, or add the missing column name."
                )
            used |= found
            unnamed -= found
            source.check_columns(len(used))
        spool.append(cells)
        source.check_rows(len(spool))
        source.check_unpacked(spool.size)
        last = line, cells
        first = first or last
    if first and last and first is not last:
        _note_odd_rows(first, last, unit, source)
    return _table(spool, names, sorted(used), empty, source)


def first_rows(grid: Grid) -> Grid:
    """Enough rows to find the header in, from the first filled one."""
    return islice(dropwhile(lambda row: _is_empty(row[1]), grid), SAMPLE_ROWS)


def _table(spool: Spool, names: list[str], places: list[int], empty: str | None, source: Source) -> Table:
    taken = set(map(column_key, names))
    columns = [names[place] if _has(names, place) else unused_name(f"column_{place + 1}", taken) for place in places]
    width = places[-1] + 1 if places else 0

    def rows() -> Iterator[Row]:
        for cells in spool:
            if len(cells) < width:
                cells += [empty] * (width - len(cells))
            if len(places) < width:
                cells = [cells[place] for place in places]
            yield dict(zip(columns, cells, strict=False))

    return Table(columns, rows, source.notes)


def _note_odd_rows(first: tuple[int, list[Any]], last: tuple[int, list[Any]], unit: str, source: Source) -> None:
    """Such rows may be data after all, so they are kept."""
    advice = "It is read as a row like any other; delete it if it is not one."
    if len(first[1]) > 1 and is_blank(first[1][0]) and all(map(_UNIT.fullmatch, filled_cells(first[1]))):
        source.notes.append(f"{source.name}, {unit} {first[0]} looks like a row of units. {advice}")
    if _TOTAL.fullmatch(filled_cells(last[1])[0]):
        source.notes.append(f"{source.name}, {unit} {last[0]} looks like a row of totals. {advice}")


def _has(cells: list[Any], index: int) -> bool:
    return index < len(cells) and not is_blank(cells[index])


def _is_empty(cells: list[Any]) -> bool:
    return all(map(is_blank, cells))
