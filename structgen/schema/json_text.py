"""JSON Schema from text or from a dict, as plain JSON within the limits."""

import ast
import json
import math
import re
from contextlib import suppress
from decimal import Decimal
from typing import Any

from structgen.errors import SchemaError
from structgen.schema.errors import located, place
from structgen.schema.limits import MAX_CHARS, MAX_DEPTH, TOO_DEEP
from structgen.schema.values import bounded

MAX_JSON_DEPTH = 2 * MAX_DEPTH  # a level of a schema is two of JSON: "properties" and the name


def read_json(source: Any) -> Any:
    """A copy that shares nothing with the caller's."""
    with located(1):
        text = source if isinstance(source, str) else _dump(source)
        try:
            value = json.loads(text, parse_int=_integer, object_pairs_hook=_object)
        except json.JSONDecodeError as error:
            if re.search(r"'|\b(True|False|None)\b", text):  # a dict that was copied from Python code
                with suppress(SyntaxError, ValueError, TypeError):
                    return read_json(ast.literal_eval(text.strip()))
            message = f"this is not valid JSON ({error.msg}). Use double quotes, no comments and no trailing commas."
            raise place(error.lineno, f"column {error.colno}", message) from None
    if fault := find_fault(value):
        raise SchemaError(f"In the JSON Schema, {fault}")
    return value


def find_fault(value: Any) -> str | None:
    """Why a Python value is not JSON that we can work on."""
    level = [value]
    for _ in range(MAX_JSON_DEPTH):
        below: list[Any] = []
        for item in level:
            if isinstance(item, dict) and all(isinstance(key, str) for key in item):
                below += [*item, *item.values()]
            elif isinstance(item, list):
                below += item
            elif isinstance(item, float) and not math.isfinite(item):
                return f"{item} is not a JSON number. Use a finite one."
            elif isinstance(item, str) and item.encode(errors="replace").decode() != item:
                return f"{item[:60]!a} holds a \\ud800-\\udfff escape that is not part of a pair. Remove it."
            elif not isinstance(item, str | int | float | None):
                return f"a {type(item).__name__} is not a JSON value. Use plain JSON."
        if not below:
            return None
        level = below
    return TOO_DEEP


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found and found[key] != value:
            raise SchemaError(f'In the JSON Schema, one object has "{key[:60]}" twice. Remove or rename one of them.')
        found[key] = value
    return found


def _integer(digits: str) -> int:
    return int(bounded(Decimal(digits)))


def _dump(value: Any) -> str:
    # Piece by piece, because a dict that shares its parts can stand for more text than memory holds.
    pieces, length = [], 0
    for piece in json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).iterencode(value):
        pieces.append(piece)
        length += len(piece)
        if length > MAX_CHARS:
            raise SchemaError(f"The schema is over the limit of {MAX_CHARS:,} characters. Shorten it.")
    return "".join(pieces)
