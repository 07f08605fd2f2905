"""The user's checks as a layer over the model's answers, which they never change."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from structgen.job import Job
from structgen.job.answers import Invalid
from structgen.quality.audit import STAYS, Cells
from structgen.quality.outputs import differs, put, readings, with_nulls
from structgen.records import OutputField, Record
from structgen.store import StoredRun
from structgen.store.checks import Check, Checks
from structgen.store.query import CheckedRow


class Graded(NamedTuple):
    """What a row's checks say of its answer."""

    left_at: list[float]  # for each field, or NaN
    wrong: list[bool]
    output: str | None  # JSON, if it was corrected
    failed: bool
    is_example: bool


def may_teach(row: Iterable[Check]) -> bool:
    """A row with a cell in the random sample never does, since the sample would then flatter the model."""
    return all(check.picked_by != "sample" for check in row)


class Layer:
    """`checks` has those that stand, by position and field. Bringing it up to date reads only what has changed."""

    def __init__(self, stored: StoredRun, fields: Sequence[OutputField], job: Callable[[], Job | None]) -> None:
        self._stored, self._fields, self._job = stored, fields, job
        self.checks: dict[int, dict[str, Check]] = {}
        self._change, self._counts = 0, (0, 0)
        self._graded: dict[int, Graded] = {}
        self._reached: dict[str, float] = {}

    def refresh(self) -> None:
        self._change, changes = Checks(self._stored).since(self._change)
        for check in changes:
            # Readers in other threads may hold the row's dict, so it is replaced and not changed.
            row = {name: one for name, one in self.checks.get(check.position, {}).items() if name != check.field}
            self.checks[check.position] = row if check.text is None else row | {check.field: check}
            self._graded.pop(check.position, None)
            if not self.checks[check.position]:
                del self.checks[check.position]
            if check.picked_by == "sample" and check.left_at < STAYS:
                self._reached[check.field] = max(self.reached(check.field), check.left_at)

    def reached(self, name: str) -> float:
        """The rank up to which this field's sample has been checked."""
        return self._reached.get(name, 0.0)

    def teaching(self) -> dict[int, dict[str, Any]]:
        """The values of the rows outside the sample, the oldest first. Identical rows count once."""
        rows = (row.values() for row in self.checks.values() if may_teach(row.values()))
        by_stamp = {check.stamp: check for row in rows for check in row}
        values: dict[int, dict[str, Any]] = {}
        for _, check in sorted(by_stamp.items()):
            values.setdefault(check.position, {})[check.field] = check.value
        return values

    def merged(self, position: int, answer: Record) -> Record:
        if not (checks := self.checks.get(position)):
            return answer
        failed, values = answer["status"] != "valid", {name: check.value for name, check in checks.items()}
        fields = [field for field in self._fields if field.name in values]
        record = answer.copy()
        record["checked"], record["checked_fields"] = True, [field.name for field in fields]
        record["corrected"], record["model_output"] = [], answer["output"]
        if failed and len(fields) < len(self._fields):
            return record
        job = self._job()
        asked = [field for field in fields if not job or field.name in job.schema.names]  # Code works out the others.
        corrected = [one.name for one in asked if failed or differs(one.pick(answer["output"]), values[one.name], one)]
        if corrected:
            record["status"], record["error"], record["corrected"] = "valid", None, corrected
            record["output"], fault = self._output({name: values[name] for name in corrected}, answer["output"], job)
            if fault:
                record["warnings"] = [*answer["warnings"], f"With its corrections, this row breaks a rule. {fault}"]
        return record

    def graded(self) -> dict[int, Graded]:
        """For the checked rows that have an answer."""
        state = self._stored.state()
        if self._counts != (state.done, state.valid):  # A retry may have replaced the failed ones.
            self._counts = (state.done, state.valid)
            self._graded = {position: one for position, one in self._graded.items() if not one.failed}
        if len(self._graded) < len(self.checks):
            for position, answer in self._stored.records_at(sorted(self.checks.keys() - self._graded.keys())):
                self._graded[position] = self._grade(position, answer)
        return self._graded

    def cells(self) -> Cells:
        graded, shape = self.graded(), (-1, len(self._fields))
        left_at = np.array([one.left_at for one in graded.values()], float).reshape(shape)
        # A sample that gave the model examples would flatter it, so up to the last such row it counts as picked.
        is_example = np.array([one.is_example for one in graded.values()], bool)
        taught = (one for at, row in graded.items() if row.is_example for one in self.checks[at].values())
        spent = max((one.left_at for one in taught if one.picked_by == "sample" and one.left_at < STAYS), default=0)
        left_at[(left_at <= spent) | (is_example[:, None] & ~np.isnan(left_at))] = 0
        wrong = np.array([one.wrong for one in graded.values()], bool).reshape(shape)
        return Cells(np.fromiter(graded, np.intp), left_at, wrong)

    def rows(self) -> Iterator[CheckedRow]:
        for position, graded in self.graded().items():
            names = list(self.checks[position])
            yield CheckedRow(position, json.dumps(names), len(names) == len(self._fields), graded.output)

    def _grade(self, position: int, answer: Record) -> Graded:
        record, checks, job = self.merged(position, answer), self.checks[position], self._job()
        return Graded(
            [checks[field.name].left_at if field.name in checks else np.nan for field in self._fields],
            [field.name in record["corrected"] for field in self._fields],
            json.dumps(record["output"]) if record["corrected"] else None,
            answer["status"] != "valid",
            bool(job and job.examples and job.is_example(self._stored.input_row(answer["row"]))),
        )

    def _output(self, values: Mapping[str, Any], answer: Any, job: Job | None) -> tuple[Any, str | None]:
        """With the rule that it breaks, if any: checks from another run may not fit this answer's other cells."""
        candidates = [with_nulls(one, self._fields) for one in reversed(readings(values, self._fields, answer))]
        if not (job and job.schema.constraint):
            return candidates[-1], None
        computed, fault = [field for field in self._fields if field.name not in job.schema.names], None
        if computed or job.schema.constraint.checked_after or any(len(field.path) > 1 for field in self._fields):
            for candidate in candidates:
                try:
                    valid = job.schema.output(job.schema.written(candidate))
                except Invalid as error:
                    fault = str(error)
                    continue
                for field in computed:
                    candidate = put(candidate, field.path, field.pick(valid))
                return candidate, None
        return candidates[-1], fault
