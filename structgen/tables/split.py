"""Cutting long texts into rows of a few hundred words."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator

from structgen.errors import InputError
from structgen.records import InputRow, Origin, column_key
from structgen.settings import Limits, load_settings
from structgen.tables.header import unused_name
from structgen.tables.hidden import follow_rows
from structgen.tables.spool import Spool
from structgen.tables.table import Source, Table
from structgen.values import split_text


def split_table(table: Table, words: int, limits: Limits | None = None) -> Table:
    """A row for each part of the column `text`, or of the only column. The other columns are repeated."""
    if type(words) is not int or words < 1:
        raise InputError(f"Texts cannot be split into parts of {words!r:.40} words. Give a whole number, such as 300.")
    named = [name for name in table.columns if column_key(name) == "text"] or table.columns
    if len(named) != 1:
        raise InputError(f'Splitting cuts the column "text", but the columns are {", ".join(named):.200}. Rename one.')
    column = named[0]
    source = Source("The split text", limits or load_settings().limits)
    taken = set(map(column_key, table.columns))
    part_column, page_column = (unused_name(name, taken) for name in ("part", "page"))

    spool, has_pages = Spool(), False
    origins: list[int] = []  # for each part, the row that it comes from
    for row, (cells, shown, fault, origin) in enumerate(table.input_rows()):
        text, parts = cells[column], []
        for number, (start, part) in enumerate(split_text(text, words) if isinstance(text, str) else [(0, text)], 1):
            source.check_rows(len(origins) + number)
            own, page = origin, None
            if origin and origin["column"] == column and isinstance(part, str):
                own = _origin_of_part(origin, start, start + len(part))
                first_word = len(part) - len(part.lstrip())
                page = next((page for at, page in reversed(own["pages"]) if at <= first_word), None)
                has_pages = has_pages or bool(origin["pages"])
            parts.append([{column: part, part_column: number, page_column: page}, own])
        spool.append([cells | {column: None}, shown, fault, parts])
        origins += [row] * len(parts)
    place = table.columns.index(column)
    columns = [*table.columns[:place], part_column, *[page_column] * has_pages, *table.columns[place:]]

    def rows() -> Iterator[InputRow]:
        for cells, shown, fault, parts in spool:
            for part, origin in parts:
                yield InputRow({name: part.get(name, cells.get(name)) for name in columns}, shown, fault, origin)

    result = table.with_rows(columns, rows)
    result.one_shot, result.types = False, follow_rows(table.types, origins)
    result.index = None if table.index is None else table.index.take(origins)
    return result


def _origin_of_part(origin: Origin, start: int, end: int) -> Origin:
    """With offsets that count from the part's start."""
    first = max(bisect_right(origin["pages"], start, key=lambda page: page[0]) - 1, 0)
    last = bisect_left(origin["pages"], end, key=lambda page: page[0])
    # Uncertain words are in order and do not overlap.
    after = bisect_right(origin["uncertain"], start, key=lambda word: word[1])
    before = bisect_left(origin["uncertain"], end, key=lambda word: word[0])
    return origin | {
        "whole": False,
        "pages": [(max(at - start, 0), number) for at, number in origin["pages"][first:last]],
        "uncertain": [
            (max(low, start) - start, min(high, end) - start, certainty)
            for low, high, certainty in origin["uncertain"][after:before]
        ],
    }
