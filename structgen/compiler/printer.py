"""Tree to text, in the subset of regex syntax that Python, xgrammar and llguidance all read alike."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from string import hexdigits

from structgen.compiler.grammar import Grammar
from structgen.compiler.tree import Alt, Chars, Counted, Node, Ranges, Repeat, Seq, Slot, Text, children, walk

_SPECIAL = frozenset("\\.^$*+?()[]{}|")
_SPECIAL_IN_CLASS = frozenset("\\[]^-")
_NAMED = {"\n": r"\n", "\r": r"\r", "\t": r"\t"}

_NEST_LIMIT = 244  # llguidance allows 250, and a rung takes three
_RUNGS = 64
_LADDERS_SIZE = 300_000  # characters that all ladders of one regex may add


def spell(root: Node, slots: Mapping[Node, str] | None = None, above: int = 0) -> Grammar:
    """Both spellings of the tree. `slots` gives text to print for Slot nodes; `above` is the nesting around it."""
    nodes = walk(root)
    compact = _print(nodes, slots or {}, rungs=0)
    has_counts = any(isinstance(node, Counted) for node in nodes)
    grammar = Grammar(_print(nodes, slots or {}, _rungs(nodes, above)) if has_counts else compact, compact)
    grammar.tree = lambda: root
    return grammar


def _rungs(nodes: list[Node], above: int) -> int:
    """The longest ladder that fits the nesting limit and keeps the regex at a size that xgrammar compiles."""
    copies = dict.fromkeys(nodes, 0) | {nodes[-1]: 1}
    for node in reversed(nodes):
        for child in children(node):
            copies[child] += copies[node]
    ladders = [(node, copies[node] * (node.size + 10)) for node in nodes if isinstance(node, Counted)]
    rungs = min(_RUNGS, (_NEST_LIMIT - above - nodes[-1].depth) // 3)
    while rungs > 0 and sum(size * min(node.most or node.least, 2 * rungs) for node, size in ladders) > _LADDERS_SIZE:
        rungs -= 1
    return rungs if rungs > 3 else 0


def _print(nodes: list[Node], slots: Mapping[Node, str], rungs: int) -> str:
    texts: dict[Node, str] = {}

    def atom(node: Node) -> str:
        single = isinstance(node, Alt | Chars) or (isinstance(node, Text) and len(node.text) == 1)
        return texts[node] if single else f"(?:{texts[node]})"

    for node in nodes:
        match node:
            case Slot():
                texts[node] = slots.get(node) or texts[node.default]
            case Text():
                texts[node] = "".join(map(_literal, node.text))
            case Chars():
                texts[node] = _class(node.ranges)
            case Seq():
                texts[node] = "".join(texts[item] for item in node.items)
            case Alt() if node.options:
                texts[node] = "(?:" + "|".join(texts[option] for option in node.options) + ")"
            case Repeat():
                texts[node] = _times(atom(node.item), node.least, node.most)
            case Counted() if rungs:
                texts[node] = _ladders(node, atom(node.unit), texts[node.end], rungs)
            case Counted():
                texts[node] = _times(atom(node.unit), node.least, node.most) + texts[node.end]
            case _:
                raise ValueError(f"{node!r} has no spelling")
    return texts[nodes[-1]]


def _ladders(node: Counted, unit: str, end: str, rungs: int) -> str:
    """A counted repeat that is fast in xgrammar.

    xgrammar settles a token at compile time only if the token ends inside the rule where it starts, and it makes a
    rule of each repeated item. So `unit{m,n}` leaves the whole vocabulary to be tried at each step. A ladder nests to
    the right, `(?:end|unit(?:end|unit…))`, so that each rung holds all that follows it. A rung that may not end has a
    redundant option, since xgrammar flattens a group with one option. Longer repeats are whole chunks, then a ladder.
    """
    filler = _literal(_member(node.unit))

    def ladder(least: int, most: int | None, last: str) -> str:
        heads = [f"(?:{filler}{{{left}}}{last}|{unit}" for left in range(least, 0, -1)]
        if most is None:
            return f"{''.join(heads)}{unit}*{last}{')' * least}"
        return "".join(heads) + f"(?:{last}|{unit}" * (most - least) + last + ")" * most

    def chunk(length: int) -> str:
        return f"(?:{unit}" * (length - 1) + unit + "".join(f"|{filler}{{{n}}})" for n in range(2, length + 1))

    if (node.most or node.least) <= rungs:
        return ladder(node.least, node.most, end)
    whole, rest = divmod(node.least, rungs)
    head = (_times(chunk(rungs), whole, whole) if whole else "") + (chunk(rest) if rest else "")
    if node.most is None:
        return f"{head}{unit}*{end}"
    free = node.most - node.least
    if free <= rungs:
        return head + ladder(0, free, end)
    # The last ladder must have at least length - 1 rungs, or some lengths could not be written.
    length = next(n for n in range(rungs, 1, -1) if n - 1 + (free - n + 1) % n <= rungs)
    chunks = (free - length + 1) // length
    return head + _times(chunk(length), 0, chunks) + ladder(0, free - chunks * length, end)


def _member(unit: Node) -> str:
    """A character that the unit matches, and a rare one where there is a choice."""
    while isinstance(unit, Alt):
        unit = unit.options[0]
    assert isinstance(unit, Chars)
    return chr(max((min(high, 0x7E) for low, high in unit.ranges if low <= 0x7E), default=unit.ranges[0][0]))


def _times(atom: str, least: int, most: int | None) -> str:
    if most is None:
        return atom + {0: "*", 1: "+"}.get(least, f"{{{least},}}")
    if least == most:
        return atom if most == 1 else f"{atom}{{{most}}}"
    return atom + ("?" if most == 1 else f"{{{least},{most}}}")


def _literal(character: str) -> str:
    if character in _SPECIAL:
        return "\\" + character
    written = _visible(character)
    # xgrammar reads a hex digit after \uXXXX as part of the escape, so a class closes it.
    return f"[{written}]" if written.startswith(r"\u") else written


def _visible(character: str) -> str:
    if character.isprintable() or ord(character) > 0xFFFF:
        return character
    return _NAMED.get(character) or rf"\u{ord(character):04x}"


def _class(ranges: Ranges) -> str:
    def one(code: int) -> str:
        return "\\" + chr(code) if chr(code) in _SPECIAL_IN_CLASS else _visible(chr(code))

    # For xgrammar, ranges that start with a hex digit go first, so as to follow no escape, and a caret goes last.
    ordered = sorted(_aligned(ranges), key=lambda pair: (chr(pair[0]) not in hexdigits, chr(pair[0]) == "^"))
    (low, high), *rest = ordered
    if chr(low) == "^":
        ordered = [(low + 1, high), (low, low), *rest]
    return "[" + "".join(one(low) + (f"-{one(high)}" if high > low else "") for low, high in ordered) + "]"


def _aligned(ranges: Ranges) -> Iterator[tuple[int, int]]:
    """The same characters, in ranges that xgrammar turns into the right UTF-8 bytes.

    It admits overlong bytes for a range that spans two encoded lengths, and garbles one that ends partway through a
    later block of 4,096 than it starts in.
    """
    for low, high in ranges:
        cuts = {0x80, 0x800, 0x10000, (high + 1) & ~0xFFF}
        starts = [low, *sorted(cut for cut in cuts if low < cut <= high), high + 1]
        yield from ((start, stop - 1) for start, stop in pairwise(starts))
