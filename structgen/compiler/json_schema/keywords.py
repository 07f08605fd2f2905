"""What each plain keyword of any draft asks for, and what it takes to break it."""

import json
from collections.abc import Iterator
from typing import Any

from structgen.compiler.json_schema.shapes import (
    ANYTHING,
    KIND_OF_RULE,
    NEVER,
    NUMBERS,
    TYPES,
    Items,
    Members,
    Shape,
    Term,
    only,
)
from structgen.schema.json_document import Subschema
from structgen.schema.json_formats import FORMATS
from structgen.schema.marks import QUOTE

_OPPOSITES = {"minimum": "exclusiveMaximum", "maximum": "exclusiveMinimum"}
_OPPOSITES |= {opposite: name for name, opposite in _OPPOSITES.items()}
_COUNTS = {"Length": "string", "Items": "array", "Properties": "object"}
_AS_THEY_ARE = (*(side + what for side in ("min", "max") for what in _COUNTS), "pattern", "enum", "multipleOf")


def plain_shape(schema: Subschema) -> Shape:
    """Every keyword but those that combine schemas for the same value."""
    quote = [("quote", schema.raw[QUOTE])] if QUOTE in schema.raw else []
    return Shape(_types(schema.keywords), (*_rules(schema.keywords), *quote))


def broken(shape: Shape) -> Iterator[Shape]:
    """Between them, all the values that a plain shape refuses."""
    yield Shape(TYPES - shape.types)
    for name, value in shape.rules:
        if name == "enum":
            yield only(TYPES, excluded=value)
        elif name in _OPPOSITES:
            yield only(NUMBERS, **{_OPPOSITES[name]: value})
        elif name[3:] in _COUNTS:
            opposite = {f"max{name[3:]}": value - 1} if name.startswith("min") else {f"min{name[3:]}": value + 1}
            yield only(_COUNTS[name[3:]], **opposite)
        elif name == "required":
            yield from map(absent, value)
        elif name == "dependentRequired":
            yield from (only("object", required=[key]) & absent(other) for key in value for other in value[key])
        elif name == "members":
            for key, term in value.named.items():
                yield only("object", required=[key], notMembers=Members({key: term.negated()}, {}, None))
            if any(term and term.asks() for term in [*value.patterns.values(), value.rest]):
                yield only("object", unchecked="not additionalProperties or patternProperties")
        elif name == "items":
            for index, term in enumerate(value.prefix):
                yield only("array", minItems=index + 1, notItems=Items([*[ANYTHING] * index, term.negated()], None))
            if value.rest and value.rest.asks():
                yield only("array", minItems=len(value.prefix) + 1, unchecked="not items")
        elif name == "contains" and value[1:] == (1, None):
            yield only("array", notItems=Items([], value[0].negated()))
        elif name in ("contains", "propertyNames"):
            yield only("array" if name == "contains" else "object", unchecked=f"not {name}")
        elif name == "pattern":
            yield only("string", notPattern=value)
        elif name != "quote":
            yield only(named_types(KIND_OF_RULE[name]), unchecked=f"not {describe(name, value)}")


def absent(key: str) -> Shape:
    return only("object", notMembers=Members({key: NEVER}, {}, None))


def describe(keyword: str, value: Any) -> str:
    return f"{keyword}: {json.dumps(value, ensure_ascii=False)}"


def named_types(names: Any) -> frozenset[str]:
    listed = [name for name in (names if isinstance(names, list) else [names]) if isinstance(name, str)]
    return TYPES if "any" in listed else TYPES.intersection([*listed, *(NUMBERS if "number" in listed else ())])


def _types(keywords: dict[str, Any]) -> frozenset[str]:
    names = keywords.get("type", "any")
    # Draft 3 may list schemas among the types, and then this is logic.
    return TYPES if isinstance(names, list) and any(isinstance(n, Subschema) for n in names) else named_types(names)


def _rules(keywords: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    yield from ((name, keywords[name]) for name in _AS_THEY_ARE if name in keywords)
    if "const" in keywords:
        yield "enum", [keywords["const"]]
    if "divisibleBy" in keywords:
        yield "multipleOf", keywords["divisibleBy"]
    for name, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if name in keywords:  # before draft 6, the exclusive keyword is a flag on this one
            yield exclusive if keywords.get(exclusive) is True else name, keywords[name]
        if not isinstance(keywords.get(exclusive, False), bool):
            yield exclusive, keywords[exclusive]
    if keywords.get("format") in FORMATS.checkers:
        yield "format", keywords["format"]
    yield from _array_rules(keywords)
    yield from _object_rules(keywords)


def _array_rules(keywords: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    prefix, rest = keywords.get("prefixItems", []), keywords.get("items")
    if isinstance(rest, list):
        prefix, rest = rest, keywords.get("additionalItems")
    if prefix or rest:
        yield "items", Items([Term(item) for item in prefix], rest and Term(rest))
    if "contains" in keywords:
        yield "contains", (Term(keywords["contains"]), keywords.get("minContains", 1), keywords.get("maxContains"))
    if keywords.get("uniqueItems"):
        yield "uniqueItems", True


def _object_rules(keywords: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    named, patterns = (
        {key: Term(item) for key, item in keywords.get(name, {}).items()}
        for name in ("properties", "patternProperties")
    )
    rest = keywords.get("additionalProperties")
    if named or patterns or rest:
        yield "members", Members(named, patterns, rest and Term(rest))
    if isinstance(keywords.get("required"), list):
        yield "required", keywords["required"]
    if flagged := [key for key, term in named.items() if term.schema.keywords.get("required") is True]:  # draft 3
        yield "required", flagged
    for name in ("dependentRequired", "dependencies"):
        needs = {key: item for key, item in keywords.get(name, {}).items() if not isinstance(item, Subschema)}
        if needs:
            yield "dependentRequired", {key: [item] if isinstance(item, str) else item for key, item in needs.items()}
    if "propertyNames" in keywords:
        yield "propertyNames", Term(keywords["propertyNames"])
