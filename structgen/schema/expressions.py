"""The value of an expression: constants, types, and calls of the few functions in `names`.

Pydantic and typing eval() any string that they find in the place of a type. So every type passes `as_type`, which
reads such a string itself, and the only forward references that leave here hold names that we made up.
"""

import ast
import datetime
import itertools
import typing
from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum, EnumType
from typing import Annotated, Any, ForwardRef, Literal, NewType, Union, get_origin

import pydantic
from pydantic import BaseModel, RootModel
from typing_extensions import TypeAliasType

from structgen.schema import names, spellings, values
from structgen.schema.enums import enum_from_call
from structgen.schema.errors import FollowsFromError
from structgen.schema.limits import (
    CHARS_PER_PART,
    FIELD_PARTS,
    MAX_DEPTH,
    MAX_PARTS,
    TOO_DEEP,
    OverLimit,
    Refusal,
    Size,
)
from structgen.schema.names import FROM_PYTHON, Module, Unavailable
from structgen.schema.syntax import last_name
from structgen.schema.values import is_one_of, plain

_CONTAINERS = (
    *(list, tuple, set, frozenset, dict, RootModel, Union),
    *(value for value in names.MODULES["collections"].values() if isinstance(value, type)),
    *names.MODULES["collections.abc"].values(),
    *(value for value in names.MODULES["typing"].values() if type(value).__module__ == "typing"),
)
_COLLECTION_CALLS = (pydantic.conlist, pydantic.conset, pydantic.confrozenset)
# Unique in the process, because Pydantic caches RootModel[...] by the name of a reference.
_serial = itertools.count()


@dataclass
class Binding:
    value: Any
    size: Size = field(default_factory=Size)


Scope = ChainMap[str, Binding]
FAULTY = Binding(None)  # stands for a definition that has an error


@dataclass
class Postponed:
    """A type that names something defined further down."""

    name: str
    node: ast.expr
    scope: Scope
    label: str | None
    size: Size = field(default_factory=Size)


@dataclass
class Shared:
    """What all expressions of one text have in common."""

    postponed: list[Postponed] = field(default_factory=list)
    class_members: dict[type, dict[str, Binding]] = field(default_factory=dict)
    classes: set[str] = field(default_factory=set)  # the text's top-level classes, also those further down
    defined: set[str] = field(default_factory=set)  # every name that the text defines, at any depth
    at_end: bool = False
    validates_defaults: bool = False
    patterns: int = 0

    def spend_on_patterns(self, size: Size) -> None:
        """Pydantic builds a matcher for each use of a pattern."""
        self.patterns += size.patterns
        if self.patterns > MAX_PARTS:
            raise OverLimit(
                "the schema's patterns are too large in all. Lower their repeat counts, or use length limits."
            )


class _NotYet(Exception):
    """A name that may still be defined further down."""


