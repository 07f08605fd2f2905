"""A small regex tree. Build nodes with the functions below, which simplify as they go; `printer` spells them.

Nodes are immutable and shared freely, so a tree may be far smaller than its text. `size` estimates the length of
that text and `depth` its nesting, so that limits are checked without printing or recursion.
"""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

# Sorted, disjoint, inclusive ranges of code points.
Ranges = tuple[tuple[int, int], ...]

ALL: Ranges = ((0, 0xD7FF), (0xE000, 0x10FFFF))


@dataclass(frozen=True, eq=False, slots=True)
class Node:
    size: int = field(repr=False)
    depth: int = field(repr=False)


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
    most: int | None
    end: Node


@dataclass(frozen=True, eq=False, slots=True)
class Slot(Node):
    """A JSON value that a row may replace with what its text offers. Left alone, it is `default`."""

    default: Node
    kind: str  # "text", "date", "time", "datetime", "decimal", "number" or "integer"
    column: str = ""  # the cell that it must be quoted from, if any
    least: int = 0
    most: int | None = None
    ruled: bool = False  # it has rules other than its length


@dataclass(frozen=True, eq=False, slots=True)
class Look(Node):
    """An anchor in a user's pattern: the pairs of masks that the characters before and after it may fit."""

    sides: tuple[tuple[int, int], ...]


EMPTY = Text(0, 0, "")  # matches the empty text
NOTHING = Alt(0, 0, ())  # matches no text


def text(literal: str) -> Node:
    return Text(len(literal), 1, literal) if literal else EMPTY


def chars(ranges: Iterable[tuple[int, int]]) -> Node:
    """One character from the ranges. Surrogates are left out, as no UTF-8 text holds them."""
    kept = intersect(merge(ranges), ALL)
    if not kept:
        return NOTHING
    if len(kept) == 1 and kept[0][0] == kept[0][1]:
        return text(chr(kept[0][0]))
    return Chars(2 + 4 * len(kept), 2, kept)


def one_of(characters: str) -> Node:
    return chars((ord(character), ord(character)) for character in characters)


def seq(*items: Node | str) -> Node:
    """The items in order. A str is literal text."""
    kept: list[Node] = []
    for item in items:
        node = text(item) if isinstance(item, str) else item
        if node is NOTHING:
            return NOTHING
        head, *rest = node.items if isinstance(node, Seq) else (node,)
        if isinstance(head, Text) and kept and isinstance(kept[-1], Text):
            kept[-1] = text(kept[-1].text + head.text)
        elif head is not EMPTY:
            kept.append(head)
        kept += rest
    if len(kept) < 2:
        return kept[0] if kept else EMPTY
    return Seq(sum(node.size for node in kept), 1 + max(node.depth for node in kept), tuple(kept))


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
    return raw_alt(tuple(kept.values()))


def raw_alt(options: tuple[Node, ...]) -> Node:
    """Like `alt`, but keeps repeated options."""
    return Alt(3 + sum(node.size + 1 for node in options), 2 + max(node.depth for node in options), options)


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
    return Repeat(item.size + 6, item.depth + (1 if isinstance(item, Alt | Chars) else 2), item, least, most)


def optional(*items: Node | str) -> Node:
    return repeat(seq(*items), 0, 1)


def counted(unit: Node, least: int, most: int | None, end: Node) -> Node:
    if (least == 0 if most is None else most < max(least, 1)) or unit is NOTHING or end is NOTHING:
        return seq(repeat(unit, least, most), end)
    return Counted(unit.size + end.size + 12, 3 + max(unit.depth, end.depth), unit, least, most, end)


def escaped(literal: str) -> Node:
    """The text as it stands between the quotes of a JSON string."""
    return text(json.dumps(literal, ensure_ascii=False)[1:-1])


def json_value(value: Any) -> Node:
    """One JSON value, in our layout."""
    return text(json.dumps(value, ensure_ascii=False))


def children(node: Node) -> tuple[Node, ...]:
    match node:
        case Seq():
            return node.items
        case Alt():
            return node.options
        case Repeat():
            return (node.item,)
        case Counted():
            return (node.unit, node.end)
        case Slot():
            return (node.default,)
    return ()


def walk(root: Node) -> list[Node]:
    """Each distinct node once, children before their parents."""
    done: dict[Node, None] = {}
    stack = [(root, False)]
    while stack:
        node, opened = stack.pop()
        if opened:
            done[node] = None
        elif node not in done:
            stack.append((node, True))
            stack += ((child, False) for child in children(node))
    return list(done)


def rewrite(root: Node, change: Callable[[Node], Node | None]) -> Node:
    """The tree with each node replaced by what `change` gives for it, or kept where that is None."""
    new: dict[Node, Node] = {}
    for node in walk(root):
        if (changed := change(node)) is not None:
            new[node] = changed
            continue
        inner = [new[child] for child in children(node)]
        # A raw_alt may hold options that have no spelling of their own.
        if inner == list(children(node)) and EMPTY not in inner and NOTHING not in inner:
            new[node] = node
        elif isinstance(node, Repeat):
            new[node] = repeat(inner[0], node.least, node.most)
        elif isinstance(node, Counted):
            new[node] = counted(inner[0], node.least, node.most, inner[1])
        else:
            new[node] = alt(*inner) if isinstance(node, Alt) else seq(*inner)
    return new[root]


def trie(texts: Iterable[str]) -> Node:
    """Any one of some short texts, with common starts and ends written once."""

    @cache
    def build(rests: frozenset[str]) -> Node:
        by_head: dict[str, set[str]] = {}
        for rest in sorted(rests - {""}):
            by_head.setdefault(rest[0], set()).add(rest[1:])
        by_tails: dict[frozenset[str], str] = {}
        for head, tails in by_head.items():
            by_tails[frozenset(tails)] = by_tails.get(frozenset(tails), "") + head
        node = alt(*(seq(one_of(heads), build(tails)) for tails, heads in by_tails.items()))
        return optional(node) if "" in rests else node

    return build(frozenset(texts))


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
