"""Accuracy against the input's `gold_<field>` columns, and how well confidence tells right cells from wrong."""

import contextlib
import json
import math
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal, InvalidOperation
from typing import Any

from structgen.records import Kind, OutputField, Record, column_key

_BOOLEANS = dict.fromkeys(("true", "yes", "y", "t", "1", "1.0"), True) | dict.fromkeys(
    ("false", "no", "n", "f", "0", "0.0"), False
)
# Cells are counted by level of confidence, so memory does not grow with the rows. Levels are even in log-odds,
# since most confidences lie close to 1.
_LEVELS_PER_LOGIT = 200
_MAX_LOGIT = 40
_CURVE_POINTS = 200


def gold_columns(columns: Iterable[str], fields: Sequence[OutputField]) -> dict[OutputField, str]:
    """The input column that holds each field's right answer, for the fields that have one."""
    by_key = {column_key(column): column for column in columns}
    return {field: by_key[key] for field in fields if (key := column_key(f"gold_{field.name}")) in by_key}


class Scores:
    """Running totals over records. A cell is one field of one record that has a gold column."""

    def __init__(self, fields: Sequence[OutputField]) -> None:
        self._fields = fields
        self._columns: tuple[str, ...] = ()
        self._gold: dict[OutputField, str] = {}
        self._right: Counter[str] = Counter()
        self._total: Counter[str] = Counter()
        self._levels: dict[int, list[int]] = {}  # level -> [wrong cells, right cells]

    def __bool__(self) -> bool:
        return bool(self._total)

    def add(self, record: Record) -> None:
        row = record["input"]
        if (columns := tuple(row)) != self._columns:
            self._columns, self._gold = columns, gold_columns(columns, self._fields)
        for field, column in self._gold.items():
            name = field.name
            self._total[name] += 1
            if record["status"] != "valid":
                continue
            right = _matches(field.pick(record["output"]), row[column], field.kind)
            self._right[name] += right
            if (confidence := record["confidence"].get(name)) is not None:
                self._levels.setdefault(_level(confidence), [0, 0])[right] += 1

    def accuracy(self) -> dict[str, tuple[int, int]]:
        """Right cells and all cells, by field. A row that is not valid is wrong in every field."""
        return {name: (self._right[name], total) for name, total in self._total.items()}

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
        return _plot(points) if points else ""


def _level(confidence: float) -> int:
    if 0 < confidence < 1:
        logit = max(math.log(confidence / (1 - confidence)), -_MAX_LOGIT)
    else:
        logit = _MAX_LOGIT if confidence >= 1 else -_MAX_LOGIT
    return round(logit * _LEVELS_PER_LOGIT)


def _matches(value: Any, gold: Any, kind: Kind = "json") -> bool:
    """Whether an answer equals a gold cell, which is text when it comes from a CSV file."""
    if kind == "json" and value == gold == "":  # inside a list, where null has its own spelling
        return True
    if gold is None or (isinstance(gold, str) and not gold.strip()):
        return value is None or value in ([], {})
    if value is None:
        return kind != "text" and _fold(gold) == "null"
    if isinstance(value, bool):
        return _BOOLEANS.get(_fold(gold)) is value
    if isinstance(value, int | float) or kind == "decimal":
        return (number := _number(value)) is not None and number == _number(gold)
    if isinstance(value, str):
        # A spreadsheet turns a typed 1.50 into a number, but text against text keeps 007 apart from 7.
        return _fold(value) == _fold(gold) or (type(gold) in (int, float) and _matches(gold, value))
    if isinstance(gold, str):
        gold = _collection(gold)
    if isinstance(value, list):
        return isinstance(gold, list) and len(gold) == len(value) and all(map(_matches, value, gold))
    if not isinstance(gold, dict):
        return False
    value, gold = ({_fold(key): item for key, item in side.items()} for side in (value, gold))
    return all(_matches(value.get(key), gold.get(key)) for key in value.keys() | gold.keys())


def _fold(value: Any) -> str:
    return unicodedata.normalize("NFC", str(value).strip().casefold())


def _number(value: Any) -> Decimal | None:
    try:
        number = Decimal(str(value).strip())
    except InvalidOperation:
        return None
    return number if number.is_finite() else None


def _collection(text: str) -> Any:
    """A list or mapping typed in a cell: JSON, a list as Python prints it, or items between commas or semicolons."""
    text = text.strip()
    if not text.startswith(("[", "{")):
        return text.split(";" if ";" in text else ",")
    for spelling in (text, text.replace("'", '"')):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(spelling)
    return text.strip("[]").split(",")


def _plot(points: list[tuple[float, float]]) -> str:
    """Drawn in `currentColor` and one mid blue, which suit a light page and a dark one."""
    left, right, top, bottom = 58, 400, 14, 214
    lowest = min(math.floor(min(accuracy for _, accuracy in points) * 5) * 20, 80)

    def x(share: float) -> str:
        return f"{left + share * (right - left):.1f}"

    def y(accuracy: float) -> str:
        return f"{bottom - (accuracy * 100 - lowest) / (100 - lowest) * (bottom - top):.1f}"

    parts = []
    for step in range(5):
        accuracy = (lowest + (100 - lowest) * step / 4) / 100
        parts += [
            f'<path d="M{left} {y(accuracy)}H{right}" stroke="currentColor" opacity="0.2"/>',
            f'<text x="{left - 6}" y="{y(accuracy)}" dy="4" text-anchor="end">{accuracy:.0%}</text>',
            f'<text x="{x(step / 4)}" y="{bottom + 18}">{step / 4:.0%}</text>',
        ]
    line = " ".join(f"{x(share)},{y(accuracy)}" for share, accuracy in points)
    overall = points[-1][1]
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 420 260" width="420" style="max-width:100%" role="img" '
        f'aria-label="Accuracy against the share of cells kept by confidence; {overall:.0%} with all kept" '
        f'font-family="sans-serif" font-size="12" fill="currentColor" text-anchor="middle">{"".join(parts)}'
        f'<polyline points="{line}" fill="none" stroke="#3b82f6" stroke-width="2.5" stroke-linejoin="round"/>'
        f'<circle cx="{right}" cy="{y(overall)}" r="3.5" fill="#3b82f6"/>'
        f'<text x="{x(0.5)}" y="{bottom + 38}">Share of cells kept, surest first</text>'
        f'<text transform="translate(12 {(top + bottom) // 2}) rotate(-90)">Accuracy</text></svg>'
    )
