"""A stored run, with what is needed to read, review and export it."""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import Any

from structgen.errors import InputError
from structgen.job import Job
from structgen.quality.audit import Audit, Range
from structgen.quality.doubt import Doubt, Forecast
from structgen.quality.outputs import changed_fields
from structgen.quality.scoring import Scores
from structgen.recipe import Recipe, parse_recipe
from structgen.records import Kind, OutputField, Record, Row
from structgen.run.review.edits import valid_output, with_changes
from structgen.run.review.figures import Answers, Figures
from structgen.run.review.grading import Comparison, Grading, compare
from structgen.run.review.spans import Span, quoted_spans
from structgen.run.review.teaching import NewExamples, add_examples
from structgen.settings import Limits
from structgen.store import StoredRun
from structgen.store.checks import Check, Checks
from structgen.tables import Table

WHOLE_ROWS = "_row"
_KINDS: dict[type, Kind] = {str: "text", bool: "boolean", int: "number", float: "number"}
_SAMPLED_RECORDS = 200


class Run:
    """Rows are named by position: row * samples + sample. The records that it returns have their checks merged in.

    `job` may be given where the caller has it: a class from Python cannot be made again from the store.
    """

    def __init__(self, stored: StoredRun, limits: Limits, job: Job | None = None) -> None:
        self.stored, self._limits, self._job = stored, limits, job
        self.id = stored.id
        self.samples: int = stored.state().samples
        self._details = stored.details()
        self.types: dict[str, Any] = self._details.get("types", {})
        self._checks, self._lock = Checks(stored), threading.RLock()
        self._answers: tuple[tuple[int, ...], Answers] | None = None
        self._latest: tuple[int, Figures] | None = None

    @cached_property
    def recipe(self) -> Recipe | None:
        """None for a command's run from store version 1, which kept no recipe."""
        if self._job:
            return self._job.recipe
        text = self.stored.recipe_text()
        return None if text is None else parse_recipe(text)

    @cached_property
    def job(self) -> Job | None:
        """None also where today's checks or limits refuse the recipe. The run's rows can still be read."""
        if self._job is None and self.recipe:
            with suppress(InputError):
                return Job(self.recipe, limits=self._limits)
        return self._job

    @cached_property
    def fields(self) -> list[OutputField]:
        if "fields" in self._details:
            return [_field(one) for one in self._details["fields"]]
        if self.job:
            return self.job.fields
        valid = (record for _, record in self.stored.records() if record["status"] == "valid")
        return _fields_of(list(islice(valid, _SAMPLED_RECORDS)))

    @cached_property
    def columns(self) -> list[str]:
        if "columns" in self._details:
            return self._details["columns"]
        return next((list(row.cells) for row in self.stored.input_rows()), [])

    @property
    def notes(self) -> list[str]:
        """What the engine and the learning from examples had to say about this run."""
        return self.stored.details().get("notes", [])

    def table(self) -> Table:
        table = Table(self.columns, self.stored.input_rows)
        table.types = self.types
        return table

    def is_example(self, record: Record) -> bool:
        return bool(self.job and self.job.examples and self.job.is_example(self.stored.input_row(record["row"])))

    @cached_property
    def _grading(self) -> Grading:
        return Grading(self)

    def position(self, record: Record) -> int:
        return record["row"] * self.samples + record["sample"]

    def record(self, position: int) -> Record | None:
        record = self.stored.record(position)
        return record and _merged(record, self._checks.get(position))

    def records(self) -> Iterator[Record]:
        checked = self._checks.marks()
        for position, record in self.stored.records():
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
                output = with_changes(output, changes, self._editable(), self.stored.input_row(answer["row"]))
            elif record["status"] != "valid":
                raise InputError(f"Row {answer['row'] + 1:,} failed, so there is nothing to confirm. Fill it in.")
            return self._keep(position, answer, output)

    def replace(self, position: int, output: Any) -> Record:
        """Check a row by giving its whole output."""
        answer = self._answer(position)
        return self._keep(
            position, answer, valid_output(output, self._editable(), self.stored.input_row(answer["row"]))
        )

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
        return [record for position in positions[:count].tolist() if (record := self.stored.record(position))]

    def audit(self) -> Audit:
        return self._figures().audit

    def quality(self) -> dict[str, dict[str, Any]]:
        """The share that is right of each field, and of whole rows. The figures are None with too few checks."""
        audit = self.audit()
        ranges = {field.name: audit.fields.get(field.name) for field in self.fields}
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

    def compare(self, earlier: "Run") -> Comparison:
        """Score both runs' answers by the earlier run's checks."""
        return compare(earlier, earlier._at(earlier._checks.marks()), self)

    def examples(self, existing: Sequence[Row] = (), positions: Iterable[int] | None = None) -> NewExamples:
        """The existing examples with the checked rows, or with the rows at these positions."""
        records = self._at(self._checks.marks() if positions is None else positions)
        answers = ((self.stored.input_row(one["row"]), one["output"]) for one in records if one["status"] == "valid")
        return add_examples(existing, answers, self._editable())

    def spans(self, record: Record) -> list[Span]:
        return quoted_spans(record, self.job) if self.job else []

    def _figures(self) -> Figures:
        with self._lock:
            info = self.stored.info()
            counts = (info.total, info.done, info.valid)
            if self._answers is None or self._answers[0] != counts:
                self._answers = (counts, Answers(self.stored, [field.name for field in self.fields]))
                self._latest = None
            if self._latest is None or self._latest[0] != info.revision:
                self._latest = (info.revision, Figures(self._answers[1]))
            return self._latest[1]

    def _at(self, positions: Iterable[int]) -> Iterator[Record]:
        return (_merged(self._answer(position), self._checks.get(position)) for position in positions)

    def _answer(self, position: int) -> Record:
        record = self.stored.record(position) if type(position) is int and abs(position) < 2**63 else None
        if record is None:
            raise InputError("This run has no such finished row. Choose a row of its table.")
        return record

    def _editable(self) -> Job:
        if self.job is None:
            raise InputError(
                "This run was stored without its schema, so its rows can only be confirmed. Run it again to edit them."
            )
        return self.job

    def _keep(self, position: int, answer: Record, output: Any) -> Record:
        fields, failed = self.fields, answer["status"] != "valid"
        check = Check(
            output, [field.name for field in fields] if failed else changed_fields(answer["output"], output, fields)
        )
        self._checks.put(position, check, failed)
        return _merged(answer, check)


def _field(stored: list[Any]) -> OutputField:
    path, kind, nullable, choices, spelling, items, *others = stored
    return OutputField(tuple(path), kind, nullable, tuple(choices), spelling, tuple(map(_field, items)), *others)


def _fields_of(records: list[Record]) -> list[OutputField]:
    """The fields of a run that has no schema to tell them. A valid record's confidence names each one."""
    if not records:
        return [OutputField((), "text")]
    fields = []
    for name in records[0]["confidence"]:
        output = records[0]["output"]
        if not isinstance(output, dict) or (name == "output" and name not in output):
            path: tuple[str, ...] = ()
        else:
            path = (name,) if name in output else tuple(name.split("."))
        values = [OutputField(path, "json").pick(record["output"]) for record in records]
        kinds = {_KINDS.get(type(value), "json") for value in values if value is not None}
        fields.append(OutputField(path, kinds.pop() if len(kinds) == 1 else "json", nullable=True))
    return fields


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
