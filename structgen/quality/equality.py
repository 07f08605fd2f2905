"""Whether two values of a field mean the same, however they are spelt."""

import datetime
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Sequence
from decimal import Decimal, InvalidOperation
from typing import Any
from uuid import UUID

from pydantic import AnyUrl, TypeAdapter, ValidationError

from structgen.quality.list_cells import split_items
from structgen.records import OutputField

# Formats in which one value has several spellings, each with the words for it in a message.
FORMATS: dict[str, tuple[TypeAdapter[Any], str]] = {
    "date": (TypeAdapter(datetime.date), "a date such as 2025-12-31"),
    "time": (TypeAdapter(datetime.time), "a time such as 14:30"),
    "date-time": (TypeAdapter(datetime.datetime), "a date and time such as 2025-12-31 14:30"),
    "duration": (TypeAdapter(datetime.timedelta), "a duration such as 01:30:00"),
    "uuid": (TypeAdapter(UUID), "a UUID"),
    "uri": (TypeAdapter(AnyUrl), "a URL"),
}
NUMBERS = ("integer", "number", "decimal")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_ONE_DIGIT_HOUR = re.compile(r"(?<![\d:])(?=\d:\d\d)")
_PADDED = re.compile(r"\+|0\d")
# What a typeset text has where a keyboard gives a plainer character, or none.
_TYPESET = str.maketrans("‘’“”‐‑–", "''\"\"---", "\u00ad\u200b\ufeff")
_MAX_DEPTH = 32


class NumberAsText(str):
    """A number cell under a text field. A spreadsheet turns a typed 1.50 into 1.5, so it is compared as a number."""


def same(answer: Any, gold: Any, field: OutputField) -> bool:
    """Whether two values of a field mean the same. Case, spacing and the order of a set do not count."""
    if isinstance(gold, NumberAsText):
        return answer is not None and (fold(answer) == fold(gold) or same_number(answer, gold))
    if isinstance(answer, list) and isinstance(gold, str) and not field.items:  # a tuple, or a union with a list
        gold = split_items(gold)
    return _key(answer, field) == _key(_aligned(gold, answer) if field.kind == "json" else gold, field)


def shared_items(answer: Sequence[Any], gold: Sequence[Any], field: OutputField) -> int:
    """How many items two values of a list field have in common, in any order."""
    ours, theirs = (Counter(_item_key(item, field) for item in side) for side in (answer, gold))
    return (ours & theirs).total()


def _key(value: Any, field: OutputField) -> Hashable:
    """What is compared: equal for every spelling of one value."""
    if value is None:
        return None
    if field.items and isinstance(value, list):
        keys = [_item_key(item, field) for item in value]
        # A blank cell cannot tell an empty list from null.
        return (frozenset(keys) if field.format == "set" else tuple(keys)) or None
    if field.format in FORMATS and (parsed := as_format(value, field)) is not None:
        return parsed
    if field.kind == "text":
        return value if value in field.choices else fold(value)
    if field.kind in NUMBERS and (number := as_number(value)) is not None:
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
        return frozenset((fold(key), _loose(item, depth - 1)) for key, item in value.items() if item is not None)
    return fold(value) if isinstance(value, str) or (number := as_number(value)) is None else number


def _aligned(gold: Any, answer: Any, depth: int = _MAX_DEPTH) -> Any:
    """`gold`, with the answer's spelling where one has a number and the other that number as text, as a decimal is.

    Two texts stay apart: "02134" is not "2134".
    """
    if depth and isinstance(gold, list) and isinstance(answer, list) and len(gold) == len(answer):
        return [_aligned(ours, theirs, depth - 1) for ours, theirs in zip(gold, answer, strict=True)]
    if depth and isinstance(gold, dict) and isinstance(answer, dict):
        by_key = {fold(key): item for key, item in answer.items()}
        return {key: _aligned(item, by_key.get(fold(key)), depth - 1) for key, item in gold.items()}
    differ = isinstance(gold, str) != isinstance(answer, str)
    return answer if differ and same_number(gold, answer) and not _PADDED.match(str(answer)) else gold


def same_number(one: Any, other: Any) -> bool:
    return (number := as_number(one)) is not None and number == as_number(other)


def as_format(value: Any, field: OutputField) -> Any:
    # Pydantic would take a bare number for seconds since 1970.
    if not isinstance(value, str) or (field.format != "uuid" and as_number(value) is not None):
        return None
    if field.format in ("time", "date-time", "duration"):
        value = _ONE_DIGIT_HOUR.sub("0", value)
    try:
        return FORMATS[field.format][0].validate_python(value)
    except ValidationError:
        return None


def as_number(value: Any) -> Decimal | None:
    text = str(value).strip()
    try:
        number = Decimal(text.replace(",", "") if _THOUSANDS.fullmatch(text) else text)
    except InvalidOperation:
        return None
    return number if number.is_finite() and math.isfinite(number) and "_" not in text else None


def fold(value: Any) -> str:
    text = str(value).casefold()
    return " ".join((text if text.isascii() else unicodedata.normalize("NFC", text).translate(_TYPESET)).split())
