"""Pydantic builds some types and rules from validator functions. This tells its functions from a user's."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from structgen.compiler.formats import email_string, ip_string
from structgen.compiler.part import Part
from structgen.compiler.strings import string

Schema = Mapping[str, Any]

_IP_KINDS: tuple[Any, ...] = ("address", "interface", "network")
_NUMERIC = {"int", "float", "decimal"}
_SIZED = {"str", "list", "tuple", "set", "frozenset", "deque", "dict", "ordered-dict", "counter"}
_BOUNDED = _NUMERIC | {"date", "time", "datetime", "timedelta"}
_RULE_TYPES = {
    **dict.fromkeys(("ge", "gt", "le", "lt"), _BOUNDED),
    **dict.fromkeys(("min_length", "max_length"), _SIZED),
    **{"multiple_of": _NUMERIC, "max_digits": {"decimal"}, "decimal_places": {"decimal"}, "pattern": {"str"}},
}
# These only change a valid value's class.
_CONVERTERS = {
    "wrap_val", "path_validator", "deque_validator", "defaultdict_validator", "sequence_validator",
    "OrderedDict", "Counter", "SecretStr", "SecretBytes", "Secret", "validate_secret_value",
    "_apply_constraint_with_incompatibility_info",
}  # fmt: skip


def own_name(function: Any) -> str | None:
    """The qualified name of a function that comes with Pydantic."""
    function = function.func if isinstance(function, partial) else function
    package = (getattr(function, "__module__", None) or "").partition(".")[0]
    return getattr(function, "__qualname__", None) if package in ("pydantic", "collections") else None


def converts(function: Any) -> bool:
    return (own_name(function) or "").rpartition(".")[2] in _CONVERTERS


def known_type(function: Any) -> Part | None:
    name = own_name(function)
    if name in ("EmailStr._validate", "NameEmail._validate"):
        return email_string(named=name == "NameEmail._validate")
    for kind in _IP_KINDS:
        names = {f"ip_v4_{kind}_validator": 4, f"ip_v6_{kind}_validator": 6, f"IPvAny{kind.title()}._validate": None}
        if name in names:
            return ip_string(names[name], kind)
    if name == "fraction_validator":
        return fraction_string()
    if name == "ByteSize._validate":
        return string(pattern=r"^[0-9]{1,15}(\.[0-9]{1,3})? ?([KMGTP]i?B|B)?$")
    return None


def fraction_string() -> Part:
    return string(pattern=r"^-?[0-9]{1,20}(/[1-9][0-9]{0,19}|\.[0-9]{1,20})?$")


def rule_of(function: Any) -> tuple[str, Any] | None:
    """The rule that Pydantic checks with this function, because the type under it could not take the rule."""
    if isinstance(function, partial) and own_name(function) and len(function.keywords) == 1:
        name, value = next(iter(function.keywords.items()))
        return (name, value) if name in _RULE_TYPES else None
    return None


def with_rule(schema: Schema, name: str, value: Any) -> Schema | None:
    """The schema with one more rule, or None if we cannot put the rule there."""
    kind = schema["type"]
    if kind in _RULE_TYPES[name]:
        if name in schema and name in ("pattern", "multiple_of"):
            return None
        tighter = max if name in ("ge", "gt", "min_length") else min
        return {**schema, name: tighter(schema[name], value) if name in schema else value}
    if kind == "union":
        choices = [
            with_rule(choice[0] if isinstance(choice, tuple) else choice, name, value) for choice in schema["choices"]
        ]
        return {**schema, "choices": choices} if all(choices) else None
    if kind.startswith("function-") and (kind == "function-plain" or known_type(schema["function"]["function"])):
        return None
    inner = {"json-or-python": "json_schema", "lax-or-strict": "lax_schema"}.get(kind, "schema")
    if kind in ("model", "json", "dataclass") or inner not in schema:
        return None
    changed = with_rule(schema[inner], name, value)
    return changed and {**schema, inner: changed}
