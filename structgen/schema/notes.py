"""What a schema's writer should be told: rules that are not enforced, and text that was passed over."""

import dataclasses
import difflib
import inspect
import typing
from collections.abc import Iterator, Sequence
from contextlib import suppress
from enum import Enum, EnumType
from itertools import islice
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

import annotated_types
from pydantic import BaseModel, ConfigDict, WithJsonSchema
from pydantic.fields import FieldInfo
from pydantic_core import PydanticUndefined
from typing_extensions import is_typeddict

from structgen.schema.keywords import is_harmless, lists_choices, meant_rule
from structgen.schema.quote import Quote

MAX_NOTES = 20
# Pydantic 1's names for settings that are rules.
OLD_SETTINGS = {
    "min_anystr_length": "str_min_length",
    "max_anystr_length": "str_max_length",
    "anystr_strip_whitespace": "str_strip_whitespace",
    "anystr_lower": "str_to_lower",
    "anystr_upper": "str_to_upper",
}
_HARMLESS_SETTINGS = """allow_population_by_field_name orm_mode allow_mutation validate_all smart_union keep_untouched
underscore_attrs_are_private copy_on_model_validation schema_extra table"""
_KNOWN_SETTINGS = [*ConfigDict.__annotations__, *_HARMLESS_SETTINGS.split()]
SETTINGS = {*ConfigDict.__annotations__, *OLD_SETTINGS}
RULE_MARKERS = (FieldInfo, annotated_types.BaseMetadata, annotated_types.GroupedMetadata, Quote)


class Note(NamedTuple):
    text: str
    unenforced: bool = False  # it names a rule that rows may break


def schema_notes(model: type[BaseModel]) -> list[str]:
    """Lines to show with a schema: the rules that are not enforced, then what was passed over."""
    return [note.text for note in sorted(_notes(model), key=lambda note: not note.unenforced)]


def unenforced_rules(model: type[BaseModel]) -> list[str]:
    """Those of `schema_notes` that name a rule which rows may break."""
    return [note.text for note in _notes(model) if note.unenforced]


def listed_choices(annotation: Any) -> list[Any] | None:
    """The values that a type, or a list of it, is held to. None if it takes others as well."""
    if isinstance(annotation, EnumType):
        return list(_enum_values(annotation).values())
    origin, args = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return [value.value if isinstance(value, Enum) else value for value in args if value is not None]
    inner = [listed_choices(arg) for arg in (args[:1] if origin is Annotated else args) if arg is not NoneType]
    return None if not inner or None in inner else [value for values in inner for value in values or ()]


def _notes(model: type[BaseModel]) -> list[Note]:
    notes = list(dict.fromkeys(islice(_type_notes(model, "", set()), 10 * MAX_NOTES)))
    if len(notes) > MAX_NOTES:
        notes.sort(key=lambda note: not note.unenforced)
        notes[MAX_NOTES:] = [Note("There are more notes than these.", notes[MAX_NOTES].unenforced)]
    return notes


def _type_notes(annotation: Any, where: str, seen: set[int]) -> Iterator[Note]:
    args = get_args(annotation)
    if get_origin(annotation) is Annotated:
        yield from _marker_notes(args[1:], args[0], where)
        args = args[:1]
    elif get_origin(annotation) is Literal:
        return
    elif not args and id(annotation) not in seen:
        seen.add(id(annotation))
        if isinstance(annotation, type):
            yield from _class_notes(annotation, seen)
        else:  # a type alias or a NewType
            args = (getattr(annotation, "__value__", None) or getattr(annotation, "__supertype__", None),)
    for arg in args:
        yield from _type_notes(arg, where, seen)


def _class_notes(cls: type, seen: set[int]) -> Iterator[Note]:
    yield from getattr(cls, "__structgen_notes__", ())
    lines = getattr(cls, "__structgen_lines__", {})
    for name, field in _fields(cls).items():
        where = f'Line {lines[name]}, field "{name}"' if name in lines else f'Field "{name}" of {cls.__name__}'
        yield from _marker_notes([field, *field.metadata], field.annotation, where)
        yield from _default_notes(field, where)
        yield from _type_notes(field.annotation, where, seen)
    if issubclass(cls, BaseModel):
        yield from _setting_notes(dict(cls.model_config), f"Class {cls.__name__}")
        # In Python, other code may well set a private attribute. In schema text nothing can.
        for name, private in cls.__private_attributes__.items():
            if lines and private.default is PydanticUndefined and private.default_factory is None:
                fix = f'For a column, write {name.lstrip("_")}: … = Field(alias="{name}").'
                yield Note(f"Class {cls.__name__}: {name} starts with an underscore, so it is no field. {fix}", True)
    elif isinstance(cls, EnumType):
        for name, value in _enum_values(cls).items():
            if isinstance(value, tuple):
                why = "is a tuple, so it is never chosen. Remove the comma after its value."
                yield Note(f"Class {cls.__name__}: {name} {why}", True)


def _enum_values(cls: Any) -> dict[str, Any]:
    return {name: member.value for name, member in cls.__members__.items()}


