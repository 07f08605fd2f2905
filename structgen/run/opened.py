"""An opened run: its records, its checks, and all that follows from them. Every surface goes through this class."""

import json
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from structgen.errors import InputError
from structgen.job import Job
from structgen.job.date_order import DateOrder
from structgen.quality.audit import Audit, Picker, Range, Target
from structgen.quality.counts import Counts
from structgen.quality.doubt import Doubt, Forecast
from structgen.quality.outputs import readings
from structgen.quality.scoring import Scores
from structgen.recipe import Recipe, parse_recipe
from structgen.records import InputRow, OutputField, Record, Row
from structgen.run.review.comparing import BesideBase, Comparison
from structgen.run.review.counting import count_values
from structgen.run.review.edits import fields_named, with_changes
from structgen.run.review.fields import fields_of, stored_field
from structgen.run.review.figures import Answers, Figures
from structgen.run.review.grading import Grading
from structgen.run.review.layer import Layer
from structgen.run.review.picking import first_check, next_rows
from structgen.run.review.teaching import NewExamples, add_examples
from structgen.run.upgrade import upgrade
from structgen.settings import Limits
from structgen.store import StoredRun
from structgen.store.checks import Check, Checks
from structgen.store.query import Found, Query, find
from structgen.tables import Table

WHOLE_ROWS = "_row"
_SAMPLED_RECORDS = 200


