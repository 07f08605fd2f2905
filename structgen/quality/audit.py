"""How right a table is as it stands, from the rows that its user has checked.

Nobody says how a row was picked. The sample is the unbroken start of the run's random order that has been checked,
so a skipped row ends it. Checked rows are right and failed rows are wrong; only the errors in the rest are estimated.
"""

from bisect import bisect_left
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from structgen.quality.wording import counted, percent

MIN_SAMPLE = 20
_TAIL = 0.025  # on each side of a 95% range

Positions = NDArray[np.intp]


class Mark(NamedTuple):
    """What an audit needs to know of one check."""

    corrected: Collection[str]
    # The row was checked before the sample began, or had failed, so the sample is drawn from the others.
    outside_sample: bool = False


class Range(NamedTuple):
    estimate: float
    low: float
    high: float


class Orders:
    """A run's two orders. `sureness` ranks each position's record: negative if it failed, NaN if it is unfinished."""

    def __init__(self, sureness: NDArray[np.float64], seed: int) -> None:
        self.sureness = sureness
        self.valid = sureness >= 0
        # Ties go by position. In random order, they would make the sample pass for rows picked by doubt.
        self.by_doubt: Positions = np.argsort(sureness, kind="stable")[: np.count_nonzero(~np.isnan(sureness))]
        self.valid_by_doubt: Positions = self.by_doubt[np.count_nonzero(sureness < 0) :]
        # NumPy keeps RandomState's numbers the same in every release, so a stored run keeps its sample.
        shuffled = np.random.RandomState(seed).permutation(len(sureness))
        self.at_random: Positions = shuffled[self.valid[shuffled]]

    def mask(self, positions: Collection[int] | Positions) -> NDArray[np.bool_]:
        mask = np.zeros(len(self.sureness), bool)
        mask[positions if isinstance(positions, np.ndarray) else list(positions)] = True
        return mask


