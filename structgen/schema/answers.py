"""From a record's `output` back to the JSON that the model wrote. Aliases and decimals make the two differ."""

import json
from collections.abc import Iterator, Mapping
from decimal import Decimal, InvalidOperation
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel

from structgen.schema.json_decimals import as_numbers

Schema = Mapping[str, Any]  # one of Pydantic's core schemas
Model = TypeVar("Model", bound=BaseModel)

_DIGITS = 20  # the most that the regex admits on either side of the point
_EXACT = 15  # significant digits that survive a float, through which Pydantic reads every number with a point


class _Type(NamedTuple):
    schema: Schema
    config: Schema
    definitions: dict[str, Schema]

    def inner(self, schema: Schema | None) -> "_Type":
        return self._replace(schema=schema or {"type": "any"})

    def branches(self) -> Iterator["_Type"]:
        """The types that a value may have, without the unions, references and validators around them."""
        pending, seen = [self], set()
        while pending:
            schema, config, definitions = pending.pop()
            if id(schema) in seen:
                continue
            seen.add(id(schema))
            definitions |= {definition["ref"]: definition for definition in schema.get("definitions", ())}
            here = _Type(schema, schema.get("config", config), definitions)
            wrapped = schema.get("schema") or schema.get("json_schema") or schema.get("lax_schema")
            if schema["type"] == "definition-ref":
                pending.append(here.inner(definitions[schema["schema_ref"]]))
            elif choices := schema.get("choices"):
                choices = list(choices.values() if isinstance(choices, dict) else choices)
                pending += (here.inner(one[0] if isinstance(one, tuple) else one) for one in reversed(choices))
            elif wrapped and schema["type"] != "json":
                pending.append(here.inner(wrapped))
            else:
                yield here

    def fields(self) -> dict[str, tuple[list[str | int], "_Type"]]:
        """For each key of the output: where the model writes that field, and its type."""
        fields = self.schema.get("fields", {})
        named = fields.items() if isinstance(fields, dict) else [(field["name"], field) for field in fields]
        return {
            field.get("serialization_alias", name): (answer_key(name, field, self.config), self.inner(field["schema"]))
            for name, field in named
        }


def to_object(model: type[Model], output: Any) -> Model:
    """The instance that a record's `output` was dumped from."""
    return model.model_validate_json(answer_json(model, output))


def answer_json(model: type[BaseModel], output: Any) -> str:
    """The text that the model would write for this output. What does not fit is left for validation to refuse."""
    if getattr(model, "__structgen_decimals__", False):
        output = as_numbers(output, model.model_json_schema())
    return write_json(_answer(output, _root(model)))


def write_json(value: Any) -> str:
    """JSON in the regex's layout. Unlike `json.dumps`, it writes 0.00005 in full, and a Decimal with its places."""
    if isinstance(value, dict):
        keys = (key if isinstance(key, str) else json.dumps(key, default=str).strip('"') for key in value)
        pairs = (f"{write_json(key)}: {write_json(item)}" for key, item in zip(keys, value.values(), strict=True))
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(write_json, value)) + "]"
    if isinstance(value, float | Decimal) and (number := Decimal(str(value))).is_finite():
        is_short = number.adjusted() < _DIGITS and -int(number.as_tuple().exponent) <= _DIGITS
        return format(number, "f") if is_short else str(number).lower()
    return json.dumps(value, ensure_ascii=False, default=str)


def answer_path(model: type[BaseModel], path: tuple[str, ...]) -> tuple[str | int, ...]:
    """Where the model writes the field that has this path in the output."""
    kind, steps = _root(model), list[str | int]()
    for key in path:
        found = (fields[key] for branch in kind.branches() if key in (fields := branch.fields()))
        written, kind = next(found, ([key], kind.inner(None)))
        steps += written
    return tuple(steps)


def output_path(model: type[BaseModel], path: tuple[str | int, ...]) -> tuple[str | int, ...]:
    """Where the output has the value that the model writes at this path."""
    kind, steps = _root(model), list[str | int]()
    while path:
        branches = list(kind.branches())
        fields = ((key, *field) for branch in branches for key, field in branch.fields().items())
        if found := next((field for field in fields if tuple(field[1]) == path[: len(field[1])]), None):
            key, written, kind = found
            steps, path = [*steps, key], path[len(written) :]
        else:
            held = (one.inner(one.schema.get("items_schema") or one.schema.get("values_schema")) for one in branches)
            kind = next((one for one in held if isinstance(one.schema, dict)), kind.inner(None))
            steps, path = [*steps, path[0]], path[1:]
    return tuple(steps)


