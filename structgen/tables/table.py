"""The table that every reader makes, and the limits that each applies."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from structgen.errors import LimitError
from structgen.records import InputRow, Row
from structgen.settings import Limits


class Table:
    """Rows of plain JSON values. Every row has every column.

    Iterating can be repeated unless `one_shot`. `notes` tells the user of each choice made in reading, such as a
    title that was skipped. `types` holds, as plain JSON by column, what a writer needs to give it back unchanged.
    """

    def __init__(
        self, columns: list[str], rows: Callable[[], Iterator[Row]], notes: Iterable[str] = (), one_shot: bool = False
    ) -> None:
        self.columns = columns
        self.notes = list(notes)
        self.one_shot = one_shot
        self.types: dict[str, Any] = {}
        self._rows = rows

    def __iter__(self) -> Iterator[Row]:
        return self._rows()

    def input_rows(self) -> Iterator[InputRow]:
        return map(InputRow, self._rows())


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
            raise self._past("max_file_mb", "MB", "Split it into smaller tables")

    def check_unpacked(self, size: int) -> None:
        if self.packed and size > self.limits.max_unpacked_mb << 20:
            raise self._past("max_unpacked_mb", "MB when unpacked", "Split it into smaller tables")

    def _past(self, limit: str, unit: str, fix: str) -> LimitError:
        most = getattr(self.limits, limit)
        return LimitError(f"{self.name} has more than {most:,} {unit}. {fix}, or raise STRUCTGEN_{limit.upper()}.")
