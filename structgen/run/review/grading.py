"""Scoring a stored run: against its gold columns, or against an earlier run's checks."""

import copy
import threading
from collections.abc import Iterable
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from structgen.errors import InputError
from structgen.quality.audit import Orders
from structgen.quality.gold import Gold, read_value, same
from structgen.quality.scoring import Scores
from structgen.quality.wording import counted, percent
from structgen.records import OutputField, Record, column_key, digest
from structgen.store import StoredRun

# Looking up one record costs about as much as reading this many in order.
_LOOKUP_COST = 3


class Scored(Protocol):
    """What scoring needs of an opened run."""

    stored: StoredRun

    @property
    def columns(self) -> list[str]: ...

    @property
    def fields(self) -> list[OutputField]: ...

    def is_example(self, record: Record) -> bool: ...


class Grading:
    """Scores against the gold columns, each record read once. False if the run has no such column."""

    def __init__(self, run: Scored) -> None:
        self._run, self._gold = run, Gold(run.columns, run.fields)
        self._lock = threading.Lock()
        self._start_over(0)

    def __bool__(self) -> bool:
        return bool(self._gold)

    def scores(self, orders: Orders) -> Scores:
        with self._lock:
            self._catch_up(orders)
            return copy.deepcopy(self._scores)

    def wrong_rows(self, orders: Orders) -> NDArray[np.bool_]:
        """Whether the model's answer at each position differs from gold."""
        with self._lock:
            self._catch_up(orders)
            return self._wrong.copy()

    def differences(self, record: Record) -> dict[str, Any]:
        labels = self._gold.read(record["input"])
        if not labels or self._run.is_example(record):
            return {}
        return {
            field.name: labels[field.name]
            for field in self._gold.columns
            if field.name in labels
            and not (record["status"] == "valid" and same(field.pick(record["output"]), labels[field.name], field))
        }

    def _start_over(self, size: int) -> None:
        self._scores = Scores(self._run.fields, columns=self._run.columns)
        self._wrong = np.zeros(size, bool)
        self._sureness = np.full(size, np.nan)  # of the records that have been counted

    def _catch_up(self, orders: Orders) -> None:
        finished, counted_before = ~np.isnan(orders.sureness), ~np.isnan(self._sureness)
        # A retry replaces records that have been counted.
        if len(finished) != len(counted_before) or (self._sureness != orders.sureness)[counted_before].any():
            self._start_over(len(finished))
        if not self._gold:
            return
        new, stored = finished & np.isnan(self._sureness), self._run.stored
        records: Iterable[tuple[int, Record | None]]
        if new.sum() * _LOOKUP_COST > finished.sum():
            records = ((position, record) for position, record in stored.records() if new[position])
        else:
            records = ((position, stored.record(position)) for position in np.flatnonzero(new).tolist())
        for position, record in records:
            if record:
                self._wrong[position] = self._scores.add(record, example=self._run.is_example(record))
                self._sureness[position] = orders.sureness[position]


class Comparison(NamedTuple):
    """Two runs' own answers, scored on the same `rows` checked input rows."""

    rows: int
    earlier: Scores
    later: Scores

    def lines(self) -> list[str]:
        if not self.later:
            return ["The runs cannot be compared: they share no checked row that is not an example in one of them."]
        lines, before = [f"On {counted(self.rows, 'row')} checked in the earlier run:"], self.earlier.accuracy()
        for name, (right, total) in self.later.accuracy().items():
            was_right, was_total = before[name]
            lines.append(
                f"{name}: {percent(right / total)} right ({right:,} of {total:,}), against "
                f"{percent(was_right / was_total)} ({was_right:,} of {was_total:,}) in the earlier run."
            )
        return lines


def compare(earlier: Scored, checked: Iterable[Record], later: Scored) -> Comparison:
    """Rows are matched by the input columns that both runs have, and fields by name."""
    ours, theirs = ({column_key(column): column for column in run.columns} for run in (later, earlier))
    shared = [key for key in ours if key in theirs and not key.startswith("gold_")]
    earlier_fields = {field.name: field for field in earlier.fields}
    fields = [field for field in later.fields if field.name in earlier_fields]
    if not (shared and fields):
        what = "field" if shared else "input column"
        raise InputError(f"The two runs have no {what} in common. Compare runs of the same rows and fields.")

    by_input = {
        digest([record["input"].get(theirs[key]) for key in shared]): record
        for record in checked
        if not earlier.is_example(record)
    }
    before, after = Scores([earlier_fields[field.name] for field in fields]), Scores(fields)
    first_rows: dict[bytes, int] = {}
    for _, record in later.stored.records() if by_input else ():
        key = digest([record["input"].get(ours[key]) for key in shared])
        # A repeated input counts once in both runs. All the samples of its first row are scored.
        if key not in by_input or later.is_example(record) or first_rows.get(key, record["row"]) != record["row"]:
            continue
        labels = {field.name: earlier_fields[field.name].pick(by_input[key]["output"]) for field in fields}
        if key not in first_rows:
            first_rows[key] = record["row"]
            before.add(by_input[key], labels)
        for field in fields:  # The later schema may give a field another type.
            if field != earlier_fields[field.name]:
                labels[field.name] = read_value(labels[field.name], field)
        after.add(record, labels)
    return Comparison(len(first_rows), before, after)
