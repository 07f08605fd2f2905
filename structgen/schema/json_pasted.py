"""JSON Schema as people paste it: inside an API's wrapper, in OpenAPI's dialect, or not a schema at all."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from structgen.errors import SchemaError, suggestion
from structgen.schema.json_document import Document, Subschema
from structgen.schema.json_formats import FORMATS
from structgen.schema.keywords import is_harmless, meant_rule
from structgen.schema.notes import MAX_NOTES, Note

# The keys under which requests and tool definitions of OpenAI, Anthropic, Gemini, Bedrock and MCP hold a schema.
_WRAPPERS = """response_format json_schema schema text output_config output_format format function input_schema
inputSchema parameters outputSchema output_schema toolSpec json generationConfig responseSchema response_schema
responseJsonSchema guided_json functionDeclarations function_declarations tools functions"""
_TYPES = {"object", "array", "string", "number", "integer", "boolean", "null", "any"}
_OPENING = {"$schema", "$ref", "$dynamicRef", "allOf", "anyOf", "oneOf", "const"}
_KEYWORDS_OF = {
    "string": "minLength maxLength pattern",
    "number": "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf",
    "array": "items prefixItems minItems maxItems uniqueItems contains",
    "object": "properties patternProperties minProperties maxProperties propertyNames",
}
_TYPE_OF = {keyword: kind for kind, keywords in _KEYWORDS_OF.items() for keyword in keywords.split()}
_OTHER_KEYWORDS = """type enum const format required additionalProperties additionalItems unevaluatedItems not if then
else unevaluatedProperties minContains maxContains dependentRequired dependentSchemas dependencies allOf anyOf oneOf
extends disallow divisibleBy"""
_KEYWORDS = [*_TYPE_OF, *_OTHER_KEYWORDS.split()]
_HARMLESS_FORMATS = {"int32", "int64", "float", "double", "password", "binary", "enum", "text", "textarea"}
_ANNOTATIONS = ("title", "description", "default", "example", "examples", "definitions")


def read_document(value: Any) -> tuple[Document, str, list[Note]]:
    """The schema that the JSON holds, the name that a wrapper gives it, and notes."""
    value, name = _unwrapped(value)
    if isinstance(value, dict) and value.get("type") in ("OBJECT", "ARRAY"):
        value = _lower_types(value)
    if (
        isinstance(value, dict)
        and value
        and (_is_sample(value) or not (_is_schema(value) or _has_only_keywords(value)))
    ):
        raise _not_a_schema(value)
    document = Document(value)
    if isinstance(value, dict) and value and _constrains_nothing(document):
        raise _not_a_schema(value)
    notes = list(islice(_notes(document), 2 * MAX_NOTES))
    if value in ({}, True):
        notes.append(Note("The schema has no keywords, so any JSON value is a valid row.", unenforced=True))
    # The document works on its own copy of the schema, so that copy is the one to change.
    if nullable := [subschema.raw for subschema in document.subschemas() if subschema.raw.get("nullable") is True]:
        for schema in nullable:
            _allow_null(schema)
        document = Document({key: value[key] for key in value if key == "$schema"} | document.root.raw)
    return document, name, notes


def _is_schema(value: dict[str, Any]) -> bool:
    """Whether it has a keyword that a sample object or a wrapper would hardly have, with a value that fits."""
    kind, properties = value.get("type"), value.get("properties")
    typed = any(
        isinstance(name, str) and name.lower() in _TYPES for name in (kind if isinstance(kind, list) else [kind])
    )
    has_properties = isinstance(properties, dict) and any(isinstance(item, dict | bool) for item in properties.values())
    return typed or has_properties or isinstance(value.get("enum"), list) or bool(value.keys() & _OPENING)


def _is_sample(value: dict[str, Any]) -> bool:
    """Such as {"name": "string", "type": "string"}, in which "type" is only one more key of the row."""
    return "properties" not in value and any(_names_a_type(key, item) for key, item in value.items())


def _names_a_type(key: str, value: Any) -> bool:
    return isinstance(value, str) and value in _TYPES and key not in (*_KEYWORDS, *_ANNOTATIONS) and key[:2] != "x-"


def _constrains_nothing(document: Document) -> bool:
    """Such as {"items": [{"name": "tea"}]}, where the only keyword holds something that is no schema."""
    first, *inner = document.subschemas()
    has_samples = any(key not in _ANNOTATIONS for one in inner for key in one.raw)
    return not any(one.keywords for one in inner) and first.keywords.keys() <= ({"items"} if has_samples else set())


def _has_only_keywords(value: dict[str, Any]) -> bool:
    """Whether some key is a rule, and each of the others at least belongs in a schema."""
    rules = [key for key in value if key in _KEYWORDS]
    others = [key for key in value if key not in rules and not key.startswith(("$", "x-"))]
    return bool(rules) and value.get("type") != "json_object" and all(key in _ANNOTATIONS for key in others)


def _unwrapped(value: Any) -> tuple[Any, str]:
    found = list(_inner_schemas(value, {}))
    if len(found) > 1:
        names = ", ".join(str(about.get("name", "?"))[:60] for _, about in found[:10])
        raise SchemaError(f"This JSON holds {len(found)} tools ({names}), and a table has one schema. Keep one tool.")
    if not found:
        return value, ""
    schema, about = found[0]
    if schema is not value and "description" in about and "description" not in schema:
        schema = schema | {"description": about["description"]}
    return schema, about.get("name", "")


def _inner_schemas(value: Any, about: dict[str, Any]) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Each schema in a wrapper, with the name and description nearest to it."""
    if isinstance(value, list):
        for item in value:
            inside = [] if isinstance(item, dict) and _is_schema(item) else _inner_schemas(item, about)
            yield from inside
    elif isinstance(value, dict) and _is_schema(value):
        yield value, about
    elif isinstance(value, dict):
        about = about | {key: value[key] for key in ("name", "description") if isinstance(value.get(key), str)}
        for key in _WRAPPERS.split():
            inner = value.get(key)
            is_field = isinstance(inner, dict) and _is_schema(inner) and not _only_wraps(value, key)
            if not is_field and (found := list(_inner_schemas(inner, about))):
                yield from found
                return


