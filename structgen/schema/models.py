"""Pydantic models and TypedDicts, from class bodies that are already evaluated."""

import inspect
import types
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel, RootModel

from structgen.schema.enums import MODULE
from structgen.schema.errors import place, reason


@dataclass
class Body:
    """What a class statement declares."""

    name: str
    line: int
    bases: tuple[Any, ...]
    keywords: dict[str, Any]
    doc: str | None
    annotations: dict[str, Any] = field(default_factory=dict)
    attributes: dict[str, Any] = field(default_factory=dict)
    lines: dict[str, int] = field(default_factory=dict)
    field_docs: dict[str, str] = field(default_factory=dict)

    def namespace(self) -> dict[str, Any]:
        about = {"__module__": MODULE, "__qualname__": self.name, "__doc__": self.doc}
        return {**about, "__annotations__": dict(self.annotations), **self.attributes}


def build_model(body: Body) -> type[BaseModel]:
    try:
        model = _create(body, body.namespace())
    except RecursionError:
        raise
    except Exception as error:
        raise _blame(body, error, {}) from None
    inherited = [vars(base).get("__structgen_lines__", {}) for base in reversed(model.__mro__)]
    lines = {name: line for known in [*inherited, body.lines] for name, line in known.items()}
    model.__structgen_lines__ = {name: lines.get(name, body.line) for name in model.model_fields}  # type: ignore[attr-defined]
    return model


def finish_model(model: type[BaseModel], body: Body, postponed: dict[str, Any]) -> None:
    """Resolve the model's forward references, now that the whole text is read."""
    try:
        model.model_rebuild(_types_namespace=postponed)
        # Pydantic looks for these in the class's source file, and there is none.
        if model.model_config.get("use_attribute_docstrings"):
            for name, info in model.model_fields.items():
                if info.description is None and name in body.field_docs:
                    info.description = inspect.cleandoc(body.field_docs[name])
            model.model_rebuild(force=True, _types_namespace=postponed)
    except RecursionError:
        raise
    except Exception as error:
        raise _blame(body, error, postponed) from None


def build_typed_dict(body: Body) -> type:
    built = types.new_class(body.name, body.bases, body.keywords, lambda namespace: namespace.update(body.namespace()))
    built.__structgen_lines__ = body.lines  # type: ignore[attr-defined]
    return built


def _create(body: Body, namespace: dict[str, Any]) -> type[BaseModel]:
    # Without the flag, Pydantic would keep this frame's variables for resolving names.
    metaclass: Any = type(body.bases[0] if issubclass(body.bases[0], RootModel) else BaseModel)
    return metaclass(body.name, body.bases, namespace, __pydantic_reset_parent_namespace__=False, **body.keywords)


def _blame(body: Body, error: Exception, postponed: dict[str, Any]) -> Exception:
    """Pydantic rarely says which field it cannot build, so halve the fields until one is left."""

    def fails(fields: list[str], known: dict[str, Any]) -> bool:
        left_out = body.annotations.keys() - set(fields)
        namespace = {name: value for name, value in body.namespace().items() if name not in left_out}
        namespace["__annotations__"] = {name: body.annotations[name] for name in fields}
        try:
            _create(body, namespace).model_rebuild(raise_errors=False, _types_namespace=known)
        except Exception as again:
            return type(again) is type(error)
        return False

    # First with Any for each forward reference, or a field that only points back to this model would be blamed.
    for known in (dict.fromkeys(postponed, Any), postponed):
        suspects = [] if fails([], known) else list(body.annotations)
        while len(suspects) > 1:
            half = len(suspects) // 2
            suspects = suspects[:half] if fails(suspects[:half], known) else suspects[half:]
        if suspects and fails(suspects, known):
            return place(body.lines[suspects[0]], f'field "{suspects[0]}"', reason(error))
    return place(body.line, f"class {body.name}", reason(error))
