"""Which rows of two tables are the same."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from structgen.job import Job
from structgen.job.keys import key_columns, row_keys, shares_checks
from structgen.quality.orders import Keys, Positions, hashed_ranks, numbered
from structgen.records import InputRow, column_key
from structgen.store import StoredRun
from structgen.store.brief import Brief
from structgen.tables import Table


class Rows(NamedTuple):
    """A job's rows, whether they are stored or not."""

    columns: dict[str, str]  # by `column_key`
    reads: list[str]
    shares: bool
    samples: int
    rows: Callable[[], Iterator[InputRow]]
    keys: Callable[[], tuple[Keys, Keys]]

    @classmethod
    def stored(cls, run: StoredRun) -> Self:
        details = run.details()
        columns = {column_key(column): column for column in details["columns"]}
        return cls(
            columns, details["reads"], details["shares"], run.state().samples, run.input_rows, cache(Brief(run).keys)
        )

    @classmethod
    def of(cls, job: Job, table: Table) -> Self:
        read, shares = key_columns(job, table.columns), shares_checks(job)
        columns = {column_key(column): column for column in table.columns} | read
        keys = cache(lambda: _keys(table.input_rows(), read, shares))
        return cls(columns, list(read), shares, job.samples, table.input_rows, keys)


class Match(NamedTuple):
    """For each position of the later table, one of the earlier table, or -1."""

    same_row: Positions  # A row that is repeated more often than before has no partner here.
    same_input: Positions  # the same cells or the same file, so checks hold for both
    same_text: Positions  # the same cells, so answers do


def match(earlier: Rows, later: Rows) -> Match:
    shares = earlier.shares and later.shares
    if (earlier.reads, earlier.shares) == (later.reads, later.shares):
        (theirs, their_files), (ours, our_files) = earlier.keys(), later.keys()
    else:
        common = {*earlier.reads, *later.reads} & earlier.columns.keys() & later.columns.keys()
        (theirs, their_files), (ours, our_files) = (
            _keys(side.rows(), {name: side.columns[name] for name in common}, shares) for side in (earlier, later)
        )
        if not common >= set(earlier.reads):
            # What is left of a row does not say which it was, if it stands for rows that the earlier run told apart.
            distinct = np.unique(np.stack([theirs, earlier.keys()[0][: len(theirs)]], axis=1), axis=0)[:, 0]
            unclear = np.isin(theirs, distinct[1:][distinct[1:] == distinct[:-1]]) | (not common)
            theirs, their_files = np.where(unclear, 0, theirs), np.where(unclear, 0, their_files)
    same_row = _find(ours, theirs, repeats=True)
    same_text = np.where(same_row >= 0, same_row, _find(ours, theirs))
    same_row = np.where(same_row >= 0, same_row, _find(our_files, their_files, repeats=True))
    same_input = np.where(same_row >= 0, same_row, np.where(same_text >= 0, same_text, _find(our_files, their_files)))
    sample = np.arange(later.samples)
    return Match._make(
        np.where(
            (rows[:, None] >= 0) & (sample < earlier.samples), rows[:, None] * earlier.samples + sample, -1
        ).ravel()
        for rows in (same_row, same_input, same_text)
    )


def ranks_of(run: StoredRun, keys: Keys) -> NDArray[np.float64]:
    """Each position's place in the run's random order."""
    state = run.state()
    ranks = hashed_ranks(keys, state.samples, state.salt or 0)[: state.total]
    positions, stored = Brief(run).ranks()
    ranks[positions] = stored
    return ranks


def _keys(rows: Iterator[InputRow], columns: dict[str, str], shares: bool) -> tuple[Keys, Keys]:
    keys = np.array([(key, file or 0) for key, file in map(row_keys(columns, shares), rows)], np.int64).reshape(-1, 2)
    return keys[:, 0].copy(), keys[:, 1].copy()


def _find(wanted: Keys, among: Keys, repeats: bool = False) -> Positions:
    """Where each key first stands or, with `repeats`, where the same repeat of it does. The key 0 is never found."""
    if not (wanted.any() and among.any()):
        return np.full(len(wanted), -1)
    has_key = wanted != 0
    if repeats:
        wanted, among = numbered(wanted), numbered(among)
    order = np.argsort(among, kind="stable")
    places = order[np.minimum(np.searchsorted(among[order], wanted), len(among) - 1)]
    return np.where(has_key & (among[places] == wanted), places, -1)
