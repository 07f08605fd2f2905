"""Keeping the store within its limit and its disk, and each visitor within their share of it."""

import time
from collections.abc import Callable

from structgen.errors import StorageError
from structgen.settings import Limits
from structgen.store.claim import Claim
from structgen.store.database import Database

# A visitor's unfinished run may be evicted once it has been left alone for this long.
_ABANDONED_SECONDS = 24 * 3600
_NAMED = 3
# Whether the run `number` has a check that no later run has a copy of.
_HAS_OWN_CHECKS = """(EXISTS (SELECT 1 FROM row_checks WHERE run = number) OR EXISTS (
    SELECT 1 FROM checks AS own WHERE run = number AND value IS NOT NULL
    AND NOT EXISTS (SELECT 1 FROM checks WHERE stamp = own.stamp AND run > number)))"""


def make_room(database: Database, limits: Limits, owner: str, keep: int, evict: bool) -> None:
    """Raises StorageError if there is no room. Only with `evict` are visitors' old runs deleted, their own first."""

    def over_share() -> bool:
        with database.read() as connection:
            (used,) = connection.execute("SELECT total(bytes) FROM runs WHERE owner = ?", (owner,)).fetchone()
        return used > limits.max_visitor_mb << 20

    def stays_full(is_full: Callable[[], bool], whose: str | None) -> bool:
        return is_full() and not (evict and _evict(database, is_full, keep, whose))

    if database.path is None:
        return
    database.check_disk()
    if owner and limits.max_visitor_mb < limits.max_store_mb and stays_full(over_share, owner):
        raise StorageError(
            f"Your runs fill your share of this server's store, {limits.max_visitor_mb:,} MB. Their rows are kept. "
            "Delete some under Stored runs, then resume this one."
        )
    if stays_full(lambda: database.size() > limits.max_store_mb << 20, None):
        fix = "Delete some under Stored runs" if evict and owner else _what_to_delete(database, keep)
        raise StorageError(
            f"Runs fill the store's limit of {limits.max_store_mb:,} MB. Their rows are kept. {fix}, "
            "then run again to go on."
        )


def _what_to_delete(database: Database, keep: int) -> str:
    with database.read() as connection:
        query = f"SELECT id FROM runs WHERE number != ? AND finished AND NOT {_HAS_OWN_CHECKS} ORDER BY bytes DESC"
        ids = [run_id for (run_id,) in connection.execute(f"{query} LIMIT {_NAMED}", (keep,))]
    command = f"the largest finished ones with `structgen runs --delete {' '.join(ids)}`"
    return f"Raise STRUCTGEN_MAX_STORE_MB, or delete {command if ids else 'some (see `structgen runs`)'}"


def _evict(database: Database, is_full: Callable[[], bool], keep: int, owner: str | None) -> bool:
    """A run that has a worker, or checks of its own, always stays. So do the operator's."""
    with database.read() as connection:
        oldest_first = connection.execute(
            "SELECT number, id FROM runs WHERE number != ? AND owner = coalesce(?, owner) AND owner != '' "
            "AND (finished OR updated < ?) ORDER BY finished DESC, updated",
            (keep, owner, time.time() - _ABANDONED_SECONDS),
        ).fetchall()
    for number, run_id in oldest_first:
        if not (claim := Claim(database, run_id)).is_taken():
            with database.write() as connection:
                connection.execute(f"DELETE FROM runs WHERE number = ? AND NOT {_HAS_OWN_CHECKS}", (number,))
            database.empty_log()
            claim.remove()
            if not is_full():
                return True
    return False
