"""Uploaded files are read once, in the background, however many keystrokes ask for their rows."""

import threading
import time
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from structgen.documents import Known
from structgen.errors import InputError
from structgen.records import Origin
from structgen.settings import Limits
from structgen.tables import Table, join_labels, open_table, split_table

_KEPT = 16
_AT_ONCE = 4
_KNOWN_CHARS = 50_000_000
# A tab that waits for its files asks at least once a minute, even in the background.
_ABANDONED_SECONDS = 180
# Keystrokes that were on their way when a reading was stopped must not begin it again.
_STOPPED_SECONDS = 5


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
    asked: float = 0.0

    def report(self, done: int, total: int) -> None:
        self.progress = (done, total)
        if time.monotonic() - self.asked > _ABANDONED_SECONDS:
            self.cancel.set()


class Uploads:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._readings: dict[_Request, _Reading] = {}  # the one that was last asked for comes last
        self._texts: dict[str, tuple[str, Origin]] = {}  # by digest, so that one more file costs one more reading
        self._text_chars = 0
        self._lock = threading.Lock()
        self._turns = threading.Semaphore(_AT_ONCE)

    def read(
        self,
        files: tuple[Path, ...],
        sheet: str | None = None,
        header_row: int | None = None,
        *,
        labels: Path | None = None,
        split: int | None = None,
        patience: float | None = None,
        known: Known | None = None,
    ) -> Counted:
        """`known` has the texts of documents that earlier runs stored."""
        if (labels or split is not None) and len(files) == 1 and files[0].suffix.lower() == ".txt":
            return _as_document(files[0], labels, split, self._limits)
        reading = self._reading(_Request(files, sheet, header_row), known)
        if not wait([reading.rows], patience).done or (reading.cancel.is_set() and patience is not None):
            raise StillReading(*reading.progress)
        rows = reading.rows.result()
        rows = _labelled(rows, self.read((labels,)).table) if labels else rows
        return rows if split is None else _split(rows.table, split, self._limits)

    def stop(self, files: tuple[Path, ...]) -> None:
        with self._lock:
            for request, reading in self._readings.items():
                if request.files == files and not reading.rows.done():
                    reading.cancel.set()

    def _reading(self, request: _Request, known: Known | None) -> _Reading:
        with self._lock:
            reading = self._readings.pop(request, None)
            now = time.monotonic()
            if not reading or (reading.cancel.is_set() and now - reading.asked > _STOPPED_SECONDS):
                reading = _Reading((0, len(request.files)), asked=now)
                work = partial(self._read, request, reading, known)
                threading.Thread(target=work, name="structgen-upload", daemon=True).start()
            if not reading.cancel.is_set():
                reading.asked = now
            self._readings[request] = reading
            if len(self._readings) > _KEPT:
                self._readings.pop(next(iter(self._readings))).cancel.set()
        return reading

    def _read(self, request: _Request, reading: _Reading, known: Known | None) -> None:
        try:
            with self._turns:
                table = open_table(
                    list(request.files),
                    self._limits,
                    sheet=request.sheet,
                    header_row=request.header_row,
                    progress=reading.report,
                    cancel=reading.cancel,
                    known=lambda digest: self._texts.get(digest) or (known(digest) if known else None),
                )
            size = 0
            for row in table.input_rows():
                size += 1
                if row.origin:
                    self._remember(row.cells[row.origin["column"]], row.origin)
            reading.rows.set_result(Counted(table, size))
        except Exception as error:
            reading.rows.set_exception(error)

    def _remember(self, text: str, origin: Origin) -> None:
        with self._lock:
            if text and origin["digest"] not in self._texts:
                self._texts[origin["digest"]] = (text, origin)
                self._text_chars += len(text)
            while self._text_chars > _KNOWN_CHARS:
                self._text_chars -= len(self._texts.pop(next(iter(self._texts)))[0])


def count_rows(table: Table) -> Counted:
    return Counted(table, sum(1 for _ in table))


@lru_cache(maxsize=8)
def _split(table: Table, words: int, limits: Limits) -> Counted:
    return count_rows(split_table(table, words, limits))


@lru_cache(maxsize=8)
def _labelled(documents: Counted, labels: Table) -> Counted:
    return documents._replace(table=join_labels(documents.table, labels))


@lru_cache(maxsize=8)
def _as_document(file: Path, labels: Path | None, split: int | None, limits: Limits) -> Counted:
    """One text file is a list of names, unless it is treated as a document."""
    return count_rows(open_table(file, limits, labels=labels, split=split))
