"""A model's accuracy against right answers, and how well its confidence tells right cells from wrong."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from structgen.quality.equality import same, shared_items
from structgen.quality.gold import Gold
from structgen.quality.outputs import model_output
from structgen.quality.plot import plot
from structgen.quality.typed import misfit, not_quoted
from structgen.quality.wording import counted, percent, shown
from structgen.records import OutputField, Record, Row

# Cells are counted by level of confidence, so memory does not grow with the rows. Levels are even in log-odds,
# since most confidences lie close to 1.
_LEVELS_PER_LOGIT = 200
_MAX_LOGIT = 40
_CURVE_POINTS = 200
_CONFUSIONS_SHOWN = 5
_MISFITS_SHOWN = 5


class Scores:
    """Running totals of the model's own answers, not the user's corrections. A cell is a labelled field of a record."""

    def __init__(
        self,
        fields: Sequence[OutputField],
        is_example: Callable[[Row], bool] | None = None,
        gold: Gold | None = None,
    ) -> None:
        """Without `gold`, each row's gold cells are read with no knowledge of the other rows."""
        self._fields = {field.name: field for field in fields}
        self._is_example = is_example
        self._columns: tuple[str, ...] | None = () if gold is None else None
        self._gold = Gold((), fields) if gold is None else gold
        self._right: Counter[str] = Counter()
        self._total: Counter[str] = Counter()
        self._levels: dict[int, list[int]] = {}  # level -> [wrong cells, right cells]
        self._items: dict[str, tuple[int, int, int]] = {}
        self._confused: defaultdict[str, Counter[tuple[Any, Any]]] = defaultdict(Counter)
        self._misfits: dict[tuple[str, str], str] = {}
        self._examples = self._unlabelled = self._misfit_cells = 0
        self._blank_rows = 0  # that are scored as nulls, and may be unlabelled
        self._right_in_blank_rows: Counter[str] = Counter()

    def __bool__(self) -> bool:
        return bool(self._total)

    def add(self, record: Record, labels: Mapping[str, Any] | None = None, example: bool = False) -> bool:
        """Score a record against these values by field name, or else its gold columns. Returns whether any is wrong."""
        if record.get("skipped"):
            return False
        row, is_blank = record["input"], False
        if labels is None:
            if self._columns is not None and (columns := tuple(row)) != self._columns:
                self._columns, self._gold = columns, Gold(columns, list(self._fields.values()))
            labels = self._gold.read(row)
            self._unlabelled += bool(self._gold and not labels)
            is_blank = bool(labels) and self._gold.may_be_unlabelled(row)
        if labels and (example or (self._is_example and self._is_example(row))):
            self._examples += 1
            return False
        any_wrong = False
        self._blank_rows += is_blank
        output = model_output(record)
        answered = record["status"] == "valid" and output is not None
        for name, gold in labels.items():
            field = self._fields[name]
            answer = field.pick(output)
            right = answered and same(answer, gold, field)
            self._total[name] += 1
            self._right[name] += right
            self._right_in_blank_rows[name] += right and is_blank
            if (confidence := record["confidence"].get(name)) is not None:
                self._levels.setdefault(_level(confidence), [0, 0])[right] += 1
            if field.items:
                self._add_items(field, answer, gold)
            if right:
                continue
            any_wrong = True
            if why := misfit(gold, field) or not_quoted(gold, field, row):
                self._misfit_cells += 1
                if len(self._misfits) < _MISFITS_SHOWN:
                    note = f"Row {record['row'] + 1}: the right answer for {name}, {shown(gold)}, {why}"
                    self._misfits.setdefault((name, shown(gold)), note)
            elif answered and (field.choices or field.kind == "boolean"):
                self._confused[name][gold, answer] += 1
        return any_wrong

    def _add_items(self, field: OutputField, answer: Any, gold: Any) -> None:
        answer, gold = (side if isinstance(side, list) else [] for side in (answer, gold))
        matched, wanted, given = self._items.get(field.name, (0, 0, 0))
        self._items[field.name] = (matched + shared_items(answer, gold, field), wanted + len(gold), given + len(answer))

    def accuracy(self) -> dict[str, tuple[int, int]]:
        """Right cells and labelled cells, by field. A row that is not valid is wrong in every field."""
        return {name: (self._right[name], self._total[name]) for name in self._fields if name in self._total}

    def _without_blank_rows(self) -> dict[str, tuple[int, int]]:
        return {
            name: (right - self._right_in_blank_rows[name], total - self._blank_rows)
            for name, (right, total) in self.accuracy().items()
            if 0 < self._blank_rows < total
        }

    def items(self) -> dict[str, tuple[int, int, int]]:
        """For each list field: the items that match, the items in the right answers, and those in the model's."""
        return dict(self._items)

    def confusions(self) -> dict[str, list[tuple[Any, Any, int]]]:
        """For each field with choices, its commonest mistakes: the right answer, the model's, and how often."""
        return {
            name: [(gold, answer, count) for (gold, answer), count in pairs.most_common(_CONFUSIONS_SHOWN)]
            for name, pairs in self._confused.items()
        }

    def notes(self) -> list[str]:
        """What was not scored, and right answers that no output could equal."""
        notes = [*self._gold.notes(), *self._misfits.values()]
        if self._misfit_cells > len(self._misfits):
            notes.append(f"Counted as wrong: {self._misfit_cells:,} right answers that no output could equal.")
        if self._blank_rows:
            others = ", ".join(f"{name} is {_share(*figure)}" for name, figure in self._without_blank_rows().items())
            notes.append(
                f"A blank right answer may mean null or not labelled, and {counted(self._blank_rows, 'row')} with none "
                f"counted as null.{others and f' Without those, {others}.'} Type null where that is right to settle it."
            )
        if self._unlabelled:
            notes.append(f"Not scored: {counted(self._unlabelled, 'row')} with no right answer.")
        if self._examples:
            notes.append(f"Not scored: {counted(self._examples, 'row')} that the model was shown as an example.")
        return notes

    def lines(self) -> list[str]:
        """All of the above, in words."""
        lines, confusions, filled = [], self.confusions(), self._without_blank_rows()
        for name, (right, total) in self.accuracy().items():
            either = f" if a blank is null, or {_share(*filled[name])} if it is not labelled" if name in filled else ""
            lines.append(f"Accuracy of {name}: {_share(right, total)}{either}")
            if name in self._items:
                matched, wanted, given = self._items[name]
                lines.append(f"  By item: {matched:,} of {wanted:,} found, and {given - matched:,} wrong or extra")
            for gold, answer, count in confusions.get(name, ()):
                lines.append(f"  {shown(gold)} was taken for {shown(answer)} in {counted(count, 'row')}")
        return lines + self.notes()

    def curve(self) -> list[tuple[float, float]]:
        """The share of cells kept, surest first, with the accuracy of those kept. Empty without confidence.

        Cells without a confidence are kept last, so the curve ends at the overall accuracy.
        """
        if not self._levels:
            return []
        total = self._total.total()
        points: list[tuple[float, float]] = []
        kept = right = drawn = 0
        for _, (wrong_here, right_here) in sorted(self._levels.items(), reverse=True):
            kept += wrong_here + right_here
            right += right_here
            if kept < total and (kept - drawn) * _CURVE_POINTS >= total:
                points.append((kept / total, right / kept))
                drawn = kept
        return [*points, (1.0, self._right.total() / total)]

    def auroc(self) -> float | None:
        """The chance that a right cell has a higher confidence than a wrong one, among cells that have one."""
        wins, wrong, right = 0.0, 0, 0
        for _, (wrong_here, right_here) in sorted(self._levels.items()):
            wins += right_here * (wrong + wrong_here / 2)
            wrong += wrong_here
            right += right_here
        return wins / (right * wrong) if right and wrong else None

    def svg(self) -> str:
        """The curve as a picture, or "" where there is none. It holds figures only, never a user's text."""
        points = self.curve()
        return plot(points) if points else ""


def _share(right: int, total: int) -> str:
    return f"{percent(right / total, 1)} ({right:,} of {total:,})"


def _level(confidence: float) -> int:
    if 0 < confidence < 1:
        logit = max(math.log(confidence / (1 - confidence)), -_MAX_LOGIT)
    else:
        logit = _MAX_LOGIT if confidence >= 1 else -_MAX_LOGIT
    return round(logit * _LEVELS_PER_LOGIT)
