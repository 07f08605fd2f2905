"""A value as people type it in a cell, read through its field's type."""

import contextlib
import json
import re
import unicodedata
from collections.abc import Sequence
from itertools import chain
from typing import Any

from structgen.errors import suggestion
from structgen.quality.equality import FORMATS, NUMBERS, NumberAsText, as_format, as_number, fold, same_number
from structgen.quality.list_cells import parse_nested, split_choices, split_items
from structgen.quality.outputs import inside
from structgen.quality.wording import shown
from structgen.records import OutputField, Row, column_key
from structgen.tables.cells import as_text
from structgen.tables.results import is_null
from structgen.tables.spelling import number_text
from structgen.values import (
    AmbiguousDate,
    Order,
    read_date,
    read_datetime,
    read_number,
    read_time,
)

_BOOLEANS = dict.fromkeys(("true", "yes", "y", "t", "1", "1.0"), True) | dict.fromkeys(
    ("false", "no", "n", "f", "0", "0.0"), False
)
_EITHER_MARK = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
_WIDE = re.compile("[，．－]")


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
        return _BOOLEANS.get(fold(cell), cell)
    if field.kind in NUMBERS:
        return _read_number(cell, field, context)
    if field.kind == "text":
        return _read_text(cell, field, order)
    return _read_nested(cell, field, order, context)


def is_free_text(field: OutputField) -> bool:
    return field.kind == "text" and not field.choices and field.format not in FORMATS


def misfit(value: Any, field: OutputField) -> str | None:
    """Why no answer can equal this value, as the end of a sentence, or None if one can."""
    if value is None:
        return None
    if field.choices:
        near = suggestion(str(value), map(str, field.choices))
        return None if value in field.choices else f"is not one of the choices.{near}"
    if field.kind == "boolean" and not isinstance(value, bool):
        return "is not true or false."
    if field.kind in NUMBERS and as_number(value) is None:
        return "is not a number such as 1200.5."
    if field.kind == "integer" and not isinstance(value, int):
        return "is not a whole number."
    if field.format in FORMATS and as_format(value, field) is None:
        try:
            _as_written(value, field, None)
        except AmbiguousDate as error:
            return str(error).partition('" ')[2]
        return f"is not {FORMATS[field.format][1]}."
    if field.items and not isinstance(value, list):
        return "is not a list."
    if field.items and not field.items[0].path:
        for item in value:
            if why := misfit(item, field.items[0]):
                return f"has {shown(item)}, which {why}"
    return None


def not_quoted(value: Any, field: OutputField, row: Row) -> str | None:
    """As `misfit`, for text that the field would have to copy from a cell that lacks it."""
    if field.items and isinstance(value, list):
        found = ((part.pick(item), not_quoted(part.pick(item), part, row)) for item in value for part in field.items)
        return next((f"has {shown(item)}, which {why}" for item, why in found if why), None)
    if not (field.quote and is_free_text(field) and isinstance(value, str)):
        return None
    cell = next((cell for name, cell in row.items() if column_key(name) == column_key(field.quote)), None)
    return (
        None if fold(value) in fold(as_text(cell)) else f'is not in the cell "{field.quote}", which it is copied from.'
    )


def _choice(cell: Any, field: OutputField) -> Any:
    # An exact match goes first, since two choices may differ only in case. A spreadsheet turns the choice 01 into 1.
    if isinstance(cell, str) and cell in field.choices:
        return cell
    wanted = fold(cell)
    by_text = (choice for choice in field.choices if fold(choice) == wanted)
    by_number = (choice for choice in field.choices if same_number(cell, choice))
    return next(chain(by_text, by_number), None)


def _read_number(cell: Any, field: OutputField, context: str) -> Any:
    number = as_number(cell)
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
        return NumberAsText(json.dumps(cell))
    if field.format not in FORMATS:
        return cell
    if (parsed := as_format(cell, field)) is None:
        with contextlib.suppress(AmbiguousDate):
            parsed = _as_written(cell, field, order)
    return cell if parsed is None else FORMATS[field.format][0].dump_python(parsed, mode="json")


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
            choices = set(map(fold, field.items[0].choices))
            cell = split_choices(text, lambda item: fold(item) in choices) if choices else split_items(text)
    if field.items and isinstance(cell, list):
        return [_read_item(item, field.items, order, context) for item in cell]
    return cell


def _read_item(item: Any, fields: Sequence[OutputField], order: Order | None, context: str) -> Any:
    """Inside a list null has a spelling of its own, so empty text stays as it is."""
    if not fields[0].path:
        return item if item == "" else read_value(item, fields[0], order, context)
    if not isinstance(item, dict):
        return item
    keys = {fold(field.path[0]): field.path[0] for field in fields}
    read = {}
    for key, value in item.items():
        known = keys.get(fold(key), str(key))
        inner = inside(fields, known)
        read[known] = _read_item(value, inner, order, context) if inner else value
    return read
