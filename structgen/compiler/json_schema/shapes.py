"""One alternative of a JSON Schema: the types it allows and plain rules for each, with no logic left in it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

from structgen.schema.json_document import Subschema
from structgen.schema.json_drafts import exact, identity

NUMBERS = frozenset({"integer", "fraction"})
TYPES = NUMBERS | {"null", "boolean", "string", "array", "object"}
KIND_OF_RULE = {
    rule: kind
    for kind, rules in {
        "number": "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf",
        "string": "minLength maxLength pattern notPattern format",
        "array": "minItems maxItems uniqueItems contains items notItems unevaluatedItems",
        "object": """minProperties maxProperties required dependentRequired propertyNames members notMembers
        unevaluatedProperties present""",
    }.items()
    for rule in rules.split()
}


class Term(NamedTuple):
    """A value is valid under the schema, or with `holds=False` invalid."""

    schema: Subschema
    holds: bool = True

    def negated(self) -> "Term":
        return Term(self.schema, not self.holds)

    def asks(self) -> bool:
        """False if plainly every value meets the term."""
        return self.schema.raw not in ((True, {}) if self.holds else (False,))


ANYTHING = Term(Subschema(True, "#", None))
NEVER = Term(Subschema(False, "#", None))


class Items(NamedTuple):
    prefix: list[Term]
    rest: Term | None

    def at(self, index: int) -> list[Term]:
        return [self.prefix[index]] if index < len(self.prefix) else [self.rest] if self.rest else []


class Members(NamedTuple):
    named: dict[str, Term]
    patterns: dict[str, Term]
    rest: Term | None

    def at(self, key: str, matches: Callable[[str, str], bool]) -> list[Term]:
        terms = [term for pattern, term in self.patterns.items() if matches(pattern, key)]
        terms += [self.named[key]] if key in self.named else []
        return terms or ([self.rest] if self.rest else [])


@dataclass(frozen=True)
class Shape:
    """Rules bear the name of their keyword, and these:

    enum, excluded          values that are the only ones allowed, and values that are not
    notPattern              a pattern that must not occur
    items, members          Items and Members as the schema declares them
    notItems, notMembers    the same, derived from a negation, so they declare nothing
    unevaluatedItems, unevaluatedProperties    the same again; stricter than the keyword, so they prove nothing
    present                 optional keys that we always write, to tell the branches of a oneOf apart; proves nothing
    quote                   the column that the value is copied from
    unchecked               a keyword that these rules leave out

    A shape with `enum` or `unchecked` may allow more than its schema does. No other shape does.
    """

    types: frozenset[str] = TYPES
    rules: tuple[tuple[str, Any], ...] = ()

    def __and__(self, other: "Shape") -> "Shape":
        return Shape(self.types & other.types, self.rules + other.rules)

    def all(self, *names: str) -> list[Any]:
        return [value for name, value in self.rules if name in names]

    def required(self) -> list[str]:
        return list(dict.fromkeys(key for keys in self.all("required") for key in keys))

    def count(self, what: str) -> tuple[int, int | None]:
        """The bounds on "Length", "Items" or "Properties"."""
        most = min(self.all(f"max{what}"), default=None)
        return int(max(self.all(f"min{what}"), default=0)), None if most is None else int(most)

    def bounds(self) -> dict[str, Fraction]:
        """The tightest bound on each side, under Pydantic's names."""
        lows = [
            (exact(n), name) for name, key in (("ge", "minimum"), ("gt", "exclusiveMinimum")) for n in self.all(key)
        ]
        highs = [
            (-exact(n), name) for name, key in (("le", "maximum"), ("lt", "exclusiveMaximum")) for n in self.all(key)
        ]
        return {name: sign * bound for sign, side in ((1, lows), (-1, highs)) if side for bound, name in [max(side)]}

    def values(self) -> list[Any] | None:
        """The values to choose from, if the shape lists any."""
        lists = self.all("enum")
        if not lists:
            return None
        kept = {identity(value): value for value in min(lists, key=len) if type_of(value) in self.types}
        for others in lists:
            common = set(map(identity, others))
            kept = {key: value for key, value in kept.items() if key in common}
        for value in self.excluded():
            kept.pop(identity(value), None)
        return list(kept.values())

    def excluded(self) -> Iterator[Any]:
        return (value for values in self.all("excluded") for value in values)


def only(kind: str | frozenset[str], **rules: Any) -> Shape:
    return Shape(frozenset([kind]) if isinstance(kind, str) else kind, tuple(rules.items()))


def type_of(value: Any) -> str:
    if isinstance(value, float):
        return "integer" if value.is_integer() else "fraction"
    return {bool: "boolean", int: "integer", str: "string", list: "array", dict: "object"}.get(type(value), "null")
