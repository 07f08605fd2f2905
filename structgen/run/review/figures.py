"""What a run's checks say at one moment: the audit, the doubtful cells and the forecast."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from structgen.quality.audit import Audit, Cells
from structgen.quality.calibration import Calibration, Matrix
from structgen.quality.doubt import Doubt, Forecast, forecast
from structgen.quality.orders import Orders, Positions
from structgen.run.review.matching import ranks_of
from structgen.store import StoredRun
from structgen.store.brief import Brief

# Confidences are read for about this many cells, so that a large run costs no more than a small one.
_CELLS_READ = 12_000
_MIN_ROWS_READ = 200


class Answers:
    """A few bytes for each of the model's answers. They change only while the run is going."""

    def __init__(self, run: StoredRun, names: Sequence[str]) -> None:
        self.brief, self.names = Brief(run), names
        self.keys = self.brief.keys()[0]
        self.orders = Orders(self.brief.sureness(), ranks_of(run, self.keys))
        self.rows_read = max(_CELLS_READ // len(names), _MIN_ROWS_READ)
        self.step = max(math.ceil(self.orders.valid.sum() / self.rows_read), 1)
        self._by_doubt = {tuple(names): self.orders.valid_by_doubt}

    def by_doubt(self, names: Sequence[str]) -> Positions:
        """The valid rows, by the product of these fields' confidences."""
        if (key := tuple(names)) not in self._by_doubt:
            valid = np.flatnonzero(self.orders.valid)
            sureness = np.nanprod(self.brief.confidences(valid.tolist(), names), axis=1)
            self._by_doubt[key] = valid[np.argsort(sureness, kind="stable")]
        return self._by_doubt[key]

    @cached_property
    def typical(self) -> Matrix:
        """The confidences of every `step`th valid row, least sure first. Each stands for the rows up to the next."""
        return self.brief.confidences(self.orders.valid_by_doubt[:: self.step].tolist(), self.names)


class Figures:
    """Each is worked out when it is first asked for."""

    def __init__(self, answers: Answers, cells: Cells, scored: int) -> None:
        self.answers, self.orders, self._scored = answers, answers.orders, scored
        # A check that was made after the answers were read may be of a row that they lack.
        has_answer = ~np.isnan(self.orders.sureness[cells.positions])
        self.cells = Cells._make(part[has_answer] for part in cells)

    def unchecked(self, order: Positions, names: Sequence[str]) -> Positions:
        """Those that have an unchecked cell in one of these fields."""
        columns = list(map(self.answers.names.index, names))
        return order[~self._is_checked[order][:, columns].all(1)]

    @cached_property
    def audit(self) -> Audit:
        return Audit(self.answers.names, self.orders, self.cells, self._scored)

    @cached_property
    def doubt(self) -> Doubt:
        return Doubt(self.answers.names, self.answers.typical, self._calibration)

    def forecast(self, rows: int | None) -> Forecast | None:
        if self._calibration is None:
            return None
        answers, audit = self.answers, self.audit
        chances = self._calibration.chances(answers.typical)
        chances = np.where(np.isnan(chances), self._calibration.shares_right, chances)
        errors = np.full(len(self.orders.valid), float(len(answers.names)))  # A failed row is wrong in every field.
        valid = self.orders.valid_by_doubt
        errors[valid] = (np.repeat(1 - chances, answers.step, axis=0)[: len(valid)] * ~self._is_checked[valid]).sum(1)
        errors = errors[self.unchecked(self.orders.by_doubt, answers.names)]
        found = forecast(errors, audit.rows * len(answers.names), rows)
        # Unasked, it must promise something: one error at least, and more than the audit says of the table already.
        stated = np.mean([one.estimate for one in audit.fields.values()])
        return found if rows is not None or (errors.sum() >= 1 and found.then > stated) else None

    @cached_property
    def _is_checked(self) -> NDArray[np.bool_]:
        checked = np.zeros((len(self.orders.valid), len(self.answers.names)), bool)
        checked[self.cells.positions] = ~np.isnan(self.cells.left_at)
        return checked

    @cached_property
    def _calibration(self) -> Calibration | None:
        """It learns from the sample and from the least sure rows, but not from those picked for being wrong."""
        if not self.audit.fields:
            return None
        answers, order = self.answers, self.orders.valid_by_doubt
        fair, wrong = np.zeros_like(self._is_checked), np.zeros_like(self._is_checked)
        wrong[self.cells.positions] = self.cells.wrong
        for column, share in enumerate(self.audit.shares.values()):
            fair[share.sample, column] = True
            fair[order[np.logical_and.accumulate(self._is_checked[order, column])], column] = True
        positions = self.orders.at_random[fair[self.orders.at_random].any(1)][: answers.rows_read]
        confidence = answers.brief.confidences(positions.tolist(), answers.names)
        return None if np.isnan(confidence).all() else Calibration(confidence, ~wrong[positions], fair[positions])
