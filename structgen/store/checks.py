"""A run's checks, kept beside the model's answers, and the few facts about its records that a review needs."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from structgen.quality.audit import Mark
from structgen.store.stored import StoredRun


class Check(NamedTuple):
    output: Any  # the row's whole output, as the user left it
    corrected: list[str]


class Checks:
    def __init__(self, run: StoredRun) -> None:
        self._run, self._database = run, run.database

    def get(self, position: int) -> Check | None:
        with self._database.read() as connection:
            query = "SELECT output, detail FROM checks WHERE run = ? AND position = ?"
            found = connection.execute(query, (self._run.number, position)).fetchone()
        return found and Check(self._database.decode(found[0]), self._database.decode(found[1])["corrected"])

    def marks(self) -> dict[int, Mark]:
        """By position, rising."""
        with self._database.read() as connection:
            query = "SELECT position, detail FROM checks WHERE run = ? ORDER BY position"
            found = connection.execute(query, (self._run.number,)).fetchall()
        distinct = {detail: Mark(**self._database.decode(detail)) for detail in {detail for _, detail in found}}
        return {position: distinct[detail] for position, detail in found}

    def put(self, position: int, check: Check, failed: bool) -> None:
        with self._changing(position) as connection:
            # Checking a row again must not move it into or out of the sample.
            earlier = connection.execute(
                "SELECT json_extract(detail, '$.outside_sample') FROM checks WHERE run = ? AND position = ?",
                (self._run.number, position),
            ).fetchone()
            outside = bool(earlier[0]) if earlier else failed or not self._sample_begun()
            detail = json.dumps(Mark(check.corrected, outside)._asdict())
            connection.execute(
                "INSERT OR REPLACE INTO checks VALUES (?, ?, ?, ?)",
                (self._run.number, position, json.dumps(check.output), detail),
            )

    def remove(self, position: int) -> None:
        with self._changing(position) as connection:
            connection.execute("DELETE FROM checks WHERE run = ? AND position = ?", (self._run.number, position))

    def begin_sample(self) -> None:
        """Note that the user has seen the random order. Rows checked before that cannot have been picked by it."""
        if not self._sample_begun():
            with self._database.write() as connection:
                state = json.dumps({"sample_begun": True})
                connection.execute("UPDATE runs SET review = ? WHERE number = ?", (state, self._run.number))

    def sureness(self) -> NDArray[np.float64]:
        """The `sureness` of each position's record, or NaN where there is no record yet."""
        with self._database.read() as connection:
            query = "SELECT position, sureness FROM records WHERE run = ?"
            found = np.fromiter(connection.execute(query, (self._run.number,)), [("at", np.intp), ("sure", float)])
        sureness = np.full(max(self._run.state().total, found["at"].max(initial=-1) + 1), np.nan)
        sureness[found["at"]] = found["sure"]
        return sureness

    def confidences(self, positions: Sequence[int], names: Sequence[str]) -> NDArray[np.float64]:
        """A row for each of these valid records and a column for each field, with NaN where there is no confidence."""
        table = np.full((len(positions), len(names)), np.nan)
        with self._database.read() as connection:
            for place, text in connection.execute(
                "SELECT wanted.key, json_extract(record, '$.confidence') FROM json_each(?) AS wanted "
                "CROSS JOIN records ON run = ? AND position = wanted.value",
                (json.dumps(positions), self._run.number),
            ):
                table[place] = list(map(self._database.decode(text).get, names))
        return table

    def _sample_begun(self) -> bool:
        return self._database.decode(self._run._select("review")[0] or "{}").get("sample_begun", False)

    @contextmanager
    def _changing(self, position: int) -> Iterator[sqlite3.Connection]:
        """A transaction that keeps the run's revision and size true."""
        number = self._run.number
        size = "SELECT total(length(output) + length(detail)) FROM checks WHERE run = ? AND position = ?"
        with self._database.write() as connection:
            (before,) = connection.execute(size, (number, position)).fetchone()
            yield connection
            (after,) = connection.execute(size, (number, position)).fetchone()
            update = "UPDATE runs SET revision = revision + 1, bytes = bytes + ? WHERE number = ?"
            connection.execute(update, (int(after - before), number))
