"""Reading one stored run."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from structgen.errors import InputError
from structgen.records import InputRow, Record
from structgen.store.claim import Claim
from structgen.store.database import Database

# Rows are read in pages, so that the connection is free in between. Large rows make a page shorter.
_PAGE_ROWS = 512
_PAGE_BYTES = 1 << 20
_RECORDS = (
    "SELECT position, record, cells FROM records JOIN rows USING (run, row) "
    "WHERE run = ? AND position {} ? ORDER BY position"
)


class RunInfo(NamedTuple):
    id: str
    label: str
    preview: str  # the start of its first rows
    model: str
    created: float
    updated: float
    total: int
    done: int
    valid: int
    checked: int
    error: str | None
    rate: float | None
    revision: int
    finished: bool
    running: bool


def run_infos(database: Database, where: str, *values: Any) -> list[RunInfo]:
    """The latest first."""
    with database.read() as connection:
        claimed = connection.execute(f"SELECT id FROM runs WHERE claimed AND {where}", values).fetchall()
    # Asked before the counts are read, so that a run that is reported as ended has all its rows.
    lapsed = {run_id for (run_id,) in claimed if not Claim(database, run_id).is_taken()}
    with database.read() as connection:
        found = connection.execute(
            "SELECT id, label, preview, model, created, updated, total, done, valid, "
            "(SELECT count(*) FROM checks WHERE run = number), error, rate, revision, finished, claimed "
            f"FROM runs WHERE {where} ORDER BY updated DESC",
            values,
        ).fetchall()
    return [
        RunInfo._make((*run, bool(finished), bool(is_claimed) and run[0] not in lapsed))
        for *run, finished, is_claimed in found
    ]


class StoredRun:
    def __init__(self, database: Database, number: int, run_id: str) -> None:
        self.database, self.number, self.id = database, number, run_id

    def info(self) -> RunInfo:
        if found := run_infos(self.database, "number = ?", self.number):
            return found[0]
        raise no_such_run(self.id)

    def get(self, column: str) -> Any:
        """One column of the run's row in the table `runs`."""
        with self.database.read() as connection:
            found = connection.execute(f"SELECT {column} FROM runs WHERE number = ?", (self.number,)).fetchone()
        if found is None:
            raise no_such_run(self.id)
        return found[0]

    def set(self, **columns: Any) -> None:
        with self.database.write() as connection:
            changes = ", ".join(f"{column} = ?" for column in columns)
            connection.execute(f"UPDATE runs SET {changes} WHERE number = ?", (*columns.values(), self.number))

    def details(self) -> dict[str, Any]:
        return self.database.decode(self.get("details"))

    def add_details(self, **details: Any) -> None:
        self.set(details=json.dumps(self.details() | details))

    def recipe_text(self) -> str | None:
        with self.database.read() as connection:
            found = connection.execute("SELECT recipe FROM recipes WHERE run = ?", (self.number,)).fetchone()
        return found and found[0]

    def record(self, position: int) -> Record | None:
        """The model's answer, with no check merged in."""
        with self.database.read() as connection:
            found = connection.execute(_RECORDS.format("="), (self.number, position)).fetchone()
        return found and self._record(*found[1:])

    def records(self) -> Iterator[tuple[int, Record]]:
        """The model's answers with their positions, in order."""
        return ((position, self._record(*texts)) for position, *texts in self._paged(_RECORDS.format(">")))

    def input_row(self, row: int) -> InputRow:
        with self.database.read() as connection:
            query = "SELECT cells, extra FROM rows WHERE run = ? AND row = ?"
            found = connection.execute(query, (self.number, row)).fetchone()
        if found is None:
            raise InputError(f"The run has no row {row + 1:,}. Choose a row of its table.")
        return self._input_row(*found)

    def input_rows(self) -> Iterator[InputRow]:
        query = "SELECT row, cells, extra FROM rows WHERE run = ? AND row > ? ORDER BY row"
        return (self._input_row(*texts) for _, *texts in self._paged(query))

    def _paged(self, query: str) -> Iterator[tuple[Any, ...]]:
        """`query` takes the run and the key to go on after. It gives that key, then two texts."""
        after = -1
        while True:
            page, size = [], 0
            with self.database.read() as connection:
                for found in connection.execute(f"{query} LIMIT {_PAGE_ROWS}", (self.number, after)):
                    page.append(found)
                    if (size := size + len(found[1]) + len(found[2] or "")) > _PAGE_BYTES:
                        break
            if not page:
                self.get("number")  # A run that was deleted meanwhile must not pass for a shorter one.
                return
            yield from page
            after = page[-1][0]

    def _record(self, text: str, cells: str) -> Record:
        record, row = self.database.decode(f"[{text},{cells}]")
        if not (isinstance(record, dict) and "status" in record):
            raise self.database.damaged("a stored row cannot be read")
        whole: Any = {"row": None, "sample": None, "input": row} | record
        return whole

    def _input_row(self, cells: str, extra: str | None) -> InputRow:
        return InputRow(self.database.decode(cells), *(self.database.decode(extra) if extra else ()))


def no_such_run(run_id: object) -> InputError:
    return InputError(f'There is no stored run "{run_id!s:.40}". List the runs to see what is there.')
