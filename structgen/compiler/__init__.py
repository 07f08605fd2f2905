"""Pydantic model to regex. `models` walks the schema, the builders return `part.Part`s, and `printer` spells them."""

from functools import lru_cache
from weakref import WeakKeyDictionary

from pydantic import BaseModel, PydanticUndefinedAnnotation, PydanticUserError

from structgen.compiler.constraint import Constraint
from structgen.compiler.grammar import Grammar
from structgen.compiler.models import compile_document, compile_model
from structgen.compiler.part import Refusal
from structgen.compiler.printer import spell
from structgen.compiler.strings import plain_text
from structgen.errors import SchemaError

__all__ = ["Constraint", "compile_pattern", "compile_schema"]

_compiled: WeakKeyDictionary[type, Constraint] = WeakKeyDictionary()


def compile_schema(model: type[BaseModel]) -> Constraint:
    """The regex for a model's JSON, and the rules that are left to validation."""
    if not (isinstance(model, type) and issubclass(model, BaseModel)) or model is BaseModel:
        raise SchemaError(
            f"A schema is a subclass of pydantic.BaseModel, not {model!r:.60}. For text, call load_schema first."
        )
    if model not in _compiled:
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
        _compiled[model] = Constraint(part, model.__name__)
    return _compiled[model]


@lru_cache(maxsize=64)
def compile_pattern(regex: str) -> Grammar:
    """The grammar for plain text that a pattern matches in full. As in SGLang, \\d, \\w and \\s are ASCII."""
    try:
        return spell(plain_text(regex))
    except Refusal as error:
        raise SchemaError(f"regex: {error}") from None
