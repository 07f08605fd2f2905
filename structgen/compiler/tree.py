"""A small regex tree. Build nodes with the functions below, which simplify as they go; `printer` spells them.

Nodes are immutable and shared freely, so a tree may be far smaller than its text. `size` estimates that text
without printing it.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

# Sorted, disjoint, inclusive ranges of code points.
Ranges = tuple[tuple[int, int], ...]

ALL: Ranges = ((0, 0xD7FF), (0xE000, 0x10FFFF))


@dataclass(frozen=True, eq=False, slots=True)
class Node:
    size: int = field(repr=False)


@dataclass(frozen=True, eq=False, slots=True)
class Text(Node):
    text: str


@dataclass(frozen=True, eq=False, slots=True)
class Chars(Node):
    ranges: Ranges


@dataclass(frozen=True, eq=False, slots=True)
class Seq(Node):
    items: tuple[Node, ...]


@dataclass(frozen=True, eq=False, slots=True)
class Alt(Node):
    options: tuple[Node, ...]


@dataclass(frozen=True, eq=False, slots=True)
class Repeat(Node):
    item: Node
    least: int
    most: int | None


@dataclass(frozen=True, eq=False, slots=True)
class Counted(Node):
    """`least` to `most` of `unit`, then `end`. The printer has a spelling for it that is fast in xgrammar."""

    unit: Node
    least: int
    most: int
    end: Node


@dataclass(frozen=True, eq=False, slots=True)
class Slot(Node):
    """A place that each row may fill with a node of its own. Left unfilled, it is `default`."""

    default: Node


EMPTY = Text(0, "")  # matches the empty text
NOTHING = Alt(0, ())  # matches no text


def text(literal: str) -> Node:
    return Text(len(literal), literal) if literal else EMPTY


def chars(ranges: Iterable[tuple[int, int]]) -> Node:
    """One character from the ranges. Surrogates are left out, as no UTF-8 text holds them."""
    kept = intersect(merge(ranges), ALL)
    if not kept:
        return NOTHING
    if len(kept) == 1 and kept[0][0] == kept[0][1]:
        return text(chr(kept[0][0]))
    return Chars(2 + 3 * len(kept), kept)


def one_of(characters: str) -> Node:
    return chars((ord(character), ord(character)) for character in characters)


def seq(*items: Node | str) -> Node:
    """The items in order. A str is literal text."""
    kept: list[Node] = []
    for item in items:
        node = text(item) if isinstance(item, str) else item
        if node is NOTHING:
            return NOTHING
        if isinstance(node, Text) and kept and isinstance(kept[-1], Text):
            kept[-1] = text(kept[-1].text + node.text)
        elif node is not EMPTY:
            kept.append(node)
    if len(kept) < 2:
        return kept[0] if kept else EMPTY
    return Seq(sum(node.size for node in kept), tuple(kept))


def alt(*options: Node | str) -> Node:
    """Any one of the options. A str is literal text."""
    kept: dict[object, Node] = {}
    for option in options:
        node = text(option) if isinstance(option, str) else option
        for part in node.options if isinstance(node, Alt) else (node,):
            kept[part.text if isinstance(part, Text) else part] = part
    if len(kept) < 2:
        return next(iter(kept.values()), NOTHING)
    if kept.pop("", None):
        return optional(alt(*kept.values()))
    return Alt(3 + sum(node.size + 1 for node in kept.values()), tuple(kept.values()))


def repeat(item: Node, least: int = 0, most: int | None = None) -> Node:
    """`least` to `most` of the item; None is no upper bound."""
    if most is not None and most < least:
        return NOTHING
    if most == 0 or item is EMPTY:
        return EMPTY
    if item is NOTHING:
        return NOTHING if least else EMPTY
    if least == most == 1:
        return item
    if isinstance(item, Repeat) and item.least == 0 and most == 1:
        return item
    return Repeat(item.size + 6, item, least, most)


def optional(*items: Node | str) -> Node:
    return repeat(seq(*items), 0, 1)


def counted(unit: Node, least: int, most: int, end: Node) -> Node:
    if most < max(least, 1) or unit is NOTHING or end is NOTHING:
        return seq(repeat(unit, least, most), end)
    return Counted(unit.size + end.size + 12, unit, least, most, end)


def escaped(literal: str) -> Node:
    """The text as it stands between the quotes of a JSON string."""
    return text(json.dumps(literal, ensure_ascii=False)[1:-1])


def json_value(value: Any) -> Node:
    """One JSON value, in our layout."""
    return text(json.dumps(value, ensure_ascii=False))


def merge(ranges: Iterable[tuple[int, int]]) -> Ranges:
    merged: list[tuple[int, int]] = []
    for low, high in sorted(ranges):
        if merged and low <= merged[-1][1] + 1:
            merged[-1] = (merged[-1][0], max(high, merged[-1][1]))
        elif low <= high:
            merged.append((low, high))
    return tuple(merged)


def invert(ranges: Ranges) -> Ranges:
    edges = [-1, *(edge for pair in merge((*ranges, (0xD800, 0xDFFF))) for edge in pair), 0x110000]
    return tuple((low + 1, high - 1) for low, high in zip(edges[::2], edges[1::2], strict=True) if high - low > 1)


def intersect(first: Ranges, second: Ranges) -> Ranges:
    common = []
    i = j = 0
    while i < len(first) and j < len(second):
        low, high = max(first[i][0], second[j][0]), min(first[i][1], second[j][1])
        if low <= high:
            common.append((low, high))
        if first[i][1] < second[j][1]:
            i += 1
        else:
            j += 1
    return tuple(common)