class Audit:
    """`fields` and `whole_rows` are the shares of the finished rows that are right, once `needed` is 0."""

    def __init__(self, names: Sequence[str], orders: Orders, marks: Mapping[int, Mark], samples: int = 1) -> None:
        """`samples` is the number of answers for each input row. Each answer is a row of the table."""
        self._samples = samples
        checked = orders.mask(marks)
        outside = orders.mask([position for position, mark in marks.items() if mark.outside_sample])
        queue = orders.at_random[~outside[orders.at_random]]
        sample = _checked_start(queue, checked)
        least_sure = _checked_start(orders.valid_by_doubt, checked)

        self.rows = len(orders.by_doubt)
        self.unfinished = len(checked) - self.rows
        self.checked = int(checked[orders.by_doubt].sum())
        self.corrected = sum(bool(mark.corrected) for mark in marks.values())
        self.unchecked = int((orders.valid & ~checked).sum())
        self.failed = self.rows - self.checked - self.unchecked
        self.sample = len(sample)
        self.needed = int((~checked[queue[:MIN_SAMPLE]]).sum())
        # Checked rows that were not picked for being wrong, in random order first. Calibration learns from these.
        self.fair: list[int] = list(dict.fromkeys([*sample.tolist(), *least_sure.tolist()]))

        # The least sure rows are known in full, so they are set apart. The sample's other rows are still a random
        # sample of the pool that is left, which has fewer errors and so a narrower range.
        pool = orders.valid & ~outside & ~orders.mask(least_sure)
        after_gap = queue[self.sample + 1 : self.sample + 2]
        self._skipped = int(queue[self.sample]) if (checked & pool)[after_gap].any() else None
        self._pool = int(pool.sum())
        self._sampled = [marks[position] for position in sample.tolist()]
        self._sampled_in_pool = [marks[position] for position in sample[pool[sample]].tolist()]
        self._checked_in_pool = [marks[position] for position in np.flatnonzero(pool & checked).tolist()]

        enough = self.rows and not self.needed
        self.fields = {name: self._range(name) for name in names} if enough else {}
        self.whole_rows = self._range(None) if enough else None

    def _range(self, name: str | None) -> Range:
        """For one field or, with None, for whole rows."""

        def errors(marks: list[Mark]) -> int:
            return sum(bool(mark.corrected) if name is None else name in mark.corrected for mark in marks)

        def right(errors_left: float) -> float:
            return (self.rows - self.failed - min(max(errors_left, 0), self.unchecked)) / self.rows

        if not self.unchecked:
            return Range(right(0), right(0), right(0))
        size, found, fixed = len(self._sampled_in_pool), errors(self._sampled_in_pool), errors(self._checked_in_pool)
        fewest, most = error_bounds(found, size, self._pool)
        # The sample estimates the model's errors in the pool. Those fixed since are taken off, however they were found.
        left = found * self._pool / size - fixed if size else errors(self._sampled) / self.sample * self.unchecked
        # Fixing more errors than the sample foretold does not prove that none is left.
        most_left = max(most - fixed, error_bounds(0, size, self._pool)[1], left, 1)
        return Range(right(left), right(most_left), right(min(fewest - fixed, left)))

    def ranges(self) -> list[tuple[str, Range]]:
        """The figures with their labels. With one field, whole rows would only repeat it."""
        whole_rows = [("Whole rows", self.whole_rows)] if self.whole_rows and len(self.fields) > 1 else []
        return [*whole_rows, *self.fields.items()]

    def statement(self) -> list[str]:
        return [f"{label}: {self._in_words(one)}." for label, one in self.ranges()] + self.remarks()

    def remarks(self) -> list[str]:
        """The rest of the statement: why there is no figure, or what the figures rest on."""
        if not self.rows:
            return ["No row is finished, so there is nothing to say about accuracy."]
        lines = []
        if self.needed:
            lines.append(
                "Too few rows are checked to say how right this table is. "
                f"Check {counted(self.needed, 'more row')} in random order."
            )
        lines.append(f"Checked: {self.checked:,} of {counted(self.rows, 'row')}, with {self.corrected:,} corrected.")
        if self.failed:
            lines.append(f"Counted as wrong in every field: {counted(self.failed, 'failed row')}.")
        if self.unfinished:
            lines.append(f"Not covered: {counted(self.unfinished, 'row')} that the run has not finished.")
        if self._skipped is not None:
            row = self._skipped // self._samples + 1
            lines.append(f"Row {row:,} is next in the random order. Later rows join the sample once it is checked.")
        if self.whole_rows and self.unchecked:
            lines.append(
                f"Method: a random sample of {counted(self.sample, 'row')}, with exact (hypergeometric) ranges, for "
                "the table with its corrections. Checked rows are taken to be right. Those picked by doubt or by hand "
                "say nothing about the other rows."
            )
        elif self.whole_rows:
            lines.append("Method: no valid row is left unchecked, and checked rows are taken to be right.")
        return lines

    def _in_words(self, one: Range) -> str:
        if not self.unchecked:
            return f"{percent(one.estimate)} right"
        return f"about {percent(one.estimate)} right (95% range {percent(one.low)} to {percent(one.high)})"


@lru_cache(maxsize=1024)
def error_bounds(found: int, sample: int, population: int) -> tuple[int, int]:
    """The fewest and the most errors that a population may hold, at 95%, if a random sample had `found`."""
    possible = range(found, population - (sample - found) + 1)

    def tails(errors: int) -> tuple[float, float]:
        """The chances that a sample has at most, and at least, that many."""
        first = max(0, sample - (population - errors))
        counts = np.arange(first, min(sample, errors), dtype=float)
        # Each term of the hypergeometric distribution over the one before it.
        ratios = (errors - counts) * (sample - counts) / ((counts + 1) * (population - errors - sample + counts + 1))
        logs = np.concatenate(([0], np.cumsum(np.log(ratios))))
        chances = np.exp(logs - logs.max())
        return chances[: found - first + 1].sum() / chances.sum(), chances[found - first :].sum() / chances.sum()

    fewest = bisect_left(possible, True, key=lambda errors: tails(errors)[1] > _TAIL)
    too_many = bisect_left(possible, True, key=lambda errors: tails(errors)[0] <= _TAIL)
    return possible[fewest], possible[too_many - 1]


def _checked_start(order: Positions, checked: NDArray[np.bool_]) -> Positions:
    gaps = np.flatnonzero(~checked[order])
    return order[: gaps[0]] if len(gaps) else order
