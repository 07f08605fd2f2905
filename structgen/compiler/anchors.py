"""Removes ^, $ and \\b from a pattern, by narrowing the characters on either side of them."""

from functools import cache

from structgen.compiler.classes import Dialect, members
from structgen.compiler.limits import MAX_SIZE
from structgen.compiler.matching import lengths
from structgen.compiler.part import TooLarge
from structgen.compiler.tree import (
    EMPTY,
    NOTHING,
    Alt,
    Chars,
    Look,
    Node,
    Ranges,
    Repeat,
    Seq,
    Text,
    alt,
    chars,
    children,
    intersect,
    invert,
    merge,
    repeat,
    rewrite,
    seq,
    walk,
)

# What may stand on one side of an anchor, as bits of a mask.
_EDGE, _NEWLINE, _WORD, _OTHER = 1, 2, 4, 8
_ANY = 15
_GAP = _ANY - _WORD

ANCHORS = {
    "^": ((_EDGE, _ANY),),
    "$": ((_ANY, _EDGE),),
    "m^": ((_EDGE | _NEWLINE, _ANY),),
    "m$": ((_ANY, _EDGE | _NEWLINE),),
    r"\A": ((_EDGE, _ANY),),
    r"\z": ((_ANY, _EDGE),),
    r"\Z": ((_ANY, _EDGE),),
    r"\b": ((_GAP, _WORD), (_WORD, _GAP)),
    r"\B": ((_WORD, _WORD), (_GAP, _GAP - _EDGE), (_GAP - _EDGE, _GAP)),
    r"\<": ((_GAP, _WORD),),
    r"\>": ((_WORD, _GAP),),
}

# A pattern without its anchors: for each pair of masks (the character before, the character after), what it matches.
_Cases = dict[tuple[int, int], Node]


def resolve(root: Node, dialect: Dialect) -> Node | None:
    """The whole texts that the pattern matches, or None if a word or line anchor is repeated without bound."""

    @cache
    def ranges(mask: int) -> Ranges:
        word = members(r"\w", "", dialect) if mask & (_WORD | _OTHER) else ()
        kinds = {_NEWLINE: ((10, 10),), _WORD: word, _OTHER: invert(merge((*word, (10, 10))))}
        return merge(pair for bit, found in kinds.items() if mask & bit for pair in found)

    def split(node: Node, outer: int, inner: int, last: bool) -> list[tuple[int, Node]]:
        """Hold the node's first (or last) character to the mask `inner`, which an anchor next to it asks for.

        Where the node matches the empty text, that mask applies to the character beyond it, together with `outer`.
        """
        if inner == _ANY:
            return [(outer, node)]
        passed = [(outer & inner, EMPTY)] if lengths(node)[node][0] == 0 else []
        return [(outer, edged(node, ranges(inner), last)), *passed]

    def join(left: _Cases, right: _Cases) -> _Cases:
        return _gather(
            [
                ((before, after), seq(start, end))
                for (before_left, after_left), first in left.items()
                for (before_right, after_right), second in right.items()
                for before, start in split(first, before_left, before_right, last=True)
                for after, end in split(second, after_right, after_left, last=False)
            ]
        )

    cases: dict[Node, _Cases] = {}
    for node in walk(root):
        if isinstance(node, Look):
            cases[node] = dict.fromkeys(node.sides, EMPTY)
        elif not any(child in cases for child in children(node)):
            continue
        inner = [cases.get(child, {(_ANY, _ANY): child}) for child in children(node)]
        if isinstance(node, Alt):
            cases[node] = _gather([case for option in inner for case in option.items()])
        elif isinstance(node, Seq):
            cases[node] = inner[0]
            for item in inner[1:]:
                cases[node] = join(cases[node], item)
        elif isinstance(node, Repeat):
            found = [*inner[0].items()] if node.least <= 1 else []
            if node.most != 1:
                if any(mask not in (_EDGE, _ANY) for sides in inner[0] for mask in sides):
                    return None
                # Only the first and the last repetition can touch an end of the text.
                middle = repeat(
                    inner[0].get((_ANY, _ANY), NOTHING), max(node.least - 2, 0), node.most and node.most - 2
                )
                found += join(join(inner[0], {(_ANY, _ANY): middle}), inner[0]).items()
            cases[node] = _gather(found if node.least else [*found, ((_ANY, _ANY), EMPTY)])
    whole = cases.get(root, {(_ANY, _ANY): root})
    return alt(*(node for (before, after), node in whole.items() if before & after & _EDGE))


def without_anchors(root: Node) -> Node:
    """A looser pattern, with only the anchors for the ends of the text."""
    ends = (ANCHORS["^"], ANCHORS["$"])
    return rewrite(root, lambda node: EMPTY if isinstance(node, Look) and node.sides not in ends else None)


def edged(root: Node, allowed: Ranges, last: bool) -> Node:
    """The texts of a pattern that are not empty and whose first, or last, character is allowed."""
    if not allowed:
        return NOTHING
    sizes = lengths(root)

    def joined(near: Node, *far: Node) -> Node:
        return seq(*reversed(far), near) if last else seq(near, *far)

    @cache
    def narrow(node: Node) -> Node:
        match node:
            case Text() if node.text:
                code = ord(node.text[-1 if last else 0])
                return node if intersect(((code, code),), allowed) else NOTHING
            case Chars():
                kept = intersect(node.ranges, allowed)
                return node if kept == node.ranges else chars(kept)
            case Alt():
                return alt(*map(narrow, node.options))
            case Repeat() if narrow(node.item) is node.item:
                return node if node.least else repeat(node.item, 1, node.most)
            case Repeat():
                least = max(node.least - 1, 0) if sizes[node.item][0] else 0
                return joined(narrow(node.item), repeat(node.item, least, node.most and node.most - 1))
            case Seq():
                items = node.items[::-1] if last else node.items
                stop = next((n for n, item in enumerate(items) if sizes[item][0]), len(items) - 1)
                _check(stop * node.size)
                return alt(*(joined(narrow(items[n]), *items[n + 1 :]) for n in range(stop + 1)))
        return NOTHING

    return narrow(root)


def _gather(found: list[tuple[tuple[int, int], Node]]) -> _Cases:
    grouped: dict[tuple[int, int], list[Node]] = {}
    for sides, node in found:
        if all(sides) and node is not NOTHING:
            grouped.setdefault(sides, []).append(node)
    _check(sum(node.size + node.depth**3 // 8 for _, node in found))
    return {sides: alt(*nodes) for sides, nodes in grouped.items()}


def _check(size: int) -> None:
    if size > MAX_SIZE:
        raise TooLarge("the pattern's anchors make its regex too large. Keep ^ and $ at its ends.")
