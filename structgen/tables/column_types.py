"""The types that JSON lacks. Dates, times and decimals travel through a run as text, and are restored in the output."""

import datetime
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

from pydantic_core import SchemaValidator, core_schema

_ELAPSED = re.compile(r"(?:(-?\d+) days?,? \+?)?(\d+):(\d\d):(\d\d(?:\.\d+)?)")


def _elapsed(text: str) -> datetime.timedelta:
    if not (match := _ELAPSED.fullmatch(text)):
        raise ValueError(text)
    days, hours, minutes, seconds = (float(part or 0) for part in match.groups())
    return datetime.timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds)


# All but "elapsed" are named as JSON Schema's formats. A datetime is also a date, so it goes first.
_TYPES: dict[str, tuple[type, Callable[[str], Any]]] = {
    "date-time": (datetime.datetime, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.fromisoformat),
    "elapsed": (datetime.timedelta, _elapsed),
    "duration": (datetime.timedelta, SchemaValidator(core_schema.timedelta_schema()).validate_python),
    "decimal": (Decimal, Decimal),
}


class ColumnTypes:
    """Gathers `Table.types` from the cells that are not text. A column gets what all of them agree on."""

    def __init__(self) -> None:
        self._seen: dict[int, set[tuple[type, str | None, str | None]]] = defaultdict(set)

    def add(self, place: int, value: Any, number_format: str | None = None) -> None:
        zone = getattr(value, "tzinfo", None)
        # zoneinfo calls a zone's name `key`, and pytz `zone`.
        self._seen[place].add((type(value), number_format, getattr(zone, "key", None) or getattr(zone, "zone", None)))

    def by_name(self, names: Mapping[int, str]) -> dict[str, dict[str, str]]:
        types = {}
        for place, seen in self._seen.items():
            classes, formats, zones = map(set, zip(*seen, strict=True))
            kinds = {next((name for name, (base, _) in _TYPES.items() if issubclass(c, base)), None) for c in classes}
            if kinds == {"date", "date-time"}:
                kinds = {"date-time"}
            found = {"type": kinds - {None}, "format": formats, "zone": zones}
            if agreed := {key: only for key, values in found.items() if len(values) == 1 and (only := values.pop())}:
                types[names[place]] = agreed
        return types


def restore(cell: Any, column_type: Mapping[str, str]) -> Any:
    """The cell in its column's type, or as it is if it is not one, such as "unknown" among dates."""
    if not isinstance(cell, str) or column_type.get("type") not in _TYPES:
        return cell
    try:
        value = _TYPES[column_type["type"]][1](cell)
        zoned = "zone" in column_type and isinstance(value, datetime.datetime)
        return value.astimezone(ZoneInfo(column_type["zone"])) if zoned else value
    except (ValueError, ArithmeticError, KeyError):
        return cell
