"""Enum classes, from a class statement or from a call such as Enum("Size", "S M L")."""

import types
from collections.abc import Iterable
from enum import EnumType, auto
from typing import Any

from structgen.schema.limits import FIELD_PARTS, Refusal, Size
from structgen.schema.names import FROM_PYTHON
from structgen.schema.values import plain

MODULE = "structgen.schema"
_MIXINS = (str, int, float)
_MEMBER_PARTS = 6


def build_enum(
    name: str, bases: tuple[Any, ...], members: Iterable[tuple[str, Any]], doc: str | None, size: Size
) -> Any:
    for base in bases:
        if not (isinstance(base, EnumType) or base in _MIXINS):
            raise Refusal(f"an Enum can mix in only str, int or float. Use one of them, or {FROM_PYTHON}.")
    size.add(5 * FIELD_PARTS)

    def fill(namespace: dict[str, Any]) -> None:
        namespace["__module__"] = MODULE
        if doc is not None:
            namespace["__doc__"] = doc
        for count, (key, value) in enumerate(members):
            # Enum compares a value that has no hash with every earlier member, and auto() sorts them.
            size.add(_MEMBER_PARTS + (0 if isinstance(value, _MIXINS) else count // 50))
            if key.startswith("_") and key.endswith("_"):
                raise Refusal(f"{key} changes how the Enum works. Remove it, or {FROM_PYTHON}.")
            namespace[key] = plain(value)

    return types.new_class(name, bases, exec_body=fill)


def enum_from_call(base: Any, args: list[Any], keywords: dict[str, Any], size: Size) -> Any:
    if len(args) != 2 or keywords.keys() - {"type"}:
        raise Refusal('this Enum cannot be read. Write it like Enum("Size", ["S", "M"]), or as a class.')
    name, members = args
    if isinstance(members, str):
        members = members.replace(",", " ").split()
    pairs = members.items() if isinstance(members, dict) else members
    bases = (keywords["type"], base) if "type" in keywords else (base,)
    return build_enum(name, bases, [(pair, auto()) if isinstance(pair, str) else pair for pair in pairs], None, size)
