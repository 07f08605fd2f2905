"""A model class with only some of another's fields, for a request that asks only for those."""

from collections.abc import Collection
from copy import copy
from typing import Any

from pydantic import BaseModel, RootModel, create_model

from structgen.schema import load_schema

# Any other keyword may tie one property to another.
_SEPARABLE = {"type", "title", "description", "properties", "required", "additionalProperties"}
_SEPARABLE |= {"$schema", "$id", "$defs", "definitions"}


def with_keys(model: type[BaseModel], keys: Collection[str], may_be_empty: bool = False) -> type[BaseModel]:
    """With only these keys of the output, and none of the class's validators. It is `model` if that cannot be split.

    `may_be_empty` is for a list that is gathered from parts, since a part may have none of its items.
    """
    if (document := getattr(model, "__structgen_json_schema__", None)) is not None:
        if not isinstance(document, dict) or document.keys() - _SEPARABLE or "'$ref': '#" in _own_references(document):
            return model
        properties = {key: value for key, value in document.get("properties", {}).items() if key in keys}
        if may_be_empty:
            properties = {key: _without_least(value) for key, value in properties.items()}
        required = [key for key in document.get("required", ()) if key in properties]
        return load_schema(document | {"properties": properties, "required": required}) if properties else model
    fields: dict[str, Any] = {
        name: (field.annotation, copy(field))
        for name, field in model.model_fields.items()
        if (field.serialization_alias or name) in keys
    }
    for _, field in fields.values() if may_be_empty else ():
        field.metadata = [rule for rule in field.metadata if not getattr(rule, "min_length", None)]
    if issubclass(model, RootModel) or not fields or any(field.exclude for field in model.model_fields.values()):
        return model
    return create_model(model.__name__, __config__=model.model_config, __doc__=model.__doc__, **fields)


def computed_keys(model: type[BaseModel]) -> set[str]:
    """The keys of the output that code works out, and no request asks for."""
    return {field.alias or name for name, field in model.model_computed_fields.items()}


def _without_least(schema: Any) -> Any:
    if not isinstance(schema, dict):
        return schema
    options = {"anyOf": [_without_least(option) for option in schema["anyOf"]]} if "anyOf" in schema else {}
    return {key: value for key, value in schema.items() if key != "minItems"} | options


def _own_references(document: dict[str, Any]) -> str:
    """The document's text without its references to definitions, which a smaller document still has."""
    return repr(document).replace("'#/$defs/", "").replace("'#/definitions/", "")
