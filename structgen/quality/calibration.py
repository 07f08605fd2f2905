"""From confidence to the chance of being right: a logistic fit on the rows that were checked."""

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float64]  # a row for each record and a column for each field; NaN where there is no confidence

# A few dozen rows hold few errors, so the fit starts from "confidence is the chance" and may stray by about this
# much, in log-odds: the slope, the shift of all fields, and each field's own shift.
_SLOPE_SPREAD, _SHIFT_SPREAD, _FIELD_SPREAD = 0.5, 2.0, 0.7
# A confidence of 1 says little more than one of 0.9999, and must not outweigh every other cell.
_MAX_LOGIT = 9.0
_MIN_SLOPE = 0.01
_MAX_STEPS = 100


class Calibration:
    """log-odds of being right = slope * log-odds of the confidence + the field's shift."""

    def __init__(self, confidence: Matrix, right: NDArray[np.bool_], checked: NDArray[np.bool_] | None = None) -> None:
        checked = np.ones_like(right) if checked is None else checked
        # Half a cell is added on each side, since no sample proves a field always right or always wrong.
        self.shares_right = ((right & checked).sum(0) + 0.5) / (checked.sum(0) + 1)
        self._slope, self._shifts = _fit(_logit(np.where(checked, confidence, np.nan)), right)
        if self._slope < _MIN_SLOPE:  # Confidence tells nothing here, so each cell gets about its field's share.
            self._slope, self._shifts = _MIN_SLOPE, _logit(self.shares_right)

    def chances(self, confidence: Matrix) -> Matrix:
        return _sigmoid(self._slope * _logit(confidence) + self._shifts)

    def confidence_at(self, chance: float) -> NDArray[np.float64]:
        """For each field, the confidence below which a cell's chance is below `chance`."""
        logits = (np.log(chance / (1 - chance)) - self._shifts) / self._slope
        # Past the logits that are told apart, it is so for every cell or for none.
        return np.where(logits > _MAX_LOGIT, 2.0, np.where(logits <= -_MAX_LOGIT, 0.0, _sigmoid(logits)))


def _fit(logits: Matrix, right: NDArray[np.bool_]) -> tuple[float, NDArray[np.float64]]:
    """Newton's method on the weights: the slope, then each field's shift."""
    known, count = ~np.isnan(logits), logits.shape[1]
    logits = np.nan_to_num(logits)
    start = np.array([1.0] + [0.0] * count)
    precision = np.zeros((count + 1, count + 1))
    precision[0, 0] = _SLOPE_SPREAD**-2
    precision[1:, 1:] = np.linalg.inv(_SHIFT_SPREAD**2 + _FIELD_SPREAD**2 * np.eye(count))

    def loss(weights: NDArray[np.float64]) -> float:
        odds, strayed = weights[0] * logits + weights[1:], weights - start
        return float(((np.logaddexp(0, odds) - right * odds) * known).sum() + strayed @ precision @ strayed / 2)

    weights = start
    for _ in range(_MAX_STEPS):
        chances = _sigmoid(weights[0] * logits + weights[1:])
        misses, spread = (chances - right) * known, chances * (1 - chances) * known
        gradient = np.array([(misses * logits).sum(), *misses.sum(0)]) + precision @ (weights - start)
        curvature = np.diag([(spread * logits**2).sum(), *spread.sum(0)])
        curvature[0, 1:] = curvature[1:, 0] = (spread * logits).sum(0)
        step = np.linalg.solve(curvature + precision, gradient)
        # A full step overshoots where a model is sure and wrong.
        while loss(weights - step) > loss(weights):
            step /= 2
        weights = weights - step
        if np.abs(step).max() < 1e-6:
            break
    return float(weights[0]), weights[1:]


def _logit(chance: Matrix) -> Matrix:
    with np.errstate(divide="ignore"):
        return np.clip(np.log(chance) - np.log1p(-chance), -_MAX_LOGIT, _MAX_LOGIT)


def _sigmoid(logit: Matrix) -> Matrix:
    return (1 + np.tanh(logit / 2)) / 2
