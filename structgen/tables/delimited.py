"""CSV, TSV and pasted cells. Every cell stays the text that was typed."""

import contextlib
import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise, takewhile

from structgen.errors import InputError
from structgen.tables.grid import Grid, Line, first_rows, from_grid
from structgen.tables.header import SAMPLE_ROWS, filled_cells, find_header, is_labels, is_numeric
from structgen.tables.table import Source, Table

# In a tie the first wins, since a comma is the most likely to be part of a cell.
_SEPARATORS = "\t;|,"
_ONE_COLUMN = "\uffff"  # a separator that no text holds
_SAMPLE_LINES = 1_000
_SAMPLE_CHARS = 1 << 18
_SEP_LINE = re.compile(r'(?i)"?sep=([^"\r\n])"?[\s,;]*')
_FENCE = re.compile(r"```[a-z]*\s*")


def read_delimited(
    lines: Iterable[str], source: Source, header_row: int | None = None, separators: str = _SEPARATORS
) -> Table:
    # The limit is global to the process. An overlong cell has to be read, so that it fails only its own row.
    csv.field_size_limit(2**31 - 1)
    lines = without_fence(iter(lines))
    sample, size = [], 0
    for line in islice(lines, _SAMPLE_LINES):
        sample.append(line)
        size += len(line)
        if size > _SAMPLE_CHARS and len(sample) > 4:
            break
    if sample and (declared := _SEP_LINE.fullmatch(sample[0])):
        sample[0], separators = "\n", declared[1]
    if header_row:
        # What is above a chosen header can be anything, even an open quote.
        sample[: header_row - 1] = ["\n"] * len(sample[: header_row - 1])
    trial = Source(source.name, source.limits)  # its notes are dropped
    scores = {separator: _fit(sample, separator, trial) for separator in separators}
    separator = max(scores, key=lambda separator: scores[separator][0])
    score, spaced = scores[separator]
    if not score:
        separator = _ONE_COLUMN
        if header_row is None:
            _note_one_column(sample, separators, source)
    return from_grid(_split(chain(sample, lines), separator, spaced, source), source, header_row, separator)


def without_fence(lines: Iterator[str]) -> Iterator[str]:
    """Blank out the Markdown fence around text copied from a chat, keeping the numbers of the lines."""
    first = next(lines, "")
    if _FENCE.fullmatch(first):
        return chain(["\n"], ("\n" if line.strip() == "```" else line for line in lines))
    return chain([first], lines)


def _fit(sample: list[str], separator: str, source: Source) -> tuple[float, bool]:
    """How well a separator explains the sample (0: not at all), and whether a space follows each one."""
    score, header = _score(_split(sample, separator, False, source))
    spaced = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:] if cell)
    if spaced:
        score, _ = _score(_split(sample, separator, True, source))
    return score, spaced


def _score(grid: Grid) -> tuple[float, list[str]]:
    rows: list[list[str]] = []
    # The sample may end inside a quoted cell, and a wrong separator may see a broken one.
    with contextlib.suppress(InputError):
        rows.extend(line.cells for line in first_rows(grid))
    start = find_header(rows)
    above, table = ([row for row in part if filled_cells(row)] for part in (rows[:start], rows[start:]))
    if not table or len(header := table[0]) < 2:
        return 0, []
    fitting = sum(len(row) == len(header) for row in table)
    # One line above "Potter, Harry" is the header of a single column whose cells hold commas, not a title.
    if above and len(above[0]) == 1 and filled_cells(rows[start - 1]):
        prose = all(cell.startswith(" ") for cell in header[1:])
        footnotes = len(list(takewhile(lambda row: len(row) == 1, reversed(table))))
        if not _heads_columns(header, table[1 : len(table) - footnotes]):
            footnotes = min(footnotes, fitting > 2)
        if prose or fitting < 0.8 * (len(table) - footnotes):
            return 0, []
    return (fitting + (len(table) - fitting) / 4) / (len(above) + len(table)), header


def _heads_columns(header: list[str], rows: list[list[str]]) -> bool:
    """Whether a row is plainly a header: its cells are labels, or one is a word above numbers."""
    if not rows or any(map(is_numeric, header)):
        return False
    return is_labels(header) or any(all(map(is_numeric, column)) for column in zip(*rows, strict=False))


def _note_one_column(sample: list[str], separators: str, source: Source) -> None:
    """Two lines in a row that split alike may be a table under a title, and may be names such as `Chang,Cho`."""
    for separator in separators:
        bare = re.compile(rf"{re.escape(separator)}(?=\S)")
        counts = [0 if line.startswith('"') else len(bare.findall(line)) for line in sample[:SAMPLE_ROWS]]
        for number, (count, below) in enumerate(pairwise(counts), 1):
            if (
                count
                and count == below
                and not any(counts[: number - 1])
                and not is_numeric(sample[number - 1].strip())
            ):
                source.notes.append(
                    f"{source.name} is read as one column, though line {number} and the next hold {separator!r}. "
                    f"If line {number} names the columns, choose it as the header row."
                )
                return


def _split(lines: Iterable[str], separator: str, spaced: bool, source: Source) -> Grid:
    """Rows by the `csv` module's strict rules. Its lax ones drop stray quotes and let one swallow whole rows."""
    lines = iter(lines)
    taken: list[str] = []
    returned: deque[str] = deque()

    def feed() -> Iterator[str]:
        while (line := returned.popleft() if returned else next(lines, None)) is not None:
            taken.append(line)
            yield line

    number = 1
    while True:
        try:
            for cells in csv.reader(feed(), delimiter=separator, skipinitialspace=spaced, strict=True):
                if len(taken) > 1 and _swallows_rows(taken, len(cells), separator, f"line {number}", source):
                    break
                yield Line(number, cells)
                number += len(taken)
                taken.clear()
            else:
                return
        except csv.Error as error:
            # Spreadsheets leave quotes bare between tabs, and so do people in a plain list.
            if separator not in ("\t", _ONE_COLUMN) and (len(taken) > 1 or "end of data" in str(error)):
                raise InputError(
                    f"{source.name}, line {number}: a double quote opens a cell and does not close it. "
                    'Close it, and write a quote inside a quoted cell twice ("").'
                ) from None
        yield Line(number, _split_with_stray_quotes(taken[0].rstrip("\r\n"), separator, spaced))
        number += 1
        returned.extendleft(reversed(taken[1:]))
        taken.clear()


def _swallows_rows(lines: list[str], width: int, separator: str, place: str, source: Source) -> bool:
    """Whether a quoted cell of several lines is really a stray quote, closed by another in a later row."""
    if width < 2 or any(line.count(separator) != width - 1 for line in lines):
        return False
    # A cell seldom holds tabs, but an address on two lines often holds a comma.
    stray = separator == "\t" and len(lines) > 2
    if (separator == "\t" or len(lines) > 2) and not any("double quote" in note for note in source.notes):
        outcome = "They are read as rows" if stray else "They are read as one cell; if they are rows, remove the quote"
        source.notes.append(
            f"{source.name}, {place}: a double quote opens a cell that runs over {len(lines)} lines, "
            f"each of which looks like a row. {outcome}."
        )
    return stray


def _split_with_stray_quotes(line: str, separator: str, spaced: bool) -> list[str]:
    """Quotes count only where they enclose a whole cell, so `"Hi" she said` stays as it is."""
    mark = re.escape(separator)
    cell = rf'{" *" if spaced else ""}(?:"((?:[^"]|"")*+)" *|([^{mark}]*)){mark}'
    return [bare or quoted.replace('""', '"') for quoted, bare in re.findall(cell, line + separator)]
