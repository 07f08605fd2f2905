"""One page of a run's rows, searched, filtered and sorted by SQLite, so that no reader holds them all."""

import json
import math
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from structgen.store.runs import StoredRun

Filter = Literal["all", "failed", "doubtful", "checked", "corrected", "unchecked"]

_FROM = """records
    LEFT JOIN checks ON checks.run = records.run AND checks.position = records.position
    LEFT JOIN rows ON rows.run = records.run AND rows.row = records.row"""
_OUTPUT = "checks.output, records.record"
_FILTERS: dict[Filter, str] = {
    "all": "1",
    "failed": "checks.run IS NULL AND NOT records.valid",
    "doubtful": """checks.run IS NULL AND records.valid AND records.sureness < :highest_cut
        AND EXISTS (SELECT 1 FROM json_each(records.record, '$.confidence') WHERE value < cut(key))""",
    "checked": "checks.run IS NOT NULL",
    "corrected": "json_array_length(checks.detail, '$.corrected') > 0",
    "unchecked": "checks.run IS NULL",
}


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


class Found(NamedTuple):
    positions: list[int]
    page: int  # the last page, if a later one was asked for
    matches: int


def find(run: StoredRun, query: Query, page: int, page_rows: int) -> Found:
    """A checked row is searched and sorted as it was corrected."""
    needle = query.search.strip().casefold()
    conditions = ["records.run = :run", _FILTERS[query.only]]
    if query.among is not None:
        conditions.append("records.position IN (SELECT value FROM json_each(:among))")
    if needle:
        conditions.append(f"holds(rows.cells, {_OUTPUT})")
    where = f"FROM {_FROM} WHERE {' AND '.join(conditions)}"
    values = {"run": run.number, "among": json.dumps(query.among), "highest_cut": max(query.cuts.values(), default=0)}

    assert run.database.path, "A store in memory has no second connection."
    # A scan can take seconds. On the store's shared connection it would hold up every run that is writing.
    with closing(sqlite3.connect(f"{run.database.path.resolve().as_uri()}?mode=ro", uri=True)) as connection:
        connection.create_function("cut", 1, query.cuts.get)
        connection.create_function("holds", 3, lambda *texts: _holds(needle, *texts))
        order = _order(connection, query)
        (matches,) = connection.execute(f"SELECT count(*) {where}", values).fetchone()
        page = min(page, max(matches - 1, 0) // page_rows)
        found = connection.execute(
            f"SELECT records.position {where} ORDER BY {order} records.position LIMIT :rows OFFSET :skipped",
            values | {"rows": page_rows if matches else 0, "skipped": page * page_rows},
        )
        return Found([position for (position,) in found], page, matches)


def filled_in(run: StoredRun) -> int:
    """How many failed rows the user has filled in."""
    with run.database.read() as connection:
        query = "SELECT count(*) FROM checks CROSS JOIN records USING (run, position) WHERE run = ? AND NOT valid"
        return connection.execute(query, (run.number,)).fetchone()[0]


def _order(connection: sqlite3.Connection, query: Query) -> str:
    """The terms of ORDER BY that come before the position."""
    if query.sort is None:
        return ""
    if query.sort == "doubt":
        return "checks.run IS NOT NULL, records.sureness,"
    part, path = query.sort
    connection.create_function("rank_input", 1, lambda cells: _rank(json.loads(cells), path))
    connection.create_function("rank_output", 2, lambda *texts: _rank(_answer(*texts)["output"], path))
    rank = "rank_input(rows.cells)" if part == "input" else f"rank_output({_OUTPUT})"
    return f"{rank} {'DESC' if query.descending else 'ASC'} NULLS LAST,"


def _answer(checked: str | None, record: str) -> dict[str, Any]:
    return {"status": "valid", "output": json.loads(checked)} if checked else json.loads(record)


def _holds(needle: str, cells: str, checked: str | None, record: str) -> bool:
    # Most rows are ruled out unparsed. That is sound only where JSON writes the needle and the row as they are.
    stored = f"{cells}{checked}{record}"
    if "\\u" not in stored and json.dumps(needle, ensure_ascii=False)[1:-1] not in f"failed{stored}".casefold():
        return False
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
