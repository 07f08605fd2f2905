"""Text with no file name to say what it is: names, one on each line, or cells under a header."""

import csv
import io
import re
from collections.abc import Iterable
from itertools import islice
from typing import TextIO

from structgen.records import column_key
from structgen.settings import Limits, load_settings
from structgen.tables.delimited import read_delimited, without_fence
from structgen.tables.grid import check_header_row, require_rows
from structgen.tables.header import SAMPLE_ROWS, is_labels, is_numeric
from structgen.tables.objects import from_objects
from structgen.tables.spool import Spool
from structgen.tables.table import Source, Table

# What people call one column. "Great product" is a review, so few of these words may follow another.
_HEADER = re.compile(
    r"(?i)((\w+[ _])?(name|text|message|description|title)|comment|review|feedback|subject|question|answer|response"
    r"|sentence|note|address(e)?|compan(y|ie)|product|item|customer|e-?mail|url|word|phrase|query|summary)s?"
)


def parse_pasted(text: str, limits: Limits | None = None, *, header_row: int | None = None) -> Table:
    """One name on each line, or spreadsheet cells: tabs between them and a header above. CSV needs `header_row`."""
    source = Source("The pasted text", limits or load_settings().limits)
    source.check_size(len(text))
    check_header_row(header_row)
    lines = io.StringIO(text.removeprefix("\ufeff"), newline="")
    head = first_lines(lines)
    if header_row == 0 and not (has_tabs(head) or looks_like_csv(head)):
        return read_names(lines, source, may_have_header=False)
    if header_row is not None:
        return require_rows(read_delimited(lines, source, header_row), source)
    if has_tabs(head):
        return require_rows(read_delimited(lines, source, separators="\t"), source)
    if looks_like_csv(head):
        source.notes.append(
            f'Each line is read as one name, but "{head[0].strip():.60}" looks like the header of a table. '
            "For columns, set the header row to 1, or upload the text as a .csv file."
        )
    return read_names(lines, source, may_have_header=True)


def header_of_column(text: str, expected: Iterable[str]) -> int | None:
    """The line that heads one pasted column: the first, if it is among the `expected` names or reads as a header."""
    lines = io.StringIO(text.removeprefix("\ufeff"), newline="")
    head = first_lines(lines)
    if len(head) < 2 or has_tabs(head) or looks_like_csv(head):
        return None
    first, *others = (line.strip() for line in head)
    # `phone` above numbers is a header, and `note` above `apple` and `pear` is not.
    usual = _HEADER.fullmatch(first) and not (first.islower() and is_labels(others))
    if usual or column_key(first) in map(column_key, expected) or (is_labels([first]) and all(map(is_numeric, others))):
        return next(number for number, line in enumerate(lines, 1) if line == head[0])
    return None


def read_names(lines: TextIO, source: Source, may_have_header: bool) -> Table:
    head = first_lines(lines)
    names: Iterable[str] = filter(None, map(str.strip, without_fence(iter(lines))))
    # One column copied with its header.
    if may_have_header and len(head) > 1 and head[0].strip().casefold() == "name":
        source.notes.append(f'The first line, "{head[0].strip()}", is taken as the header.')
        names = islice(names, 1, None)
    table = from_objects(names, source, Spool())
    table.columns[:] = ["name"]
    return table


def first_lines(lines: TextIO) -> list[str]:
    """The first filled lines. The file is left at its start."""
    head = list(islice(filter(str.strip, without_fence(iter(lines))), SAMPLE_ROWS))
    lines.seek(0)
    return head


def has_tabs(lines: list[str]) -> bool:
    """A tab at either end of a line is stray white space, and so are tabs on a few lines below the first."""
    tabbed = ["\t" in line.strip() for line in lines]
    return any(tabbed[:1]) or sum(tabbed) * 2 > len(tabbed)


def looks_like_csv(lines: list[str]) -> bool:
    """True for `name,city` above rows of two cells, and false for a list of names like "Potter, Harry"."""
    for separator in ",;" if len(lines) > 1 else "":
        try:
            header, *rows = csv.reader(lines, delimiter=separator)
        except csv.Error:
            return False
        names = [cell.strip() for cell in header]
        prose = all(cell.startswith(" ") for cell in header[1:]) and not any(is_labels([name]) for name in names)
        fitting = sum(len(row) == len(header) for row in rows)
        if len(names) > 1 and fitting * 2 > len(rows) and not prose and not any(map(is_numeric, names)):
            return True
    return False
