"""The JSON Schema of one request, for servers that take no regex."""

import copy
import json
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from pydantic import BaseModel

from structgen.compiler.part import Path
from structgen.compiler.tree import Slot
from structgen.schema.fields import alternatives, marked_schema
from structgen.schema.marks import Json, as_text, change_values

Choices = tuple[tuple[Path, tuple[str, ...]], ...]  # paths in the answer, each with the JSON of the values left to it

_marked = lru_cache(maxsize=64)(marked_schema)


def row_schema(model: type[BaseModel], choices: Choices, forms: Mapping[Slot, Sequence[str]] | None = None) -> Json:
    """`forms` are what the row offers for its dates, times and quoted numbers."""
    offered: dict[tuple[str, str], dict[str, None]] = {}
    for slot, texts in (forms or {}).items():
        kind = "number" if slot.kind == "decimal" else slot.kind
        offered.setdefault((kind, slot.column), {}).update(dict.fromkeys(texts))

    def change(value: Json, kind: str, column: str) -> Json | None:
        texts = offered.get((kind, column))
        if texts:
            return as_text(value, enum=[*texts]) if column else {"anyOf": [{"type": "string", "enum": [*texts]}, value]}
        if texts is None or not column:
            return value
        return {"type": "null"} if "null" in value["type"] else None

    schema: Json = change_values(_marked(model) if forms else model.model_json_schema(), change)
    for path, left in choices:
        schema = _held(schema, schema, path, [json.loads(text) for text in left])
    return schema


def _held(schema: Json, root: Json, path: Path, values: list[Any]) -> Json:
    """With the value at the path held to these. A definition is copied, since other fields may share it."""
    if not path:
        return {"enum": values} | ({"type": "string"} if all(isinstance(value, str) for value in values) else {})
    options = []
    for option in map(copy.copy, alternatives(schema, root)):
        if path[0] in (properties := option.get("properties", {})):
            option["properties"] = properties | {path[0]: _held(properties[path[0]], root, path[1:], values)}
        if option.get("type") != "null" or None in values:
            options.append(option)
    definitions = {key: schema[key] for key in ("$defs", "definitions") if key in schema}
    return definitions | (options[0] if len(options) == 1 else {"anyOf": options})
