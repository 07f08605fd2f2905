"""Right answers as people type them in a table, read through each field's type and compared with a model's."""

import contextlib
import datetime
import json
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from decimal import Decimal, InvalidOperation
from typing import Any
from uuid import UUID

from pydantic import AnyUrl, TypeAdapter, ValidationError

from structgen.errors import suggestion
from structgen.quality.outputs import inside
from structgen.quality.wording import shown
from structgen.records import OutputField, Row, column_key

_BOOLEANS = dict.fromkeys(("true", "yes", "y", "t", "1", "1.0"), True) | dict.fromkeys(
    ("false", "no", "n", "f", "0", "0.0"), False
)
# Formats in which one value has several spellings, each with the words for it in a message.
_FORMATS: dict[str, tuple[TypeAdapter[Any], str]] = {
    "date": (TypeAdapter(datetime.date), "a date such as 2025-12-31"),
    "time": (TypeAdapter(datetime.time), "a time such as 14:30"),
    "date-time": (TypeAdapter(datetime.datetime), "a date and time such as 2025-12-31 14:30"),
    "duration": (TypeAdapter(datetime.timedelta), "a duration such as 01:30:00"),
    "uuid": (TypeAdapter(UUID), "a UUID"),
    "uri": (TypeAdapter(AnyUrl), "a URL"),
}
_NUMBERS = ("integer", "number", "decimal")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_ONE_DIGIT_HOUR = re.compile(r"(?<![\d:])(?=\d:\d\d)")
_MAX_DEPTH = 32


class _NumberAsText(str):
    """A number cell under a text field. A spreadsheet turns a typed 1.50 into 1.5, so it is compared as a number."""


class Gold:
    """The right answers in a table's `gold_<field>` columns and, with `plain`, in columns named as a field."""

    def __init__(self, columns: Iterable[str], fields: Sequence[OutputField], plain: bool = False) -> None:
        self._all_columns, self._fields = list(columns), fields
        self.columns = gold_columns(self._all_columns, fields, plain)

    def __bool__(self) -> bool:
        return bool(self.columns)

    def read(self, row: Row) -> dict[str, Any]:
        """The labelled fields' values. A blank is null where the field may be null, and else not labelled.

        A row of blanks is not labelled at all, unless every field may be null: then it can be a right answer.
        """
        values = {field: read_value(row.get(column), field) for field, column in self.columns.items()}
        if all(value is None for value in values.values()) and not all(field.nullable for field in values):
            return {}
        return {field.name: value for field, value in values.items() if value is not None or field.nullable}

    def notes(self) -> list[str]:
        known = [f"gold_{field.name}" for field in self._fields]
        return [
            f'The column "{column}" matches no field, so it is not used as right answers.{suggestion(column, known)}'
            for column in self._all_columns
            if column_key(column).startswith("gold_") and column not in self.columns.values()
        ]


def gold_columns(columns: Iterable[str], fields: Sequence[OutputField], plain: bool = False) -> dict[OutputField, str]:
    """The input column that holds each field's right answer, for the fields that have one."""
    by_key = {column_key(column): column for column in columns}
    found = {}
    for field in fields:
        column = by_key.get(column_key(f"gold_{field.name}")) or (plain and by_key.get(column_key(field.name)))
        if column:
            found[field] = column
    return found


def one_label_note(outputs: Sequence[Any], fields: Sequence[OutputField]) -> str | None:
    """A warning if the examples with these outputs all have the same label, which a small model then copies."""
    labels = {
        field.name: {shown(field.pick(output)) for output in outputs}
        for field in fields
        if len(field.choices) > 1 or field.kind == "boolean"
    }
    if not labels or any(len(seen) != 1 for seen in labels.values()):
        return None
    shared = ", ".join(f"{name} = {seen.pop()}" for name, seen in list(labels.items())[:3])
    return f"Every example has {shared}, and a model tends to copy that to all rows. Add examples of other answers."


def read_value(cell: Any, field: OutputField) -> Any:
    """A cell as the JSON value that an output would hold. What does not fit the field is returned for `misfit`."""
    if isinstance(cell, str):
        cell = cell.strip()
    if cell is None or cell == "":
        return None
    if field.choices:
        # An exact match goes first, since two choices may differ only in case.
        if isinstance(cell, str) and cell in field.choices:
            return cell
        wanted = _loose(cell)
        for choice in field.choices:
            if _loose(choice) == wanted:
                return choice
    if not is_free_text(field) and isinstance(cell, str) and _fold(cell) == "null":
        return None
    if field.kind == "boolean":
        return _BOOLEANS.get(_fold(cell), cell)
    if field.kind in _NUMBERS:
        return _read_number(cell, field)
    if field.kind == "text":
        return _read_text(cell, field)
    return _read_nested(cell, field)


def is_free_text(field: OutputField) -> bool:
    return field.kind == "text" and not field.choices and field.format not in _FORMATS


