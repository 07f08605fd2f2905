"""A model class with only some of another's fields, for a request that asks only for those."""

from collections.abc import Collection
from copy import copy
from typing import Any

from pydantic import BaseModel, RootModel, create_model

from structgen.schema import load_schema

# Any other keyword may tie one property to another.
_SEPARABLE = {"type", "title", "description", "properties", "required", "additionalProperties"}
_SEPARABLE |= {"$schema", "$id", "$defs", "definitions"}


def with_keys(model: type[BaseModel], keys: Collection[str]) -> type[BaseModel]:
    """With only these keys of the output, and none of the class's validators. It is `model` if that cannot be split."""
    if (document := getattr(model, "__structgen_json_schema__", None)) is not None:
        if not isinstance(document, dict) or document.keys() - _SEPARABLE or "'$ref': '#" in _own_references(document):
            return model
        properties = {key: value for key, value in document.get("properties", {}).items() if key in keys}
        required = [key for key in document.get("required", ()) if key in properties]
        return load_schema(document | {"properties": properties, "required": required}) if properties else model
    fields: dict[str, Any] = {
        name: (field.annotation, copy(field))
        for name, field in model.model_fields.items()
        if (field.serialization_alias or name) in keys
    }
    if issubclass(model, RootModel) or not fields or any(field.exclude for field in model.model_fields.values()):
        return model
    return create_model(model.__name__, __config__=model.model_config, __doc__=model.__doc__, **fields)


def computed_keys(model: type[BaseModel]) -> set[str]:
    """The keys of the output that code works out, and no request asks for."""
    return {field.alias or name for name, field in model.model_computed_fields.items()}


def _own_references(document: dict[str, Any]) -> str:
    """The document's text without its references to definitions, which a smaller document still has."""
    return repr(document).replace("'#/$defs/", "").replace("'#/definitions/", "")
