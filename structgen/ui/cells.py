"""A field's value on its way to a control of static/results/controls.js, and back.

Values travel as text, since JavaScript would round a long integer. None is an empty cell, and a list is its items.
"""

import json
from typing import Any

from pydantic import BaseModel

from structgen.errors import InputError
from structgen.quality.gold import read_value
from structgen.quality.outputs import readings
from structgen.records import OutputField

_CONTROLS = {"boolean": "switch", "integer": "number", "number": "number", "decimal": "number", "json": "json"}
_PICKED_FORMATS = ("date", "time", "date-time")


class Item(BaseModel):
    """One item of a list: the JSON that it was sent with, unless it is new, and the cells that were changed."""

    was: str | None = None
    cells: dict[str, "Edit"] = {}


Edit = str | list[Item] | None


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)


def describe(field: OutputField) -> dict[str, Any]:
    """What the script needs to choose a control and fill it with choices."""
    return {
        "name": field.name,
        "type": _control(field),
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


def from_control(field: OutputField, edit: Edit) -> Any:
    """The value that the user means. Whether the schema allows it is judged when it is stored."""
    if isinstance(edit, list):
        return [_item(field, item) for item in edit]
    if edit is None:
        return None
    if _control(field) == "json":
        return _parse(field, edit)
    if _control(field) == "text":
        return edit
    return next((choice for choice in field.choices if as_text(choice) == edit), None) or read_value(edit, field)


def changes(fields: tuple[OutputField, ...] | list[OutputField], edits: dict[str, Edit]) -> dict[str, Any]:
    by_name = {field.name: field for field in fields}
    if unknown := edits.keys() - by_name.keys():
        raise InputError(f'This run has no field "{min(unknown):.60}". Reload the page.')
    return {name: from_control(by_name[name], edit) for name, edit in edits.items()}


def _item(field: OutputField, item: Item) -> Any:
    was = None if item.was is None else _parse(field, item.was)
    return readings(changes(field.items, item.cells), field.items, was)[0] if item.cells else was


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
