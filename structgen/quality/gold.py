"""Right answers as people type them in a table, read through each field's type and compared with a model's."""

import contextlib
import datetime
import json
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from decimal import Decimal, InvalidOperation
from itertools import chain
from typing import Any
from uuid import UUID

from pydantic import AnyUrl, TypeAdapter, ValidationError

from structgen.errors import suggestion
from structgen.quality.list_cells import parse_nested, split_choices, split_items
from structgen.quality.outputs import inside
from structgen.quality.wording import shown
from structgen.records import OutputField, Row, column_key
from structgen.tables.cells import as_text, is_blank
from structgen.tables.results import LABELLED, is_null, lists_field
from structgen.tables.spelling import number_text
from structgen.values import (
    AmbiguousDate,
    Order,
    date_orders,
    read_date,
    read_datetime,
    read_number,
    read_time,
    settle_order,
)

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
_EITHER_MARK = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
_MARKED = re.compile(r"\d[.,]\d\d?(?!\d)")
_MARKED_CELLS = 20
_WIDE = re.compile("[，．－]")
_PADDED = re.compile(r"\+|0\d")
_SHORT_DATE = re.compile(r"(?<![\d./-])\d\d? ?[./-] ?\d\d? ?[./-] ?\d\d")
# What a typeset text has where a keyboard gives a plainer character, or none.
_TYPESET = str.maketrans("‘’“”‐‑–", "''\"\"---", "\u00ad\u200b\ufeff")
_MAX_DEPTH = 32


class _NumberAsText(str):
    """A number cell under a text field. A spreadsheet turns a typed 1.50 into 1.5, so it is compared as a number."""


