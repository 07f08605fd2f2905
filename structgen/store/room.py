"""Keeping the store within its limit, and each visitor within their share of it."""

import time
from collections.abc import Callable

from structgen.errors import StorageError
from structgen.settings import Limits
from structgen.store.claim import Claim
from structgen.store.database import Database

# A visitor's unfinished run may be evicted once it has been left alone for this long.
_ABANDONED_SECONDS = 24 * 3600


def make_room(database: Database, limits: Limits, owner: str, keep: int) -> None:
    """Delete old runs until there is room: a visitor's own first. A run that has checks or a worker always stays."""

    def over_share() -> bool:
        with database.read() as connection:
            (used,) = connection.execute("SELECT total(bytes) FROM runs WHERE owner = ?", (owner,)).fetchone()
        return used > limits.max_visitor_mb << 20

    if database.path is None:
        return
    has_share = owner and limits.max_visitor_mb < limits.max_store_mb
    if has_share and not _evict(database, over_share, keep, owner):
        raise StorageError(
            f"Your runs fill your share of this server's store, {limits.max_visitor_mb:,} MB. Their rows are kept. "
            "Delete some under Stored runs, then resume this one."
        )
    if not _evict(database, lambda: database.size() > limits.max_store_mb << 20, keep, None):
        fix = "Delete some (see `structgen runs`) or raise STRUCTGEN_MAX_STORE_MB"
        raise StorageError(
            f"Unfinished and checked runs fill the store's limit of {limits.max_store_mb:,} MB. Their rows are kept. "
            f"{'Delete some under Stored runs' if owner else fix}, then run again to go on."
        )


def _evict(database: Database, is_full: Callable[[], bool], keep: int, owner: str | None) -> bool:
    if not is_full():
        return True
    with database.read() as connection:
        oldest_first = connection.execute(
            "SELECT number, id FROM runs WHERE number != ? AND owner = coalesce(?, owner) "
            "AND (finished OR (owner != '' AND updated < ?)) ORDER BY finished DESC, updated",
            (keep, owner, time.time() - _ABANDONED_SECONDS),
        ).fetchall()
    for number, run_id in oldest_first:
        if not (claim := Claim(database, run_id)).is_taken():
            with database.write() as connection:
                query = "DELETE FROM runs WHERE number = ? AND NOT EXISTS (SELECT 1 FROM checks WHERE run = number)"
                connection.execute(query, (number,))
            claim.remove()
            if not is_full():
                return True
    return False