def misfit(value: Any, field: OutputField) -> str | None:
    """Why no answer can equal this value, as the end of a sentence, or None if one can."""
    if value is None:
        return None
    if field.choices:
        near = suggestion(str(value), map(str, field.choices))
        return None if value in field.choices else f"is not one of the choices.{near}"
    if field.kind == "boolean" and not isinstance(value, bool):
        return "is not true or false."
    if field.kind in _NUMBERS and _number(value) is None:
        return "is not a number such as 1200.5."
    if field.kind == "integer" and not isinstance(value, int):
        return "is not a whole number."
    if field.format in _FORMATS and _parsed(value, field) is None:
        return f"is not {_FORMATS[field.format][1]}."
    if field.items and not isinstance(value, list):
        return "is not a list."
    if field.items and not field.items[0].path:
        for item in value:
            if why := misfit(item, field.items[0]):
                return f"has {shown(item)}, which {why}"
    return None


def same(answer: Any, gold: Any, field: OutputField) -> bool:
    """Whether two values of a field mean the same. Case, outer spaces and the order of a set do not count."""
    if isinstance(gold, _NumberAsText):
        return answer is not None and _loose(answer) == _loose(gold)
    if isinstance(answer, list) and isinstance(gold, str) and not field.items:  # a tuple, or a union with a list
        gold = _split(gold)
    return _key(answer, field) == _key(gold, field)


def shared_items(answer: Sequence[Any], gold: Sequence[Any], field: OutputField) -> int:
    """How many items two values of a list field have in common, in any order."""
    ours, theirs = (Counter(_item_key(item, field) for item in side) for side in (answer, gold))
    return (ours & theirs).total()


def _read_number(cell: Any, field: OutputField) -> Any:
    number = _number(cell)
    if number is None:
        return cell
    if field.kind == "decimal":
        return str(number)
    return int(number) if number == number.to_integral_value() else float(number)


def _read_text(cell: Any, field: OutputField) -> Any:
    if isinstance(cell, int | float):
        return _NumberAsText(json.dumps(cell))
    if field.format in _FORMATS and (parsed := _parsed(cell, field)) is not None:
        return _FORMATS[field.format][0].dump_python(parsed, mode="json")
    return cell


def _read_nested(cell: Any, field: OutputField) -> Any:
    """JSON, a list as Python prints it, or for a list field its items between semicolons or commas."""
    if not isinstance(cell, list | dict):
        text = cell if isinstance(cell, str) else json.dumps(cell)
        for spelling in (text, text.replace("'", '"')):
            with contextlib.suppress(ValueError, RecursionError):
                cell = json.loads(spelling)
                break
        if field.items and not field.items[0].path and not isinstance(cell, list):
            cell = _split(text)
    if field.items and isinstance(cell, list):
        return [_read_item(item, field.items) for item in cell]
    return cell


def _split(text: str) -> list[str]:
    return [item for item in text.strip("[]").split(";" if ";" in text else ",") if item.strip()]


def _read_item(item: Any, fields: Sequence[OutputField]) -> Any:
    """Inside a list null has a spelling of its own, so empty text stays as it is."""
    if not fields[0].path:
        return item if item == "" else read_value(item, fields[0])
    if not isinstance(item, dict):
        return item
    keys = {_fold(field.path[0]): field.path[0] for field in fields}
    read = {}
    for key, value in item.items():
        known = keys.get(_fold(key), str(key))
        inner = inside(fields, known)
        read[known] = _read_item(value, inner) if inner else value
    return read


def _key(value: Any, field: OutputField) -> Hashable:
    """What is compared: equal for every spelling of one value."""
    if value is None:
        return None
    if field.items and isinstance(value, list):
        keys = [_item_key(item, field) for item in value]
        # A blank cell cannot tell an empty list from null.
        return (frozenset(keys) if field.format == "set" else tuple(keys)) or None
    if field.format in _FORMATS and (parsed := _parsed(value, field)) is not None:
        return parsed
    if field.kind == "text":
        return value if value in field.choices else _fold(value)
    return _loose(value)


def _item_key(item: Any, field: OutputField) -> Hashable:
    if field.items[0].path and not isinstance(item, dict):
        return _loose(item)
    return tuple(_key(inner.pick(item), inner) for inner in field.items)


def _loose(value: Any, depth: int = _MAX_DEPTH) -> Hashable:
    """As `_key`, for a value whose type the schema leaves open. A missing key is the same as a null."""
    if value is None or value in ([], {}):
        return None
    if depth and isinstance(value, list):
        return tuple(_loose(item, depth - 1) for item in value)
    if depth and isinstance(value, dict):
        return frozenset((_fold(key), _loose(item, depth - 1)) for key, item in value.items() if item is not None)
    return _fold(value) if (number := _number(value)) is None else number


def _parsed(value: Any, field: OutputField) -> Any:
    # Pydantic would take a bare number for seconds since 1970.
    if not isinstance(value, str) or (field.format != "uuid" and _number(value) is not None):
        return None
    if field.format in ("time", "date-time", "duration"):
        value = _ONE_DIGIT_HOUR.sub("0", value)
    try:
        return _FORMATS[field.format][0].validate_python(value)
    except ValidationError:
        return None


def _number(value: Any) -> Decimal | None:
    text = str(value).strip()
    try:
        number = Decimal(text.replace(",", "") if _THOUSANDS.fullmatch(text) else text)
    except InvalidOperation:
        return None
    return number if number.is_finite() and math.isfinite(number) and "_" not in text else None


def _fold(value: Any) -> str:
    return unicodedata.normalize("NFC", str(value).strip().casefold())
