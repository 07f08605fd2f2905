"""Checking a run's rows, and all that follows from the checks. Every surface goes through this class."""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from structgen.errors import InputError
from structgen.job import Job
from structgen.quality.audit import Audit, Range
from structgen.quality.doubt import Doubt, Forecast
from structgen.quality.outputs import changed_fields
from structgen.quality.scoring import Scores
from structgen.records import Record, Row
from structgen.run.review.edits import valid_output, with_changes
from structgen.run.review.figures import Answers, Figures
from structgen.run.review.grading import Comparison, Grading, compare
from structgen.run.review.spans import Span, quoted_spans
from structgen.run.review.teaching import NewExamples, add_examples
from structgen.store.checks import Check, Checks

if TYPE_CHECKING:
    from structgen.run.opened import OpenRun

WHOLE_ROWS = "_row"


class Review:
    """Rows are named by position: row * samples + sample. The records that it returns have their checks merged in."""

    def __init__(self, run: "OpenRun") -> None:
        self._run, self._stored, self._checks = run, run.stored, Checks(run.stored)
        self._lock = threading.RLock()
        self._answers: tuple[tuple[int, ...], Answers] | None = None
        self._latest: tuple[int, Figures] | None = None
        self._grading = Grading(run)

    def position(self, record: Record) -> int:
        return record["row"] * self._run.samples + record["sample"]

    def record(self, position: int) -> Record | None:
        record = self._stored.record(position)
        return record and _merged(record, self._checks.get(position))

    def records(self) -> Iterator[Record]:
        checked = self._checks.marks()
        for position, record in self._stored.records():
            yield _merged(record, self._checks.get(position)) if position in checked else record

    def check(self, position: int, changes: Mapping[str, Any] | None = None) -> Record:
        """Correct these fields, on top of any earlier check, and confirm the others."""
        if changes is not None and not isinstance(changes, Mapping):
            raise InputError(f'The changes are {changes!r:.60}. Give them by field, as in {{"name": "value"}}.')
        with self._lock:
            answer = self._answer(position)
            record = _merged(answer, self._checks.get(position))
            output = record["output"]
            if changes:
                output = with_changes(output, changes, self._job(), self._stored.input_row(answer["row"]))
            elif record["status"] != "valid":
                raise InputError(f"Row {answer['row'] + 1:,} failed, so there is nothing to confirm. Fill it in.")
            return self._keep(position, answer, output)

    def replace(self, position: int, output: Any) -> Record:
        """Check a row by giving its whole output."""
        answer = self._answer(position)
        return self._keep(position, answer, valid_output(output, self._job(), self._stored.input_row(answer["row"])))

    def undo(self, position: int) -> Record:
        answer = self._answer(position)
        self._checks.remove(position)
        return answer

    def to_check(self, count: int, order: str = "random") -> list[Record]:
        """The next unchecked rows. Failed rows are known to be wrong, so only the order "doubt" has them, first."""
        if order not in ("random", "doubt"):
            raise InputError(f'order is {order!r:.60}. Use "random" or "doubt".')
        _check_count(count)
        if order == "random":
            self._checks.begin_sample()
        figures = self._figures()
        positions = figures.unchecked(figures.orders.at_random if order == "random" else figures.orders.by_doubt)
        return [record for position in positions[:count].tolist() if (record := self._stored.record(position))]

    def audit(self) -> Audit:
        return self._figures().audit

    def quality(self) -> dict[str, dict[str, Any]]:
        """The share that is right of each field, and of whole rows. The figures are None with too few checks."""
        audit = self.audit()
        ranges = {field.name: audit.fields.get(field.name) for field in self._run.fields}
        ranges.setdefault(WHOLE_ROWS, audit.whole_rows)
        no_figures = dict.fromkeys(Range._fields)
        return {
            name: {"checked": audit.checked, **(one._asdict() if one else no_figures)} for name, one in ranges.items()
        }

    def statement(self) -> list[str]:
        return self.audit().statement()

    def doubt(self) -> Doubt:
        return self._figures().doubt

    def forecast(self, rows: int | None = None) -> Forecast | None:
        """What checking that many rows by doubt would buy. None until confidence is calibrated."""
        if rows is not None:
            _check_count(rows)
        return self._figures().forecast(rows)

    def scores(self) -> Scores:
        """The model's answers against the gold columns."""
        return self._grading.scores(self._figures().orders)

    def differences(self, record: Record) -> dict[str, Any]:
        """The gold value of each cell that differs from it."""
        return self._grading.differences(record)

    def differing(self) -> list[int]:
        """The positions of the rows that have such a cell."""
        figures = self._figures()
        differing = self._grading.wrong_rows(figures.orders)
        for position, mark in figures.marks.items() if self._grading else ():
            if mark.corrected and (record := self.record(position)):
                differing[position] = bool(self.differences(record))
        return differing.nonzero()[0].tolist()

    def compare(self, earlier: "Review") -> Comparison:
        """Score both runs' answers by the earlier run's checks."""
        return compare(earlier._run, earlier._at(earlier._checks.marks()), self._run)

    def examples(self, existing: Sequence[Row] = (), positions: Iterable[int] | None = None) -> NewExamples:
        """The existing examples with the checked rows, or with the rows at these positions."""
        records = self._at(self._checks.marks() if positions is None else positions)
        answers = ((self._stored.input_row(one["row"]), one["output"]) for one in records if one["status"] == "valid")
        return add_examples(existing, answers, self._job())

    def spans(self, record: Record) -> list[Span]:
        return quoted_spans(record, self._run.job) if self._run.job else []

    def _figures(self) -> Figures:
        with self._lock:
            info = self._stored.info()
            counts = (info.total, info.done, info.valid)
            if self._answers is None or self._answers[0] != counts:
                self._answers = (counts, Answers(self._stored, [field.name for field in self._run.fields]))
                self._latest = None
            if self._latest is None or self._latest[0] != info.revision:
                self._latest = (info.revision, Figures(self._answers[1]))
            return self._latest[1]

    def _at(self, positions: Iterable[int]) -> Iterator[Record]:
        return (_merged(self._answer(position), self._checks.get(position)) for position in positions)

    def _answer(self, position: int) -> Record:
        record = self._stored.record(position) if type(position) is int and abs(position) < 2**63 else None
        if record is None:
            raise InputError("This run has no such finished row. Choose a row of its table.")
        return record

    def _job(self) -> Job:
        if self._run.job is None:
            raise InputError(
                "This run was stored without its schema, so its rows can only be confirmed. Run it again to edit them."
            )
        return self._run.job

    def _keep(self, position: int, answer: Record, output: Any) -> Record:
        fields, failed = self._run.fields, answer["status"] != "valid"
        check = Check(
            output, [field.name for field in fields] if failed else changed_fields(answer["output"], output, fields)
        )
        self._checks.put(position, check, failed)
        return _merged(answer, check)


def _merged(answer: Record, check: Check | None) -> Record:
    if check is None:
        return answer
    return {
        **answer,
        "status": "valid",
        "error": None,
        "output": check.output,
        "checked": True,
        "corrected": check.corrected,
        "model_output": answer["output"],
    }


def _check_count(count: Any) -> None:
    if isinstance(count, bool) or not isinstance(count, int) or count < 0:
        raise InputError(f"The number of rows is {count!r:.60}. Use a whole number, 0 or more.")
