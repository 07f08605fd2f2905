"""Building an output from its fields' values, and telling two outputs apart."""

import copy
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any

from structgen.records import OutputField, Record

Path = tuple[str, ...]
# Validating against a recursive union can take time exponential in the depth.
MAX_DEPTH = 12


def model_output(record: Record) -> Any:
    """What the model answered, whatever the user made of it since. None if the row failed."""
    return record.get("model_output", record["output"])


def readings(values: Mapping[str, Any], fields: Sequence[OutputField], base: Any = None) -> list[Any]:
    """The outputs that `base` with these fields set may stand for, the likeliest first.

    A flat row cannot tell a null object from an object of nulls, so there may be two.
    """
    output = copy.deepcopy(base)
    for field in fields:
        if field.name in values:
            output = put(output, field.path, values[field.name])
    collapsed = copy.deepcopy(output)
    parents = {field.path[:depth] for field in fields if field.name in values for depth in range(1, len(field.path))}
    for path in sorted(parents, key=len, reverse=True):
        if all(value is None for value in OutputField(path, "json").pick(collapsed).values()):
            put(collapsed, path, None)
    return [output] if collapsed == output else [output, collapsed]


def put(output: Any, path: Path, value: Any) -> Any:
    """The output with the value at this path. It is changed in place, and a null parent becomes an object."""
    if not path:
        return value
    output = output if isinstance(output, dict) else {}
    output[path[0]] = put(output.get(path[0]), path[1:], value)
    return output


def with_nulls(output: Any, fields: Sequence[OutputField]) -> Any:
    """With null for the optional keys that it lacks, as a failed row does, or an object that was null."""
    output = {} if output is None and fields[0].path else copy.deepcopy(output)
    for field in fields:
        holder = output
        for key in field.path if field.nullable else ():
            holder = holder.setdefault(key, None) if isinstance(holder, dict) else None
    return output


def differs(one: Any, other: Any, field: OutputField) -> bool:
    """In any way, even in case. Only the order of a set and a decimal's trailing zeros do not count."""
    if one == other or one is None or other is None:
        return one != other
    if field.format == "set" and isinstance(one, list) and isinstance(other, list):
        return sorted(map(json.dumps, one)) != sorted(map(json.dumps, other))
    if field.kind == "decimal":
        with suppress(InvalidOperation):
            return Decimal(str(one)) != Decimal(str(other))
    return True


def deeper_than(value: Any, depth: int) -> bool:
    if not isinstance(value, list | dict):
        return False
    children = value.values() if isinstance(value, dict) else value
    return depth == 0 or any(deeper_than(child, depth - 1) for child in children)


def unknown_keys(output: Any, fields: Sequence[OutputField], path: Path = ()) -> Iterator[str]:
    """The dotted keys that no column would show. A JSON Schema may well allow them."""
    if not fields[0].path:
        for place, item in enumerate(output if fields[0].items and isinstance(output, list) else ()):
            yield from unknown_keys(item, fields[0].items, (*path, str(place)))
    elif isinstance(output, dict):
        for key, value in output.items():
            if inner := inside(fields, key):
                yield from unknown_keys(value, inner, (*path, key))
            else:
                yield ".".join((*path, key))


def inside(fields: Sequence[OutputField], key: str) -> list[OutputField]:
    """The fields under one key of an object, with their paths from there."""
    return [field._replace(path=field.path[1:]) for field in fields if field.path[0] == key]


def dropped_keys(given: Any, kept: Any, path: Path = ()) -> Iterator[str]:
    """The dotted keys of `given` that validation left out of `kept`."""
    if isinstance(given, dict) and isinstance(kept, dict):
        for key, value in given.items():
            if key in kept:
                yield from dropped_keys(value, kept[key], (*path, key))
            else:
                yield ".".join((*path, key))
    elif isinstance(given, list) and isinstance(kept, list):
        for place, (item, kept_item) in enumerate(zip(given, kept, strict=False)):
            yield from dropped_keys(item, kept_item, (*path, str(place)))
