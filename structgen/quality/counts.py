"""How often each value of a field occurs, with a range that allows for the model's errors.

The model's counts are known for every row, and the random sample shows how they differ from the truth. A count is ruled
out once bets against it on the sample's rows have won 20 times their stake. If it is the true count, that happens with
a chance of at most 5% on each side, however long the user goes on (Ville's inequality).
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypedDict

import numpy as np
from numpy.typing import NDArray

from structgen.quality.wording import counted, shown
from structgen.records import OutputField
from structgen.tables.cells import as_text

Pair = tuple[Any, Any]  # the model's value and the right one
Vector = NDArray[np.float64]

_ODDS = 20
_VALUES_SHOWN = 20
# A bet that a value is rare loses `stake` on a row that has it, and wins `hedge` on a row that the model gave it. With
# the two alike, only the model's errors move it. All these bets are made, so none has to be chosen.
_STAKE, _TRUST = (grid.ravel() for grid in np.meshgrid([1, 0.95, 0.85, 0.7, 0.5, 0.3, 0.12], [0.9, 0.7, 0.25]))
_HEDGE = _STAKE * _TRUST


class Count(TypedDict):
    count: int
    low: int | None
    high: int | None


def can_count(field: OutputField) -> bool:
    """Whether the field has a few fixed values, or is a list of such."""
    one = field.items[0] if field.items and not field.items[0].path else field
    return bool(one.choices) or one.kind == "boolean"


class Counts:
    """One field's counts. For a list, a value's count is that of the rows whose list has it.

    `unchecked` has the model's value for each unchecked cell, and `checked` the right value for every checked one.
    Of those, `sample` are the random sample's in its order, and `later` were picked in another way after it began.
    `failed` rows may have any value.
    """

    def __init__(
        self,
        field: OutputField,
        unchecked: Iterable[Any],
        checked: Iterable[Any],
        sample: Sequence[Pair],
        later: Sequence[Pair] = (),
        failed: int = 0,
    ) -> None:
        self._field, self._sample, self._failed = field, len(sample), failed
        guessed, self._unchecked = self._tally(unchecked)
        known, _ = self._tally(checked)
        one = field.items[0] if field.items else field
        listed = one.choices or ((True, False) if one.kind == "boolean" else ())
        sampled = [(self._values(model), self._values(right)) for model, right in sample]
        seen = [*guessed, *known, *(value for model, _ in sampled for value in model)]
        values = list(dict.fromkeys([*(listed if len(listed) <= _VALUES_SHOWN else ()), *seen]))

        def vector(tally: Counter[Any]) -> Vector:
            return np.array([tally[value] for value in values], float)

        estimate = low = high = vector(guessed)
        if sample and self._unchecked and values:
            # Rows that were picked for looking wrong stay in the pool. Without them it would have fewer errors than
            # its sample shows.
            later_model, later_right = (vector(self._tally(pair[side] for pair in later)[0]) for side in (0, 1))
            pool = _Pool(values, sampled, vector(guessed) + later_model, self._unchecked + len(later))
            low, high = (np.clip(end - later_right, 0, self._unchecked) for end in (pool.fewest(), pool.most()))
            estimate = np.clip(pool.estimate() - later_right, low, high)
            estimate = np.round(estimate) if field.items else _whole_shares(estimate, self._unchecked)

        has_range = bool(sample) or not self._unchecked
        counts = (
            Count(
                count=sure + int(count),
                low=sure + int(min(fewest, count)) if has_range else None,
                high=sure + int(max(most, count)) + failed if has_range else None,
            )
            for sure, count, fewest, most in zip(map(known.__getitem__, values), estimate, low, high, strict=True)
        )
        self.by_value: dict[Any, Count] = dict(sorted(zip(values, counts, strict=True), key=lambda x: -x[1]["count"]))

    @property
    def note(self) -> str:
        """What the counts rest on."""
        failed = f" Not counted: {counted(self._failed, 'failed row')}, which may have any value." * bool(self._failed)
        if not self._unchecked:
            return f"Every counted cell is checked.{failed}"
        if not self._sample:
            return f"These counts are unchecked. A random sample would correct them and give each a range.{failed}"
        return f"Corrected by a random sample of {counted(self._sample, 'row')}, each with its 95% range.{failed}"

    def lines(self) -> list[str]:
        lines = [f"Counts of {self._field.name}. {self.note}"]
        for value, one in list(self.by_value.items())[:_VALUES_SHOWN]:
            between = f" ({one['low']:,} to {one['high']:,})" if one["low"] != one["high"] else ""
            lines.append(f"  {shown(value)}: {one['count']:,}{between}")
        if (rest := len(self.by_value) - _VALUES_SHOWN) > 0:
            lines.append(f"  And {counted(rest, 'rarer value')}.")
        return lines

    def rows(self) -> list[list[Any]]:
        """For a workbook's sheet: the field, the value, its count and range, and in the first row the note."""
        return [
            [self._field.name, "(null)" if value is None else value, *one.values(), None if place else self.note]
            for place, (value, one) in enumerate(self.by_value.items())
        ]

    def _values(self, cell: Any) -> list[Any]:
        items = (cell or []) if self._field.items else [cell]
        return list(dict.fromkeys(as_text(item) if isinstance(item, list | dict) else item for item in items))

    def _tally(self, cells: Iterable[Any]) -> tuple[Counter[Any], int]:
        tally: Counter[Any] = Counter()
        rows = 0
        for cell in cells:
            tally.update(self._values(cell))
            rows += 1
        return tally, rows


