"""The rows between the last one yielded and the last one read. They finish in any order, and leave in input order."""

from collections.abc import Iterator
from typing import NamedTuple

from structgen.records import InputRow, Record

# Finished rows wait for a slow one before them. Past this many times the engine's window, no more are started.
_WINDOWS_AHEAD = 16


class Place(NamedTuple):
    """One answer's place in the table."""

    position: int
    row: InputRow
    stored: bool = False  # whether the journal has its record from before a resume


class Window:
    def __init__(self, width: int) -> None:
        self._most = width * _WINDOWS_AHEAD
        self._finished: dict[int, Record] = {}
        self._opened = self._next = 0

    def __len__(self) -> int:
        return self._opened - self._next

    @property
    def is_full(self) -> bool:
        return len(self) >= self._most

    @property
    def has_ready(self) -> bool:
        return self._next in self._finished

    def open(self) -> None:
        self._opened += 1

    def finish(self, position: int, record: Record) -> None:
        self._finished[position] = record

    def reopen(self, position: int) -> None:
        del self._finished[position]

    def ready(self) -> Iterator[Record]:
        while self.has_ready:
            self._next += 1
            yield self._finished.pop(self._next - 1)
