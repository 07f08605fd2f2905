"""Cutting long texts into rows of a few hundred words."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import islice

from structgen.errors import InputError
from structgen.records import InputRow, column_key
from structgen.settings import Limits, load_settings
from structgen.tables.header import unused_name
from structgen.tables.spool import Spool
from structgen.tables.table import Source, Table

# Chinese and Japanese have no spaces, so each character counts as a word. So does each 100 of an unbroken run.
_UNSPACED = "\u3001-\u30ff\u3400-\u9fff\uff01-\uff5e"
_WORD = re.compile(rf"[{_UNSPACED}][。！？、」』]{{0,3}}|[^\s{_UNSPACED}]{{1,100}}")
_PARAGRAPH_END = re.compile(r"(?<=\S)[^\S\n]*+(?:\n[^\S\n]*+){2,}+\s*+")
# The full stop of an initial or of a title such as "Mr." ends no sentence.
_SENTENCE_END = re.compile(
    r"""(?<!\b[A-Z])(?<!\b[DMS][rst])(?<!\bMrs)[.!?…।؟]["'”’)\]]*+\s++(?![a-z])|[。！？][」』]?\s*"""
)
_LINE_END = re.compile(r"(?<=\S)[^\S\n]*+\n\s*")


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
    added = [unused_name(name, taken) for name in (["part", "page"] if table.page_starts else ["part"])]
    place = table.columns.index(column)
    columns = [*table.columns[:place], *added, *table.columns[place:]]

    spool = Spool()
    origins: list[int] = []  # for each part, the row that it comes from
    for row, (cells, shown, fault, _) in enumerate(table.input_rows()):
        text, pages = cells[column], table.page_starts.get(row)
        parts = []
        for number, (start, part) in enumerate(split_text(text, words) if isinstance(text, str) else [(0, text)], 1):
            source.check_rows(len(origins) + number)
            page = bisect_right(pages, start + len(part) - len(part.lstrip())) if pages else None
            parts.append({column: part, **dict(zip(added, (number, page), strict=False))})
        spool.append([cells | {column: None}, shown, fault, parts])
        origins += [row] * len(parts)

    def rows() -> Iterator[InputRow]:
        for cells, shown, fault, parts in spool:
            for part in parts:
                yield InputRow({name: part.get(name, cells.get(name)) for name in columns}, shown, fault)

    result = table.with_rows(columns, rows)
    result.one_shot, result.page_starts = False, {}
    result.index = None if table.index is None else table.index.take(origins)
    return result


def split_text(text: str, words: int) -> Iterator[tuple[int, str]]:
    """Parts of at most `words` words, each with its start. Joined, they are the text."""
    start = 0
    while beyond := next(islice(_WORD.finditer(text, start), min(words, len(text)), None), None):
        end = _best_cut(text, start, beyond.start())
        yield start, text[start:end]
        start = end
    yield start, text[start:]


def _best_cut(text: str, start: int, limit: int) -> int:
    """The last end of a paragraph if that leaves the part half full, or else of a sentence, a line or a word."""

    def last(pattern: re.Pattern[str]) -> int:
        # One character past the limit shows whether a sentence goes on.
        return max(
            (end for match in pattern.finditer(text, start, limit + 1) if (end := match.end()) <= limit), default=0
        )

    paragraph = last(_PARAGRAPH_END)
    if paragraph * 2 >= start + limit:
        return paragraph
    return max(paragraph, last(_SENTENCE_END)) or last(_LINE_END) or limit
