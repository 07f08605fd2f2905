"""A pattern and a length together."""

from math import inf

from structgen.compiler.limits import RULE_SIZE
from structgen.compiler.matching import lengths
from structgen.compiler.part import TooLarge
from structgen.compiler.tree import EMPTY, NOTHING, Alt, Node, Repeat, Seq, alt, repeat, seq

_STEPS = 3_000


def fitted(root: Node, least: int, most: int | None) -> Node | None:
    """The pattern's texts of `least` to `most` characters, or None if their regex is too large."""
    sizes = lengths(root)
    found: dict[object, Node] = {}

    def size(node: Node) -> tuple[int, float]:
        return sizes.get(node) or sizes.setdefault(node, lengths(node)[node])

    def fit(node: Node, low: int, high: float, depth: int) -> Node:
        shortest, longest = size(node)
        low = max(low, shortest)
        if low > min(high, longest):
            return NOTHING
        if low == shortest and longest <= high:
            return node
        key = (node, low, high)
        if key not in found:
            found[key] = NOTHING
            if len(found) > _STEPS or depth > 60:
                raise TooLarge
            found[key] = split(node, low, high, depth + 1)
            if found[key].size > RULE_SIZE + root.size:
                raise TooLarge
        return found[key]

    def split(node: Node, low: int, high: float, depth: int) -> Node:
        if isinstance(node, Alt):
            return alt(*(fit(option, low, high, depth) for option in node.options))
        if isinstance(node, Seq):
            return pair(node.items[0], seq(*node.items[1:]), low, high, depth)
        assert isinstance(node, Repeat)
        width, widest = size(node.item)
        if width == widest:
            top = min(inf if node.most is None else node.most, inf if high == inf else high // width)
            return repeat(node.item, -(-low // width), None if top == inf else int(top))
        # A repetition that matches the empty text adds no length, so only the others count.
        rest = repeat(node.item, max(node.least - 1, 0) if width else 0, node.most and node.most - 1)
        rest = node if (node.least, node.most) == (0, None) else rest
        first = fit(node.item, 1, inf, depth)
        return alt(NOTHING if low else EMPTY, pair(first, rest, low, high, depth))

    def pair(head: Node, tail: Node, low: int, high: float, depth: int) -> Node:
        (head_low, head_high), (tail_low, tail_high) = size(head), size(tail)
        if tail_low == tail_high:
            return seq(fit(head, low - tail_low, high - tail_low, depth), tail)
        # With no upper bound, all heads that are long enough on their own share one option.
        enough = max(low - tail_low, head_low)
        top = min(head_high, enough - 1 if high == inf else high - tail_low)
        if top - head_low > _STEPS:
            raise TooLarge
        options = [seq(fit(head, enough, inf, depth), tail)] if high == inf else []
        for n in range(head_low, int(top) + 1):
            if (start := fit(head, n, n, depth)) is not NOTHING:
                options.append(seq(start, fit(tail, low - n, high - n, depth)))
        return alt(*options)

    try:
        return fit(root, least, inf if most is None else most, 0)
    except TooLarge:
        return None
