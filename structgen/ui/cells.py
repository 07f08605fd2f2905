"""A field's value on its way to a control of static/results/controls.js, and back.

Values travel as text, since JavaScript would round a long integer. None is an empty cell, and a list is its items.
"""

import json
from collections.abc import Callable, Sequence
from typing import Any

from pydantic import BaseModel

from structgen.errors import InputError
from structgen.quality.outputs import readings
from structgen.records import OutputField

_CONTROLS = {"boolean": "switch", "integer": "number", "number": "number", "decimal": "number", "json": "json"}
_PICKED_FORMATS = ("date", "time", "date-time")


class Item(BaseModel):
    """One item of a list: the JSON that it was sent with, unless it is new, and the cells that were changed."""

    was: str | None = None
    cells: dict[str, "Edit"] = {}


Edit = str | list[Item] | None
Reader = Callable[[str, OutputField], Any]


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)


def describe(field: OutputField) -> dict[str, Any]:
    """What the script needs to choose a control and fill it with choices."""
    return {
        "name": field.name,
        "type": _control(field),
        "whole": not field.path,
        "nullable": field.nullable,
        "choices": list(map(as_text, field.choices)),
        "items": list(map(describe, field.items)),
    }


def to_control(field: OutputField, value: Any) -> Any:
    if value is None:
        return None
    if _control(field) == "list":
        return [
            {"was": json.dumps(item), "cells": {part.name: to_control(part, part.pick(item)) for part in field.items}}
            for item in value
        ]
    return json.dumps(value, ensure_ascii=False, indent=2) if _control(field) == "json" else as_text(value)


def from_control(field: OutputField, edit: Edit, read: Reader) -> Any:
    """The value that the user means. Whether the schema allows it is judged when it is stored."""
    if isinstance(edit, list):
        return [_item(field, item, read) for item in edit]
    if edit is None:
        return None
    if _control(field) == "json":
        return _parse(field, edit)
    if _control(field) == "text":
        return edit
    return next((choice for choice in field.choices if as_text(choice) == edit), None) or read(edit, field)


def changes(fields: Sequence[OutputField], edits: dict[str, Edit], read: Reader) -> dict[str, Any]:
    return {name: from_control(field_at(fields, name), edit, read) for name, edit in edits.items()}


def seen_values(fields: Sequence[OutputField], seen: dict[str, str]) -> dict[str, Any]:
    """What the user's controls held before they were changed."""
    return {name: _parse(field_at(fields, name), text) for name, text in seen.items()}


def field_at(fields: Sequence[OutputField], path: str) -> OutputField:
    """The field of this name or, for a path such as "items.0.price", that of a list's item."""
    for field in fields:
        if field.name == path:
            return field
        if field.items and path.startswith(f"{field.name}."):
            return field_at(field.items, path.removeprefix(f"{field.name}.").partition(".")[2] or "output")
    raise InputError(f'This run has no field "{path:.60}". Reload the page.')


def _item(field: OutputField, item: Item, read: Reader) -> Any:
    was = None if item.was is None else _parse(field, item.was)
    return readings(changes(field.items, item.cells, read), field.items, was)[0] if item.cells else was


def _parse(field: OutputField, text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f'"{field.name}" is not JSON: {error}. Check its quotes and commas.') from None


def _control(field: OutputField) -> str:
    if field.items:
        return "list"
    if field.choices and field.kind != "boolean":
        return "choice"
    return field.format if field.format in _PICKED_FORMATS else _CONTROLS.get(field.kind, "text")
