"""Uploaded files are read once, in the background, however many keystrokes ask for their rows."""

import threading
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from structgen.errors import InputError
from structgen.settings import Limits
from structgen.tables import Table, open_table, split_table

_KEPT = 16
_AT_ONCE = 4


class Counted(NamedTuple):
    table: Table
    size: int


class StillReading(InputError):
    def __init__(self, done: int, total: int) -> None:
        super().__init__("The files are still being read. Try again once their rows are shown.")
        self.done, self.total = done, total


class _Request(NamedTuple):
    """Gradio names an upload's folder after its content, so a path never stands for other rows."""

    files: tuple[Path, ...]
    sheet: str | None
    header_row: int | None


@dataclass
class _Reading:
    progress: tuple[int, int]
    rows: Future[Counted] = field(default_factory=Future)
    cancel: threading.Event = field(default_factory=threading.Event)


class Uploads:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._readings: dict[_Request, _Reading] = {}  # the one that was last asked for comes last
        self._lock = threading.Lock()
        self._turns = threading.Semaphore(_AT_ONCE)

    def read(
        self,
        files: tuple[Path, ...],
        sheet: str | None = None,
        header_row: int | None = None,
        split: int | None = None,
        patience: float | None = None,
    ) -> Counted:
        if split is not None and len(files) == 1 and files[0].suffix.lower() == ".txt":
            return _split_text_file(files[0], split, self._limits)
        reading = self._reading(_Request(files, sheet, header_row))
        if not wait([reading.rows], patience).done:
            raise StillReading(*reading.progress)
        rows = reading.rows.result()
        return rows if split is None else _split(rows.table, split, self._limits)

    def stop(self, files: tuple[Path, ...]) -> None:
        with self._lock:
            for request, reading in list(self._readings.items()):
                if request.files == files and not reading.rows.done():
                    self._readings.pop(request).cancel.set()

    def _reading(self, request: _Request) -> _Reading:
        with self._lock:
            if not (reading := self._readings.pop(request, None)):
                reading = _Reading((0, len(request.files)))
                threading.Thread(target=self._read, args=(request, reading), name="structgen-read", daemon=True).start()
            self._readings[request] = reading
            if len(self._readings) > _KEPT:
                self._readings.pop(next(iter(self._readings))).cancel.set()
        return reading

    def _read(self, request: _Request, reading: _Reading) -> None:
        files, sheet, header_row = request
        try:
            with self._turns:
                table = open_table(list(files), self._limits, sheet=sheet, header_row=header_row)
            reading.rows.set_result(count_rows(table))
        except Exception as error:
            reading.rows.set_exception(error)


def count_rows(table: Table) -> Counted:
    return Counted(table, sum(1 for _ in table))


@lru_cache(maxsize=8)
def _split(table: Table, words: int, limits: Limits) -> Counted:
    return count_rows(split_table(table, words, limits))


@lru_cache(maxsize=8)
def _split_text_file(file: Path, words: int, limits: Limits) -> Counted:
    """One text file is a list of names, unless it is to be split."""
    return count_rows(open_table(file, limits, split=words))
