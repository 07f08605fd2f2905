"""How right a table is as it stands, from the cells that its user has checked.

Checked cells are right and failed rows are wrong; only the errors in the other cells are estimated. The sample runs
through the rows by rank, from 0 to 1. A check's `left_at` is how far it had come when the cell was checked, and so left
the pool. A cell whose own rank is no higher than that was drawn. Any other was picked, and counts only for itself.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from structgen.quality.orders import Orders, Positions
from structgen.quality.sequence import Draws
from structgen.quality.wording import counted, percent

MIN_SAMPLE = 20
# The `left_at` of a check from another random order. Its cell stays in the pool, to be drawn in its turn.
STAYS = 1.0
_FARTHEST_TARGET = 20_000

Picker = Literal["sample", "doubt", "user"]


class Cells(NamedTuple):
    """The checks, with a row for each of `positions` and a column for each field."""

    positions: Positions
    left_at: NDArray[np.float64]  # NaN where the cell is not checked
    wrong: NDArray[np.bool_]  # whether the model's value was


class Range(NamedTuple):
    estimate: float
    low: float
    high: float


class Target(NamedTuple):
    state: Literal["proven", "open", "out_of_reach"]
    rows: int  # about how many more of the sample it takes, if it is open
    text: str


class Share:
    """The rows in which the fields at these columns are all right."""

    def __init__(self, orders: Orders, cells: Cells, columns: list[int]) -> None:
        self._orders, self._rows = orders, len(orders.by_doubt)
        is_filled_in = (
            ~np.isnan(cells.left_at).any(1) & orders.counted[cells.positions] & ~orders.valid[cells.positions]
        )
        self._failed = self._rows - len(orders.at_random) - int(is_filled_in.sum())
        left_at = cells.left_at[:, columns]
        whole = ~np.isnan(left_at).any(1)
        self.checked = int((whole & orders.counted[cells.positions]).sum())

        # For each position: up to which rank it is in the pool, and up to which it is known to be wrong there.
        self._until, self._wrong_until = np.full(len(orders.valid), np.inf), np.full(len(orders.valid), -1.0)
        self._until[cells.positions[whole]] = left_at[whole].max(1)
        self._wrong_until[cells.positions] = np.where(cells.wrong[:, columns], left_at, -1).max(1)
        order = orders.at_random
        queue = order[self._until[order] >= orders.ranks[order]]
        # Unchecked rows within the sample count against it, so it ends where checked ones lead them by the most.
        lead = np.concatenate(([0], np.where(np.isfinite(self._until[queue]), 1, -1).cumsum()))
        self._drawn = queue[: len(lead) - 1 - lead[::-1].argmax()]
        is_gap = np.isinf(self._until[self._drawn])
        self.sample: Positions = self._drawn[~is_gap]
        self.gaps: Positions = self._drawn[is_gap]
        self.unchecked = int(np.isinf(self._until[order]).sum())

    @cached_property
    def range(self) -> Range:
        if not self.unchecked:
            return Range(*[self._right(0)] * 3)
        likeliest = self._draws(self.sample, worst=False).likeliest()
        # Fixing more errors than the sample foretold does not prove that none is left.
        most = max(self._worst.most() + len(self.gaps), likeliest, 1)
        fewest = min(self._draws(self._drawn, worst=False).fewest(), likeliest)
        return Range(self._right(likeliest), self._right(most), self._right(fewest))

    def rows_to_prove(self, share: float) -> int | None:
        """About how many more rows of the sample, if they go as it has so far. None if that would not do."""
        if self.range.low >= share:
            return 0
        if self.range.estimate <= share:
            return None
        allowed = math.floor((1 - share) * self._rows - self._failed + 1e-9)
        draws = self._draws(self.sample, worst=True)
        rate = draws.likeliest() / draws.rest
        sizes = range(1, min(draws.rest, _FARTHEST_TARGET) + 1)
        more = bisect_left(sizes, True, key=lambda more: draws.extended(more, rate).are_too_many(max(allowed, 1) + 1))
        return max(min(more + 1, draws.rest), len(self.gaps)) if allowed else self.unchecked

    @cached_property
    def _worst(self) -> Draws:
        return self._draws(self._drawn, worst=True)

    def _draws(self, drawn: Positions, worst: bool) -> Draws:
        """What is not known is taken to be wrong if `worst`, else right."""
        ranks, until, wrong_until = self._orders.ranks[drawn], self._until.copy(), self._wrong_until.copy()
        if worst:
            # An error that was fixed in a partly checked row may not have been its last, so it is none the fewer.
            wrong_until[np.isinf(until)] = -1
            wrong_until[drawn[np.isinf(until[drawn])]] = 1
        until[drawn], wrong_until[drawn] = ranks, np.minimum(wrong_until[drawn], ranks)
        valid = self._orders.valid
        rest = int(np.isinf(until[valid]).sum())
        pools = rest + _at_least(until[valid & np.isfinite(until)], ranks)
        return Draws(
            wrong_until[drawn] >= ranks, pools, _at_least(wrong_until[valid & (wrong_until >= 0)], ranks), rest
        )

    def _right(self, errors: float) -> float:
        return (self._rows - self._failed - min(errors, self.unchecked)) / self._rows


class Audit:
    """`fields` and `whole_rows` are the shares of the finished rows that are right, where enough is checked.

    `scored` is the number of runs that this sample has scored.
    """

    def __init__(self, names: Sequence[str], orders: Orders, cells: Cells, scored: int = 1) -> None:
        self._scored, self._skipped = scored, int((~orders.counted & ~np.isnan(orders.sureness)).sum())
        self.shares = {name: Share(orders, cells, [column]) for column, name in enumerate(names)}
        self.whole = Share(orders, cells, list(range(len(names)))) if len(names) > 1 else self.shares[names[0]]
        is_checked, is_counted = ~np.isnan(cells.left_at), orders.counted[cells.positions]
        self.rows = len(orders.by_doubt)
        self.unfinished = int(np.isnan(orders.sureness).sum())
        self.checked = int((is_checked.any(1) & is_counted).sum())
        self.corrected = int((cells.wrong.any(1) & is_counted).sum())
        self.unchecked = self.whole.unchecked
        self.failed = self.rows - self.whole.checked - self.unchecked
        sampled = np.unique(np.concatenate([share.sample for share in self.shares.values()]))
        self.sample = len(sampled)

        # A row of the sample also counts towards the minimum of a field in which it was checked before.
        in_sample = is_checked[np.isin(cells.positions, sampled)]
        self._needed = {
            name: min(max(MIN_SAMPLE - int(in_sample[:, column].sum()), 0), share.unchecked)
            for column, (name, share) in enumerate(self.shares.items())
        }
        self.needed = max(self._needed.values())

    @cached_property
    def fields(self) -> dict[str, Range]:
        return {name: share.range for name, share in self.shares.items() if self.rows and not self._needed[name]}

    @cached_property
    def whole_rows(self) -> Range | None:
        return self.whole.range if self.rows and not self.needed else None

    def ranges(self) -> list[tuple[str, Range]]:
        """The figures with their labels. With one field, whole rows would only repeat it."""
        whole_rows = [("Whole rows", self.whole_rows)] if self.whole_rows and len(self.shares) > 1 else []
        return [*whole_rows, *self.fields.items()]

    def target(self, share: float) -> Target:
        """Whether at least this share of whole rows is right."""
        goal = f"{share * 100:.10g}% of rows right"
        if self.whole_rows is None:
            return Target(
                "open", self.needed, f"{goal}: check {counted(self.needed, 'more row')} to see if it is in reach."
            )
        rows = self.whole.rows_to_prove(share)
        if rows is None:
            now = percent(self.whole_rows.estimate)
            return Target("out_of_reach", 0, f"{goal} is out of reach without corrections: about {now} are now.")
        if rows:
            return Target(
                "open", rows, f"{goal} is not proven yet. It takes about {counted(rows, 'more row')} at random."
            )
        return Target("proven", 0, f"{goal} is proven: at least {percent(self.whole_rows.low, 1)} are.")

    def statement(self) -> list[str]:
        shares = self.shares | {"Whole rows": self.whole}
        return [f"{label}: {_in_words(one, shares[label])}." for label, one in self.ranges()] + self.remarks()

    def remarks(self) -> list[str]:
        """The rest of the statement: why there is no figure, or what the figures rest on."""
        if not self.rows:
            return ["No row is finished, so there is nothing to say about accuracy."]
        lines = []
        if self.needed:
            lacking = (
                ", ".join(name for name, needed in self._needed.items() if needed) if self.fields else "this table"
            )
            lines.append(
                f"Too few rows are checked to say how right {lacking} is. "
                f"Check {counted(self.needed, 'more row')} in random order."
            )
        in_part = f" ({self.checked - self.whole.checked:,} in part)" if self.checked > self.whole.checked else ""
        lines.append(
            f"Checked: {self.checked:,} of {counted(self.rows, 'row')}{in_part}, with {self.corrected:,} corrected."
        )
        if self.failed:
            lines.append(f"Counted as wrong in every field: {counted(self.failed, 'failed row')}.")
        if self.unfinished:
            lines.append(f"Not covered: {counted(self.unfinished, 'row')} that the run has not finished.")
        if self._skipped:
            lines.append(f"Not covered: {counted(self._skipped, 'row')} with nothing to read.")
        if gaps := max((len(self.shares[name].gaps) for name in self.fields), default=0):
            lines.append(
                f"The sample also holds {counted(gaps, 'new or skipped row')}, which could be right or wrong. "
                "The ranges narrow once you check them."
            )
        if any(self.shares[name].unchecked for name in self.fields):
            used = (
                f" It has scored {self._scored} runs, so the best of them may look better than it is."
                if self._scored > 1
                else ""
            )
            lines.append(
                f"Method: a random sample of {counted(self.sample, 'row')}, with ranges that hold whenever the "
                f"checking stops, for the table with its corrections.{used} Checked cells are taken to be right. "
                "Those picked by doubt or by hand say nothing about the others."
            )
        elif self.fields:
            lines.append("Method: no valid row is left unchecked in these fields, and checks are taken to be right.")
        return lines


def _in_words(one: Range, share: Share) -> str:
    if not share.unchecked:
        return f"{percent(one.estimate)} right"
    return f"about {percent(one.estimate)} right (95% range {percent(one.low)} to {percent(one.high)})"


def _at_least(values: NDArray[np.float64], limits: NDArray[np.float64]) -> NDArray[np.intp]:
    """For each limit, how many values reach it."""
    return len(values) - np.searchsorted(np.sort(values), limits)
