"""Tree to GBNF, the grammar format of llama.cpp. It admits the same texts as the regex."""

from collections import Counter
from functools import cache

from structgen.compiler.tree import (
    NOTHING,
    Alt,
    Chars,
    Counted,
    Node,
    Repeat,
    Seq,
    Text,
    alt,
    children,
    repeat,
    seq,
    walk,
)

# llama.cpp refuses a count past 2,000, so longer repeats are written as repeats of chunks.
_CHUNK = 500


def gbnf(root: Node) -> str:
    nodes = walk(_simplify(root))
    uses = Counter(child for node in nodes for child in children(node))
    # llama.cpp multiplies the counts of nested repeats against its limit, unless the inner one has a name.
    repeated = {node.item for node in nodes if isinstance(node, Repeat)}
    texts: dict[Node, str] = {}
    rules: list[str] = []
    for node in nodes:
        inner = [texts[child] for child in children(node)]
        match node:
            case Text():
                text = '"' + "".join(map(_character, node.text)) + '"'
            case Chars():
                text = "[" + "".join(_range(low, high) for low, high in node.ranges) + "]"
            case Repeat():
                text = f"{inner[0]}{{{node.least},{'' if node.most is None else node.most}}}"
            case _:
                text = (" | " if isinstance(node, Alt) else " ").join(inner)
        if isinstance(node, Alt) or node in repeated or uses[node] > 1:
            rules.append(f"r{len(rules)} ::= {text}\n")
            text = f"r{len(rules) - 1}"
        texts[node] = text
    return f"root ::= {texts[nodes[-1]]}\n" + "".join(reversed(rules))


def _simplify(root: Node) -> Node:
    """The same texts with no slot, no long count, and no repeat of what may be empty, which llama.cpp refuses."""

    @cache
    def may_be_empty(node: Node) -> bool:
        match node:
            case Text():
                return not node.text
            case Repeat():
                return not node.least
            case Alt():
                return any(map(may_be_empty, node.options))
        return isinstance(node, Seq) and all(map(may_be_empty, node.items))

    @cache
    def not_empty(node: Node) -> Node:
        if not may_be_empty(node):
            return node
        match node:
            case Repeat():
                return repeat(node.item, 1, node.most)
            case Alt():
                return alt(*map(not_empty, node.options))
            case Seq():
                return alt(*(seq(not_empty(item), *node.items[at + 1 :]) for at, item in enumerate(node.items)))
        return NOTHING

    def times(item: Node, least: int, most: int | None) -> Node:
        return _chunked(not_empty(item), 0 if may_be_empty(item) else least, most)

    new: dict[Node, Node] = {}
    for node in walk(root):
        inner = [new[child] for child in children(node)]
        match node:
            case Text() | Chars():
                new[node] = node
            case Alt():
                new[node] = alt(*inner)
            case Repeat():
                new[node] = times(inner[0], node.least, node.most)
            case Counted():
                new[node] = seq(times(inner[0], node.least, node.most), inner[1])
            case _:
                new[node] = seq(*inner)
    return new[root]


def _chunked(item: Node, least: int, most: int | None) -> Node:
    if (most or least) <= _CHUNK:
        return repeat(item, least, most)
    chunk = repeat(item, _CHUNK, _CHUNK)
    whole, rest = divmod(least, _CHUNK)
    head = seq(_chunked(chunk, whole, whole), repeat(item, rest, rest))
    if most is None:
        return seq(head, repeat(item))
    whole, rest = divmod(most - least, _CHUNK)
    longest = seq(_chunked(chunk, whole, whole), repeat(item, 0, rest))
    shorter = seq(_chunked(chunk, 0, whole - 1), repeat(item, 0, _CHUNK - 1)) if whole else NOTHING
    return seq(head, alt(shorter, longest))


def _range(low: int, high: int) -> str:
    ends = (low,) if low == high else (low, high)
    return "-".join(_character(chr(code), special="[]^-") for code in ends)


def _character(character: str, special: str = "") -> str:
    if character in '"\\':
        return "\\" + character
    return rf"\x{ord(character):02x}" if character < " " or character in special else character
