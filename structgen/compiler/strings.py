"""JSON strings, with their lengths and patterns."""

import json
import re
from functools import lru_cache

from structgen.compiler.anchors import edged, resolve, without_anchors
from structgen.compiler.classes import Dialect
from structgen.compiler.fitting import fitted
from structgen.compiler.limits import MAX_LENGTH
from structgen.compiler.matching import holds, lengths
from structgen.compiler.part import Part, Refusal, TooLarge, Unsatisfiable, shown
from structgen.compiler.patterns import parse
from structgen.compiler.tree import (
    ALL,
    EMPTY,
    NOTHING,
    Alt,
    Chars,
    Node,
    Ranges,
    Repeat,
    Seq,
    Text,
    alt,
    chars,
    counted,
    escaped,
    intersect,
    invert,
    merge,
    one_of,
    repeat,
    rewrite,
    seq,
    trie,
    walk,
)

_ANY = chars(ALL)
_ASCII: Ranges = ((0, 0x7F),)
_PLAIN = invert(((0, 0x1F), (0x22, 0x22), (0x5C, 0x5C)))
_SHORT_ESCAPES = {'"': '"', "\\": "\\", "\b": "b", "\f": "f", "\n": "n", "\r": "r", "\t": "t"}
_SPACE = merge(
    [(9, 13), (0x2000, 0x200A), *((ord(c), ord(c)) for c in " \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000")]
)


def string(
    min_length: int | None = None,
    max_length: int | None = None,
    pattern: str | re.Pattern[str] | None = None,
    dialect: Dialect = "rust",
    strip: bool = False,
    ascii_only: bool = False,
) -> Part:
    """Lengths count characters. The pattern may match anywhere. With `strip`, both hold for the stripped text."""
    least = max(min_length or 0, 0)
    if max_length is not None and least > max_length:
        raise Unsatisfiable(
            f"min_length={least} is above max_length={max_length}, so no value fits. Swap the two bounds."
        )
    most = None if max_length is None else min(max_length, MAX_LENGTH)
    source = shown(getattr(pattern, "pattern", pattern))
    node, exact = (repeat(_ANY), True) if pattern is None else _searched(pattern, dialect)
    rules = [] if exact else [f"pattern={source}"]
    if ascii_only:
        node = rewrite(node, _ascii)
    if max(least, lengths(node)[node][0]) > MAX_LENGTH:
        raise TooLarge(f"the shortest value is longer than the limit of {MAX_LENGTH:,} characters. Lower the count.")
    if (fit := fitted(node, least, most)) is None:
        low, high = lengths(node)[node]
        fit = fitted(node, least, None)
        rules += [f"min_length={least}"] * (fit is None and low < least)
        rules += [f"max_length={most}"] * (most is not None and high > most)
        fit = fit or node
    if strip and (least or pattern is not None):
        fit = _stripped(fit, both=least > 1 or pattern is not None)
    if fit is NOTHING:
        given = [f"pattern={source}"] * (pattern is not None) + [f"min_length={least}"] * (least > 0)
        given += [f"max_length={max_length}"] * (max_length is not None)
        raise Unsatisfiable(f"no value fits {', '.join(given)}. Loosen or correct that.")
    part = Part(quoted(fit)).checked(*rules)
    if most != max_length:
        return part.capped(f"{most:,} characters", lambda value: isinstance(value, str) and len(value) == most)
    return part


def plain_text(pattern: str) -> Node:
    """The texts that a pattern matches in full, with no JSON around them."""
    parsed = parse(pattern, "ascii")
    node = resolve(parsed.node, "ascii") if parsed.exact else None
    if node is None:
        raise Refusal(
            "a look-around, back-reference, atomic group or repeated \\b cannot constrain a model. Write it without."
        )
    if node is NOTHING:
        raise Unsatisfiable("no text matches. Correct the pattern.")
    if lengths(node)[node][0] > MAX_LENGTH:
        raise TooLarge(f"the shortest match is longer than the limit of {MAX_LENGTH:,} characters. Lower the count.")
    return Part(rewrite(node, lambda _: None)).node


def quoted(pattern: Node) -> Node:
    """The JSON strings whose value a tree over plain characters matches."""
    Part(pattern)  # raises if the pattern is past a limit, which also bounds the recursion below
    return seq('"', _closed(pattern))


def _closed(node: Node) -> Node:
    """The rest of the string. A long last repeat takes the closing quote inside, where xgrammar needs it."""
    if isinstance(node, Alt) and len(node.options) < 5 and any(map(_is_run, walk(node))):
        return alt(*map(_closed, node.options))
    items = node.items if isinstance(node, Seq) else (node,)
    for index in range(len(items) - 1, max(len(items) - 3, -1), -1):
        run, rest = items[index], seq(*items[index + 1 :])
        if isinstance(run, Repeat) and _is_run(run) and rest.size < 80:
            end = seq(_encoded(rest), '"')
            return seq(_encoded(seq(*items[:index])), counted(_encoded(run.item), run.least, run.most, end))
    return seq(_encoded(node), '"')


def _is_run(node: Node) -> bool:
    """Whether this is a counted repeat of a class with common letters, which many tokens fit."""
    if not (isinstance(node, Repeat) and isinstance(node.item, Chars) and node.item.size < 100):
        return False
    return holds(node.item, "e") and holds(node.item, "t") and (node.least > 0 or (node.most or 0) > 1)


def _encoded(root: Node) -> Node:
    return rewrite(
        root,
        lambda node: (
            escaped(node.text) if isinstance(node, Text) else _unit(node.ranges) if isinstance(node, Chars) else None
        ),
    )


@lru_cache(maxsize=256)
def _unit(ranges: Ranges) -> Node:
    """One character of a class. Other control characters appear only where the class holds nothing else."""
    node = Chars(0, 0, ranges)
    short = "".join(letter for character, letter in _SHORT_ESCAPES.items() if holds(node, character))
    unit = alt(chars(intersect(ranges, _PLAIN)), seq("\\", one_of(short)))
    if unit is NOTHING:
        return trie(json.dumps(chr(code))[1:-1] for low, high in ranges for code in range(low, high + 1))
    return unit


def _searched(pattern: str | re.Pattern[str], dialect: Dialect) -> tuple[Node, bool]:
    parsed = parse(pattern, dialect)
    dialect = "python" if isinstance(pattern, re.Pattern) else dialect
    anywhere = seq(repeat(_ANY), parsed.node, repeat(_ANY))
    if (node := resolve(anywhere, dialect)) is not None:
        return node, parsed.exact
    return resolve(without_anchors(anywhere), dialect) or NOTHING, False


def _stripped(node: Node, both: bool) -> Node:
    kept = edged(node, invert(_SPACE), last=False)
    kept = edged(kept, invert(_SPACE), last=True) if both else kept
    return alt(kept, EMPTY) if lengths(node)[node][0] == 0 and node is not NOTHING else kept


def _ascii(node: Node) -> Node | None:
    if isinstance(node, Chars):
        return chars(intersect(node.ranges, _ASCII))
    return NOTHING if isinstance(node, Text) and not node.text.isascii() else None
