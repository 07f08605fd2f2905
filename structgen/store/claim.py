"""One worker to a run, across threads and processes.

A claim is a lock on a file, which the system lets go when its process dies. So a dead worker's claim lapses at once.
"""

from contextlib import suppress

from filelock import FileLock, Timeout

from structgen.errors import StorageError
from structgen.store.database import Database

# Asking whether a run is claimed holds its lock for an instant, so a worker waits that out.
_TAKE_SECONDS = 0.2


class RunBusy(StorageError):
    def __init__(self, run_id: str) -> None:
        super().__init__(f"Run {run_id} is already being worked on. Wait for it, or stop it.")
        self.run_id = run_id


class Claim:
    """A database in memory has one user, and needs no lock."""

    def __init__(self, database: Database, run_id: str) -> None:
        self._run_id = run_id
        self._path = database.path and database.path.with_name("claims") / run_id
        self._lock = self._path and FileLock(self._path, thread_local=False)

    def take(self, seconds: float = _TAKE_SECONDS) -> None:
        try:
            if self._lock:
                self._lock.acquire(timeout=seconds)
        except Timeout:
            raise RunBusy(self._run_id) from None
        except OSError as error:
            raise StorageError(f"{self._path} cannot be written: {error.strerror}. Check the folder.") from None

    def release(self) -> None:
        if self._lock:
            self._lock.release()

    def is_taken(self) -> bool:
        try:
            self.take(0.02)
        except RunBusy:
            return True
        self.release()
        return False

    def remove(self) -> None:
        with suppress(OSError):
            if self._path:
                self._path.unlink()