class Run:
    """Rows are named by position: row * samples + sample. The records that it returns have their checks merged in.

    `job` may be given where the caller has it: a class from Python cannot be made again from the store.
    """

    def __init__(self, stored: StoredRun, limits: Limits, job: Job | None = None) -> None:
        self.stored, self._limits, self._job = stored, limits, job
        state, self._details = stored.state(), stored.details()
        self.id, self.samples, self.base_id = stored.id, state.samples, state.base
        self.types: dict[str, Any] = self._details.get("types", {})
        self._lock = threading.RLock()
        # Each is kept with the counts or the revision that it was made at.
        self._answers: tuple[object, Answers] | None = None
        self._latest: tuple[object, Figures] | None = None
        self._compared: tuple[object, BesideBase] | None = None
        if state.began_in < 3 and state.salt is None:
            upgrade(stored, self.job, self.columns, self.fields)
            self._details = stored.details()
            for outdated in ("job", "recipe"):
                vars(self).pop(outdated, None)

    @cached_property
    def recipe(self) -> Recipe | None:
        """None for a command's run from store version 1, which kept no recipe."""
        text = self.stored.recipe_text()
        return parse_recipe(text) if text else self._job.recipe if self._job else None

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
            return list(map(stored_field, self._details["fields"]))
        if self.job:
            return self.job.fields
        valid = (record for _, record in self.stored.records() if record["status"] == "valid")
        return fields_of(list(islice(valid, _SAMPLED_RECORDS)))

    @cached_property
    def columns(self) -> list[str]:
        if "columns" in self._details:
            return self._details["columns"]
        return next((list(row.cells) for row in self.stored.input_rows()), [])

    @property
    def reads(self) -> list[str]:
        """The columns that the job reads, in lower case."""
        return self._details.get("reads", [])

    @property
    def files(self) -> list[str]:
        return self._details.get("files", [])

    def inputs_beside(self, output: Path) -> list[str]:
        """The files that an export must not replace. Earlier releases kept only their names, in the run's label."""
        if "files" in self._details:
            return self.files
        return [str(output.parent / name) for name in self.stored.info().label.split(", ")]

    @property
    def notes(self) -> list[str]:
        """What came along from earlier runs, and what the engine and learning had to say."""
        details = self.stored.details()
        return details.get("carried", []) + details.get("notes", [])

    def as_base(self) -> Recipe:
        """The recipe that a run which continues this one amends."""
        return self.recipe or Recipe(None, "")

    def table(self) -> Table:
        if not self.stored.state().has_rows:
            raise InputError(f"The rows of run {self.id} are not all in the store. Repeat its command, with its input.")
        table = Table(self.columns, self.stored.input_rows)
        table.types = self.types
        return table

    def position(self, record: Record) -> int:
        return record["row"] * self.samples + record["sample"]

    def record(self, position: int) -> Record | None:
        answer = self.stored.record(position)
        return answer and self._fresh().merged(position, answer)

    def records(self) -> Iterator[Record]:
        layer = self._fresh()
        return (layer.merged(position, answer) for position, answer in self.stored.records())

    def with_checks(self, answers: Iterable[Record]) -> Iterator[Record]:
        """These answers of the run's, with their checks as they last stood. It works after the run is deleted."""
        layer = self._fresh()
        return (layer.merged(self.position(answer), answer) for answer in answers)

    def find(self, query: Query, page: int, page_rows: int) -> Found:
        if query.only == "changed":
            query = replace(query, among=list(self._changed()))
        with self._lock:
            checked = list(self._fresh().rows())
        return find(self.stored, checked, query, page, page_rows)

    def filled_in(self) -> int:
        """How many failed rows the user has filled in."""
        with self._lock:
            return sum(bool(one.failed and one.output) for one in self._fresh().graded().values())

    def to_check(self, count: int, order: str = "random", fields: Sequence[str] | None = None) -> list[Record]:
        """The next rows with an unchecked cell in these fields. Failed rows are known to be wrong, so only the order
        "doubt" has them, first."""
        if order not in ("random", "doubt"):
            raise InputError(f'order is {order!r:.60}. Use "random" or "doubt".')
        _check_count(count)
        names = self._names(fields)
        with self._lock:
            positions = next_rows(self.stored, self._figures(), count, order == "random", names)
        records = [self._layer.merged(position, self._answer(position)) for position in positions]
        for record in records:
            unchecked = [name for name in names if name not in record.get("checked_fields", ())]
            record["to_check"] = {"picked_by": "sample" if order == "random" else "doubt", "fields": unchecked}
        return records

    def check(
        self,
        position: int,
        changes: Mapping[str, Any] | None = None,
        picked_by: Picker = "user",
        fields: Sequence[str] = (),
        seen: Mapping[str, Any] | None = None,
    ) -> Record:
        """Correct the cells in `changes`, and confirm `fields`. With neither, confirm the whole row.

        `seen` has the values that the user was editing, so that what was changed elsewhere meanwhile is not undone.
        """
        if changes is not None and not isinstance(changes, Mapping):
            raise InputError(f'The changes are {changes!r:.60}. Give them by field, as in {{"name": "value"}}.')
        named = fields_named(list(changes or ()), self.fields)
        confirmed = self._names(fields if fields or changes else None, allow_none=True)
        job = self._editable() if changes else None
        with self._lock:
            answers = self._current_answers()
            with self.stored.transaction(durable=True):
                answer, layer = self._answer(position), self._fresh()
                record, before = layer.merged(position, answer), layer.checks.get(position, {})
                output, failed = record["output"], record["status"] != "valid"
                if job and changes:
                    known = readings({name: one.value for name, one in before.items()}, self.fields)[-1]
                    cells = job.cells(self.stored.input_row(answer["row"]))
                    output = with_changes(known if failed else output, changes, seen or {}, job, cells, self._dates)
                elif failed:
                    raise InputError(f"Row {answer['row'] + 1:,} failed, so there is nothing to confirm. Fill it in.")
                for field in self.fields:
                    name, is_new = field.name, field.name not in before
                    if name in named or (is_new and (name in confirmed or failed)):
                        # A confirmed cell keeps the value that was shown, whatever a validator would make of it.
                        value = field.pick(output if name in named or failed else record["output"])
                        if not (check := before.get(name)):
                            check = first_check(self.stored, answers, layer.reached(name), position, name, picked_by)
                            check = check._replace(was=None if failed else json.dumps(field.pick(answer["output"])))
                        self._put(check._replace(text=json.dumps(value)))
            return self._fresh().merged(position, answer)

    def undo(self, position: int, fields: Sequence[str] | None = None) -> Record:
        """Take back the checks of these fields, or of the whole row."""
        names = self._names(fields)
        with self._lock:
            with self.stored.transaction(durable=True):
                answer = self._answer(position)
                for name, check in self._fresh().checks.get(position, {}).items():
                    if name in names:
                        self._put(check._replace(text=None))
            return self._fresh().merged(position, answer)

    def taught(self) -> list[tuple[InputRow, dict[str, Any]]]:
        """The rows whose checks may teach, the oldest first, each with its checked values. The sample never does."""
        with self._lock:
            rows = self._fresh().teaching()
        return [(self.stored.input_row(position // self.samples), values) for position, values in rows.items()]

    def examples(self, existing: Sequence[Row] = ()) -> NewExamples:
        """The existing examples with the checks that may teach."""
        return add_examples(existing, self.taught(), self._editable())

    def audit(self) -> Audit:
        return self._figures().audit

    def quality(self) -> dict[str, dict[str, Any]]:
        """The share that is right of each field, and of whole rows. The figures are None with too few checks."""
        audit, no_figures = self.audit(), dict.fromkeys(Range._fields)
        ranges = {name: (share, audit.fields.get(name)) for name, share in audit.shares.items()}
        ranges.setdefault(WHOLE_ROWS, (audit.whole, audit.whole_rows))
        return {
            name: {"checked": share.checked, **(one._asdict() if one else no_figures)}
            for name, (share, one) in ranges.items()
        }

    def statement(self) -> list[str]:
        return self.audit().statement()

    def target(self, share: float) -> Target:
        if not 0 < share <= 1:
            raise InputError(f"The target is {share * 100:g}%. Use one above 0 and up to 100%.")
        return self.audit().target(share)

    def counts(self, name: str) -> Counts:
        if (field := next((field for field in self.fields if field.name == name), None)) is None:
            raise InputError(f"{name!r:.60} is not a field. Use one of {', '.join(self._names(None)):.300}.")
        with self._lock:
            figures, checks = self._figures(), dict(self._layer.checks)
        return count_values(self.stored, field, checks, figures, self.fields.index(field))

    def doubt(self) -> Doubt:
        return self._figures().doubt

    def forecast(self, rows: int | None = None) -> Forecast | None:
        """What checking that many rows by doubt would buy. None until confidence is calibrated."""
        if rows is not None:
            _check_count(rows)
        return self._figures().forecast(rows)

    def comparison(self) -> Comparison | None:
        """None unless the run's base is still stored."""
        if not (beside := self._beside_base()):
            return None
        with self._lock:
            shares, checks, sample = self.audit().shares, self._layer.checks, dict[int, dict[str, Any]]()
            for name, share in shares.items():
                for position in share.sample.tolist():
                    sample.setdefault(position, {})[name] = checks[position][name].value
        answers = self.stored.records_at(sorted(sample))
        return beside.comparison(((at, answer, sample[at]) for at, answer in answers), sum(self._changed().values()))

    def changes(self, record: Record) -> dict[str, Any]:
        """The base's value of each cell in which this run's model answered otherwise."""
        beside, position = self._beside_base(), self.position(record)
        return beside.changes(position, self._answer(position)) if beside else {}

    def scores(self) -> Scores:
        """The model's answers against the gold columns."""
        return self._grading.scores(self._current_answers().orders)

    def differences(self, record: Record) -> dict[str, Any]:
        """The gold value of each cell that differs from it."""
        return self._grading.differences(record)

    def differing(self) -> list[int]:
        """The positions of the rows that have such a cell."""
        figures = self._figures()
        differing = self._grading.wrong_rows(figures.orders)
        for position in figures.cells.positions[figures.cells.wrong.any(1)].tolist() if self._grading else ():
            differing[position] = bool(self.differences(self._layer.merged(position, self._answer(position))))
        return differing.nonzero()[0].tolist()

    @cached_property
    def _grading(self) -> Grading:
        return Grading(self.stored, self.columns, self.fields, self.job)

    @cached_property
    def _dates(self) -> DateOrder:
        return DateOrder(self._editable(), Table(self.columns, self.stored.input_rows))

    @cached_property
    def _layer(self) -> Layer:
        return Layer(self.stored, self.fields, lambda: self.job)

    def _fresh(self) -> Layer:
        with self._lock:
            self._layer.refresh()
            return self._layer

    def _current_answers(self) -> Answers:
        with self._lock:
            state = self.stored.state()
            counts = (state.total, state.done, state.valid, state.salt)
            if self._answers is None or self._answers[0] != counts:
                self._answers = (counts, Answers(self.stored, self._names(None)))
            return self._answers[1]

    def _figures(self) -> Figures:
        with self._lock:
            made_at = (self.stored.state().revision, answers := self._current_answers())
            if self._latest is None or self._latest[0] != made_at:
                self._latest = (
                    made_at,
                    Figures(answers, self._fresh().cells(), self.stored.times_scored()),
                )
            return self._latest[1]

    def _beside_base(self) -> BesideBase | None:
        with self._lock:
            if self.stored.state().salt is None or not (base := self.stored.base()):
                return None
            counts = [(state.done, state.valid) for state in (self.stored.state(), base.state())]
            if self._compared is None or self._compared[0] != counts:
                self._compared = (counts, BesideBase(self.stored, self.fields, base, Run(base, self._limits).fields))
            return self._compared[1]

    def _changed(self) -> dict[int, int]:
        """By position, how many cells differ from the base's in the table. A checked cell never does."""
        beside, checks = self._beside_base(), self._fresh().checks
        changed = beside.changed.items() if beside else ()
        return {at: count for at, names in changed if (count := len(set(names).difference(checks.get(at, ()))))}

    def _put(self, check: Check) -> None:
        Checks(self.stored).put(check, shared=self._details.get("shares", False))

    def _names(self, fields: Sequence[str] | None, allow_none: bool = False) -> list[str]:
        if fields is None:
            return [field.name for field in self.fields]
        if not (fields or allow_none):
            raise InputError("fields is empty. Name at least one, or leave it out for all of them.")
        return fields_named([fields] if isinstance(fields, str) else list(fields), self.fields)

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


def _check_count(count: Any) -> None:
    if isinstance(count, bool) or not isinstance(count, int) or count < 0:
        raise InputError(f"The number of rows is {count!r:.60}. Use a whole number, 0 or more.")
