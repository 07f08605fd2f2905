"""What the Columns view holds, and the Python names that its columns get."""

import keyword
import math
import re
import unicodedata
from typing import Any, TypedDict

from pydantic import BaseModel

# Each type's name on the page: for one value, and for a list.
TYPES = {
    "text": ("text", "list of texts"),
    "choice": ("one of", "list of choices"),
    "boolean": ("yes/no", "list of yes/no"),
    "integer": ("whole number", "list of whole numbers"),
    "number": ("number", "list of numbers"),
    "amount": ("exact amount", "list of amounts"),
    "date": ("date", "list of dates"),
    "time": ("time", "list of times"),
    "group": ("group of columns", "list of items"),
}
ANNOTATIONS = {
    "text": "str",
    "boolean": "bool",
    "integer": "int",
    "number": "float",
    "amount": "Decimal",
    "date": "datetime.date",
    "time": "datetime.time",
}
# The types that can be copied from a column of the input.
COPIED = ("text", "integer", "number", "amount", "date", "time")
MAX_DEPTH = 5
# A field or a class with one of these names would hide something that the source needs.
TAKEN = {"Config", "Field", "Literal", "Annotated", "Quote", "BaseModel", "list", "datetime"}
TAKEN |= {*ANNOTATIONS.values(), *dir(BaseModel)}

_LENGTHS, _BOUNDS = ("min_length", "max_length"), ("ge", "gt", "le", "lt", "multiple_of")
_RULES = {
    "text": (*_LENGTHS, "pattern"),
    "number": _BOUNDS,
    "integer": _BOUNDS,
    "amount": (*_BOUNDS, "max_digits", "decimal_places"),
}
_DEFAULTS = {"text": (str,), "integer": (int,), "number": (int, float), "boolean": (bool,)}


class Column(TypedDict):
    name: str
    type: str  # a key of TYPES
    many: bool  # a list of values of that type
    optional: bool
    description: str
    choices: list[str]  # for "choice"
    source: str  # the input column that the value is copied from, if any
    parts: "View | None"  # for "group"
    rules: dict[str, Any]  # Field() keywords that the view carries along, such as max_length


class View(TypedDict):
    name: str
    description: str
    columns: list[Column]


def new_column(**given: Any) -> Column:
    """Keys that are missing count as empty."""
    empty: dict[str, Any] = {"name": "", "type": "text", "many": False, "optional": False, "description": ""}
    empty |= {"choices": [], "source": "", "parts": None, "rules": {}}
    column: Any = {key: given.get(key) or default for key, default in empty.items()}
    return column


def rule_fits(rule: str, value: Any, column: Column) -> bool:
    """Whether a rule means anything for the column's type, and survives as JSON in a browser."""
    if rule != "default":
        allowed = _LENGTHS if column["many"] else _RULES.get(column["type"], ())
        fits = rule in allowed and isinstance(value, str if rule == "pattern" else int | float)
    elif value is None or column["many"]:
        fits = value is None and column["optional"]
    elif column["type"] == "choice":
        fits = value in column["choices"]
    else:
        fits = type(value) in _DEFAULTS.get(column["type"], ())
    return fits and not (isinstance(value, int | float) and not (abs(value) < 2**53 and math.isfinite(value)))


def is_identifier(name: str) -> bool:
    # Python reads a name in its NFKC form, which turns "ﬁ" into "fi".
    return name.isidentifier() and not keyword.iskeyword(name) and unicodedata.is_normalized("NFKC", name)


def attribute_names(names: list[str]) -> list[str]:
    """A Python name for each column: its own where that can be, and otherwise one that no other column has."""

    def usable(name: str) -> bool:
        return is_identifier(name) and not name.startswith(("_", "model_dump", "model_validate")) and name not in TAKEN

    attributes, taken = [], set(names)
    for name in names:
        attribute = name
        if not usable(name):
            words = re.sub(r"\W+", "_", unicodedata.normalize("NFKC", name.lower())).strip("_")
            stems = (words, f"{words}_", f"column_{words}".rstrip("_"), "column")
            attribute = stem = next(filter(usable, stems))
            number = 1
            while attribute in taken:
                number += 1
                attribute = f"{stem.rstrip('_')}_{number}"
            taken.add(attribute)
        attributes.append(attribute)
    return attributes
