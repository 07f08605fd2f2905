"""Reading one stored run."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, TypedDict, Unpack

from structgen.errors import InputError
from structgen.records import InputRow, Record
from structgen.store.claim import Claim
from structgen.store.database import Database

# Rows are read in pages, so that the connection is free in between. Large rows make a page shorter.
_PAGE_ROWS = 512
_PAGE_BYTES = 1 << 20
_PROMPT_CHARS = 120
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
    skipped: int
    prompt: str  # its start
    base: str | None
    checked: int  # the rows that have a checked cell
    error: str | None
    rate: float | None
    revision: int
    finished: bool
    running: bool


class RunState(NamedTuple):
    """Columns of the table `runs`, where each is explained."""

    owner: str
    job: bytes
    engine: str
    model: str
    samples: int
    total: int
    done: int
    valid: int
    revision: int
    finished: bool
    round: int
    reuses: bool
    has_rows: bool
    stop: bool
    input: bytes
    began_in: int
    base: str | None
    salt: int | None


class Details(TypedDict, total=False):
    """What is needed to read, export and resume a run without its input file."""

    columns: list[str]
    types: dict[str, Any]
    fields: list[Any]  # each OutputField
    notes: list[str]
    precision: str  # the built-in engine's
    chosen: bool  # whether the user named no model
    embedding_model: str | None
    order: list[int]  # the rows whose checks would teach most
    classified: list[str]  # the fields that the classifier answers
    from_class: bool  # whether the schema was a class in a Python program
    files: list[str]  # its inputs, which no export may replace
    reads: list[str]  # the columns that its row keys hold, as `column_key` gives them
    shares: bool  # whether identical rows share their checks
    redo: list[str] | None
    kept: dict[str, bool]  # the fields whose cells come from the base, each with whether it has changed
    carried: list[str]  # what came along from earlier runs, and what stayed behind, in words
    shown: dict[str, float]  # for each field, how far the user was shown the random order
    scored: int  # how many runs its sample has scored, this one included


def run_infos(database: Database, where: str, *values: Any) -> list[RunInfo]:
    """The latest first."""
    with database.read() as connection:
        claimed = connection.execute(f"SELECT id FROM runs WHERE claimed AND {where}", values).fetchall()
    # Asked before the counts are read, so that a run that is reported as ended has all its rows.
    lapsed = {run_id for (run_id,) in claimed if not Claim(database, run_id).is_taken()}
    with database.read() as connection:
        found = connection.execute(
            "SELECT id, label, preview, model, created, updated, total, done, valid, skipped, prompt, base, "
            "(SELECT count(DISTINCT position) FROM checks WHERE run = number AND value IS NOT NULL) "
            "+ (SELECT count(*) FROM row_checks WHERE run = number), error, rate, revision, finished, claimed "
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

    def state(self) -> RunState:
        return RunState._make(self._select(", ".join(RunState._fields)))

    def details(self) -> Details:
        return self.database.decode(self._select("details")[0])

    def add_details(self, **details: Unpack[Details]) -> None:
        with self.database.write() as connection:
            text = json.dumps(self.details() | details)
            connection.execute("UPDATE runs SET details = ? WHERE number = ?", (text, self.number))

    def request_stop(self) -> None:
        with self.database.write() as connection:
            connection.execute("UPDATE runs SET stop = 1 WHERE number = ?", (self.number,))

    def set_engine(self, identity: str, model: str) -> None:
        with self.database.write() as connection:
            connection.execute("UPDATE runs SET engine = ?, model = ? WHERE number = ?", (identity, model, self.number))

    def transaction(self, durable: bool = False) -> AbstractContextManager[object]:
        """What is read and written within it is one step to every other thread and process."""
        return self.database.write_durably() if durable else self.database.write()

    def set_recipe(self, text: str, prompt: str) -> None:
        with self.database.write() as connection:
            connection.execute("INSERT OR REPLACE INTO recipes VALUES (?, ?)", (self.number, text))
            start = " ".join(prompt[:_PROMPT_CHARS].split())
            statement = "UPDATE runs SET prompt = ?, bytes = bytes + ? WHERE number = ?"
            connection.execute(statement, (start, len(text), self.number))

    def inherit(self, base: "StoredRun", pairs: Iterable[tuple[int, int]]) -> None:
        """Copy the base's valid records. Each pair has a position here and one there."""
        with self.database.write() as connection:
            connection.executemany(
                "INSERT OR REPLACE INTO inherited SELECT ?, ?, record FROM records "
                "WHERE run = ? AND position = ? AND valid",
                ((self.number, here, base.number, there) for here, there in pairs),
            )
            size = "SELECT total(length(record)) FROM inherited WHERE run = number"
            connection.execute(f"UPDATE runs SET bytes = bytes + ({size}) WHERE number = ?", (self.number,))

    def inherited(self, position: int) -> Record | None:
        """It has no input."""
        with self.database.read() as connection:
            query = "SELECT record FROM inherited WHERE run = ? AND position = ?"
            found = connection.execute(query, (self.number, position)).fetchone()
        return found and self.database.decode(found[0])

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

    def records_at(self, positions: Sequence[int]) -> Iterator[tuple[int, Record]]:
        """As `records`, for those of these rising positions that have one."""
        for start in range(0, len(positions), _PAGE_ROWS):
            among = f"IN ({', '.join(str(int(position)) for position in positions[start : start + _PAGE_ROWS])})"
            for position, *texts in self._paged(_RECORDS.format(f"{among} AND position >")):
                yield position, self._record(*texts)

    def times_scored(self) -> int:
        """How many runs the sample of this run's random order has scored."""
        with self.database.read() as connection:
            query = "SELECT max(json_extract(details, '$.scored')) FROM runs WHERE salt = ?"
            return connection.execute(query, (self.state().salt,)).fetchone()[0] or 1

    def base(self) -> "StoredRun | None":
        """None also once it has been deleted."""
        with self.database.read() as connection:
            found = connection.execute("SELECT number, id FROM runs WHERE id = ?", (self.state().base,)).fetchone()
        return found and StoredRun(self.database, *found)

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

    def _select(self, columns: str) -> tuple[Any, ...]:
        with self.database.read() as connection:
            found = connection.execute(f"SELECT {columns} FROM runs WHERE number = ?", (self.number,)).fetchone()
        if found is None:
            raise no_such_run(self.id)
        return found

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
                self.state()  # A run that was deleted meanwhile must not pass for a shorter one.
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
