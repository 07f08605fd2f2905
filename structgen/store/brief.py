"""A few bytes for each of a run's rows, as arrays: all that its orders need, however large the rows are."""

import json
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from structgen.store.stored import StoredRun


class Brief:
    def __init__(self, run: StoredRun) -> None:
        self._run, self._database = run, run.database

    def sureness(self) -> NDArray[np.float64]:
        """The `sureness` of each position's record, or NaN where there is no record yet."""
        found = self._pairs("SELECT position, sureness FROM records WHERE run = ?", float)
        sureness = np.full(max(self._run.state().total, found["at"].max(initial=-1) + 1), np.nan)
        sureness[found["at"]] = found["value"]
        return sureness

    def keys(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Each row's key and its file's key, with 0 where it has none."""
        state = self._run.state()
        keys = np.zeros((2, -(-state.total // state.samples)), np.int64)
        for place, key in enumerate(("key", "file_key")):
            found = self._pairs(f"SELECT row, {key} FROM rows WHERE run = ? AND {key} IS NOT NULL", np.int64)
            keys[place, found["at"]] = found["value"]
        return keys[0], keys[1]

    def set_keys(self, keys: Iterable[tuple[int, int | None]]) -> None:
        entries = [(*both, self._run.number, row) for row, both in enumerate(keys)]
        with self._database.write() as connection:
            connection.executemany("UPDATE rows SET key = ?, file_key = ? WHERE run = ? AND row = ?", entries)

    def ranks(self) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        """The positions whose place in the random order is stored, and those places."""
        found = self._pairs("SELECT position, rank FROM ranks WHERE run = ?", float)
        return found["at"], found["value"]

    def set_order(self, salt: int, ranks: Iterable[tuple[int, float]]) -> None:
        with self._database.write() as connection:
            entries = ((self._run.number, *rank) for rank in ranks)
            connection.executemany("INSERT OR REPLACE INTO ranks VALUES (?, ?, ?)", entries)
            connection.execute("UPDATE runs SET salt = ? WHERE number = ?", (salt, self._run.number))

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

    def _pairs(self, query: str, kind: type) -> NDArray[np.void]:
        with self._database.read() as connection:
            return np.fromiter(connection.execute(query, (self._run.number,)), [("at", np.intp), ("value", kind)])
