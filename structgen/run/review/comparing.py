"""A run beside its base: the cells that changed, and both runs' scores on the random sample."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from structgen.quality.outputs import differs
from structgen.quality.scoring import Scores
from structgen.quality.typed import read_value
from structgen.quality.wording import counted, percent
from structgen.records import OutputField, Record
from structgen.run.review.matching import Rows, match
from structgen.store import StoredRun


class Comparison(NamedTuple):
    """Two runs' own answers, scored on the same `rows` of the sample, and the unchecked cells that `changed`."""

    rows: int
    earlier: Scores
    later: Scores
    changed: int

    def lines(self) -> list[str]:
        lines, before = (
            [f"Against its base, {counted(self.changed, 'unchecked cell')} changed."],
            self.earlier.accuracy(),
        )
        for name, (right, total) in self.later.accuracy().items():
            was_right, was_total = before[name]
            lines.append(
                f"{name}: the model got {percent(right / total)} of the sample right ({right:,} of {total:,}), "
                f"against {percent(was_right / was_total)} ({was_right:,} of {was_total:,}) in the base."
            )
        return lines


class BesideBase:
    """It holds for as long as neither run gains an answer. Fields are matched by name."""

    def __init__(
        self, run: StoredRun, fields: Sequence[OutputField], base: StoredRun, base_fields: Sequence[OutputField]
    ) -> None:
        self._run, self._base, self._theirs = run, base, {field.name: field for field in base_fields}
        self._fields = [field for field in fields if field.name in self._theirs]
        self._there = match(Rows.stored(base), Rows.stored(run)).same_input

    def changes(self, position: int, answer: Record) -> dict[str, Any]:
        """The base's value of each cell in which the two models' answers differ."""
        old = self._old(position)
        if old is None or old["status"] != "valid":
            return {}
        values = ((field, field.pick(old["output"])) for field in self._fields)
        return {field.name: value for field, value in values if differs(value, field.pick(answer["output"]), field)}

    @cached_property
    def changed(self) -> dict[int, list[str]]:
        """By position, the fields that changed."""
        answers = self._run.records_at(np.flatnonzero(self._there >= 0).tolist())
        return {position: list(found) for position, answer in answers if (found := self.changes(position, answer))}

    def comparison(self, sample: Iterable[tuple[int, Record, dict[str, Any]]], changed: int) -> Comparison:
        """`sample` has each row's position, its answer and its right values."""
        earlier, later, rows = Scores([self._theirs[field.name] for field in self._fields]), Scores(self._fields), 0
        for position, answer, values in sample:
            labels = {field.name: values[field.name] for field in self._fields if field.name in values}
            if labels and (old := self._old(position)):
                rows += 1
                later.add(answer, labels)
                for field in self._fields:  # The later schema may give a field another type.
                    if field.name in labels and field != self._theirs[field.name]:
                        labels[field.name] = read_value(labels[field.name], self._theirs[field.name])
                earlier.add(old, labels)
        return Comparison(rows, earlier, later, changed)

    def _old(self, position: int) -> Record | None:
        return self._base.record(int(self._there[position])) if self._there[position] >= 0 else None
