"""Pydantic model to regex. `models` walks the schema, the builders return `part.Part`s, and `printer` spells them."""

import json
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from pydantic import BaseModel, PydanticUndefinedAnnotation, PydanticUserError

from structgen.compiler.constraint import Constraint
from structgen.compiler.grammar import Grammar
from structgen.compiler.models import compile_document, compile_model
from structgen.compiler.narrowing import narrow
from structgen.compiler.part import Part, Refusal
from structgen.compiler.printer import spell
from structgen.compiler.strings import plain_text
from structgen.compiler.tree import NOTHING
from structgen.errors import SchemaError
from structgen.schema.answers import answer_path

__all__ = ["Constraint", "compile_pattern", "compile_schema", "narrowed"]


def compile_schema(model: type[BaseModel]) -> Constraint:
    """The regex for a model's JSON, and the rules that are left to validation."""
    if not (isinstance(model, type) and issubclass(model, BaseModel)) or model is BaseModel:
        raise SchemaError(
            f"A schema is a subclass of pydantic.BaseModel, not {model!r:.60}. For text, call load_schema first."
        )
    return _compile(model)[1]


def narrowed(model: type[BaseModel], choices: Mapping[tuple[str, ...], Sequence[Any]]) -> Constraint:
    """The model's constraint, with the fields at these paths of the output held to these values.

    Values that the model does not allow are left out. A field whose alias leads into an array keeps all its values.
    """
    texts = ((path, tuple(json.dumps(value, ensure_ascii=False) for value in choices[path])) for path in choices)
    return _narrowed(model, tuple(texts))


@lru_cache(maxsize=64)
def compile_pattern(regex: str) -> Grammar:
    """The grammar for plain text that a pattern matches in full. As in SGLang, \\d, \\w and \\s are ASCII."""
    try:
        return spell(plain_text(regex))
    except Refusal as error:
        raise SchemaError(f"regex: {error}") from None


@lru_cache(maxsize=64)
def _compile(model: type[BaseModel]) -> tuple[Part, Constraint]:
    try:
        if (document := getattr(model, "__structgen_json_schema__", None)) is not None:
            part = compile_document(document)
        else:
            model.model_rebuild()
            part = compile_model(model)
    except (PydanticUndefinedAnnotation, PydanticUserError) as error:
        raise SchemaError(f"Model {model.__name__} is not complete: {error.message}. Define it first.") from None
    except RecursionError:
        raise SchemaError(f"Model {model.__name__} is nested too deeply. Use less nesting.") from None
    return part, Constraint(part, model.__name__, model)


@lru_cache(maxsize=256)
def _narrowed(model: type[BaseModel], choices: tuple[tuple[tuple[str, ...], tuple[str, ...]], ...]) -> Constraint:
    part = _compile(model)[0]
    held = {answer_path(model, path): texts for path, texts in choices}
    node = narrow(part, held)
    if node is NOTHING:
        raise SchemaError(f"Model {model.__name__} allows none of the values that its fields were narrowed to.")
    return Constraint(Part(node, part.notes), model.__name__, model, tuple(held.items()))
