"""Writing one run. Only the worker that holds the run's claim has its journal."""

import hashlib
import json
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, Unpack

from structgen.errors import StructgenError
from structgen.records import SKIPPED, InputRow, Record, digest, sureness
from structgen.settings import Limits
from structgen.store.claim import Claim
from structgen.store.room import make_room
from structgen.store.stored import Details, StoredRun

_BATCH = 2_000
_STOP_POLL_SECONDS = 0.25
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_NOT_ASKED: Any = {
    "status": "error",
    "raw": "",
    "error": "Not asked.",
    "output": None,
    "confidence": {},
    "warnings": [],
}


class Journal:
    """What the work on a run writes to. This one keeps nothing, and serves a run that is not stored."""

    run_id: str | None = None
    total: int | None = None
    round = 0  # how often the run's failed rows were retried
    done_before = valid_before = added = 0

    def details(self) -> Details:
        return {}

    def add_details(self, **details: Unpack[Details]) -> None:
        pass

    def kept(self) -> Iterator[tuple[int, Record]]:
        """The records from before that are not to be asked again."""
        return iter(())

    def stored(self, position: int) -> Record | None:
        """One of `kept`. Positions must be asked for in rising order."""
        return None

    def reusable(self, keys: Sequence[bytes]) -> dict[bytes, Record]:
        """The same owner's latest valid answer to each of these greedy requests that has one. It has no input."""
        return {}

    def cached(self, key: bytes) -> bytes | None:
        return None

    def cache(self, values: dict[bytes, bytes]) -> None:
        """Keep what is costly to compute, for this owner's later runs. It is deleted with this run."""

    def add(self, position: int, record: Record, key: bytes | None) -> None:
        self.added += 1

    def remove(self, position: int) -> None:
        self.added -= 1

    def commit(self) -> None:
        pass

    def stop_requested(self) -> bool:
        """Whether someone, in any process, has asked this run to stop."""
        return False

    def close(self, delivered: bool, error: str | None = None) -> None:
        """A complete run that was delivered is finished: the same job then starts a new one."""


