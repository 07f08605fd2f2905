"""The drafts of JSON Schema as jsonschema's validator classes, changed so that no schema can make them hang."""

import re
import sys
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cache, cached_property
from typing import Any

import jsonschema
from jsonschema import ValidationError
from jsonschema_specifications import REGISTRY
from referencing import Registry, Specification
from referencing.jsonschema import specification_with

VALIDATION_SECONDS = 1.0  # of processor time, for one value
_STOCK = {
    3: jsonschema.Draft3Validator,
    4: jsonschema.Draft4Validator,
    6: jsonschema.Draft6Validator,
    7: jsonschema.Draft7Validator,
    2019: jsonschema.Draft201909Validator,
    2020: jsonschema.Draft202012Validator,
}


@dataclass
class Validation:
    """The state of checking one value."""

    matchers: dict[str, Callable[[str], bool]]
    value: Any
    deadline: float = field(default_factory=lambda: time.thread_time() + VALIDATION_SECONDS)
    _literals: dict[str, str] = field(default_factory=dict)

    def tick(self) -> None:
        if time.thread_time() > self.deadline:
            raise TimeoutError

    def matches(self, pattern: str, text: str) -> bool:
        self.tick()
        return self.matchers[pattern](text)

    def as_literals(self, pattern: str) -> str:
        """A regex that lists the keys, anywhere in the value, that match the pattern."""
        if pattern not in self._literals:
            keys = [re.escape(key) for key in self._keys if self.matches(pattern, key)]
            self._literals[pattern] = rf"\A(?:{'|'.join(keys) if keys else '(?!)'})\Z"
        return self._literals[pattern]

    @cached_property
    def _keys(self) -> list[str]:
        keys: set[str] = set()
        pending = [self.value]
        while pending:
            item = pending.pop()
            if isinstance(item, dict):
                keys.update(item)
                pending += item.values()
            elif isinstance(item, list):
                pending += item
        return sorted(keys)


validation: ContextVar[Validation] = ContextVar("validation")


class KeyPatterns(dict[str, Any]):
    """The value of `patternProperties`. Three of jsonschema's keywords loop over it and pass each key to `re`.

    During a validation, they get harmless regexes that match the same keys of the value at hand.
    """

    def __iter__(self) -> Iterator[str]:
        current = validation.get(None)
        return map(current.as_literals, super().__iter__()) if current else super().__iter__()

    def items(self) -> Any:
        return zip(self, self.values(), strict=True)


@dataclass(frozen=True)
class Draft:
    number: int
    validator: Any
    specification: Specification[Any]
    meta: Any  # validates schemas


def drafts_for(schema: Any) -> Iterator[Draft]:
    """The declared draft. Without one, the newest and then those that spell some keywords differently."""
    declared = schema.get("$schema") if isinstance(schema, dict) else None
    match = re.search(r"draft[-/]0?([3467]|2019|2020)\b", declared) if isinstance(declared, str) else None
    return map(_draft, [int(match[1])] if match else [2020, 2019, 7, 4])


def identity(value: Any) -> Any:
    """A hashable form under JSON's equality: 1 is 1.0, but not true."""
    if isinstance(value, dict):
        return frozenset((key, identity(item)) for key, item in value.items())
    if isinstance(value, list):
        return ("array", *map(identity, value))
    return ("boolean", value) if isinstance(value, bool) else value


def exact(number: float) -> Fraction:
    """The number as it was written: 0.1 is a tenth."""
    return Fraction(str(number))


@cache
def _draft(number: int) -> Draft:
    stock: Any = _STOCK[number]
    keywords = {
        "pattern": _pattern,
        "enum": _enum,
        "uniqueItems": _unique_items,
        "dependencies": stock.VALIDATORS.get("dependencies") or _STOCK[7].VALIDATORS["dependencies"],
        "divisibleBy" if number == 3 else "multipleOf": _multiple_of,
    }
    if number >= 6:
        keywords |= {name: _skipping_constants(stock.VALIDATORS[name]) for name in ("anyOf", "oneOf")}
    keywords = {name: _guarded(check) for name, check in (stock.VALIDATORS | keywords).items()}
    specification = specification_with(stock.META_SCHEMA["$schema"])

    # On seeing "$schema", jsonschema goes back to its own class, whose uniqueItems takes quadratic time.
    def bare(schema: Any) -> dict[str, Any]:
        return {key: value for key, value in schema.items() if key != "$schema"}

    registry: Registry[Any] = Registry().with_resources(
        (uri, specification.create_resource(bare(REGISTRY.contents(uri))))
        for uri in REGISTRY
        if REGISTRY.contents(uri)["$schema"] == stock.META_SCHEMA["$schema"]
    )
    extend: Any = jsonschema.validators.extend
    meta = extend(stock, {"uniqueItems": _unique_items})(bare(stock.META_SCHEMA), registry=registry.crawl())
    return Draft(number, extend(stock, keywords), specification, meta)


def _guarded(check: Callable[..., Any]) -> Callable[..., Any]:
    def guarded(*args: Any) -> Any:
        validation.get().tick()
        try:
            sys._getframe(sys.getrecursionlimit() - 150)
        except ValueError:
            return check(*args)
        # Raised early, because inside the library's Rust maps it would become a panic.
        raise RecursionError

    return guarded


def _skipping_constants(check: Callable[..., Any]) -> Callable[..., Any]:
    """Labels with descriptions are written as a long union of constants, nearly all of which plainly differ."""

    def skipping(validator: Any, options: list[Any], value: Any, schema: Any) -> Any:
        kept = [one for one in options if isinstance(one, bool) or "$ref" in one or one.get("const", value) == value]
        return check(validator, kept or options, value, schema)

    return skipping


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[ValidationError]:
    if isinstance(value, str) and not validation.get().matches(pattern, value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _enum(validator: Any, options: list[Any], value: Any, schema: Any) -> Iterator[ValidationError]:
    # jsonschema compares in Python, which is too slow to try each of a few thousand labels against all the others.
    simple = not isinstance(value, list | dict) and value not in (0, 1)
    if not (value in options if simple else identity(value) in map(identity, options)):
        yield ValidationError(f"{value!r} is not one of {options[:20]!r}{' and so on' if len(options) > 20 else ''}")


def _unique_items(validator: Any, unique: bool, value: Any, schema: Any) -> Iterator[ValidationError]:
    if unique and isinstance(value, list) and len(set(map(identity, value))) < len(value):
        yield ValidationError(f"{value!r} has repeated items")


def _multiple_of(validator: Any, step: float, value: Any, schema: Any) -> Iterator[ValidationError]:
    # jsonschema divides floats, and so finds that 19.99 is no multiple of 0.01.
    if validator.is_type(value, "number") and exact(value) % exact(step):
        yield ValidationError(f"{value!r} is not a multiple of {step}")
