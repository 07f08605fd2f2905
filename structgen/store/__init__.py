"""Finished rows in SQLite, so that a run survives a crash."""

from structgen.store.journal import Journal
from structgen.store.runs import RunInfo, Store

__all__ = ["Journal", "RunInfo", "Store"]