class StoredJournal(Journal):
    """With `retry_failed`, failed rows count as not done. Each stays in the store until its new answer replaces it.

    With `only_failed`, the rows that have no record are not asked either. `evict` lets it delete old runs for room.
    """

    def __init__(
        self, run: StoredRun, limits: Limits, evict: bool, retry_failed: bool = False, only_failed: bool = False
    ) -> None:
        self.run, self._limits, self._evict = run, limits, evict
        self._claim = Claim(run.database, run.id)
        self._claim.take()
        try:
            self._update("claimed = 1, stop = 0, finished = 0, error = NULL, round = round + ?", retry_failed)
            state = run.state()
            self.run_id, self.total, self.round, self._owner = run.id, state.total, state.round, state.owner
            self._scope = digest(state.owner, state.engine)
            self._earliest = 0 if state.reuses else run.number
            failed = self._failed() if retry_failed else set()
            self._again, self._only_failed = failed, only_failed
            self.valid_before = state.valid
            self.done_before = state.done - len(failed)
        except BaseException:
            self._claim.release()
            raise
        self._pending: dict[int, tuple[int, int, int, bool, float, bytes | None, str] | None] = {}
        self._stored = self.kept()
        self._ahead = next(self._stored, None)
        self._started = self._polled = time.monotonic()

    def details(self) -> Details:
        return self.run.details()

    def add_details(self, **details: Unpack[Details]) -> None:
        self.run.add_details(**details)

    def add_rows(self, rows: Iterable[InputRow], keys: Callable[[InputRow], tuple[int, int | None]]) -> None:
        """Batches keep the store free for others while a long table goes in."""
        encoded = (
            (
                self.run.number,
                index,
                _encode(row.cells),
                _encode(row[1:]) if any(row[1:]) else None,
                *keys(row),
                row.origin["digest"] if row.origin and row.origin["whole"] else None,
            )
            for index, row in enumerate(rows)
        )
        while batch := list(islice(encoded, _BATCH)):
            size = sum(len(row[2]) for row in batch)
            self._insert("INSERT OR REPLACE INTO rows VALUES (?, ?, ?, ?, ?, ?, ?)", batch, size)
        self._update("has_rows = 1")

    def add_documents(self, rows: Iterable[InputRow]) -> None:
        """Keep the whole texts of documents whose parts are the rows, so that no later run reads them again."""
        for row in rows:
            if row.origin:
                self.cache({row.origin["digest"].encode(): _encode(row).encode()})

    def kept(self) -> Iterator[tuple[int, Record]]:
        for position, record in self.run.records() if self.done_before else ():
            if position not in self._again:
                yield position, record

    def stored(self, position: int) -> Record | None:
        while self._ahead and self._ahead[0] < position:
            self._ahead = next(self._stored, None)
        if self._ahead and self._ahead[0] == position:
            return self._ahead[1]
        return _NOT_ASKED if self._only_failed and position not in self._again else None

    def reusable(self, keys: Sequence[bytes]) -> dict[bytes, Record]:
        wanted = {self._reuse_key(key): key for key in keys}
        with self.run.database.read() as connection:
            found = connection.execute(
                f"SELECT reuse, record, max(rowid) FROM records WHERE reuse IN ({','.join('?' * len(wanted))}) "
                "AND +run >= ? GROUP BY reuse",
                (*wanted, self._earliest),
            ).fetchall()
        return {wanted[reuse]: self.run.database.decode(record) for reuse, record, _ in found}

    def cached(self, key: bytes) -> bytes | None:
        with self.run.database.read() as connection:
            query = "SELECT value FROM cache WHERE key = ?"
            found = connection.execute(query, (digest(self._owner, key),)).fetchone()
        return found and found[0]

    def cache(self, values: dict[bytes, bytes]) -> None:
        entries = [(digest(self._owner, key), self.run.number, value) for key, value in values.items()]
        self._insert("INSERT OR REPLACE INTO cache VALUES (?, ?, ?)", entries, sum(map(len, values.values())))

    def add(self, position: int, record: Record, key: bytes | None) -> None:
        self.added += 1
        answer = dict(record)
        del answer["input"]
        text = _encode(answer)
        valid, reuse = record["status"] == "valid", key and self._reuse_key(key)
        self._pending[position] = (self.run.number, position, record["row"], valid, sureness(record), reuse, text)

    def remove(self, position: int) -> None:
        self.added -= 1
        self._pending[position] = None

    def commit(self) -> None:
        if not self._pending:
            return
        pending, self._pending = self._pending, {}
        number, added = self.run.number, list(filter(None, pending.values()))
        with self.run.database.write() as connection:
            earlier = "FROM records WHERE run = ? AND position IN (SELECT value FROM json_each(?))"
            values = (number, _encode(list(pending)))
            if removed := connection.execute(f"SELECT valid, length(record), sureness {earlier}", values).fetchall():
                connection.execute(f"DELETE {earlier}", values)
            connection.executemany("INSERT INTO records VALUES (?, ?, ?, ?, ?, ?, ?)", added)
            connection.execute(
                "UPDATE runs SET done = done + ?, valid = valid + ?, skipped = skipped + ?, bytes = bytes + ?, "
                "revision = revision + ?, rate = ?, updated = ? WHERE number = ?",
                (
                    len(added) - len(removed),
                    sum(one[3] for one in added) - sum(one[0] for one in removed),
                    sum(one[4] == SKIPPED for one in added) - sum(one[2] == SKIPPED for one in removed),
                    sum(len(one[6]) for one in added) - sum(one[1] for one in removed),
                    len(pending),
                    self.added / max(time.monotonic() - self._started, 1e-3),
                    time.time(),
                    number,
                ),
            )
        make_room(self.run.database, self._limits, self._owner, number, self._evict)

    def stop_requested(self) -> bool:
        if time.monotonic() - self._polled < _STOP_POLL_SECONDS:
            return False
        self._polled = time.monotonic()
        return bool(self.run.state().stop)

    def close(self, delivered: bool, error: str | None = None) -> None:
        try:
            # A full disk or a deleted run has been reported already, and the claim lapses in any case.
            with suppress(StructgenError):
                self._update("claimed = 0, finished = ? AND done >= total, error = ?", delivered, error)
        finally:
            self._claim.release()

    def _update(self, changes: str, *values: object) -> None:
        with self.run.database.write() as connection:
            statement = f"UPDATE runs SET {changes}, updated = ? WHERE number = ?"
            connection.execute(statement, (*values, time.time(), self.run.number))

    def _insert(self, statement: str, entries: list, size: int) -> None:
        with self.run.database.write() as connection:
            connection.executemany(statement, entries)
            connection.execute("UPDATE runs SET bytes = bytes + ? WHERE number = ?", (size, self.run.number))
        make_room(self.run.database, self._limits, self._owner, self.run.number, self._evict)

    def _failed(self) -> set[int]:
        """The positions of the failed rows that the user has not filled in."""
        with self.run.database.read() as connection:
            found = connection.execute(
                f"""SELECT position FROM records WHERE run = ?1 AND NOT valid AND sureness != {SKIPPED}
                AND (SELECT count(value) FROM checks WHERE run = ?1 AND position = records.position)
                    < max((SELECT count(*) FROM questions WHERE run = ?1), 1)""",
                (self.run.number,),
            )
            return {position for (position,) in found}

    def _reuse_key(self, key: bytes) -> bytes:
        return hashlib.blake2b(self._scope + key, digest_size=16).digest()
