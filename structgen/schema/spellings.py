"""Spellings from Pydantic 1 and LangChain that have one clear meaning, as Pydantic 2 has them."""

import copy
import inspect
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import pydantic
from pydantic.fields import FieldInfo

from structgen.schema.keywords import is_harmless, lists_choices, meant_rule
from structgen.schema.limits import Refusal
from structgen.schema.notes import OLD_SETTINGS
from structgen.schema.values import is_one_of

_FIELD_KEYWORDS = {*inspect.signature(pydantic.Field).parameters, "min_items", "max_items"}
_OLD_LENGTHS = {"min_items": "min_length", "max_items": "max_length"}


def call_keywords(function: Any, args: list[Any], keywords: dict[str, Any]) -> dict[str, Any]:
    keywords = dict(keywords)
    if is_one_of(function, (pydantic.conlist, pydantic.conset, pydantic.confrozenset)):
        keywords = {_OLD_LENGTHS.get(name, name): value for name, value in keywords.items()}
    if is_one_of(function, (pydantic.Field, pydantic.constr)) and "regex" in keywords and "pattern" not in keywords:
        if not isinstance(pattern := keywords.pop("regex"), str):
            raise Refusal("regex needs a string. Write the pattern in quotes.")
        # Pydantic 1 matched from the start of the text, and Pydantic 2 matches anywhere.
        keywords["pattern"] = pattern if pattern.startswith("^") and "|" not in pattern else f"^(?:{pattern})"
    if function is pydantic.Field:
        if keywords.get("const") is True and (args or "default" in keywords):
            keywords["enum"] = [args[0] if args else keywords["default"]]
            del keywords["const"]
        _refuse_misspelt(keywords)
        # Pydantic keeps unknown keywords in json_schema_extra, but forgets them if that is given as well.
        if isinstance(extra := keywords.get("json_schema_extra"), dict):
            unknown = [name for name in keywords if name not in _FIELD_KEYWORDS and not is_harmless(name)]
            keywords["json_schema_extra"] = extra | {name: keywords.pop(name) for name in unknown}
    return keywords


def settings(config: dict[str, Any]) -> dict[str, Any]:
    return {OLD_SETTINGS.get(name, name): value for name, value in config.items()}


def annotated(annotation: Any, markers: list[Any]) -> Any:
    """`Annotated[int, "a description"]`, also with LangChain's default value before the description."""
    if len(markers) == 2 and isinstance(markers[1], str) and (markers[0] in (..., None, []) or _is_number(markers[0])):
        markers = markers[1:]
    texts = [marker for marker in markers if isinstance(marker, str)]
    kept = [pydantic.Field(description=" ".join(texts))] if texts else []
    for marker in markers:
        if not isinstance(marker, str):
            annotation, marker = with_choices(annotation, marker)
            kept.append(marker)
    return Annotated[(annotation, *kept)]


def with_choices(annotation: Any, field: Any) -> tuple[Any, Any]:
    """`str` and `Field(enum=["a", "b"])` as `Literal["a", "b"]` and a Field without that keyword."""
    extra = field.json_schema_extra if isinstance(field, FieldInfo) else None
    for key, values in extra.items() if isinstance(extra, dict) else ():
        if lists_choices(str(key)) and isinstance(values, list | tuple | set):
            choices = sorted(values, key=repr) if isinstance(values, set) else values
            held = _held_to(annotation, [choice for choice in choices if choice is not None])
            if held != annotation:
                field = copy.copy(field)
                field.json_schema_extra = {name: value for name, value in extra.items() if name != key} or None  # type: ignore[union-attr]
                field._attributes_set = field._attributes_set | {"json_schema_extra": field.json_schema_extra}
                return held, field
    return annotation, field


def _held_to(annotation: Any, choices: list[Any]) -> Any:
    """The type with the choices in place of a plain type that they all have. Otherwise the type as it is."""
    origin, args = get_origin(annotation), get_args(annotation)
    if is_one_of(annotation, (str, int, float)):
        fits = all(type(choice) is annotation or (annotation is float and _is_number(choice)) for choice in choices)
        return Literal[tuple(choices)] if choices and fits else annotation
    if origin in (Union, UnionType) and len(args) == 2 and NoneType in args:
        return Union[tuple(_held_to(arg, choices) for arg in args)]  # noqa: UP007
    if origin in (list, set, Annotated) and args and (held := _held_to(args[0], choices)) != args[0]:
        return origin[(held, *args[1:])]
    return annotation


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float)


def _refuse_misspelt(keywords: dict[str, Any]) -> None:
    """Field() takes any keyword, so a misspelt rule would be dropped without a word."""
    meant = {
        name[:60]: rule.pydantic
        for name in list(keywords)[:50]
        if name not in _FIELD_KEYWORDS and (rule := meant_rule(name)) and rule.pydantic
        if keywords.get(rule.pydantic) != keywords[name]
    }
    if meant:
        raise Refusal(f"Field() has no {' or '.join(meant)}. Did you mean {' and '.join(meant.values())}?")