def _fields(cls: type) -> dict[str, FieldInfo]:
    if fields := getattr(cls, "__pydantic_fields__", None):
        return fields
    if not (is_typeddict(cls) or dataclasses.is_dataclass(cls)):
        return {}
    hints = dict(cls.__annotations__)
    # get_type_hints evaluates strings, so it is not for a class from schema text.
    if not hasattr(cls, "__structgen_lines__"):
        with suppress(NameError, TypeError):
            hints = typing.get_type_hints(cls, include_extras=True)
    defaults = {name: field.default for name, field in getattr(cls, "__dataclass_fields__", {}).items()}
    return {
        name: FieldInfo.from_annotated_attribute(hint, default)
        if isinstance(default := defaults.get(name), FieldInfo)
        else FieldInfo(annotation=hint)
        for name, hint in hints.items()
    }


def _marker_notes(markers: Any, annotation: Any, where: str) -> Iterator[Note]:
    for marker in markers:
        if isinstance(marker, FieldInfo):
            yield from _extra_notes(marker.json_schema_extra, annotation, where, marker.metadata)
        elif isinstance(marker, WithJsonSchema):
            shown = {key: value for key, value in (marker.json_schema or {}).items() if key != "type"}
            yield from _extra_notes(shown, annotation, where)
        elif isinstance(marker, str):
            yield Note(f'{where}: the model does not see {marker[:60]!r}. Write Field(description="…").')
        elif isinstance(marker, int | float | list | tuple | set | frozenset | dict | range) or (
            inspect.isroutine(marker)
        ):
            fix = "Write a rule like Field(ge=1), or choices as a Literal."
            yield Note(f"{where}: {marker!r:.60} in Annotated is not enforced. {fix}", True)


def _extra_notes(extra: Any, annotation: Any, where: str, rules: Sequence[Any] = ()) -> Iterator[Note]:
    """Pydantic copies json_schema_extra, and every keyword that Field() does not know, into the prompt alone."""
    if callable(extra):
        yield Note(f"{where}: whatever the json_schema_extra function adds is not enforced.", True)
    for key, value in extra.items() if isinstance(extra, dict) else ():
        key = str(key)
        # Every declared key is written, and no other.
        if is_harmless(key) or (key == "required" and value) or (key, value) == ("additionalProperties", False):
            continue
        if lists_choices(key):
            held = listed_choices(annotation)
            if held and isinstance(value, list | tuple) and all(choice in value for choice in held):
                continue
            fix = 'Write the type as Literal["a", "b"].'
        elif rule := meant_rule(key):
            if any(getattr(enforced, rule.pydantic, None) == value for enforced in rules):
                continue
            fix = f"Write Field({rule.pydantic}=…)."
        elif key in ("nullable", "optional", "required"):
            if (bool(value) or key == "required") == (NoneType in get_args(annotation)):
                continue
            fix = "A value may be empty only if its type ends in | None."
        else:
            fix = "If it is a rule, say it with the type or with one of Field()'s own keywords."
        yield Note(f"{where}: {key[:60]}={value!r:.60} is not enforced. {fix}", True)


def _default_notes(field: FieldInfo, where: str) -> Iterator[Note]:
    """A rule that stands after the equals sign is only a default value, and the model writes every value itself."""
    default = field.default
    if isinstance(default, tuple) and any(isinstance(item, FieldInfo) for item in default):
        yield Note(f"{where}: the comma after Field(…) turns off its rules. Remove the comma.", True)
    elif isinstance(default, (*RULE_MARKERS, EnumType)) or get_origin(default) is not None:
        fix = "Put it in the type, after the colon."
        yield Note(f"{where}: {default!r:.60} is only a default value here, so it is not enforced. {fix}", True)
    elif isinstance(default, list | tuple | set) and len(default) > 1 and field.annotation in (str, int, float):
        fix = "For choices, write the type as a Literal."
        yield Note(f"{where}: {default!r:.60} is only a default value, so it is not enforced. {fix}", True)
    elif default is None and _is_never_null(field.annotation):
        yield Note(f"{where}: None is its default, but the model must write a value. To allow null, add | None.")


def _is_never_null(annotation: Any) -> bool:
    if get_origin(annotation) is Literal:
        return None not in get_args(annotation)
    kind = get_origin(annotation) or annotation
    return isinstance(kind, type) and kind not in (Any, object, NoneType, UnionType, Union)


def _setting_notes(settings: dict[str, Any], where: str) -> Iterator[Note]:
    for name, value in settings.items():
        if name in ("json_schema_extra", "schema_extra"):
            yield from _extra_notes(value, None, where)
        elif name not in _KNOWN_SETTINGS:
            close = difflib.get_close_matches(OLD_SETTINGS.get(name, name)[:80], _KNOWN_SETTINGS, n=1, cutoff=0.75)
            fix = f"Did you mean {close[0]}?" if close else "If it is a field, move it out of the settings."
            yield Note(f"{where}: Pydantic has no setting {name[:60]}, so it is not enforced. {fix}", True)