class Gold:
    """The right answers in a table's `gold_<field>` columns and, with `plain`, in columns named as a field.

    `rows` are all of the table's. They show how its cells are meant, and are read only where that can be in doubt.
    """

    def __init__(
        self,
        columns: Iterable[str],
        fields: Sequence[OutputField],
        plain: bool = False,
        rows: Iterable[Row] = (),
        date_order: Order | None = None,
    ) -> None:
        self._all_columns, self._fields, self._order = list(columns), fields, date_order
        self.columns = gold_columns(self._all_columns, fields, plain)
        self._blank_is_null = {field.name for field in self.columns if field.nullable}
        self._has_dates = not date_order and any(_holds(field, "date", "date-time") for field in self.columns)
        self._gold_orders: set[Order] = set()
        self._table_orders: set[Order] = set()
        # For each column of numbers, some cells that show its decimal mark.
        self._marked: dict[str, list[str]] = {
            name: [] for field, name in self.columns.items() if _holds(field, *_NUMBERS)
        }
        if self._blank_is_null or self._has_dates or self._marked:
            for row in rows:
                self._survey(row)

    def __bool__(self) -> bool:
        return bool(self.columns)

    def read(self, row: Row) -> dict[str, Any]:
        """The labelled fields' values.

        A blank is null where the field may be null, unless its column says `null` somewhere. Else it is not labelled,
        and nor is a row of blanks.
        """
        listed = row.get(LABELLED)
        if is_blank(listed) and self._is_blank(row) and not self.may_be_unlabelled(row):
            return {}
        labels = {}
        for field, column in self.columns.items():
            may_be_blank = field.name in self._blank_is_null if is_blank(listed) else lists_field(listed, field.name)
            if may_be_blank or not is_blank(row.get(column)):
                value = self._read(row, column, field)
                if value is not None or field.nullable:
                    labels[field.name] = value
        return labels

    def may_be_unlabelled(self, row: Row) -> bool:
        """Whether the row is read as all nulls, though it may be one that nobody has labelled."""
        return len(self._blank_is_null) == len(self.columns) and is_blank(row.get(LABELLED)) and self._is_blank(row)

    def _is_blank(self, row: Row) -> bool:
        return all(is_blank(row.get(column)) for column in self.columns.values())

    def _read(self, row: Row, column: str, field: OutputField) -> Any:
        cell, order = row.get(column), self._order
        if self._has_dates and _holds(field, "date", "date-time") and _SHORT_DATE.search(str(cell)):
            order = settle_order(self._gold_orders, _orders(row.values()), self._table_orders)
        marked = self._marked.get(column)
        return read_value(cell, field, order, "\n".join([str(cell), *marked]) if marked else "")

    def _survey(self, row: Row) -> None:
        for field, column in self.columns.items():
            if not isinstance(cell := row.get(column), str):
                continue
            if is_null(cell) and read_value(cell, field) is None:
                self._blank_is_null.discard(field.name)
            if self._has_dates:
                self._gold_orders |= _orders([cell])
            marked = self._marked.get(column)
            if marked is not None and len(marked) < _MARKED_CELLS and not field.items and _MARKED.search(cell):
                marked.append(cell)
        if self._has_dates and len(self._table_orders) < 2:
            self._table_orders |= _orders(row.values())

    def notes(self) -> list[str]:
        known = [f"gold_{field.name}" for field in self._fields]
        # "Gold price" may be data of the user's own, so it is only pointed out.
        alike = set(map(_in_words, known))
        return [
            f'The column "{column}" matches no field, so it is not used as right answers.{suggestion(column, known)}'
            for column in self._all_columns
            if (column_key(column).startswith("gold_") or _in_words(column) in alike)
            and column not in self.columns.values()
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


def one_label_note(examples: Sequence[Mapping[str, Any]], fields: Sequence[OutputField]) -> str | None:
    """A warning if the examples with these values all have the same label, which a small model then copies."""
    labels = {
        field.name: seen
        for field in fields
        if (len(field.choices) > 1 or field.kind == "boolean")
        and (seen := {shown(values[field.name]) for values in examples if field.name in values})
    }
    if not labels or any(len(seen) != 1 for seen in labels.values()):
        return None
    shared = ", ".join(f"{name} = {seen.pop()}" for name, seen in list(labels.items())[:3])
    return f"Every example has {shared}, and a model tends to copy that to all rows. Add examples of other answers."


def read_value(cell: Any, field: OutputField, order: Order | None = None, context: str = "") -> Any:
    """A cell as the JSON value that an output would hold. What does not fit the field is returned for `misfit`.

    `order` is that of day and month. `context` is the text that the cell may be copied from, to show its decimal mark.
    """
    if isinstance(cell, str):
        cell = cell.strip()
    if cell is None or cell == "":
        return None
    if field.choices and (choice := _choice(cell, field)) is not None:
        return choice
    if is_null(cell) and (field.nullable or not is_free_text(field)):
        return None
    if field.kind == "boolean":
        return _BOOLEANS.get(_fold(cell), cell)
    if field.kind in _NUMBERS:
        return _read_number(cell, field, context)
    if field.kind == "text":
        return _read_text(cell, field, order)
    return _read_nested(cell, field, order, context)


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
        try:
            _as_written(value, field, None)
        except AmbiguousDate as error:
            return str(error).partition('" ')[2]
        return f"is not {_FORMATS[field.format][1]}."
    if field.items and not isinstance(value, list):
        return "is not a list."
    if field.items and not field.items[0].path:
        for item in value:
            if why := misfit(item, field.items[0]):
                return f"has {shown(item)}, which {why}"
    return None


def same(answer: Any, gold: Any, field: OutputField) -> bool:
    """Whether two values of a field mean the same. Case, spacing and the order of a set do not count."""
    if isinstance(gold, _NumberAsText):
        return answer is not None and (_fold(answer) == _fold(gold) or _same_number(answer, gold))
    if isinstance(answer, list) and isinstance(gold, str) and not field.items:  # a tuple, or a union with a list
        gold = split_items(gold)
    return _key(answer, field) == _key(_aligned(gold, answer) if field.kind == "json" else gold, field)


def not_quoted(value: Any, field: OutputField, row: Row) -> str | None:
    """As `misfit`, for text that the field would have to copy from a cell that lacks it."""
    if field.items and isinstance(value, list):
        found = ((part.pick(item), not_quoted(part.pick(item), part, row)) for item in value for part in field.items)
        return next((f"has {shown(item)}, which {why}" for item, why in found if why), None)
    if not (field.quote and is_free_text(field) and isinstance(value, str)):
        return None
    cell = next((cell for name, cell in row.items() if column_key(name) == column_key(field.quote)), None)
    return (
        None
        if _fold(value) in _fold(as_text(cell))
        else f'is not in the cell "{field.quote}", which it is copied from.'
    )


def shared_items(answer: Sequence[Any], gold: Sequence[Any], field: OutputField) -> int:
    """How many items two values of a list field have in common, in any order."""
    ours, theirs = (Counter(_item_key(item, field) for item in side) for side in (answer, gold))
    return (ours & theirs).total()


def _choice(cell: Any, field: OutputField) -> Any:
    # An exact match goes first, since two choices may differ only in case. A spreadsheet turns the choice 01 into 1.
    if isinstance(cell, str) and cell in field.choices:
        return cell
    wanted = _fold(cell)
    by_text = (choice for choice in field.choices if _fold(choice) == wanted)
    by_number = (choice for choice in field.choices if _same_number(cell, choice))
    return next(chain(by_text, by_number), None)


def _read_number(cell: Any, field: OutputField, context: str) -> Any:
    number = _number(cell)
    if isinstance(cell, str) and (number is None or (_EITHER_MARK.fullmatch(cell) and cell in context)):
        with contextlib.suppress(ValueError):
            number = read_number(
                unicodedata.normalize("NFKC", cell) if _WIDE.search(cell) else cell, context if cell in context else ""
            )
    if number is None:
        return cell
    if field.kind == "decimal":
        return number_text(number)
    return int(number) if number == number.to_integral_value() else float(number)


def _read_text(cell: Any, field: OutputField, order: Order | None) -> Any:
    if isinstance(cell, int | float):
        return _NumberAsText(json.dumps(cell))
    if field.format not in _FORMATS:
        return cell
    if (parsed := _parsed(cell, field)) is None:
        with contextlib.suppress(AmbiguousDate):
            parsed = _as_written(cell, field, order)
    return cell if parsed is None else _FORMATS[field.format][0].dump_python(parsed, mode="json")


def _as_written(cell: Any, field: OutputField, order: Order | None) -> Any:
    """A date or time as a document would have it, or None. Raises AmbiguousDate."""
    read = {"date": read_date, "date-time": read_datetime, "time": lambda text, _: read_time(text)}.get(field.format)
    try:
        return read(cell, order) if read and isinstance(cell, str) else None
    except AmbiguousDate:
        raise
    except ValueError:
        return None


def _read_nested(cell: Any, field: OutputField, order: Order | None, context: str) -> Any:
    if not isinstance(cell, list | dict):
        text = cell if isinstance(cell, str) else json.dumps(cell)
        cell = parse_nested(text)
        if field.items and not field.items[0].path and not isinstance(cell, list):
            choices = set(map(_fold, field.items[0].choices))
            cell = split_choices(text, lambda item: _fold(item) in choices) if choices else split_items(text)
    if field.items and isinstance(cell, list):
        return [_read_item(item, field.items, order, context) for item in cell]
    return cell


def _read_item(item: Any, fields: Sequence[OutputField], order: Order | None, context: str) -> Any:
    """Inside a list null has a spelling of its own, so empty text stays as it is."""
    if not fields[0].path:
        return item if item == "" else read_value(item, fields[0], order, context)
    if not isinstance(item, dict):
        return item
    keys = {_fold(field.path[0]): field.path[0] for field in fields}
    read = {}
    for key, value in item.items():
        known = keys.get(_fold(key), str(key))
        inner = inside(fields, known)
        read[known] = _read_item(value, inner, order, context) if inner else value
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
    if field.kind in _NUMBERS and (number := _number(value)) is not None:
        return number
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
    return _fold(value) if isinstance(value, str) or (number := _number(value)) is None else number


def _aligned(gold: Any, answer: Any, depth: int = _MAX_DEPTH) -> Any:
    """`gold`, with the answer's spelling where one has a number and the other that number as text, as a decimal is.

    Two texts stay apart: "02134" is not "2134".
    """
    if depth and isinstance(gold, list) and isinstance(answer, list) and len(gold) == len(answer):
        return [_aligned(ours, theirs, depth - 1) for ours, theirs in zip(gold, answer, strict=True)]
    if depth and isinstance(gold, dict) and isinstance(answer, dict):
        by_key = {_fold(key): item for key, item in answer.items()}
        return {key: _aligned(item, by_key.get(_fold(key)), depth - 1) for key, item in gold.items()}
    differ = isinstance(gold, str) != isinstance(answer, str)
    return answer if differ and _same_number(gold, answer) and not _PADDED.match(str(answer)) else gold


def _same_number(one: Any, other: Any) -> bool:
    return (number := _number(one)) is not None and number == _number(other)


def _holds(field: OutputField, *kinds: str) -> bool:
    """Whether the field or a part of its items is of one of these kinds or formats."""
    return any(part.kind in kinds or part.format in kinds for part in (field, *field.items))


def _orders(cells: Iterable[Any]) -> set[Order]:
    texts = (cell for cell in cells if isinstance(cell, str) and _SHORT_DATE.search(cell))
    return {order for text in texts for order in date_orders(text)}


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


def _in_words(name: str) -> str:
    return re.sub(r"[\W_]+", " ", name.casefold()).strip()


def _fold(value: Any) -> str:
    text = str(value).casefold()
    return " ".join((text if text.isascii() else unicodedata.normalize("NFC", text).translate(_TYPESET)).split())
