"""Checks on the values that schema text hands to Pydantic, and arithmetic that cannot run away."""

import ast
import operator
from collections.abc import Callable
from decimal import Decimal
from enum import Enum
from types import NoneType
from typing import Any, get_origin

from pydantic import AliasGenerator, ConfigDict

from structgen.schema.limits import CHARS_PER_PART, MAX_DIGITS, Refusal, Size
from structgen.schema.names import ALIAS_GENERATORS, FROM_PYTHON, Module

_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
}
_TOO_LONG = f"a number has more than {MAX_DIGITS} digits, which is the limit. Use a smaller one."
_LARGEST = 10**MAX_DIGITS
_CODE_SETTINGS = {"plugin_settings", "schema_generator", "json_encoders", "ignored_types"}


def is_one_of(value: Any, options: Any) -> bool:
    return any(value is option for option in options)


def bounded(value: Any) -> Any:
    if isinstance(value, complex):
        raise Refusal("JSON has no complex numbers. Use a real one.")
    if isinstance(value, int) and abs(value) >= _LARGEST:
        raise Refusal(_TOO_LONG)
    if isinstance(value, Decimal) and value.is_finite():
        _, digits, exponent = value.as_tuple()
        if max(len(digits), abs(int(exponent))) > MAX_DIGITS:
            raise Refusal(_TOO_LONG)
    return value


def calculate(op: ast.operator, left: Any, right: Any, size: Size) -> Any:
    if isinstance(op, ast.Mult) and isinstance(right, str | bytes | list | tuple):
        left, right = right, left
    if type(op) not in _OPERATORS or (isinstance(left, str | bytes) and isinstance(op, ast.Mod)):
        raise Refusal(f"this operator is not available in schema text. Write out the value, or {FROM_PYTHON}.")
    if isinstance(op, ast.Mult) and isinstance(right, int):
        if isinstance(left, str | bytes):
            size.add(len(left) * max(right, 0) // CHARS_PER_PART)
        elif isinstance(left, list | tuple):
            raise Refusal("a list cannot be multiplied in schema text. Write out its items.")
    if isinstance(left, int) and isinstance(right, int):
        bits = {ast.Pow: (abs(left).bit_length() - 1) * right, ast.LShift: right}.get(type(op), 0)
        if bits > _LARGEST.bit_length():
            raise Refusal(_TOO_LONG)
    return bounded(_OPERATORS[type(op)](plain(left), plain(right)))


def plain(value: Any) -> Any:
    """Data passes; a type or a function, which Pydantic might call, does not."""
    if isinstance(value, dict):
        plain(list(value.items()))
    elif isinstance(value, list | tuple | set | frozenset):
        for item in value:
            plain(item)
    elif callable(value) or get_origin(value) is not None or isinstance(value, Module):
        name = getattr(value, "__name__", None) or getattr(value, "name", value)
        raise Refusal(f"{name} is not a value. Write a constant here, or {FROM_PYTHON}.")
    return value


def check_literal(value: Any) -> Any:
    if not isinstance(value, str | int | float | bytes | NoneType | Enum) and get_origin(value) is None:
        raise Refusal(f"Literal cannot hold {str(value)[:60]}. List strings, numbers, booleans, None or Enum members.")
    return value


def check_option(name: str, value: Any, size: Size) -> None:
    """One keyword argument, or one setting of a model."""
    if name == "regex_engine" and value != "rust-regex":
        raise Refusal(f"Python's regex engine can hang on a pattern. Remove regex_engine, or {FROM_PYTHON}.")
    if name == "pattern" and isinstance(value, str):
        size.add_pattern(value)
    if name in ("ge", "gt", "le", "lt", "multiple_of") and isinstance(value, str):
        check_bound(value)
    if name == "default_factory" and callable(value):
        return
    if name.endswith(("alias", "alias_generator")) and value in ALIAS_GENERATORS:
        return
    if name == "alias_generator" and not isinstance(value, AliasGenerator | NoneType):
        raise Refusal(f"alias_generator can be to_camel, to_pascal or to_snake. For another, {FROM_PYTHON}.")
    plain(value)


def check_bound(text: str) -> None:
    """Pydantic reads a bound given as text, so "1e999999999" is a number too."""
    try:
        number = Decimal(text)
    except ArithmeticError:
        return
    bounded(number)


def check_config(config: Any, size: Size) -> dict[str, Any]:
    if not isinstance(config, dict):
        raise Refusal('model_config must hold settings. Write it like ConfigDict(extra="forbid").')
    for name, value in config.items():
        if name in _CODE_SETTINGS or not isinstance(name, str) or name.startswith("_"):
            raise Refusal(f"the setting {name} is not available in schema text. Remove it, or {FROM_PYTHON}.")
        check_option(name, value, size)
    return config


def check_class_keywords(keywords: dict[str, Any], size: Size) -> dict[str, Any]:
    for name in keywords.keys() - ConfigDict.__annotations__.keys():
        raise Refusal(f"{name} is not a setting of a Pydantic model. Remove it, or {FROM_PYTHON}.")
    return check_config(keywords, size)
