"""Refuses patterns on which Python's `re` could hang. Pydantic's default engine never backtracks."""

import re
from collections import Counter

from structgen.compiler.matching import holds
from structgen.compiler.part import Refusal, shown
from structgen.compiler.patterns import parse
from structgen.compiler.tree import Alt, Chars, Node, Repeat, Seq, Text

_PLACES = 1_000
_WORK = 400_000
_START = 0

# A place is one character of the pattern. For a piece of pattern, this counts the ways in which it can match the
# empty text, start at each place, and end at each place.
_Ways = tuple[int, Counter[int], Counter[int]]


def refuse_slow(pattern: str | re.Pattern[str]) -> None:
    parsed = parse(pattern, "python")
    try:
        for node in (parsed.node, *parsed.asides):
            _count_ways(*_places(node))
    except OverflowError:
        raise Refusal(
            f"Python's re could take hours on the pattern {shown(getattr(pattern, 'pattern', pattern))}, as one text "
            'can match it in many ways. Give it as a plain string without regex_engine="python-re", or simplify it.'
        ) from None


def _places(root: Node) -> tuple[list[Chars], list[Counter[int]]]:
    """A place for each character of the pattern, and the number of ways to step from each to the next."""
    classes = [Chars(0, 0, ())]
    steps: list[Counter[int]] = [Counter()]

    def link(lasts: Counter[int], firsts: Counter[int]) -> None:
        for place, ways in lasts.items():
            steps[place].update(_times(firsts, ways))

    def chain(pieces: list[_Ways]) -> _Ways:
        empty, firsts, lasts = 1, Counter[int](), Counter[int]()
        for skip, enter, leave in pieces:
            link(lasts, enter)
            empty, firsts, lasts = empty * skip, firsts + _times(enter, empty), leave + _times(lasts, skip)
        return empty, firsts, lasts

    def visit(node: Node) -> _Ways:
        match node:
            case Chars():
                if len(classes) > _PLACES:
                    raise OverflowError
                classes.append(node)
                steps.append(Counter())
                return 0, Counter([len(steps) - 1]), Counter([len(steps) - 1])
            case Text():
                return chain([visit(Chars(0, 0, ((ord(c), ord(c)),))) for c in node.text])
            case Seq():
                return chain([visit(item) for item in node.items])
            case Alt():
                empty, firsts, lasts = zip(*map(visit, node.options), strict=True) if node.options else ((), (), ())
                return sum(empty), sum(firsts, Counter()), sum(lasts, Counter())
            case Repeat() if node.most is not None and node.most <= (16 if isinstance(node.item, Chars) else 4):
                rest = chain([])
                for _ in range(node.most - node.least):
                    skip, enter, leave = chain([visit(node.item), rest])
                    rest = skip + 1, enter, leave
                return chain([*(visit(node.item) for _ in range(node.least)), rest])
            case Repeat():
                skip, enter, leave = visit(node.item)
                if skip and enter and node.least > 4:
                    raise OverflowError
                link(leave, enter)
                return skip + (node.least == 0), enter, leave
        return chain([])

    empty, firsts, _ = visit(root)
    if empty > _WORK:
        raise OverflowError
    link(Counter([_START]), firsts)
    return classes, steps


def _count_ways(classes: list[Chars], steps: list[Counter[int]]) -> None:
    """Follow all texts at once, keeping for each set of places the most ways in which one text reaches them.

    A backtracking engine may try every way. Their number may grow with the square of the length, and no faster.
    """
    edges = {code for node in classes for low, high in node.ranges for code in (low, high + 1) if code < 0x110000}
    distinct = {node.ranges: node for node in classes}
    kinds = {frozenset(ranges for ranges, node in distinct.items() if holds(node, chr(code))) for code in edges}
    letters = [{place for place, node in enumerate(classes) if node.ranges in kind} for kind in kinds]
    length = max(100, 8 * len(classes))
    best: dict[frozenset[int], Counter[int]] = {}
    fresh, work = [Counter([_START])], 0
    for _ in range(length):
        grown = {}
        for ways in fresh:
            onward: Counter[int] = Counter()
            for place, count in ways.items():
                onward.update(_times(steps[place], count))
            work += len(letters) + sum(len(steps[place]) for place in ways)
            if work > _WORK or max(onward.values(), default=0) > 2 * length**2:
                raise OverflowError
            for key in {frozenset(letter.intersection(onward)) for letter in letters}:
                known = best.setdefault(key, Counter())
                if any(onward[place] > known[place] for place in key):
                    known |= Counter({place: onward[place] for place in key})
                    grown[key] = known
        fresh = [ways.copy() for ways in grown.values()]


def _times(ways: Counter[int], factor: int) -> Counter[int]:
    return Counter({place: count * factor for place, count in ways.items() if factor})
