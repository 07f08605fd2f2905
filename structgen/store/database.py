"""The SQLite file: its connection, its version and its errors."""

import json
import shutil
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from structgen.errors import StorageError
from structgen.store.disk import Reserve, is_remote
from structgen.store.migrations import VERSION, migrate

# A commit survives the death of the process at once, and a power cut from the next checkpoint on.
_ON_THIS_MACHINE = ("journal_mode = WAL", "synchronous = NORMAL")
# The log's index is shared memory, which two machines do not share.
_ON_A_NETWORK = ("journal_mode = DELETE", "synchronous = FULL")
_LEAST_FREE_BYTES = 1 << 20
_SYNC_SECONDS = 0.1
_PRAGMAS = (
    "secure_delete = ON",
    "temp_store = MEMORY",
    "foreign_keys = ON",
    # The reuse index is read and written all over, so it needs a cache and rare checkpoints.
    "cache_size = -16384",
    "wal_autocheckpoint = 20000",
)


class Database:
    """One connection, used by one thread at a time. With no `home`, the database is in memory."""

    def __init__(self, home: Path | None) -> None:
        self.path = home and home / "runs.sqlite"
        self._lock, self._synced = threading.RLock(), 0.0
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
        """A transaction, or a part of the one that this thread has begun."""
        with self.read() as connection:
            if connection.in_transaction:
                yield connection
                return
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                yield connection

    @contextmanager
    def write_durably(self) -> Iterator[None]:
        """For a person's work, which must survive a power cut. A program's waits for the disk only now and then."""
        with self.read() as connection:
            (usual,) = connection.execute("PRAGMA synchronous").fetchone()
            if time.monotonic() > self._synced + _SYNC_SECONDS:
                self._synced = time.monotonic()
                connection.execute("PRAGMA synchronous = FULL")
            try:
                with self.write():
                    yield
            finally:
                connection.execute(f"PRAGMA synchronous = {usual}")

    def empty_log(self) -> None:
        """Leave no copy of what was deleted, and give its room back."""
        with self.read() as connection:
            connection.executescript("PRAGMA wal_checkpoint(TRUNCATE)")

    def check_disk(self) -> None:
        """Stop while the log still fits into the file, since a log that does not would block every deletion."""
        if self.path is None:
            return
        with self.read():
            log = self.path.with_name(f"{self.path.name}-wal")
            if shutil.disk_usage(self.path).free < 2 * (log.exists() and log.stat().st_size) + _LEAST_FREE_BYTES:
                self.empty_log()
                if shutil.disk_usage(self.path).free < _LEAST_FREE_BYTES:
                    raise OSError("its disk is full")
            Reserve(self.path.parent).hold()

    def use_reserve(self) -> None:
        if self.path and shutil.disk_usage(self.path.parent).free < _LEAST_FREE_BYTES:
            Reserve(self.path.parent).give_up()

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
                self._connection = None

    def size(self) -> int:
        with self.read() as connection:
            pages, free, size = (
                connection.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("page_count", "freelist_count", "page_size")
            )
        return (pages - free) * size

    def decode(self, text: str) -> Any:
        try:
            return json.loads(text)
        except (ValueError, TypeError):
            raise self.damaged("a stored row cannot be read") from None

    def damaged(self, cause: object) -> StorageError:
        return StorageError(
            f"The store {self.path} is damaged ({cause}) and was left as it is. "
            "Move it away to start a new one, or set STRUCTGEN_HOME to another folder."
        )

    def _connect(self) -> sqlite3.Connection:
        if self.path:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.use_reserve()
        connection = sqlite3.connect(self.path or ":memory:", timeout=30, isolation_level=None, check_same_thread=False)
        try:
            if self._version(connection) < VERSION:
                with connection:
                    connection.execute("PRAGMA auto_vacuum = INCREMENTAL")  # It acts only on an empty file.
                    connection.execute("BEGIN IMMEDIATE")
                    migrate(connection, self._version(connection))  # Another process may have done it by now.
            for pragma in (*(_ON_A_NETWORK if self.path and is_remote(self.path) else _ON_THIS_MACHINE), *_PRAGMAS):
                connection.execute(f"PRAGMA {pragma}")
        except BaseException as error:
            connection.close()
            if isinstance(error, ValueError | LookupError | TypeError):
                raise self.damaged("a stored row cannot be read") from error
            raise
        return connection

    def _version(self, connection: sqlite3.Connection) -> int:
        query = "SELECT user_version, EXISTS (SELECT 1 FROM sqlite_master) FROM pragma_user_version"
        version, has_tables = connection.execute(query).fetchone()
        if version > VERSION:
            raise StorageError(
                f"The store {self.path} has format {version}, from a newer structgen. Upgrade to use it."
            )
        if version < 0 or (version == 0 and has_tables):
            raise self.damaged("it holds another program's tables")
        return version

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