class _Draws(NamedTuple):
    """For each value, the sample's rows that have it: how many, and their summed weight."""

    rows: Vector
    weight: Vector


class _Pool:
    """The rows that the sample was drawn from. Its figures, one for each value, are for the `rest` of them."""

    def __init__(
        self, values: list[Any], sample: list[tuple[list[Any], list[Any]]], rest_by_model: Vector, rest: int
    ) -> None:
        self._size, self._rest, self._rest_by_model = len(sample), rest, rest_by_model
        # One row's share of those left at each draw, averaged over the draws.
        shares = 1 / (rest + np.arange(len(sample), 0, -1)) / len(sample)
        self._share = shares.sum()
        # A row counts at every draw up to its own, so the sample's rows weigh less than the rest.
        self._weights = np.cumsum(shares)
        self._places = {value: place for place, value in enumerate(values)}
        self._model, self._right = (self._draws([pair[side] for pair in sample]) for side in (0, 1))
        self._both = self._draws([[value for value in model if value in right] for model, right in sample]).rows

    def _draws(self, rows: list[list[Any]]) -> _Draws:
        places = np.array([self._places[value] for values in rows for value in values], int)
        weights = np.repeat(self._weights, list(map(len, rows)))
        return _Draws(*(np.bincount(places, each, len(self._places)).astype(float) for each in (None, weights)))

    def estimate(self) -> Vector:
        """Rows with and without the model's value each have it as often as the sample's do, plus one that agrees."""
        by_model, right = self._model.rows, self._right.rows
        kept = (self._both + 1) / (by_model + 1)
        missed = (right - self._both) / (self._size - by_model + 1)
        return self._rest_by_model * kept + (self._rest - self._rest_by_model) * missed

    def most(self) -> Vector:
        return self._most(self._model, self._right, self._both, self._rest_by_model)

    def fewest(self) -> Vector:
        """The fewest rows have a value when the most lack it."""
        model, right = (
            _Draws(self._size - rows, self._weights.sum() - weight) for rows, weight in (self._model, self._right)
        )
        neither = self._size - self._model.rows - self._right.rows + self._both
        return self._rest - self._most(model, right, neither, self._rest - self._rest_by_model)

    def _most(self, model: _Draws, right: _Draws, both: Vector, by_model: Vector) -> Vector:
        payouts = [(both, 1 - _STAKE + _HEDGE), (right.rows - both, 1 - _STAKE), (model.rows - both, 1 + _HEDGE)]
        won = sum(np.outer(rows, np.log(np.maximum(payout, 1e-300))) for rows, payout in payouts)
        hedged = 1 + np.outer(by_model * self._share + model.weight, _HEDGE)
        possible, too_many = np.zeros_like(both), np.full_like(both, self._rest + 1)
        for _ in range(self._rest.bit_length()):
            trial = (possible + too_many) // 2
            # A fair bet costs its mean payout among the rows left. Charging each draw the mean price costs no less.
            price = np.maximum(hedged - np.outer(trial * self._share + right.weight, _STAKE), 1e-300)
            ruled_out = np.exp(np.minimum(won - self._size * np.log(price), 100)).mean(axis=1) >= _ODDS
            possible, too_many = np.where(ruled_out, possible, trial), np.where(ruled_out, trial, too_many)
        return possible


def _whole_shares(estimate: Vector, total: int) -> Vector:
    """Whole numbers in these proportions that add up to the total."""
    exact = estimate * total / (estimate.sum() or 1)
    whole = np.floor(exact)
    whole[np.argsort(whole - exact, kind="stable")[: total - int(whole.sum())]] += 1
    return whole
