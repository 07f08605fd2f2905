"""What a run's checks say at one moment: the audit, the doubtful cells and the forecast."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from structgen.quality.audit import Audit, Orders, Positions
from structgen.quality.calibration import Calibration, Matrix
from structgen.quality.doubt import Doubt, Forecast, forecast
from structgen.store.checks import Checks
from structgen.store.stored import StoredRun

# Confidences are read for about this many cells, so that a large run costs no more than a small one.
_CELLS_READ = 12_000
_MIN_ROWS_READ = 200


class Answers:
    """A few bytes for each of the model's answers. They change only while the run is going."""

    def __init__(self, run: StoredRun, names: Sequence[str]) -> None:
        self.checks, self.names, self.samples = Checks(run), names, run.state().samples
        self.orders = Orders(self.checks.sureness(), seed=int(run.id[:8], 16))
        self.rows_read = max(_CELLS_READ // len(names), _MIN_ROWS_READ)
        self.step = max(math.ceil(self.orders.valid.sum() / self.rows_read), 1)

    @cached_property
    def typical(self) -> Matrix:
        """The confidences of every `step`th valid row, least sure first. Each stands for the rows up to the next."""
        return self.checks.confidences(self.orders.valid_by_doubt[:: self.step].tolist(), self.names)


class Figures:
    """Each is worked out when it is first asked for."""

    def __init__(self, answers: Answers) -> None:
        self._answers, self.orders = answers, answers.orders
        # A check that was made after the answers were read may be of a row that they lack.
        sureness = self.orders.sureness
        self.marks = {at: mark for at, mark in answers.checks.marks().items() if not math.isnan(sureness[at])}

    def unchecked(self, order: Positions) -> Positions:
        return order[~self.orders.mask(self.marks)[order]]

    @cached_property
    def audit(self) -> Audit:
        return Audit(self._answers.names, self.orders, self.marks, self._answers.samples)

    @cached_property
    def doubt(self) -> Doubt:
        return Doubt(self._answers.names, self._answers.typical, self._calibration)

    def forecast(self, rows: int | None) -> Forecast | None:
        if self._calibration is None:
            return None
        answers, audit = self._answers, self.audit
        chances = self._calibration.chances(answers.typical)
        chances = np.where(np.isnan(chances), self._calibration.shares_right, chances)
        errors = np.full(len(self.orders.valid), float(len(answers.names)))  # A failed row is wrong in every field.
        valid = self.orders.valid_by_doubt
        errors[valid] = np.repeat((1 - chances).sum(1), answers.step)[: len(valid)]
        errors = errors[self.unchecked(self.orders.by_doubt)]
        found = forecast(errors, audit.rows * len(answers.names), rows)
        # Unasked, it must promise something: one error at least, and more than the audit says of the table already.
        stated = np.mean([one.estimate for one in audit.fields.values()])
        return found if rows is not None or (errors.sum() >= 1 and found.then > stated) else None

    @cached_property
    def _calibration(self) -> Calibration | None:
        if not self.audit.fields:
            return None
        names, positions = self._answers.names, self.audit.fair[: self._answers.rows_read]
        confidence = self._answers.checks.confidences(positions, names)
        if np.isnan(confidence).all():
            return None
        right = [[name not in self.marks[position].corrected for name in names] for position in positions]
        return Calibration(confidence, np.array(right))
