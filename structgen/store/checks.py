"""The checks of one run's cells, and the questions through which they reach other runs.

Each run has its own copy of every check that applies to it, so deleting one run never harms another.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from structgen.quality.audit import STAYS, Picker
from structgen.store.stored import StoredRun

_COLUMNS = "position, field, value, picked_by, left_at, was, stamp"
_INSERT = f"INSERT OR REPLACE INTO checks (run, {_COLUMNS})"
# The runs of the same owner that have the field of the question `ours`, under the same question.
_SIBLINGS = """questions AS ours JOIN runs AS own ON own.number = ours.run
    JOIN questions AS theirs ON theirs.question = ours.question
    JOIN runs AS other ON other.number = theirs.run AND other.owner = own.owner"""


class Question(NamedTuple):
    """Three digests of one field."""

    field: str
    question: bytes  # what the field means: checks follow it from run to run
    definition: bytes  # the values that it may have
    asked: bytes  # both of those, and all else that the job tells the model


class Check(NamedTuple):
    position: int
    field: str
    text: str | None  # the right value as JSON, or None for an undo
    picked_by: Picker
    left_at: float
    was: str | None = None  # the answer that the user was shown, as JSON
    stamp: int = 0  # a later check has a higher one

    @property
    def value(self) -> Any:
        return json.loads(self.text or "null")


class Checks:
    def __init__(self, run: StoredRun) -> None:
        self._run, self._database = run, run.database

    def since(self, change: int = 0) -> tuple[int, list[Check]]:
        """The latest change, and the checks that were written after this one."""
        with self._database.read() as connection:
            query = f"SELECT change, {_COLUMNS} FROM checks WHERE run = ? AND change > ? ORDER BY change"
            found = connection.execute(query, (self._run.number, change)).fetchall()
        return found[-1][0] if found else change, [Check._make(one[1:]) for one in found]

    def lacking_in(self, other: StoredRun, replaced: bool = True) -> list[Check]:
        """The checks that the other run has no copy of. Without `replaced`, none of rows that it has checked anew."""
        anew = """AND NOT EXISTS (SELECT 1 FROM rows AS ours CROSS JOIN rows AS theirs CROSS JOIN checks
            WHERE ours.run = ?1 AND ours.row = own.position AND theirs.run = ?2 AND theirs.key = ours.key
            AND checks.run = ?2 AND checks.position = theirs.row AND checks.field = own.field)"""
        with self._database.read() as connection:
            found = connection.execute(
                f"SELECT {_COLUMNS} FROM checks AS own WHERE run = ?1 {'' if replaced else anew} "
                "AND NOT EXISTS (SELECT 1 FROM checks WHERE stamp = own.stamp AND run = ?2)",
                (self._run.number, other.number),
            )
            return list(map(Check._make, found))

    def put(self, check: Check, shared: bool) -> None:
        """If `shared`, identical rows get it too, here and in the owner's other runs with the same field."""
        with self._database.write() as connection:
            values = check._asdict() | {"run": self._run.number, "stamp": self._next_stamp(), "stays": STAYS}
            if not shared:
                connection.execute(
                    f"{_INSERT} VALUES (:run, :position, :field, :text, :picked_by, :left_at, :was, :stamp)", values
                )
            for key in ("key", "file_key") if shared else ():
                connection.execute(
                    f"""{_INSERT} SELECT other.number, same.row, :field, :text, :picked_by,
                        CASE WHEN other.salt = own.salt THEN :left_at ELSE :stays END, :was, :stamp
                    FROM {_SIBLINGS} JOIN rows AS checked ON checked.run = own.number AND checked.row = :position
                    CROSS JOIN rows AS same ON same.run = other.number AND same.{key} = checked.{key}
                    WHERE ours.run = :run AND ours.field = :field AND theirs.definition = ours.definition
                        AND (other.reuses OR other.number = :run)""",
                    values,
                )

    def add(self, checks: Iterable[Check]) -> None:
        """Take checks from elsewhere, where they are newer than the run's own. Those with no stamp get a new one."""
        with self._database.write() as connection:
            own, first = {check[:2]: check.stamp for check in self.since()[1]}, self._next_stamp()
            stamped = ((*check[:-1], check.stamp or first + place) for place, check in enumerate(checks))
            newer = ((self._run.number, *check) for check in stamped if check[-1] > own.get(check[:2], 0))
            connection.executemany(f"{_INSERT} VALUES (?, ?, ?, ?, ?, ?, ?, ?)", newer)

    def questions(self) -> dict[str, Question]:
        with self._database.read() as connection:
            query = f"SELECT {', '.join(Question._fields)} FROM questions WHERE run = ?"
            return {one[0]: Question._make(one) for one in connection.execute(query, (self._run.number,))}

    def set_questions(self, questions: Sequence[Question]) -> None:
        with self._database.write() as connection:
            entries = [(self._run.number, *question) for question in questions]
            connection.executemany("INSERT OR REPLACE INTO questions VALUES (?, ?, ?, ?, ?)", entries)

    def siblings(self, questions: Sequence[Question]) -> list[StoredRun]:
        """The owner's other runs that ask any of these questions, the latest first."""
        found: set[tuple[int, str]] = set()
        with self._database.read() as connection:
            for question in questions:
                found.update(
                    connection.execute(
                        "SELECT number, id FROM questions JOIN runs ON number = run WHERE question = ?1 "
                        "AND number != ?2 AND owner = (SELECT owner FROM runs WHERE number = ?2)",
                        (question.question, self._run.number),
                    )
                )
        return [StoredRun(self._database, *one) for one in sorted(found, reverse=True)]

    def has_sample(self) -> bool:
        with self._database.read() as connection:
            query = "SELECT 1 FROM checks WHERE run = ? AND picked_by = 'sample' AND value IS NOT NULL"
            return connection.execute(query, (self._run.number,)).fetchone() is not None

    def has_any(self) -> bool:
        with self._database.read() as connection:
            return connection.execute("SELECT 1 FROM checks WHERE run = ?", (self._run.number,)).fetchone() is not None

    def left_behind(self) -> tuple[str, int] | None:
        """The owner's run with the most checks of these rows and fields that this run lacks, and their number."""
        with self._database.read() as connection:
            return connection.execute(
                """SELECT other.id, count(DISTINCT theirs.stamp) AS lacking FROM runs AS own
                CROSS JOIN runs AS other ON other.owner = own.owner AND other.number != own.number
                CROSS JOIN checks AS theirs ON theirs.run = other.number AND theirs.value IS NOT NULL
                CROSS JOIN questions ON questions.run = own.number AND questions.field = theirs.field
                CROSS JOIN rows AS checked
                    ON checked.run = other.number AND checked.row = theirs.position / other.samples
                WHERE own.number = ?1 AND NOT EXISTS (SELECT 1 FROM checks WHERE stamp = theirs.stamp AND run = ?1)
                AND EXISTS (SELECT 1 FROM rows WHERE run = ?1 AND key = checked.key AND NOT EXISTS (
                    SELECT 1 FROM checks WHERE run = ?1 AND position = row * own.samples AND field = theirs.field))
                GROUP BY other.number ORDER BY lacking DESC, other.number DESC""",
                (self._run.number,),
            ).fetchone()

    def take_row_checks(self) -> Iterator[tuple[int, Any, bool]]:
        """Remove the checks of store version 2. Each has its position, the whole output, and whether it was made
        before the sample began. Call it within a transaction."""
        with self._database.write() as connection:
            query = "SELECT position, output, json_extract(detail, '$.outside_sample') FROM row_checks WHERE run = ?"
            found = connection.execute(query, (self._run.number,)).fetchall()
            connection.execute("DELETE FROM row_checks WHERE run = ?", (self._run.number,))
        return ((position, self._database.decode(output), bool(outside)) for position, output, outside in found)

    def _next_stamp(self) -> int:
        with self._database.read() as connection:
            query = "SELECT max(coalesce((SELECT seq FROM sqlite_sequence WHERE name = 'checks'), 0), "
            return connection.execute(f"{query} coalesce((SELECT max(stamp) FROM checks), 0)) + 1").fetchone()[0]