def answer_key(name: str, field: Schema, config: Schema) -> list[str | int]:
    """Where the field stands in its object: under the first of its aliases with the shortest path."""
    alias = field.get("validation_alias") if config.get("validate_by_alias", True) else None
    if alias is None or isinstance(alias, str):
        return [name if alias is None else alias]
    paths: list[Any] = alias if isinstance(alias[0], list) else [alias]
    return min([*paths, [name]] if config.get("validate_by_name") else paths, key=len)


def _root(model: type[BaseModel]) -> _Type:
    model.model_rebuild()
    return _Type(model.__pydantic_core_schema__, {}, {})


def _answer(value: Any, kind: _Type) -> Any:
    if value is None:
        return None
    kind = max(kind.branches(), key=lambda branch: _fit(value, branch), default=kind)
    schema = kind.schema
    if schema["type"] == "json":
        return json.dumps(value, ensure_ascii=False)
    if schema["type"] == "decimal" and isinstance(value, str | int | float | Decimal) and not isinstance(value, bool):
        return _decimal(value, schema)
    if isinstance(value, dict):
        if "fields" in schema:
            return _object(value, kind)
        return {key: _answer(item, kind.inner(schema.get("values_schema"))) for key, item in value.items()}
    if isinstance(value, list):
        items = schema.get("items_schema")
        items = items if isinstance(items, list) and items else [items]
        return [_answer(item, kind.inner(items[min(index, len(items) - 1)])) for index, item in enumerate(value)]
    return value


def _fit(value: Any, kind: _Type) -> int:
    """Of a union's branches, the value belongs to the one with the highest score."""
    schema = kind.schema
    if isinstance(value, dict) and "fields" in schema:
        fields = kind.fields()
        wrong = fields.keys() ^ (value.keys() - _computed(schema))
        for key in fields.keys() & value.keys():
            choices = [branch.schema.get("expected") for branch in fields[key][1].branches()]
            if value[key] is not None and all(values and value[key] not in values for values in choices):
                wrong.add(key)
        return 1_000_000 - len(wrong)
    if isinstance(value, dict | list):
        return ("values_schema" if isinstance(value, dict) else "items_schema") in schema
    return {"str": 2, "decimal": 1}.get(schema["type"], 0) if isinstance(value, str) else schema["type"] != "decimal"


def _object(value: dict[str, Any], kind: _Type) -> Any:
    fields = kind.fields()
    written: dict[Any, Any] = {}
    for key, (path, inner) in fields.items():
        if key in value:
            holder = written
            for step in path[:-1]:
                holder = holder.setdefault(step, _Steps())
            holder[path[-1]] = _answer(value[key], inner)
    others = {key: item for key, item in value.items() if key not in fields and key not in _computed(kind.schema)}
    return {key: _filled(item) for key, item in written.items()} | others


class _Steps(dict[Any, Any]):
    """An object or, if its keys are numbers, an array that an alias path leads through."""


def _filled(value: Any) -> Any:
    if not isinstance(value, _Steps):
        return value
    if all(isinstance(step, int) for step in value):
        return [_filled(value.get(index)) for index in range(max(value) + 1)]
    return {step: _filled(item) for step, item in value.items()}


def _computed(schema: Schema) -> set[str]:
    return {field.get("alias", field["property_name"]) for field in schema.get("computed_fields", ())}


def _decimal(value: Any, schema: Schema) -> Any:
    """A decimal is dumped as text. The model writes a number, unless a float would lose digits of it."""
    try:
        number = Decimal(str(value))
    except InvalidOperation:
        return value
    if not number.is_finite() or abs(number.adjusted()) > 200 or abs(int(number.as_tuple().exponent)) > 200:
        return value
    written, _, fraction = format(number, "f").partition(".")
    whole, needed = len(written.lstrip("-0")), len(fraction.rstrip("0"))
    if needed and (whole + needed > _EXACT or needed > _DIGITS):
        return f"{written}.{fraction[:needed]}"
    # Zeros at the end are written as far as the rules leave room for them.
    room = min(_EXACT, schema.get("max_digits") or _EXACT) - whole
    places = max(needed, min(schema.get("decimal_places", len(fraction)), room))
    return Decimal(f"{written}.{fraction.ljust(places, '0')[:places]}") if places else int(written)
