"""Questions about the texts that a tree matches."""

from bisect import bisect
from math import inf

from structgen.compiler.tree import Alt, Chars, Counted, Node, Repeat, Seq, Slot, Text, children, walk


def matches(root: Node, text: str) -> bool:
    """Whether the tree matches all of the text. It never backtracks, so a user's pattern cannot make it hang."""

    def ends(node: Node, starts: set[int]) -> set[int]:
        if not starts:
            return starts
        match node:
            case Text():
                return {at + len(node.text) for at in starts if text.startswith(node.text, at)}
            case Chars():
                return {at + 1 for at in starts if at < len(text) and holds(node, text[at])}
            case Alt():
                return set().union(*(ends(option, starts) for option in node.options))
            case Repeat():
                return repeated(node.item, node.least, node.most, starts)
            case Counted():
                return ends(node.end, repeated(node.unit, node.least, node.most, starts))
        for item in children(node):
            starts = ends(item, starts)
        return starts

    def repeated(item: Node, least: int, most: int | None, starts: set[int]) -> set[int]:
        for _ in range(min(least, len(text) + 1)):
            starts = ends(item, starts)
        found, count = set(starts), least
        while starts and count != most:
            starts = ends(item, starts) - found
            found |= starts
            count += 1
        return found

    return len(text) in ends(root, {0})


def holds(node: Chars, character: str) -> bool:
    index = bisect(node.ranges, (ord(character), inf))
    return index > 0 and ord(character) <= node.ranges[index - 1][1]


def lengths(root: Node) -> dict[Node, tuple[int, float]]:
    """For each node of a pattern, the shortest and the longest text that it matches."""
    found: dict[Node, tuple[int, float]] = {}
    for node in walk(root):
        inner = [found[child] for child in children(node)]
        match node:
            case Text():
                found[node] = (len(node.text), len(node.text))
            case Chars():
                found[node] = (1, 1)
            case Alt() if inner:
                found[node] = (min(low for low, _ in inner), max(high for _, high in inner))
            case Repeat():
                low, high = inner[0]
                found[node] = (low * node.least, high and high * (inf if node.most is None else node.most))
            case _:
                found[node] = (sum(low for low, _ in inner), sum(high for _, high in inner))
    return found


def all_texts(root: Node, limit: int) -> list[str] | None:
    """Every text that the tree matches, or None if there are more than `limit`."""

    def texts(node: Node) -> list[str]:
        match node:
            case Text():
                found = [node.text]
            case Chars() if sum(high - low + 1 for low, high in node.ranges) <= limit:
                found = [chr(code) for low, high in node.ranges for code in range(low, high + 1)]
            case Alt():
                found = [text for option in node.options for text in texts(option)]
            case Seq():
                found = joined(node.items)
            case Slot() if not node.column:
                found = texts(node.default)
            case Repeat() if node.most is not None and node.most <= 8:
                found = [text for count in range(node.least, node.most + 1) for text in joined((node.item,) * count)]
            case _:
                raise OverflowError
        if len(found) > limit:
            raise OverflowError
        return list(dict.fromkeys(found))

    def joined(items: tuple[Node, ...]) -> list[str]:
        found = [""]
        for ends in map(texts, items):
            found = [start + end for start in found for end in ends]
            if len(found) > limit:
                raise OverflowError
        return found

    try:
        return texts(root)
    except OverflowError:
        return None
