"""Where the header of a grid of cells is, and what its columns are called."""

import re
from collections.abc import Sequence
from typing import Any

from structgen.errors import InputError
from structgen.records import column_key
from structgen.tables.cells import as_text, is_blank

SAMPLE_ROWS = 100
_MAX_ROWS_ABOVE = 30
_NUMERIC = re.compile(r"[-+(]?[$€£]?\d[\d.,:/ -]*[%)]?")
_LABEL = re.compile(r"[a-z_][a-z0-9_.]*|(?i:name|text|id)")

Cells = Sequence[Any]


def find_header(rows: Sequence[Cells]) -> int:
    """The header's index among a grid's first rows: the first filled row, unless a title or details precede it."""
    filled = {index: cells for index, row in enumerate(rows) if (cells := filled_cells(row))}
    order = list(filled)
    for place in reversed(range(1, min(len(order) - 1, _MAX_ROWS_ABOVE + 1))):
        index, above, below = order[place], order[:place], order[place + 1 :]
        header = filled[index]
        last_gap = max((gap for gap in range(index) if gap not in filled), default=-1)
        if is_numeric(header[0]) or not all(_is_preamble(filled[row], header, row < last_gap) for row in above):
            continue
        set_apart = last_gap > above[-1]
        # Years can head columns, but without a plain title above them numbers are more likely data.
        if any(map(is_numeric, header)) and not set_apart and len(filled[above[-1]]) > 1:
            continue
        # One row with a remark beside it does not turn the list above it into a title.
        wide_below = sum(len(filled[row]) > 1 for row in below) * 2 >= len(below)
        if wide_below or is_labels(header) or (place == 1 and set_apart):
            return index
    return order[0] if order else 0


def _is_preamble(cells: list[str], header: list[str], set_apart: bool) -> bool:
    if is_labels(cells):
        return False
    if len(cells) * 2 <= len(header):
        return True
    if len(cells) <= 2 and (cells[0].endswith(":") or cells[0].startswith("# ")):
        return set_apart or is_labels(header)
    return set_apart and len(cells) <= 2 and (len(cells) < len(header) or is_labels(header))


def filled_cells(row: Cells) -> list[str]:
    return [as_text(cell).strip() for cell in row if not is_blank(cell)]


def is_labels(cells: list[str]) -> bool:
    """Whether cells read as column names do and titles do not: `name`, `gold_area`, `sampling.top_p`."""
    return all(map(_LABEL.fullmatch, cells))


def is_numeric(text: str) -> bool:
    return bool(_NUMERIC.fullmatch(text))


def clean_name(name: object) -> str:
    return str(name).replace("\ufeff", "").replace("\u200b", "").strip()


def check_distinct(names: Sequence[str], place: str) -> None:
    seen: dict[str, int] = {}
    for number, name in enumerate(names, 1):
        if (first := seen.setdefault(column_key(name), number)) != number:
            raise InputError(
                f'{place}: columns {first} and {number} are both called "{name:.60}". '
                "Rename one; case and spaces do not tell them apart."
            )


def unused_name(name: str, taken: set[str]) -> str:
    """`name`, numbered if need be. `taken` holds column keys, and gains this one."""
    candidate, number = name, 1
    while column_key(candidate) in taken:
        number += 1
        candidate = f"{name}_{number}"
    taken.add(column_key(candidate))
    return candidate
