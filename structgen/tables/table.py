"""The table that every reader makes, and the checks that each applies."""

import copy
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from structgen.errors import InputError, LimitError
from structgen.records import InputRow, Row
from structgen.settings import Limits
from structgen.tables.cells import to_json

_SURROGATE = re.compile("[\ud800-\udfff]")


class Table:
    """Rows of plain JSON values. Every row has every column.

    Iterating can be repeated unless `one_shot`. `notes` tells the user of each choice made in reading, such as a
    title that was skipped. `types` holds, as plain JSON by column, what a writer needs to give it back unchanged.
    """

    def __init__(
        self,
        columns: list[str],
        rows: Callable[[], Iterator[Row | InputRow]],
        notes: Iterable[str] = (),
        one_shot: bool = False,
    ) -> None:
        self.columns = columns
        self.notes = list(notes)
        self.one_shot = one_shot
        self.types: dict[str, Any] = {}
        self.index: Any = None  # that of the DataFrame which the rows came from
        self.files: list[Path] = []
        self.sheets: list[str] = []
        self.sheet: str | None = None
        self.header_row: int | None = None
        self.unsplit: Table | None = None  # the whole texts, if the rows are their parts
        self._rows = rows

    def __iter__(self) -> Iterator[Row]:
        return (row.cells if isinstance(row, InputRow) else row for row in self._rows())

    def input_rows(self) -> Iterator[InputRow]:
        return (row if isinstance(row, InputRow) else InputRow(row) for row in self._rows())

    def head(self, count: int) -> "Table":
        if type(count) is not int or count < 1:
            raise InputError(f"The limit on rows is {count!r:.40}. Give a whole number above 0.")
        return self.with_rows(self.columns, lambda: islice(self._rows(), count))

    def with_rows(self, columns: list[str], rows: Callable[[], Iterator[Row | InputRow]]) -> "Table":
        """A table from the same source, with other rows."""
        table = copy.copy(self)
        table.columns, table.notes, table._rows = columns, list(self.notes), rows
        return table


@dataclass
class Source:
    """What is being read. `name` can start a sentence."""

    name: str
    limits: Limits
    notes: list[str] = field(default_factory=list)
    packed: bool = False

    def check_rows(self, count: int) -> None:
        if count > self.limits.max_rows:
            raise self._past("max_rows", "rows", "Split it into smaller tables")

    def check_columns(self, count: int) -> None:
        if count > self.limits.max_columns:
            raise self._past("max_columns", "columns", "Remove those that the prompt does not use")

    def check_size(self, size: int) -> None:
        if size > self.limits.max_file_mb << 20:
            raise self._past("max_file_mb", "MB", "Split it into smaller parts")

    def check_unpacked(self, size: int) -> None:
        if self.packed and size > self.limits.max_unpacked_mb << 20:
            raise self._past("max_unpacked_mb", "MB when unpacked", "Split it into smaller parts")

    def check_text(self, cells: Iterable[Any], names: Sequence[str], unit: str, number: int) -> None:
        """Refuse a lone surrogate, which no tokenizer, database or file format can hold."""
        for place, cell in enumerate(cells):
            text = cell if type(cell) is str else to_json(cell) if type(cell) in (list, dict) else ""
            if not text.isascii() and (found := _SURROGATE.search(text)):
                column = f'"{names[place]:.60}"' if place < len(names) and names[place] else place + 1
                raise InputError(
                    f"{self.name}, {unit} {number}, column {column} holds \\u{ord(found[0]):x}, a broken character "
                    "(a lone surrogate). This happens when text is cut in the middle of an emoji. Delete it."
                )

    def _past(self, limit: str, unit: str, fix: str) -> LimitError:
        most = getattr(self.limits, limit)
        return LimitError(f"{self.name} has more than {most:,} {unit}. {fix}, or raise STRUCTGEN_{limit.upper()}.")