def _only_wraps(value: dict[str, Any], key: str) -> bool:
    """Whether the schema under this key is the whole schema, and not one field in a bare map of properties."""
    fields = [name for name, item in value.items() if isinstance(item, dict) and _is_schema(item)]
    is_named_so = "schema" in key.lower() or key in ("parameters", "guided_json") or "properties" in value[key]
    return is_named_so and all("schema" in name.lower() for name in fields if name != key)


def _not_a_schema(value: dict[str, Any]) -> SchemaError:
    why = "This JSON is not a JSON Schema: no keyword in it says what a row must hold."
    return SchemaError(f"{why} {_way_forward(value)}")


def _way_forward(value: dict[str, Any]) -> str:
    if value.get("type") == "json_object":
        return 'The type "json_object" asks for any JSON. Give a schema with "properties".'
    if value.keys() & {"$defs", "definitions", "components"}:
        return 'Add a "$ref" to the definition that a row follows, such as "$ref": "#/$defs/Row".'
    if any(isinstance(item, dict) and "type" in item for item in value.values()):
        return 'Put these fields inside {"type": "object", "properties": {…}}.'
    example = f'{{"type": "object", "properties": {{"{next(iter(value))[:60]}": {{"type": "string"}}}}}}'
    return f"If it is a sample row, describe each of its keys, like {example}, or write a Pydantic model."


def _lower_types(value: Any) -> Any:
    """Gemini writes types in capitals."""
    if isinstance(value, list):
        return list(map(_lower_types, value))
    if not isinstance(value, dict):
        return value
    return {
        key: item.lower() if key == "type" and str(item).lower() in _TYPES else _lower_types(item)
        for key, item in value.items()
    }


def _allow_null(schema: dict[str, Any]) -> None:
    del schema["nullable"]
    if schema.keys() & {"$ref", "allOf", "anyOf", "oneOf", "const", "not"}:
        rules = {key: schema.pop(key) for key in list(schema) if key in _KEYWORDS or key == "$ref"}
        schema["anyOf"] = [rules, {"type": "null"}]
        return
    if "enum" in schema and None not in schema["enum"]:
        schema["enum"].append(None)
    if (types := _types(schema)) and "null" not in types:
        schema["type"] = [*types, "null"]


def _types(schema: dict[str, Any]) -> list[Any]:
    kind = schema.get("type", [])
    return kind if isinstance(kind, list) else [kind]


def _notes(document: Document) -> Iterator[Note]:
    # A $ref may lead under any key of the root, such as OpenAPI's "components".
    referenced = {one.pointer.split("/")[1] for one in document.subschemas() if "/" in one.pointer}
    for subschema in document.subschemas():
        yield from _keyword_notes(subschema, referenced if subschema is document.root else set())


def _keyword_notes(subschema: Subschema, referenced: set[str]) -> Iterator[Note]:
    schema = subschema.raw
    types = ["number" if kind == "integer" else kind for kind in _types(schema)]
    for key, value in schema.items():
        why = None
        if (key == "nullable" and isinstance(value, bool)) or (key in referenced and key not in _KEYWORDS):
            continue
        if key not in subschema.keywords and key in _KEYWORDS:
            why = "has no effect beside $ref in this draft" if "$ref" in schema else "is not in this schema's draft"
            why += '. Remove "$schema", or name a later draft.'
        elif key not in subschema.keywords and isinstance(value, dict) and _is_schema(value) and key[:1] != "$":
            why = None if key.startswith("x-") or key in _ANNOTATIONS else 'is no keyword. Put it under "properties".'
        elif key not in subschema.keywords and (not is_harmless(key) or _names_a_type(key, value)):
            rule = meant_rule(key)
            why = "is no keyword of JSON Schema."
            why += f' Did you mean "{rule.json_schema}"?' if rule and rule.json_schema else suggestion(key, _KEYWORDS)
        elif key in _TYPE_OF and types and _TYPE_OF[key] not in types and "any" not in types:
            why = f"applies only to the type {_TYPE_OF[key]}. Use a keyword that fits this type."
        elif key == "format" and value not in FORMATS.checkers and value not in _HARMLESS_FORMATS:
            why = f'names the unknown format "{value[:60]}".{suggestion(value, FORMATS.checkers) or " Use a pattern."}'
        elif key == "enum" and "null" in types and None not in value and schema.get("nullable") is not True:
            yield Note(
                f'At {subschema.pointer[:200]}: null is never written, as "enum" lacks it. Add null there.', True
            )
        if why:
            yield Note(f'At {subschema.pointer[:200]}: "{key[:60]}" is not enforced, because it {why}', unenforced=True)
