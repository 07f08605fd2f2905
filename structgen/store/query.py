"""One page of a run's rows, searched, filtered and sorted by SQLite, so that no reader holds them all."""

import json
import math
import re
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from structgen.records import SKIPPED
from structgen.store.stored import StoredRun

Filter = Literal["all", "failed", "doubtful", "checked", "corrected", "unchecked", "changed"]

_FROM = """records LEFT JOIN checked USING (position)
    LEFT JOIN rows ON rows.run = records.run AND rows.row = records.row"""
_OUTPUT = "checked.output, records.record"
_FILTERS: dict[Filter, str] = {
    "all": "1",
    "changed": "1",  # The run gives these in `among`.
    "failed": f"checked.output IS NULL AND NOT records.valid AND records.sureness != {SKIPPED}",
    "doubtful": """records.valid AND records.sureness < :highest_cut AND EXISTS (
        SELECT 1 FROM json_each(records.record, '$.confidence') AS cell
        WHERE cell.value < cut(cell.key) AND cell.key NOT IN (SELECT value FROM json_each(checked.fields)))""",
    "checked": "checked.fields IS NOT NULL",
    "corrected": "checked.output IS NOT NULL",
    "unchecked": "checked.whole IS NOT 1",
}
# Most rows are ruled out unparsed. That is sound only where the stored JSON writes them as they are, in ASCII.
_MAY_HOLD = """(checked.output IS NOT NULL OR NOT records.valid
    OR instr(rows.cells, '\\u') OR instr(records.record, '\\u')
    OR rows.cells LIKE :pattern ESCAPE '!' OR records.record LIKE :pattern ESCAPE '!')"""


class Column(NamedTuple):
    """A value to sort by: the keys that lead to it in a row's input or in its output."""

    part: Literal["input", "output"]
    path: tuple[str, ...]


@dataclass(frozen=True)
class Query:
    search: str = ""
    only: Filter = "all"
    cuts: Mapping[str, float] = field(default_factory=dict)  # a field is doubtful below this confidence
    among: Sequence[int] | None = None  # the positions to choose from
    sort: Column | Literal["doubt"] | None = None
    descending: bool = False


class CheckedRow(NamedTuple):
    position: int
    fields: str  # JSON: the names of those that are checked
    whole: bool  # whether that is all of them
    output: str | None  # JSON, if the row was corrected


class Found(NamedTuple):
    positions: list[int]
    page: int  # the last page, if a later one was asked for
    matches: int


def find(run: StoredRun, checked: Iterable[CheckedRow], query: Query, page: int, page_rows: int) -> Found:
    """A checked row is searched and sorted as it was corrected."""
    needle = query.search.strip().casefold()
    conditions = ["records.run = :run", _FILTERS[query.only]]
    if query.among is not None:
        conditions.append("records.position IN (SELECT value FROM json_each(:among))")
    values = {"run": run.number, "among": json.dumps(query.among), "highest_cut": max(query.cuts.values(), default=0)}

    assert run.database.path, "A store in memory has no second connection."
    # A scan can take seconds. On the store's shared connection it would hold up every run that is writing.
    with closing(sqlite3.connect(run.database.path, timeout=30, isolation_level=None)) as connection:
        connection.executescript(
            "PRAGMA temp_store = MEMORY; BEGIN; CREATE TEMP TABLE found (position INTEGER PRIMARY KEY);"
            "CREATE TEMP TABLE checked (position INTEGER PRIMARY KEY, fields, whole, output)"
        )
        connection.executemany("INSERT INTO checked VALUES (?, ?, ?, ?)", checked)
        connection.create_function("cut", 1, query.cuts.get)
        connection.create_function("holds", 3, lambda *texts: _holds(needle, *texts))
        if needle:  # Searched once, for both the count and the page.
            pattern = re.sub("[%_!]", r"!\g<0>", json.dumps(needle, ensure_ascii=False)[1:-1])
            holds = f"CASE WHEN {_MAY_HOLD} THEN holds(rows.cells, {_OUTPUT}) END"
            search = f"INSERT INTO found SELECT position FROM {_FROM} WHERE {' AND '.join([*conditions, holds])}"
            connection.execute(search, values | {"pattern": f"%{pattern}%"})
            conditions[1:] = ["records.position IN found"]
        where, order = f"FROM {_FROM} WHERE {' AND '.join(conditions)}", _order(connection, query)
        (matches,) = connection.execute(f"SELECT count(*) {'FROM found' if needle else where}", values).fetchone()
        page = min(page, max(matches - 1, 0) // page_rows)
        found = connection.execute(
            f"SELECT records.position {where} ORDER BY {order} records.position LIMIT :rows OFFSET :skipped",
            values | {"rows": page_rows if matches else 0, "skipped": page * page_rows},
        )
        return Found([position for (position,) in found], page, matches)


def _order(connection: sqlite3.Connection, query: Query) -> str:
    """The terms of ORDER BY that come before the position."""
    if query.sort is None:
        return ""
    if query.sort == "doubt":
        return f"checked.whole IS 1 OR records.sureness = {SKIPPED}, records.sureness,"
    part, path = query.sort
    connection.create_function("rank_input", 1, lambda cells: _rank(json.loads(cells), path))
    connection.create_function("rank_output", 2, lambda *texts: _rank(_answer(*texts)["output"], path))
    rank = "rank_input(rows.cells)" if part == "input" else f"rank_output({_OUTPUT})"
    return f"{rank} {'DESC' if query.descending else 'ASC'} NULLS LAST,"


def _answer(checked: str | None, record: str) -> dict[str, Any]:
    return {"status": "valid", "output": json.loads(checked)} if checked else json.loads(record)


def _holds(needle: str, cells: str, checked: str | None, record: str) -> bool:
    answer = _answer(checked, record)
    failure = [] if answer["status"] == "valid" else ["failed", answer["status"], answer["error"]]
    return any(needle in text.casefold() for text in _texts([json.loads(cells), answer["output"], failure]))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    elif value is not None:
        yield _text(value)


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _rank(value: Any, path: Sequence[str]) -> float | str | None:
    """Numbers by value, also where a CSV file made them text. SQLite puts them before the rest."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    if value is None or value == "":
        return None
    text = _text(value)
    try:
        return number if math.isfinite(number := float(text)) else text.casefold()
    except ValueError:
        return text.casefold()
