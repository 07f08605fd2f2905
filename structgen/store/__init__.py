"""Runs in SQLite, so that they survive a crash. The store takes plain values, and knows no job or engine."""

from structgen.store.claim import RunBusy
from structgen.store.journal import Journal, StoredJournal
from structgen.store.runs import NewRun, Store
from structgen.store.stored import RunInfo, StoredRun

__all__ = ["Journal", "NewRun", "RunBusy", "RunInfo", "Store", "StoredJournal", "StoredRun"]
