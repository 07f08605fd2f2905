"""Which cells deserve a look, and what looking at them would buy."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from structgen.quality.calibration import Calibration, Matrix
from structgen.quality.wording import counted, percent
from structgen.records import Record

_SURE = 0.8
# A small model's confidence is below _SURE in most cells, right or not, so at first only the lowest are doubtful.
_LEAST_SURE_SHARE = 0.1
# Below this, the model itself holds another value to be likelier, however many cells share that fate.
_UNSURE = 0.5


class Doubt:
    """An unchecked cell is doubtful if its confidence is below its field's entry in `cuts`."""

    def __init__(self, names: Sequence[str], typical: Matrix, calibration: Calibration | None) -> None:
        """`typical` holds the confidences of a fair share of the run's rows."""
        self._names, self._calibration = names, calibration
        self.calibrated = calibration is not None
        if calibration:
            cuts = calibration.confidence_at(_SURE).tolist()
            self.legend = f"Doubtful cells have less than an {_SURE:.0%} chance of being right, going by the checks."
        else:
            cuts = [_least_sure_cut(column[~np.isnan(column)]) for column in typical.T]
            self.legend = (
                f"Doubtful cells have a confidence below {_UNSURE:.0%}, or are the least sure "
                f"{_LEAST_SURE_SHARE:.0%} of their column and below {_SURE:.0%}."
            )
        if np.isnan(typical).all():
            self.legend = "No cell has a confidence, so none is marked as doubtful."
        self.cuts: dict[str, float] = dict(zip(names, cuts, strict=True))

    def cells(self, record: Record) -> list[str]:
        confidence, checked = record["confidence"], record.get("checked_fields", ())
        below = (name for name, cut in self.cuts.items() if (sure := confidence.get(name)) is not None and sure < cut)
        return [name for name in below if name not in checked]

    def chances(self, record: Record) -> dict[str, float]:
        """The chance that each of the model's values is right. Empty before calibration."""
        if not self._calibration:
            return {}
        chances = self._calibration.chances(np.array(list(map(record["confidence"].get, self._names)), float)).tolist()
        return {name: chance for name, chance in zip(self._names, chances, strict=True) if not np.isnan(chance)}


def _least_sure_cut(column: NDArray[np.float64]) -> float:
    return float(np.clip(np.nextafter(np.quantile(column, _LEAST_SURE_SHARE), 1), _UNSURE, _SURE)) if len(column) else 0


class Forecast(NamedTuple):
    """The share of cells that are right now, and after checking the `rows` least sure rows."""

    rows: int
    now: float
    then: float

    @property
    def text(self) -> str:
        digits = int(self.then - self.now < 0.02)
        return (
            f"Check the {counted(self.rows, 'least sure row')} to go from about {percent(self.now, digits)} "
            f"to about {percent(self.then, digits)} of cells right."
        )


def forecast(errors: NDArray[np.float64], cells: int, rows: int | None = None) -> Forecast:
    """`errors` are those expected in each unchecked row, least sure first. By default, half are to be removed."""
    removed = np.concatenate(([0], np.cumsum(errors)))
    rows = int(np.searchsorted(removed, removed[-1] / 2)) if rows is None else min(rows, len(errors))
    return Forecast(rows, float(1 - removed[-1] / cells), float(1 - (removed[-1] - removed[rows]) / cells))