class Evaluator:
    """Evaluates the expressions of one definition, and charges them to its size."""

    def __init__(self, shared: Shared, scope: Scope, size: Size, label: str | None = None) -> None:
        self.shared, self.scope, self.size, self.label = shared, scope, size, label
        self.level = 0
        self.can_wait = False
        self.line = 1

    def annotation(self, node: ast.expr) -> Any:
        could_wait, self.can_wait = self.can_wait, not self.shared.at_end
        try:
            return self.as_type(self.value(node))
        except _NotYet:
            later = Postponed(f"_structgen_type_{next(_serial)}", node, self.scope, self.label)
            self.shared.postponed.append(later)
            self.size.use(later.size, self.level)
            return ForwardRef(later.name)
        finally:
            self.can_wait = could_wait

    def as_type(self, value: Any) -> Any:
        if isinstance(value, str) and not isinstance(value, Enum):
            with self._deeper():
                return self.annotation(self._parse(value))
        if value is None or isinstance(value, type | ForwardRef | NewType | TypeAliasType):
            return value
        if get_origin(value) is not None or is_one_of(value, _CONTAINERS):
            return value
        shown = getattr(value, "__name__", None) or (value.name if isinstance(value, Module) else repr(value)[:60])
        raise Refusal(f'{shown} is not a type. Write one such as str, list[int] or Literal["a", "b"].')

    def value(self, node: ast.expr) -> Any:
        self.size.add(1)
        self.line = node.lineno
        try:
            with self._deeper():
                return self._value(node)
        except Refusal as refusal:
            refusal.line = refusal.line or node.lineno
            raise

    def keywords(self, nodes: list[ast.keyword]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for node in nodes:
            value = self.value(node.value)
            for name, item in ({node.arg: value} if node.arg else self._mapping(value)).items():
                if name in found:
                    raise Refusal(f"{name} is given twice. Remove one.")
                found[name] = item
        self.note_settings(found)
        return found

    def note_settings(self, settings: dict[str, Any]) -> None:
        self.shared.validates_defaults |= bool(settings.get("validate_default"))

    def _value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=str() | bytes() as text):
                self.size.add(len(text) // CHARS_PER_PART)
                return text
            case ast.Constant():
                return values.bounded(node.value)
            case ast.Name():
                return self._name(node.id)
            case ast.Attribute():
                return self._attribute(node)
            case ast.Tuple():
                return tuple(self._items(node.elts))
            case ast.List():
                return self._items(node.elts)
            case ast.Set():
                return set(self._items(node.elts))
            case ast.Dict():
                found = {}
                for key, item in zip(node.keys, node.values, strict=True):
                    found.update({self.value(key): self.value(item)} if key else self._mapping(self.value(item)))
                return found
            case ast.UnaryOp(op=ast.USub()):
                return -plain(self.value(node.operand))
            case ast.UnaryOp(op=ast.UAdd()):
                return +plain(self.value(node.operand))
            case ast.BinOp(op=ast.BitOr()):
                return self._union(node)
            case ast.BinOp():
                return values.calculate(node.op, self.value(node.left), self.value(node.right), self.size)
            case ast.JoinedStr():
                return "".join(self.value(part) for part in node.values)
            case ast.FormattedValue(format_spec=None):
                text = {ord("r"): repr, ord("a"): ascii, ord("s"): str}.get(node.conversion, format)(
                    plain(self.value(node.value))
                )
                self.size.add(len(text) // CHARS_PER_PART)
                return text
            case ast.Subscript():
                return self._subscript(node)
            case ast.Call():
                return self._call(node)
            case ast.ListComp(item, [loop]) | ast.GeneratorExp(item, [loop]) if _lists_members(item, loop):
                if isinstance(members := self.value(loop.iter), EnumType):
                    return [getattr(member, last_name(item) or "") for member in list[Enum](members)]
            case ast.Lambda():
                raise Refusal(f"a lambda is code, and schema text is never run. Give a plain value, or {FROM_PYTHON}.")
        raise Refusal(f"this expression is code, and schema text is never run. Write out its value, or {FROM_PYTHON}.")

    def _name(self, name: str) -> Any:
        if name in self.scope:
            return self._use(self.scope[name])
        if name in names.WITHOUT_IMPORT and not (self.can_wait and name in self.shared.classes):
            return self._use(Binding(names.WITHOUT_IMPORT[name]))
        if self.can_wait and name in self.shared.defined:
            raise _NotYet
        raise names.unknown(name, [*self.scope, *self.shared.classes])

    def _use(self, binding: Binding) -> Any:
        if binding is FAULTY:
            raise FollowsFromError
        if isinstance(binding.value, Unavailable):
            raise names.unavailable(binding.value)
        if binding.size.total:
            self.size.use(binding.size, self.level)
        return binding.value

    def _attribute(self, node: ast.Attribute) -> Any:
        owner, name = self.value(node.value), node.attr
        if isinstance(owner, Module):
            return self._use(Binding(names.member(owner.name, name)))
        if isinstance(owner, EnumType) and name in owner.__members__:
            return owner.__members__[name]
        if isinstance(owner, Enum) and name in ("name", "value"):
            return getattr(owner, name)
        if isinstance(owner, type):
            if name in self.shared.class_members.get(owner, {}):
                return self._use(self.shared.class_members[owner][name])
            if name in names.ATTRIBUTES.get(owner, {}):
                return names.ATTRIBUTES[owner][name]
        # With no import, `datetime` may mean the module as well as the class.
        if owner is datetime.datetime and name in names.MODULES["datetime"]:
            return names.member("datetime", name)
        raise Refusal(f"{_show(node)} is not available in schema text. Write out its value, or {FROM_PYTHON}.")

    def _items(self, nodes: list[ast.expr]) -> list[Any]:
        items: list[Any] = []
        for node in nodes:
            if not isinstance(node, ast.Starred):
                items.append(self.value(node))
            elif isinstance(group := self.value(node.value), list | tuple | set | frozenset | dict | EnumType):
                items.extend(group)
            else:
                raise Refusal("* unpacks only a list or a tuple. Write out the items.")
        return items

    def _mapping(self, value: Any) -> dict[Any, Any]:
        if not isinstance(value, dict):
            raise Refusal("** unpacks only a dict. Write out the items.")
        return value

    def _union(self, node: ast.expr) -> Any:
        # The parser nests a long union deeply. A loop keeps that from counting against the limit on nesting.
        nodes = []
        while isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitOr):
            nodes.append(node.right)
            node = node.left
        members = [self.value(member) for member in [node, *reversed(nodes)]]
        if all(isinstance(member, int | Enum) for member in members):
            bits = members[0]
            for member in members[1:]:
                bits |= member
            return bits
        self.size.add(len(members))
        return Union[tuple(map(self.as_type, members))]  # noqa: UP007

    def _subscript(self, node: ast.Subscript) -> Any:
        base: Any = self.value(node.value)
        inner = self._items(node.slice.elts) if isinstance(node.slice, ast.Tuple) else self.value(node.slice)
        several = isinstance(node.slice, ast.Tuple) or isinstance(inner, tuple)
        args = tuple(inner) if several else (inner,)
        if base is Literal:
            return base[tuple(map(values.check_literal, args))]
        if base is Annotated and len(args) > 1:
            markers = [marker if is_one_of(marker, [pydantic.Strict]) else plain(marker) for marker in args[1:]]
            return spellings.annotated(self.as_type(args[0]), markers)
        if base is Annotated:
            raise Refusal("Annotated needs a type and a rule. Write it like Annotated[int, Field(ge=0)].")
        if not is_one_of(base, _CONTAINERS):
            raise Refusal(f"{_show(node.value)} takes nothing in square brackets. Remove them, or {FROM_PYTHON}.")
        open_ended = is_one_of(base, (tuple, typing.Tuple)) and len(args) == 2 and args[1] is ...  # noqa: UP006
        types = (self.as_type(args[0]), ...) if open_ended else tuple(map(self.as_type, args))
        self.size.add(FIELD_PARTS * 5 if base is RootModel else 2 * len(types))
        if base is RootModel:
            self.shared.spend_on_patterns(self.size)
        return base[types if len(types) != 1 else types[0]]

    def _call(self, node: ast.Call) -> Any:
        if isinstance(node.func, ast.Attribute) and node.func.attr in ("strip", "join") and not node.keywords:
            return self._string_method(node.func, node.args)
        function = self.value(node.func)
        if is_one_of(function, (NewType, TypeAliasType)) and len(node.args) == 2 and not node.keywords:
            return function(str(plain(self.value(node.args[0]))), self.annotation(node.args[1]))
        own_class = isinstance(function, type) and function in self.shared.class_members
        is_enum = isinstance(function, EnumType)
        if not (is_one_of(function, names.CALLS) or is_enum or (own_class and issubclass(function, BaseModel))):
            raise Refusal(
                f"{_show(node.func)}() is a call, and schema text is never run. Write out its value, or {FROM_PYTHON}."
            )
        args, keywords = self._items(node.args), self.keywords(node.keywords)
        self.size.add(FIELD_PARTS // 4)
        if is_enum and not function.__members__:
            return enum_from_call(function, plain(args), keywords, self.size)
        types = []
        if is_one_of(function, _COLLECTION_CALLS) and (args or "item_type" in keywords):
            types.append(self.as_type(args.pop(0) if args else keywords.pop("item_type")))
        if is_one_of(function, (list, tuple, set, frozenset)) and args and isinstance(args[0], str | bytes):
            self.size.add(len(args[0]))
        if function is pydantic.StringConstraints and args:
            raise Refusal("StringConstraints needs keywords. Write it like StringConstraints(max_length=20).")
        if is_one_of(function, names.MODULES["annotated_types"].values()) and args and isinstance(args[0], str):
            values.check_bound(args[0])
        keywords = spellings.call_keywords(function, args, keywords)
        for name, value in keywords.items():
            values.check_option(name, value, self.size)
        return values.bounded(function(*types, *plain(args), **keywords))

    def _string_method(self, method: ast.Attribute, nodes: list[ast.expr]) -> str:
        text, args = self.value(method.value), plain(self._items(nodes))
        if not isinstance(text, str):
            raise Refusal(f"{_show(method)} is not available in schema text. Write out its value, or {FROM_PYTHON}.")
        if method.attr == "strip":
            return text.strip(*args)
        self.size.add(sum(len(text) * len(items) for items in args) // CHARS_PER_PART)
        return text.join(*args)

    def _parse(self, text: str) -> ast.expr:
        self.size.add(len(text) // 4)
        try:
            node = ast.parse(f"({text}\n)", mode="eval").body
        except (SyntaxError, ValueError) as error:
            if "too many" in str(error):
                raise OverLimit(TOO_DEEP) from None
            raise Refusal(f'"{text[:60]}" is not a type. For a fixed text, write Literal["…"].') from None
        for part in ast.walk(node):
            part.lineno = self.line  # type: ignore[attr-defined]
        return node

    @contextmanager
    def _deeper(self) -> Iterator[None]:
        if self.level >= MAX_DEPTH:
            raise OverLimit(TOO_DEEP)
        self.level += 1
        self.size.depth = max(self.size.depth, self.level - 1)
        try:
            yield
        finally:
            self.level -= 1


def _lists_members(item: ast.expr, loop: ast.comprehension) -> bool:
    """Whether it is `member.value for member in …`, the one loop that is read, and only over an Enum."""
    variable = ast.unparse(loop.target)
    return not loop.ifs and ast.unparse(item) in (f"{variable}.value", f"{variable}.name")


def _show(node: ast.expr) -> str:
    return ast.unparse(node)[:60]
