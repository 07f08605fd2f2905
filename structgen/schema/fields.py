"""The generated columns of a schema."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode

from structgen.records import Kind, OutputField
from structgen.schema.marks import FROM_CLASS, PLACES, QUOTE, as_shown, with_marks_on_values
from structgen.schema.quote import quoted_column

_KINDS: dict[Any, Kind] = {"string": "text", "integer": "integer", "number": "number", "boolean": "boolean"}
_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
# Objects deeper than this stay whole in one column, and so do all nested ones past this many columns.
_MAX_DEPTH = 8
_MAX_COLUMNS = 1_000


class _Generator(GenerateJsonSchema):
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default", "skipped-discriminator"}  # noqa: RUF012

    def decimal_schema(self, schema: Any) -> dict[str, Any]:
        places = schema.get("decimal_places") if self.mode == "serialization" else None
        return {"type": "number", "format": "decimal"} | ({} if places is None else {PLACES: places})

    def generate_inner(self, schema: Any) -> dict[str, Any]:
        made = super().generate_inner(schema)
        if self.mode == "serialization" and schema["type"] in ("decimal", "time", "datetime"):
            made = made | {FROM_CLASS: True}
        return made | {QUOTE: column} if (column := quoted_column(schema)) else made

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> dict[str, Any]:
        return {}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def sort(self, value: dict[str, Any], parent_key: str | None = None) -> dict[str, Any]:
        return value


def json_schema(model: type[BaseModel], mode: JsonSchemaMode = "validation") -> dict[str, Any]:
    """What the model is shown or, for "serialization", the output's schema, which keeps its quotes."""
    schema = marked_schema(model, mode)
    return as_shown(schema) if mode == "validation" else schema


def marked_schema(model: type[BaseModel], mode: JsonSchemaMode = "validation") -> dict[str, Any]:
    schema: dict[str, Any] = with_marks_on_values(model.model_json_schema(mode=mode, schema_generator=_Generator))
    return schema


def output_fields(model: type[BaseModel] | None) -> list[OutputField]:
    """One field per value, with nested objects spread over dotted paths."""
    if model is None:
        return [OutputField((), "text")]
    root = json_schema(model, "serialization")
    return _spread(root, root, list_items=True)


def _spread(top: Any, root: dict[str, Any], list_items: bool) -> list[OutputField]:
    fields: list[OutputField] = []

    def add(schema: Any, path: tuple[str, ...], parents: tuple[int, ...], nullable: bool) -> None:
        branches = list(alternatives(schema, root))
        nullable = nullable or any(_types(branch) & {"null", None} for branch in branches if "properties" not in branch)
        options = [option for option in branches if _types(option) != {"null"}]
        spread = len(options) == 1 and id(options[0]) not in parents and _is_record(options[0])
        if spread and len(path) < _MAX_DEPTH and len(fields) < _MAX_COLUMNS:
            for key, child in options[0]["properties"].items():
                add(child, (*path, key), (*parents, id(options[0])), nullable)
        else:
            only = options[0] if len(options) == 1 else {}
            is_list = list_items and _types(only) - {"null"} == {"array"} and "prefixItems" not in only
            items = tuple(_spread(only.get("items"), root, list_items=False)) if is_list else ()
            spelling = "set" if only.get("uniqueItems") else str(only.get("format", ""))
            field = OutputField(path, _kind(options), nullable, _choices(options), spelling, items)
            fields.append(field._replace(quote=only.get(QUOTE, ""), places=only.get(PLACES)))

    add(top, (), (), False)
    return fields


def wording(root: dict[str, Any], path: tuple[str | int, ...]) -> dict[str, list[str]]:
    """The "names", "descriptions" and "choices" of the value at this path of the output, and of all that it holds."""
    found: dict[str, list[str]] = {"names": [step for step in path if isinstance(step, str)][-1:]}
    found |= {"descriptions": [], "choices": []}
    pending, seen = list[Any]([root]), set()
    for step in path:
        options = [option for schema in pending for option in alternatives(schema, root)]
        pending = [
            one.get("items") if isinstance(step, int) else one.get("properties", {}).get(step) for one in options
        ]
    while pending:
        outer = pending.pop()
        for schema in (outer, *alternatives(outer, root)):
            if isinstance(schema, dict) and schema and id(schema) not in seen:
                seen.add(id(schema))
                found["names"] += schema.get("properties", ())
                found["descriptions"].append(str(schema.get("description", "")))
                found["choices"] += (value for value in schema.get("enum", ()) if isinstance(value, str))
                pending += [*schema.get("properties", {}).values(), schema.get("items")]
    return found


def alternatives(schema: Any, root: Any) -> Iterator[dict[str, Any]]:
    """The branches of a JSON Schema's unions, with references followed."""
    pending, seen = [schema], set()
    while pending:
        schema = pending.pop()
        if not isinstance(schema, dict):
            yield {}
        elif id(schema) not in seen:
            seen.add(id(schema))
            if "properties" in schema or "type" in schema:
                yield schema
            elif isinstance(schema.get("$ref"), str):
                pending.append(_follow(schema["$ref"], root))
            elif branches := schema.get("anyOf") or schema.get("oneOf"):
                pending += reversed(branches)
            elif len(schema.get("allOf", ())) == 1:
                pending += schema["allOf"]
            else:
                yield schema


def _follow(reference: str, root: Any) -> Any:
    if reference != "#" and not reference.startswith("#/"):
        return None
    for key in reference.split("/")[1:]:
        root = root.get(key.replace("~1", "/").replace("~0", "~")) if isinstance(root, dict) else None
    return root


def _is_record(schema: dict[str, Any]) -> bool:
    """Whether `properties` names every key that an answer has, so that spreading it hides nothing."""
    adds_keys = {"$ref", "allOf", "anyOf", "oneOf", "if", "minProperties", "enum", "const"} & schema.keys()
    adds_keys |= {key for key in schema if key.startswith("dependen")}
    properties, required = schema.get("properties"), schema.get("required")
    named = not isinstance(required, list) or set(required) <= set(properties or ())
    return bool(properties) and named and not adds_keys and _types(schema) <= {"object", "null", None}


def _types(schema: dict[str, Any]) -> set[Any]:
    if "enum" in schema or "const" in schema:
        return {_TYPES.get(type(value)) for value in schema.get("enum", [schema.get("const")])}
    kind = schema.get("type")
    return {str(one) for one in kind} if isinstance(kind, list) else {kind}


def _choices(options: list[dict[str, Any]]) -> tuple[Any, ...]:
    if not all("enum" in option or "const" in option for option in options):
        return ()
    values = [value for option in options for value in option.get("enum", [option.get("const")]) if value is not None]
    return () if any(isinstance(value, list | dict) for value in values) else tuple(values)


def _kind(options: list[dict[str, Any]]) -> Kind:
    if options and all(option.get("format") == "decimal" for option in options):
        return "decimal"
    types = {kind for option in options for kind in _types(option)} - {"null"}
    if types == {"integer", "number"}:
        return "number"
    return _KINDS.get(types.pop(), "json") if len(types) == 1 else "json"
