"""Walks a model's core schema, which is what Pydantic validates with, and picks a builder for each type."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date, datetime, time, timedelta
from enum import Enum
from typing import Any, NamedTuple

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import PydanticSerializationError, SchemaValidator, to_jsonable_python

from structgen.compiler import containers, formats, numbers, temporal
from structgen.compiler.backtracking import refuse_slow
from structgen.compiler.containers import BOOLEAN, NEVER, NULL
from structgen.compiler.functions import Schema, converts, fraction_string, known_type, own_name, rule_of, with_rule
from structgen.compiler.limits import MAX_STEPS, RECURSION
from structgen.compiler.part import Part, Refusal, TooLarge, Unsatisfiable, shown
from structgen.compiler.slots import quoted_value, written_or_worked_out
from structgen.compiler.strings import string
from structgen.compiler.tree import NOTHING, seq
from structgen.errors import SchemaError
from structgen.schema.answers import answer_key
from structgen.schema.quote import quoted_column

_BOUNDS = ("ge", "gt", "le", "lt")
_LISTS = ("list", "deque", "generator")
_SETS = ("set", "frozenset")
_DICTS = ("dict", "frozendict", "ordered-dict", "counter")
_TEMPORAL = {"date": date, "time": time, "datetime": datetime, "timedelta": timedelta}
_SLOTS = {"int": "integer", "float": "number"} | {kind: kind for kind in ("decimal", "date", "time", "datetime")}
_ROOMY = 30_000  # more than three levels of recursion are kept only in a regex of at most this size


class _Place(NamedTuple):
    config: Schema
    key: bool = False  # the value is a dict's key, so it is written as a string
    hashed: bool = False  # the value is in a set


def compile_model(model: type[BaseModel]) -> Part:
    """The part for a model, with as many levels of recursion as fit in the regex."""
    levels = RECURSION
    while True:
        walker = _Walker(levels)
        try:
            part = walker.root(model)
            if levels <= 3 or not walker.cuts or part.node.size <= _ROOMY:
                return part
        except Refusal as error:
            if levels == 1 or not (walker.cuts and isinstance(error, TooLarge)):
                raise SchemaError(f"{walker.where or f'Model {model.__name__}'}: {error}") from None
        levels -= 1


class _Walker:
    def __init__(self, levels: int) -> None:
        self.levels = levels
        self.definitions: dict[str, Schema] = {}
        self.open: Counter[str] = Counter()
        self.done: dict[object, tuple[Part, int]] = {}
        self.cuts = 0
        self.steps = 0
        self.where = ""  # the field being compiled; an error leaves it in place
        self.endless = ""

    def root(self, model: type[BaseModel]) -> Part:
        part = self.visit(model.__pydantic_core_schema__, _Place({}))
        if part.node is NOTHING:
            self.where = self.endless
            raise Unsatisfiable(
                "it must hold itself, so no value ever ends. Make it optional, or a list that may be empty."
            )
        return part

    def visit(self, schema: Schema, place: _Place) -> Part:
        self.steps += 1
        if self.steps > MAX_STEPS:
            raise TooLarge(f"the schema unfolds into more than {MAX_STEPS:,} types. Use fewer models or less nesting.")
        kind = schema["type"]
        if kind.startswith("function-"):
            return self.function(schema, place)
        if kind in (*_LISTS, *_SETS, *_DICTS, "tuple", "named-tuple", "call"):
            return self.collection(schema, place)
        match kind:
            case "definitions":
                self.definitions |= {definition["ref"]: definition for definition in schema["definitions"]}
                return self.visit(schema["schema"], place)
            case "definition-ref":
                return self.reference(schema["schema_ref"], place)
            case "model" | "dataclass" | "typed-dict":
                return self.model(schema, place)
            case "default" | "custom-error":
                return self.visit(schema["schema"], place)
            case "json-or-python":
                return self.visit(schema["json_schema"], place)
            case "lax-or-strict":
                return self.visit(schema["lax_schema"], place)
            case "nullable":
                return containers.union([self.visit(schema["schema"], place), NEVER if place.key else NULL])
            case "union" | "tagged-union":
                return self.union(schema, place)
            case "chain":
                return self.chain(schema, place)
            case "literal" | "enum":
                return _choices(schema, place)
            case "missing-sentinel":
                return NEVER
        return _from_row(_scalar(schema, place), schema, place)

    def reference(self, ref: str, place: _Place) -> Part:
        if self.open[ref] >= self.levels:
            self.cuts += 1
            return NEVER
        # A part in which no recursion was cut off is the same at any depth, so it can be reused anywhere.
        anywhere = (ref, id(place.config) * (self.definitions[ref]["type"] not in ("model", "enum")), *place[1:])
        here = (anywhere, frozenset((+self.open).items()))
        if found := self.done.get(anywhere) or self.done.get(here):
            self.cuts += found[1]
            return found[0]
        before = self.cuts
        self.open[ref] += 1
        part = self.visit(self.definitions[ref], place)
        self.open[ref] -= 1
        cut = self.cuts > before
        if cut and self.open[ref] == self.levels - 1 and part.node is not NOTHING:
            part = part.capped(f"{self.levels} levels of recursion", lambda value: isinstance(value, dict | list))
        self.done[here if cut else anywhere] = (part, cut)
        return part

    def model(self, schema: Schema, place: _Place) -> Part:
        cls = schema.get("cls")
        name = getattr(cls, "__name__", "the object")
        if (place.key and not schema.get("root_model")) or (place.hashed and cls.__hash__ is None):
            raise Unsatisfiable(f"{name} cannot be a dict's key, or be in a set unless it is frozen. Use a list.")
        if (document := getattr(cls, "__structgen_json_schema__", None)) is not None:
            return compile_document(document)
        place = place._replace(config=schema.get("config", place.config))
        inner = schema.get("schema", schema)
        rules = []
        while inner["type"].startswith("function-") and "schema" in inner and not schema.get("root_model"):
            rules.append(_validator(inner["function"]["function"]))
            inner = inner["schema"]
        if schema.get("custom_init"):
            rules.append("validator __init__")
        if schema.get("post_init") and not own_name(getattr(cls, "model_post_init", None)):
            rules.append("validator after __init__")
        if "fields" not in inner or schema.get("root_model"):
            return self.visit(inner, place).checked(*rules)
        fields = inner["fields"]
        named = fields.items() if isinstance(fields, dict) else [(field["name"], field) for field in fields]
        layout: dict[Any, Any] = {}
        for field_name, field in named:
            if field.get("init", True):
                with self.at(cls, field_name):
                    part = self.visit(field["schema"], place)
                    if part.node is NOTHING:
                        if field["schema"]["type"] == "default" or field.get("required") is False:
                            continue
                        self.endless = self.endless or self.where
                    _put(layout, answer_key(field_name, field, place.config), part)
        return _laid_out(layout).checked(*rules)

    @contextmanager
    def at(self, cls: Any, field: str) -> Iterator[None]:
        outer = self.where
        line = getattr(cls, "__structgen_lines__", {}).get(field)
        self.where = (
            f'Line {line}, field "{field}"' if line else f'Field "{field}" of {getattr(cls, "__name__", "a dict")}'
        )
        yield
        self.where = outer

    def collection(self, schema: Schema, place: _Place) -> Part:
        kind = schema["type"]
        if place.key or (place.hashed and kind in ("list", "deque", "set", "dict", "ordered-dict", "counter")):
            raise Unsatisfiable(f"a {kind} cannot be a dict's key or a set's item in JSON. Use a list of them.")
        least, most = schema.get("min_length"), schema.get("max_length")
        anything = {"type": "any"}
        if kind in _DICTS:
            key = self.visit(schema.get("keys_schema", anything), place._replace(key=True))
            return containers.mapping(key, self.visit(schema.get("values_schema", anything), place), least, most)
        if kind in _SETS:
            item = self.visit(schema.get("items_schema", anything), place._replace(hashed=True))
            return containers.distinct_array(item, least, most)
        if kind in _LISTS:
            return containers.array(self.visit(schema.get("items_schema", anything), place), least, most)
        if kind == "tuple":
            items = [self.visit(item, place) for item in schema["items_schema"]]
        else:
            fields = schema.get("fields") or schema.get("arguments_schema", {}).get("arguments_schema", [])
            items = [self.visit(field["schema"], place) for field in fields]
        variadic = schema.get("variadic_item_index")
        if variadic is not None and variadic != len(items) - 1:
            raise Refusal("only the last item of a tuple may repeat. Move it to the end.")
        rest = None if variadic is None else items.pop()
        if rest is None and (least or 0) > len(items):
            raise Unsatisfiable(f"min_length={least} is above the tuple's {len(items)} items. Remove it.")
        return containers.array(rest, max(least or 0, len(items)), most, prefix=items)

    def union(self, schema: Schema, place: _Place) -> Part:
        choices = schema["choices"]
        if isinstance(choices, dict):
            choices = {id(choice): choice for choice in choices.values()}.values()
        part = containers.union(self.visit(c[0] if isinstance(c, tuple) else c, place) for c in choices)
        return part.checked("the discriminator function") if callable(schema.get("discriminator")) else part

    def function(self, schema: Schema, place: _Place) -> Part:
        function = schema["function"]["function"]
        if known := known_type(function):
            return known
        if schema["type"] == "function-plain":
            fallback = {"type": "str" if own_name(function) else "any"}
            return self.visit(schema.get("json_schema_input_schema", fallback), place).checked(_validator(function))
        inner = schema["schema"]
        if (rule := rule_of(function)) is None:
            part = self.visit(inner, place)
            return part if converts(function) else part.checked(_validator(function))
        if inner["type"] == "definition-ref" and not self.open[inner["schema_ref"]]:
            inner = self.definitions[inner["schema_ref"]]
        if inner["type"] in ("literal", "enum"):
            return _choices(inner, place, function)
        if narrow := with_rule(inner, *rule):
            return self.visit(narrow, place)
        return self.visit(inner, place).checked(f"{rule[0]}={shown(rule[1])}")

    def chain(self, schema: Schema, place: _Place) -> Part:
        first, *steps = schema["steps"]
        rules = []
        for step in steps:
            pattern = step.get("schema", step).get("pattern")
            if pattern is None:
                rules.append("a further validation step")
            elif narrow := with_rule(first, "pattern", pattern):
                first = narrow
            else:
                _string(step.get("schema", step), place.config)  # refuses a pattern that could hang
                rules.append(f"pattern={shown(getattr(pattern, 'pattern', pattern))}")
        return self.visit(first, place).checked(*rules)


def compile_document(document: Any) -> Part:
    from structgen.compiler.json_schema import compile_json_schema

    return compile_json_schema(document)


def _scalar(schema: Schema, place: _Place) -> Part:
    def given(*names: str) -> dict[str, Any]:
        return {name: schema[name] for name in names if name in schema}

    match kind := schema["type"]:
        case "str":
            return _string(schema, place.config)
        case "any":
            return string() if place.key else containers.anything(0) if place.hashed else containers.anything()
        case "none":
            return NEVER if place.key else NULL
        case "bool":
            part = BOOLEAN
        case "int":
            part = numbers.integer(**given(*_BOUNDS, "multiple_of"))
        case "float":
            part = numbers.number(**given(*_BOUNDS, "multiple_of"))
        case "decimal":
            rules = given(*_BOUNDS, "multiple_of", "max_digits", "decimal_places")
            part = numbers.decimal(**rules, strings=not place.key)
        case "date" | "time" | "datetime" | "timedelta":
            return _temporal(schema)
        case "uuid":
            return formats.uuid_string(schema.get("version"))
        case "url" | "multi-host-url":
            strict = schema.get("strict", place.config.get("strict", False))
            return formats.url_string(schema.get("allowed_schemes"), schema.get("max_length"), strict)
        case "bytes":
            if (encoding := place.config.get("val_json_bytes", "utf8")) != "utf8":
                return string(ascii_only=True).checked(f"bytes in {encoding}")
            sizes = given("min_length", "max_length")
            return string(**sizes, ascii_only=bool(sizes))
        case "fraction":
            return fraction_string().checked(*(f"{name}={value}" for name, value in given(*_BOUNDS).items()))
        case "complex":
            return string(pattern=r"^-?[0-9]{1,20}(\.[0-9]{1,20})?(j|[+-][0-9]{1,20}(\.[0-9]{1,20})?j)?$")
        case "json":
            return string().checked("the string holds valid JSON")
        case _:
            raise Refusal(f'JSON cannot hold a value of this type ("{kind}"). Use str, a number, a list or a model.')
    return Part(seq('"', part.node, '"'), part.notes) if place.key else part


def _string(schema: Schema, config: Schema) -> Part:
    least, most, strip = (
        schema.get(n, config.get(f"str_{n}")) for n in ("min_length", "max_length", "strip_whitespace")
    )
    pattern, ascii_only = schema.get("pattern"), bool(schema.get("ascii_only"))
    python = isinstance(pattern, re.Pattern) or schema.get("regex_engine", config.get("regex_engine")) == "python-re"
    if python and pattern is not None:
        refuse_slow(pattern)
    part = string(least, most, pattern, "python" if python else "rust", bool(strip), ascii_only)
    if (column := quoted_column(schema)) is None:
        return part
    return quoted_value(part, "text", column, least or 0, most, pattern is not None or ascii_only)


def _from_row(part: Part, schema: Schema, place: _Place) -> Part:
    if (kind := _SLOTS.get(schema["type"])) is None:
        return part
    if (column := quoted_column(schema)) is not None:
        if place.key:
            raise Refusal("a dict's keys can be quoted only as str. Use str, or a list of models.")
        return quoted_value(part, kind, column)
    ruled = bool(schema.keys() & {*_BOUNDS, "now_op", "tz_constraint"})
    return written_or_worked_out(part, kind, ruled) if kind in _TEMPORAL and not place.key else part


def _temporal(schema: Schema) -> Part:
    kind = schema["type"]
    adapter: TypeAdapter[Any] | None = TypeAdapter(_TEMPORAL[kind]) if schema.keys() & _BOUNDS else None
    bounds = {name: adapter.validate_python(schema[name]) for name in _BOUNDS if adapter and name in schema}
    # The regex must not change from day to day, or a run could not resume. So it only keeps to the right years.
    if now := schema.get("now_op"):
        year = date.today().year
        edge = _TEMPORAL[kind](year + (now == "past"), 1, 1)
        bounds.setdefault("lt" if now == "past" else "ge", edge)
    if kind == "date":
        part = temporal.date_string(**bounds)
    elif kind == "timedelta":
        part = temporal.duration_string(**bounds)
    else:
        build = temporal.time_string if kind == "time" else temporal.datetime_string
        part = build(**bounds, zone=schema.get("tz_constraint"))
    return part.checked(f"lies in the {now}") if now else part


def _choices(schema: Schema, place: _Place, rule: Any = None) -> Part:
    """The members of a Literal or an Enum that Pydantic reads back from their JSON."""
    validator = SchemaValidator({"type": "dict", "keys_schema": schema} if place.key else schema)
    values = []
    for member in schema.get("expected") or schema["members"]:
        with suppress(ValidationError, ValueError, TypeError, PydanticSerializationError):
            value = to_jsonable_python(member.value if isinstance(member, Enum) else member)
            if place.key and not isinstance(value, str):
                value = json.dumps(value)
            read = validator.validate_json(json.dumps({value: 0} if place.key else value, allow_nan=False))
            if (next(iter(read)) if place.key else read) == member:
                if rule:
                    rule(member)
                values.append(value)
    if not values:
        raise Unsatisfiable("Pydantic accepts none of its choices from JSON here. Use strings or numbers as values.")
    return containers.constants(values)


def _validator(function: Any) -> str:
    function = getattr(function, "func", function)
    return f"validator {getattr(function, '__name__', type(function).__name__)}"


def _put(layout: dict[Any, Any], path: list[str | int], part: Part) -> None:
    step, *rest = path
    clash = step in layout and (not rest or isinstance(layout[step], Part))
    if (
        clash
        or any(type(other) is not type(step) for other in list(layout)[:1])
        or (isinstance(step, int) and not 0 <= step < 100)
    ):
        raise Refusal(f"its key {shown(step)} clashes with another field's, or is no usable index. Change the alias.")
    if rest:
        _put(layout.setdefault(step, {}), rest, part)
    else:
        layout[step] = part


def _laid_out(layout: dict[Any, Any]) -> Part:
    parts = {step: inner if isinstance(inner, Part) else _laid_out(inner) for step, inner in layout.items()}
    if any(isinstance(step, int) for step in parts):
        items = [parts.get(index, NULL) for index in range(max(parts) + 1)]
        return containers.array(None, len(items), prefix=items)
    return containers.record(parts)
