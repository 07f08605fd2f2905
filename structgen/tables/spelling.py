"""Numbers and durations as people write them, where Python and Pydantic have spellings of their own."""

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from structgen.records import OutputField

_MOST_ZEROS = 30  # beyond that, an exponent is the plainer spelling
_YEARS = re.compile(r"(-?P)(\d+)Y(?:(\d+)D)?(T.*)?")


def spelled(output: Any, fields: Sequence[OutputField]) -> Any:
    """The output with `19.90` for a decimal of two places, `0.00000025` for `2.5E-7`, and `P400D` for `P1Y35D`."""
    for field in fields:
        if has_spelling(field):
            output = _spelled_at(output, field.path, field)
    return output


def has_spelling(field: OutputField) -> bool:
    return field.kind == "decimal" or field.format == "duration" or any(map(has_spelling, field.items))


def number_text(number: Decimal, places: int | None = None) -> str:
    """Zeros are added up to `places`, and no digit is ever taken away."""
    if not number.is_finite() or abs(number.adjusted()) > _MOST_ZEROS:
        return str(number)
    return f"{number:.{max(places or 0, decimal_places(number))}f}"


def decimal_places(number: Decimal) -> int:
    return max(-int(number.as_tuple().exponent), 0) if number.is_finite() else 0


def _spelled_at(value: Any, path: tuple[str, ...], field: OutputField) -> Any:
    if path:
        there = isinstance(value, dict) and path[0] in value
        return value | {path[0]: _spelled_at(value[path[0]], path[1:], field)} if there else value
    if isinstance(value, list):
        return [spelled(item, field.items) for item in value]
    if not isinstance(value, str):
        return value
    if field.kind == "decimal":
        try:
            return number_text(Decimal(value), field.places)
        except ArithmeticError:  # A user's serializer may write anything.
            return value
    # Pydantic counts 365 days as a year. Other readers take a calendar year, or refuse it.
    if match := _YEARS.fullmatch(value):
        return f"{match[1]}{int(match[2]) * 365 + int(match[3] or 0)}D{match[4] or ''}"
    return value
