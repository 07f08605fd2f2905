"""Quotes, dates and times in a JSON Schema, where `"x-quote": "text"` says what `Quote("text")` does."""

from collections.abc import Callable
from typing import Any

QUOTE = "x-quote"
PLACES = "x-decimal-places"
# In the stored schema of a class: a time may lack a zone, and a decimal is text in the output, as they are in Pydantic.
FROM_CLASS = "x-pydantic"

Json = dict[str, Any]
# Gets a value's schema without its mark, its kind and its quoted column or "". None means that no value fits.
Change = Callable[[Json, str, str], Json | None]

_TEMPORAL = {
    "date": "date",
    "time": "time",
    "date-time": "datetime",
    "local-time": "time",
    "local-date-time": "datetime",
}
_BY_NAME = ("properties", "patternProperties", "$defs", "definitions")
_SAME_VALUES = ("anyOf", "oneOf", "allOf", "items", "prefixItems")  # A mark goes for what these hold.
_OTHERS = ("additionalProperties", "propertyNames", "then", "else")
_NOTES = ("title", "description")


def with_marks_on_values(schema: Any) -> Any:
    """With the mark of a union or a list moved to the values that it holds."""
    return change_values(schema, lambda value, _, column: value | {QUOTE: column} if column else value)


def as_shown(schema: Any) -> Any:
    """What the model is told. It copies a quoted date or number as text."""
    return change_values(
        schema, lambda value, kind, column: as_text(value) if column and kind not in ("", "text") else value
    )


def as_text(value: Json, **rules: Any) -> Json:
    """A string in place of the value, which stays nullable if it was."""
    text = {"type": "string", **rules}
    kept = {key: value[key] for key in _NOTES if key in value}
    return kept | ({"anyOf": [text, {"type": "null"}]} if "null" in value.get("type", "") else text)


def change_values(schema: Any, change: Change) -> Any:
    """A copy in which `change` has replaced each value that is no list or union."""
    return _changed(schema, change, "") or schema


def _changed(schema: Any, change: Change, column: str) -> Any:
    if isinstance(schema, list):
        return [_changed(item, change, column) or item for item in schema]
    if not isinstance(schema, dict):
        return schema
    column = own if isinstance(own := schema.get(QUOTE), str) else column
    copy = {key: value for key, value in schema.items() if key != QUOTE}
    for key, inner in copy.items():
        if key in _BY_NAME and isinstance(inner, dict):
            copy[key] = dict(zip(inner, _changed(list(inner.values()), change, ""), strict=True))
        elif key in ("anyOf", "oneOf") and isinstance(inner, list):
            copy[key] = [one for item in inner if (one := _changed(item, change, column)) is not None] or inner
        elif key in _SAME_VALUES or key in _OTHERS:
            changed = _changed(inner, change, column if key in _SAME_VALUES else "")
            if changed is None and key == "items":
                return copy | {"maxItems": 0}
            copy[key] = inner if changed is None else changed
    return copy if copy.keys() & _SAME_VALUES else change(copy, _kind(copy), column)


def _kind(schema: Json) -> str:
    named = schema.get("type")
    types = [name for name in (named if isinstance(named, list) else [named]) if name != "null"]
    if "enum" in schema or "const" in schema or types not in (["string"], ["number"], ["integer"]):
        return ""
    return _TEMPORAL.get(str(schema.get("format")), "text") if types == ["string"] else str(types[0])
