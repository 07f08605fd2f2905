"""A JSON Schema cut down to what a server enforces, with a list of what was cut."""

from collections.abc import Collection
from typing import Any
from urllib.parse import unquote

from structgen.engines.servers.client import Json

_RULES = {
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "pattern", "format"),
    *("minItems", "maxItems", "uniqueItems", "contains", "unevaluatedItems"),
    *("minProperties", "maxProperties", "propertyNames", "patternProperties", "unevaluatedProperties"),
    *("dependentRequired", "dependentSchemas", "allOf", "not", "if", "$ref", "$dynamicRef"),
}
_FORMATS = ("date", "time", "date-time", "uuid")
_LONGEST_COUNT = 1000  # Many servers run llama.cpp, whose grammars cannot count much further.


class PortableSchema:
    """Every field is required and no other is allowed, as in our regex. `enforced` names the optional keywords."""

    def __init__(self, source: Json, enforced: Collection[str]) -> None:
        self.left_out: dict[str, list[str]] = {}  # keywords, by field
        self.strict = True  # whether OpenAI's strict mode can take it
        self._source, self._enforced = source, enforced
        self._names: dict[str, str] = {}
        self._definitions: Json = {}
        self._open: list[str] = []  # the references that are being followed
        self.document = self._convert(self._target(source.get("$ref")) or source, "")
        self.strict &= self.document.get("type") == "object"
        if self._definitions:
            self.document["$defs"] = self._definitions

    def _convert(self, schema: Any, field: str) -> Json:
        if not isinstance(schema, dict):
            schema = {}
        if len(schema.get("allOf", ())) == 1 and isinstance(schema["allOf"][0], dict):
            schema = schema["allOf"][0] | {key: value for key, value in schema.items() if key != "allOf"}
        kept = {key: value for key, value in schema.items() if key in self._enforced and _is_portable(key, schema)}
        if self._target(schema.get("$ref")) is not None:
            kept = {"$ref": f"#/$defs/{self._define(schema['$ref'], field)}"}
        elif "const" in schema or "enum" in schema:
            kept = {"enum": [schema["const"]] if "const" in schema else schema["enum"]}
            kept |= {"type": schema["type"]} if "type" in schema else {}
        elif "properties" not in schema and (options := schema.get("anyOf") or schema.get("oneOf")):
            kept = {"anyOf": [self._convert(option, field) for option in options]}
        else:
            kept |= self._structure(schema, field)
        left_out = [key for key in schema if key in _RULES and key not in kept]
        if "oneOf" in schema and "discriminator" not in schema:
            left_out.append("oneOf")
        if "anyOf" in schema and "anyOf" not in kept:
            left_out.append("anyOf")
        if left_out:
            name = field or self._source.get("title", "the row")
            self.left_out[name] = list(dict.fromkeys([*self.left_out.get(name, ()), *left_out]))
        return kept

    def _structure(self, schema: Json, field: str) -> Json:
        kept = {"type": schema["type"]} if "type" in schema else {}
        if properties := schema.get("properties"):
            # A field that holds its own parent must stay out unless it is required, or no answer could end.
            fields = {
                name: self._convert(inner, f"{field}.{name}".lstrip("."))
                for name, inner in properties.items()
                if name in schema.get("required", ()) or not (inner is False or self._is_open(inner))
            }
            return {
                "type": "object",
                **kept,
                "properties": fields,
                "required": [*fields],
                "additionalProperties": False,
            }
        if "object" in kept.get("type", "object") or "prefixItems" in schema:
            self.strict = False
        if isinstance(schema.get("additionalProperties"), dict):
            kept["additionalProperties"] = self._convert(schema["additionalProperties"], field)
        if "prefixItems" in schema:
            kept["prefixItems"] = [self._convert(item, field) for item in schema["prefixItems"]]
        elif "array" in kept.get("type", ""):
            kept["items"] = self._convert(schema.get("items"), field)
        return kept

    def _define(self, reference: str, field: str) -> str:
        if reference not in self._names:
            self._names[reference] = name = f"d{len(self._names)}"
            self._open.append(reference)
            self._definitions[name] = self._convert(self._target(reference), field)
            self._open.pop()
        return self._names[reference]

    def _is_open(self, schema: Any) -> bool:
        return isinstance(schema, dict) and schema.get("$ref") in ("#", *self._open)

    def _target(self, reference: str | None) -> Any:
        """What a JSON pointer into the source leads to. None for any other reference."""
        if reference is None or reference.partition("/")[0] != "#":
            return None
        found: Any = self._source
        for step in unquote(reference).split("/")[1:]:
            step = step.replace("~1", "/").replace("~0", "~")
            found = found.get(step) if isinstance(found, dict) else None
        return found


def _is_portable(keyword: str, schema: Json) -> bool:
    value = schema[keyword]
    if keyword == "format":
        return value in _FORMATS
    if keyword.endswith(("Length", "Items")):
        return value <= _LONGEST_COUNT
    return schema.get("type") == "integer" and type(value) is int and abs(value) < 2**31
