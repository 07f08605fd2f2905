"""Finding, creating, listing and deleting runs."""

import secrets
import time
from pathlib import Path
from typing import NamedTuple

from structgen.errors import StorageError
from structgen.records import InputRow, digest
from structgen.store.claim import Claim
from structgen.store.database import Database
from structgen.store.migrations import VERSION
from structgen.store.stored import RunInfo, StoredRun, no_such_run, run_infos

_STOP_SECONDS = 10
_DELETED_AT_ONCE = 256


class NewRun(NamedTuple):
    """Runs are the same if their owner, job, input and engine are."""

    owner: str
    job: bytes
    input: bytes
    label: str
    preview: str
    samples: int
    total: int
    reuses: bool
    engine: str = ""
    model: str = ""
    base: str | None = None


class Store:
    """An owner sees only their own runs. The owner "" is the operator's; None, where allowed, means everyone."""

    def __init__(self, home: Path | None) -> None:
        self._database = Database(home)

    def latest(self, run: NewRun, engines: list[str] | None = None) -> StoredRun | None:
        """The last run of this job on these rows, by one of these engine identities or by any."""
        with self._database.read() as connection:
            found = connection.execute(
                "SELECT number, id, engine FROM runs WHERE (owner, job, input) = (?, ?, ?) ORDER BY number DESC",
                (run.owner, run.job, run.input),
            ).fetchall()
        matching = (found[:2] for found in found if engines is None or found[2] in engines)
        return next((StoredRun(self._database, *one) for one in matching), None)

    def find_or_create(self, run: NewRun, engines: list[str], finished_too: bool) -> StoredRun:
        """The latest such run if it is unfinished, else a new one. Two callers at once get the same run."""
        with self._database.write() as connection:
            latest = self.latest(run, engines)
            if latest and (finished_too or not latest.state().finished):
                return latest
            run_id = secrets.token_hex(6)
            values = run._asdict() | {"id": run_id, "created": time.time(), "updated": time.time(), "began_in": VERSION}
            statement = f"INSERT INTO runs ({', '.join(values)}) VALUES ({', '.join('?' * len(values))})"
            number = connection.execute(statement, list(values.values())).lastrowid
            return StoredRun(self._database, number or 0, run_id)

    def open(self, run_id: str, owner: str | None = "") -> StoredRun:
        if isinstance(run_id, str) and run_id.isascii():
            with self._database.read() as connection:
                query = "SELECT number FROM runs WHERE id = ? AND owner = coalesce(?, owner)"
                if found := connection.execute(query, (run_id, owner)).fetchone():
                    return StoredRun(self._database, found[0], run_id)
        raise no_such_run(run_id)

    def runs(self, owner: str | None = "") -> list[RunInfo]:
        return run_infos(self._database, "owner = coalesce(?, owner)", owner)

    def unfinished(self, owner: str, rows: bytes) -> list[StoredRun]:
        """The owner's runs of any job on the rows with this digest that lack a valid answer, the latest first."""
        return self._select(
            "owner = ? AND input = ? AND (NOT finished OR valid < total) ORDER BY number DESC", owner, rows
        )

    def with_row_checks(self) -> list[StoredRun]:
        """The runs whose checks are still as version 2 stored them, the oldest first."""
        return self._select("number IN (SELECT run FROM row_checks) ORDER BY number")

    def document(self, owner: str, file: str) -> InputRow | None:
        """The owner's latest row that holds the whole of the file with this digest."""
        with self._database.read() as connection:
            query = "SELECT number, id, row FROM rows JOIN runs ON number = run WHERE document = ? AND owner = ?"
            found = connection.execute(f"{query} ORDER BY number DESC", (file, owner)).fetchone()
            if found:
                return StoredRun(self._database, *found[:2]).input_row(found[2])
            query = "SELECT value FROM cache WHERE key = ?"
            found = connection.execute(query, (digest(owner, file.encode()),)).fetchone()
            return found and InputRow(*self._database.decode(found[0]))

    def delete(self, run_id: str, owner: str | None = "") -> None:
        """Stops the run first, if it has a worker."""
        run = self.open(run_id, owner)
        self._database.use_reserve()
        run.request_stop()
        claim = Claim(self._database, run_id)
        claim.take(_STOP_SECONDS)
        try:
            try:
                self._delete("runs WHERE number = ?", run.number)
            except StorageError:  # The log of one large deletion does not fit on a full disk.
                for table in ("cache", "inherited", "records", "rows", "checks"):
                    self._delete_in_parts(table, run.number)
                self._delete("runs WHERE number = ?", run.number)
        finally:
            claim.release()
        claim.remove()

    def close(self) -> None:
        self._database.close()

    def _select(self, where: str, *values: object) -> list[StoredRun]:
        with self._database.read() as connection:
            found = connection.execute(f"SELECT number, id FROM runs WHERE {where}", values).fetchall()
        return [StoredRun(self._database, *one) for one in found]

    def _delete(self, rows: str, *values: object) -> int:
        try:
            with self._database.write() as connection:
                deleted = connection.execute(f"DELETE FROM {rows}", values).rowcount
            self._database.empty_log()
            with self._database.read() as connection:
                connection.executescript("PRAGMA incremental_vacuum")
        finally:
            self._database.empty_log()
        return deleted

    def _delete_in_parts(self, table: str, number: int) -> None:
        rows, part = f"{table} WHERE rowid IN (SELECT rowid FROM {table} WHERE run = ? LIMIT ?)", _DELETED_AT_ONCE
        while True:
            try:
                if not self._delete(rows, number, part):
                    return
            except StorageError:
                if not (part := part // 2):
                    raise
