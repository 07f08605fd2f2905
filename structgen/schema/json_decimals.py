"""A stored class's decimals: numbers in an answer and in its JSON Schema, and text in the output."""

from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from typing import Any

from structgen.schema.fields import alternatives
from structgen.schema.marks import FROM_CLASS


def as_numbers(output: Any, document: Any) -> Any:
    def change(value: Any, _: dict[str, Any]) -> Any:
        try:
            return Decimal(value) if isinstance(value, str) else value
        except InvalidOperation:
            return value

    return _changed(output, document, document, change)


def as_texts(answer: Any, document: Any) -> Any:
    def change(value: Any, schema: dict[str, Any]) -> Any:
        return format(Decimal(str(value)), "f") if FROM_CLASS in schema and type(value) in (int, float) else value

    return _changed(answer, document, document, change)


def _changed(value: Any, schema: Any, root: Any, change: Callable[[Any, dict[str, Any]], Any]) -> Any:
    options = list(alternatives(schema, root))
    if isinstance(value, dict):
        for one in options:
            named, others = one.get("properties", {}), one.get("additionalProperties")
            if (named or others) and (others or value.keys() <= named.keys()):
                return {key: _changed(item, named.get(key, others), root, change) for key, item in value.items()}
    elif isinstance(value, list):
        for one in (one for one in options if one.keys() & {"items", "prefixItems"}):
            schemas = [*one.get("prefixItems", ()), *[one.get("items")] * len(value)]
            return [_changed(item, own, root, change) for item, own in zip(value, schemas, strict=False)]
    elif not any(one.get("type") == "string" for one in options):
        for one in (one for one in options if (one.get("type"), one.get("format")) == ("number", "decimal")):
            return change(value, one)
    return value
