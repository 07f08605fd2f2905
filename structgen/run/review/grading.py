"""Scoring a stored run against its gold columns."""

import copy
import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from structgen.job import Job
from structgen.quality.equality import same
from structgen.quality.gold import Gold
from structgen.quality.orders import Orders
from structgen.quality.scoring import Scores
from structgen.records import OutputField, Record
from structgen.store import StoredRun


class Grading:
    """Each record is read once. False if the run has no gold column."""

    def __init__(self, run: StoredRun, columns: list[str], fields: list[OutputField], job: Job | None) -> None:
        self._run, self._fields, self._job = run, fields, job
        rows = (row.cells for row in run.input_rows())
        self._gold = Gold(columns, fields, rows=rows, date_order=job.recipe.date_order if job else None)
        self._lock = threading.Lock()
        self._start_over(0)

    def __bool__(self) -> bool:
        return bool(self._gold)

    def scores(self, orders: Orders) -> Scores:
        with self._lock:
            self._catch_up(orders)
            return copy.deepcopy(self._scores, {id(self._gold): self._gold})

    def wrong_rows(self, orders: Orders) -> NDArray[np.bool_]:
        """Whether the model's answer at each position differs from gold."""
        with self._lock:
            self._catch_up(orders)
            return self._wrong.copy()

    def differences(self, record: Record) -> dict[str, Any]:
        labels = self._gold.read(record["input"])
        if not labels or record.get("skipped") or self._is_example(record):
            return {}
        return {
            field.name: labels[field.name]
            for field in self._gold.columns
            if field.name in labels
            and not (record["status"] == "valid" and same(field.pick(record["output"]), labels[field.name], field))
        }

    def _start_over(self, size: int) -> None:
        self._scores = Scores(self._fields, gold=self._gold)
        self._wrong = np.zeros(size, bool)
        self._sureness = np.full(size, np.nan)  # of the records that have been counted

    def _catch_up(self, orders: Orders) -> None:
        finished, counted_before = ~np.isnan(orders.sureness), ~np.isnan(self._sureness)
        # A retry replaces records that have been counted.
        if len(finished) != len(counted_before) or (self._sureness != orders.sureness)[counted_before].any():
            self._start_over(len(finished))
        if not self._gold:
            return
        for position, record in self._run.records_at(np.flatnonzero(finished & np.isnan(self._sureness)).tolist()):
            self._wrong[position] = self._scores.add(record, example=self._is_example(record))
            self._sureness[position] = orders.sureness[position]

    def _is_example(self, record: Record) -> bool:
        return bool(self._job and self._job.examples and self._job.is_example(self._run.input_row(record["row"])))
