"""A model class in which a field with listed values takes any text."""

import json
from copy import copy, deepcopy
from functools import reduce
from operator import or_
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel, RootModel, create_model

from structgen.records import OutputField
from structgen.schema import load_schema
from structgen.schema.fields import alternatives


def as_plain_text(model: type[BaseModel], field: OutputField) -> type[BaseModel] | None:
    """None where the field lies in something other than a model class, such as a dataclass."""
    if (document := getattr(model, "__structgen_json_schema__", None)) is not None:
        return load_schema(_in_document(deepcopy(document), field.path))
    try:
        plain: type[BaseModel] = _in_type(model, field.path)
    except LookupError:
        return None
    return plain


def _in_type(annotation: Any, path: tuple[str, ...]) -> Any:
    if annotation is NoneType:
        return annotation
    if get_origin(annotation) in (Union, UnionType):
        return reduce(or_, (_in_type(option, path) for option in get_args(annotation)))
    if get_origin(annotation) is Annotated:
        return _in_type(get_args(annotation)[0], path)
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        is_root = issubclass(annotation, RootModel)
        for name, field in annotation.model_fields.items():
            if is_root or (field.serialization_alias or name) == path[0]:
                changed: dict[str, Any] = {name: (_in_type(field.annotation, path[1 - is_root :]), copy(field))}
                title = annotation.__name__.partition("[")[0]  # RootModel[Literal[…]] has the whole list in its name.
                return create_model(title, __base__=annotation, __doc__=annotation.__doc__, **changed)
    if path:
        raise LookupError
    return str | None if None in get_args(annotation) else str


def _in_document(document: dict[str, Any], path: tuple[str, ...]) -> dict[str, Any]:
    schema = document
    for key in path:
        schema = next(one for one in alternatives(schema, document) if "properties" in one)["properties"][key]
    options = list(alternatives(schema, document))
    nullable = any(one.get("type") == "null" or None in one.get("enum", [one.get("const", "")]) for one in options)
    for keyword in ("enum", "const", "$ref", "anyOf", "oneOf", "allOf"):
        schema.pop(keyword, None)
    schema["type"] = ["string", "null"] if nullable else "string"
    # A definition that nothing uses would still be shown to the model.
    text = json.dumps(document, ensure_ascii=False)
    for group in document.keys() & {"$defs", "definitions"}:
        for name, one in list(document[group].items()):
            if any(one is option for option in options) and f'"#/{group}/{name}"' not in text:
                del document[group][name]
    return document
