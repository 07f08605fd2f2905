"""One run's rows in the store."""

import json
import time
from collections.abc import Iterator
from typing import Self

from structgen.job.job import digest
from structgen.records import Record
from structgen.store.database import Database

_PAGE = 512


class Journal:
    """Leaving its `with` block without an error marks a complete run as finished: the next one starts afresh."""

    def __init__(self, database: Database, number: int) -> None:
        self._database = database
        self._number = number
        with database.read() as connection:
            self.id, owner, engine, self.total, self.done_before, self.round, reuses = connection.execute(
                "SELECT id, owner, engine, total, done, round, reuses FROM runs WHERE number = ?", (number,)
            ).fetchone()
        self.added = 0
        self._scope = digest(owner, engine)
        self._earliest = 0 if reuses else number
        self._pending: list[tuple[int, int, bool, bytes | None, str]] = []
        self._stored = stored_records(database, number) if self.done_before else iter(())
        self._ahead = next(self._stored, None)

    def stored(self, position: int) -> Record | None:
        """The record from before this resumption. Positions must be asked for in rising order."""
        while self._ahead and self._ahead[0] < position:
            self._ahead = next(self._stored, None)
        return self._ahead[1] if self._ahead and self._ahead[0] == position else None

    def reusable(self, key: bytes) -> Record | None:
        """The same owner's latest valid answer to the same greedy request."""
        with self._database.read() as connection:
            found = connection.execute(
                "SELECT record FROM records WHERE reuse = ? AND +run >= ? ORDER BY rowid DESC LIMIT 1",
                (self._reuse(key), self._earliest),
            ).fetchone()
        return _decode(self._database, found[0]) if found else None

    def add(self, position: int, record: Record, key: bytes | None) -> None:
        self.added += 1
        valid = record["status"] == "valid"
        self._pending.append((self._number, position, valid, key and self._reuse(key), json.dumps(record)))

    def commit(self) -> None:
        if not self._pending:
            return
        pending, self._pending = self._pending, []
        with self._database.write() as connection:
            connection.executemany("INSERT OR REPLACE INTO records VALUES (?, ?, ?, ?, ?)", pending)
            connection.execute("UPDATE runs SET updated = ? WHERE number = ?", (time.time(), self._number))
        self._database.make_room(keep=self._number)

    def _reuse(self, key: bytes) -> bytes:
        return digest(self._scope, key)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *details: object) -> None:
        if kind is None:
            with self._database.write() as connection:
                connection.execute("UPDATE runs SET finished = done >= total WHERE number = ?", (self._number,))


def stored_records(database: Database, number: int) -> Iterator[tuple[int, Record]]:
    """A run's records with their positions, in order. The connection is free between pages."""
    after = -1
    while True:
        with database.read() as connection:
            page = connection.execute(
                "SELECT position, record FROM records WHERE run = ? AND position > ? ORDER BY position LIMIT ?",
                (number, after, _PAGE),
            ).fetchall()
        if not page:
            return
        for after, text in page:
            yield after, _decode(database, text)


def _decode(database: Database, text: str) -> Record:
    try:
        record = json.loads(text)
        if Record.__required_keys__ <= record.keys():
            return record
    except (ValueError, TypeError, AttributeError):
        pass
    raise database.damaged("a stored row cannot be read")
