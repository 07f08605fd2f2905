"""The SQLite file: its tables, its version, its size limit and its errors."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from structgen.errors import StorageError

VERSION = 1
# A page's unfinished run may be evicted once it has been left alone for this long.
_ABANDONED_SECONDS = 24 * 3600

_PRAGMAS = (
    # A commit survives the death of the process at once, and a power cut from the next checkpoint on.
    "journal_mode = WAL",
    "synchronous = NORMAL",
    "foreign_keys = ON",
    "recursive_triggers = ON",
    # The reuse index is read and written all over, so it needs a cache and rare checkpoints.
    "cache_size = -32768",
    "wal_autocheckpoint = 20000",
)
_TABLES = (
    """CREATE TABLE runs (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        id TEXT NOT NULL UNIQUE,
        owner TEXT NOT NULL,
        label TEXT NOT NULL,
        job BLOB NOT NULL,     -- digest of the job
        engine TEXT NOT NULL,  -- the engine's identity
        input BLOB NOT NULL,   -- digest of the rows
        updated REAL NOT NULL,
        total INTEGER NOT NULL,
        done INTEGER NOT NULL DEFAULT 0,
        valid INTEGER NOT NULL DEFAULT 0,
        finished INTEGER NOT NULL DEFAULT 0,
        round INTEGER NOT NULL DEFAULT 0,  -- how often its failed rows were retried
        reuses INTEGER NOT NULL            -- whether it may take greedy rows from other runs
    )""",
    "CREATE INDEX runs_by_owner ON runs (owner, input)",
    """CREATE TABLE inputs (
        run INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
        recipe TEXT NOT NULL,
        rows TEXT NOT NULL
    )""",
    """CREATE TABLE records (
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        position INTEGER NOT NULL,
        valid INTEGER NOT NULL,
        reuse BLOB,  -- digest of owner, engine and request, for a valid greedy row
        record TEXT NOT NULL,
        UNIQUE (run, position)
    )""",
    "CREATE INDEX records_by_reuse ON records (reuse) WHERE reuse IS NOT NULL",
    """CREATE TRIGGER record_added AFTER INSERT ON records BEGIN
        UPDATE runs SET done = done + 1, valid = valid + new.valid WHERE number = new.run;
    END""",
    """CREATE TRIGGER record_removed AFTER DELETE ON records BEGIN
        UPDATE runs SET done = done - 1, valid = valid - old.valid WHERE number = old.run;
    END""",
    f"PRAGMA user_version = {VERSION}",
)


class Database:
    """One connection, used by one thread at a time."""

    def __init__(self, home: Path, max_mb: int) -> None:
        self.path = home / "runs.sqlite"
        self._max_mb = max_mb
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None

    @contextmanager
    def read(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                self._connection = self._connection or self._connect()
                yield self._connection
            except (sqlite3.Error, OSError) as error:
                raise self._explain(error) from error

    @contextmanager
    def write(self) -> Iterator[sqlite3.Connection]:
        with self.read() as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
                self._connection = None

    def make_room(self, keep: int) -> None:
        """Delete the oldest runs that nobody is waiting for until the store is within its limit."""
        with self.read() as connection:
            while _size(connection) > self._max_mb << 20:
                oldest = connection.execute(
                    "SELECT number FROM runs WHERE number != ? AND (finished OR (owner != '' AND updated < ?)) "
                    "ORDER BY finished DESC, updated LIMIT 1",
                    (keep, time.time() - _ABANDONED_SECONDS),
                ).fetchone()
                if oldest is None:
                    raise StorageError(
                        f"Unfinished runs fill the store's limit of {self._max_mb:,} MB. Their rows are kept. Delete "
                        "some (see `structgen runs`) or raise STRUCTGEN_MAX_STORE_MB, then run again to go on."
                    )
                connection.execute("DELETE FROM runs WHERE number = ?", oldest)

    def damaged(self, cause: object) -> StorageError:
        return StorageError(
            f"The store {self.path} is damaged ({cause}) and was left as it is. "
            "Move it away to start a new one, or set STRUCTGEN_HOME to another folder."
        )

    def _connect(self) -> sqlite3.Connection:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        connection = sqlite3.connect(self.path, timeout=30, isolation_level=None, check_same_thread=False)
        try:
            with connection:
                connection.execute("PRAGMA auto_vacuum = INCREMENTAL" if not self.path.stat().st_size else "SELECT 1")
                connection.execute("BEGIN IMMEDIATE")
                self._prepare(connection)
            for pragma in _PRAGMAS:
                connection.execute(f"PRAGMA {pragma}")
        except BaseException:
            connection.close()
            raise
        return connection

    def _prepare(self, connection: sqlite3.Connection) -> None:
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version > VERSION:
            raise StorageError(
                f"The store {self.path} has format {version}, from a newer structgen. Upgrade to use it."
            )
        if version != VERSION:
            if connection.execute("SELECT 1 FROM sqlite_master").fetchone():
                raise self.damaged("it holds another program's tables")
            for statement in _TABLES:
                connection.execute(statement)

    def _explain(self, error: Exception) -> StorageError:
        code = getattr(error, "sqlite_errorname", "")
        if code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")):
            return self.damaged(error)
        if code == "SQLITE_CONSTRAINT_FOREIGNKEY":
            return StorageError("This run was deleted from the store while it was running. Start it again.")
        if code.startswith("SQLITE_BUSY"):
            return StorageError(f"Another process keeps the store {self.path} locked. End it, then run again to go on.")
        return StorageError(
            f"The store {self.path} cannot be written ({error}). Rows stored so far are kept. "
            "Free some disk space or check the folder's permissions, then run again to go on."
        )


def _size(connection: sqlite3.Connection) -> int:
    pages, free, size = (
        connection.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "freelist_count", "page_size")
    )
    return (pages - free) * size
