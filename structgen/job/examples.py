"""Solved rows, checked against the schema and written as the model should write them."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from structgen.errors import InputError
from structgen.job.validation import Invalid, Validator
from structgen.quality.scoring import gold_columns
from structgen.records import OutputField, Row
from structgen.tables import Table

_BOOLEANS = {"true": True, "yes": True, "false": False, "no": False}
# Validating against a recursive union can take time exponential in the depth.
_MAX_DEPTH = 12


def solved_rows(table: Table, fields: Sequence[OutputField]) -> Iterator[tuple[int, Row, list[Any]]]:
    """Each example's number, its input, and readings of its answer, the likeliest first."""
    gold = gold_columns(table.columns, fields)
    number = used = 0
    for number, row in enumerate(table, 1):
        if isinstance(row.get("input"), dict) and "output" in row:
            if row.get("status") not in ("valid", None):
                continue
            yield number, row["input"], [row["output"]]
        elif gold:
            values = {field.path: _value(row[column], field) for field, column in gold.items()}
            yield number, row, [_nest(values, False), _nest(values, True)]
        else:
            wanted = ", ".join(f"gold_{field.name}" for field in fields[:20])
            raise InputError(f"The examples have no answers. Add the columns {wanted}, or give the .jsonl of a run.")
        used += 1
    if number and not used:
        raise InputError("No example has the status valid. Give the .jsonl of a run with valid rows.")


def answer_text(readings: list[Any], validator: Validator, cells: dict[str, str], fields: Sequence[OutputField]) -> str:
    """The first valid reading, in the layout of the regex. Raises Invalid if there is none."""
    if validator.model is None:
        text = readings[0] if isinstance(readings[0], str) else json.dumps(readings[0])
        if readings[0] is None:
            raise Invalid("The answer is empty.")
        return validator.output(text, cells)
    if _deeper_than(readings[0], _MAX_DEPTH):
        raise Invalid(f"The answer is nested more than {_MAX_DEPTH} levels deep.")
    errors = []
    for reading in readings:
        try:
            output = validator.output(json.dumps(reading), cells)
        except Invalid as error:
            errors.append(error)
            continue
        for field in fields:
            # A decimal is dumped as text, but the model writes a number.
            if field.kind == "decimal" and field.path and isinstance(text := field.pick(output), str):
                OutputField(field.path[:-1], "json").pick(output)[field.path[-1]] = _value(text, field)
        return json.dumps(output, ensure_ascii=False)
    raise errors[-1]


def _value(cell: Any, field: OutputField) -> Any:
    """A gold cell as a JSON value. What does not fit the field is left for validation to refuse."""
    if not isinstance(cell, str):
        return json.dumps(cell) if field.kind == "text" and isinstance(cell, int | float) else cell
    if not (text := cell.strip()):
        return None
    if field.kind == "text":
        return text
    if field.kind == "boolean":
        return _BOOLEANS.get(text.lower(), text)
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _nest(values: dict[tuple[str, ...], Any], collapse: bool) -> Any:
    """The object with these values at their paths. With `collapse`, an inner object of nulls is itself null."""
    if () in values:
        return values[()]
    nested = {}
    for key in dict.fromkeys(path[0] for path in values):
        inner = {path[1:]: value for path, value in values.items() if path[0] == key}
        nested[key] = None if collapse and all(value is None for value in inner.values()) else _nest(inner, collapse)
    return nested


def _deeper_than(value: Any, depth: int) -> bool:
    if not isinstance(value, list | dict):
        return False
    children = value.values() if isinstance(value, dict) else value
    return depth == 0 or any(_deeper_than(child, depth - 1) for child in children)
