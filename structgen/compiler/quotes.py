"""The regex for the spans of a cell, which is all that a quoted field may hold."""

import json
import math
import re
import unicodedata
from itertools import accumulate, pairwise

from structgen.compiler.tree import Node, alt, seq

# xgrammar compiles a regex for each row: on one core, about 2 s for 1,000 words and 30 s at the limit.
# Past 100 to 300 tokens llguidance needs more than its default `step_lexer_fuel`: up to 20 million at the limit.
MAX_TOKENS = 4_000
MAX_CHARS = 25_000

# xgrammar's compile time is quadratic in the number of groups, so choices among this few tokens are spelled out.
_FLAT = 8
# Each level of prefixes or suffixes nests this many groups. Two levels over flat blocks cover half of MAX_TOKENS,
# which keeps the nesting under 50; llguidance refuses about 80.
_BLOCKS = 16
_LONGEST_WORD = 40
# Thai, Lao, Tibetan, Burmese, Khmer, kana and Han have no spaces, and Korean joins particles to its nouns.
_UNSPACED = re.compile(
    "[\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u1950-\u1aaf\u2e80-\ua4cf\ua980-\ua9df\uac00-\ud7a3\uf900-\ufaff"
    "\uff66-\uff9f\U00020000-\U0003ffff]"
)
_TOKEN = re.compile(r"w[wm]*|d[dm]*|[cm]m*")
# Arabic and Hebrew join "and", a preposition and the article to the word that follows.
_PREFIXES = re.compile(
    r"(?:([وف]\W*)?([بكل]\W*)?(ال\W*)?(?=[ء-ي])|(ו\W*)?(ש\W*)?([בכלמ]\W*)?(ה\W*)?(?=[א-ת]))(?=\w\W*\w)"
)
_CHARACTER = re.compile(r".m*")


def spans(cell: str) -> Node | None:
    """The JSON string bodies that are spans of the cell, or None past MAX_TOKENS tokens or MAX_CHARS characters.

    A span is not empty, and runs from the start of one token to the end of the same or a later one. A token is a
    word, a prefix that is joined to one, a run of digits, or one character of punctuation, of a script without spaces
    or of an overlong word.
    """
    if len(cell) > MAX_CHARS:
        return None
    tokens = _Spans(cell)
    return tokens.within(0, tokens.count) if tokens.count <= MAX_TOKENS else None


def is_too_long(cell: str) -> bool:
    """Whether `spans` gives None for it."""
    return len(cell) > MAX_TOKENS and (len(cell) > MAX_CHARS or len(token_bounds(cell)) > MAX_TOKENS)


def token_bounds(text: str) -> list[tuple[int, int]]:
    kinds = "".join(map(_kind, text))
    bounds = []
    for token in _TOKEN.finditer(kinds):
        if len(token[0]) > _LONGEST_WORD:
            bounds += [character.span() for character in _CHARACTER.finditer(kinds, *token.span())]
        elif not text[token.start()].isascii() and (prefixes := _PREFIXES.match(text, *token.span())):
            cuts = {end for _, end in prefixes.regs if end > token.start()}
            bounds += pairwise([token.start(), *sorted(cuts), token.end()])
        else:
            bounds.append(token.span())
    return bounds


def _kind(character: str) -> str:
    """A space, a mark that belongs to what precedes it (m), a digit (d), part of a word (w), or on its own (c)."""
    if character.isspace():
        return " "
    if unicodedata.category(character)[0] == "M" or character in "\u200c\u200d":
        return "m"
    if character.isdecimal():
        return "d"
    return "w" if character.isalpha() and not _UNSPACED.match(character) else "c"


class _Spans:
    """Methods take a range of tokens, from `low` up to but not including `high`."""

    def __init__(self, text: str) -> None:
        escapes = [json.dumps(character, ensure_ascii=False)[1:-1] for character in text]
        offsets = [0, *accumulate(map(len, escapes))]
        bounds = token_bounds(text)
        self.count = len(bounds)
        self._text = "".join(escapes)
        self._starts = [offsets[start] for start, _ in bounds]
        self._ends = [offsets[end] for _, end in bounds]

    def within(self, low: int, high: int) -> Node:
        """A span holds the middle token or lies to one side of it, so the size grows about as n log n."""
        text, starts, ends = self._text, self._starts, self._ends
        if high - low <= _FLAT:
            return alt(*(text[starts[first] : end] for first in range(low, high) for end in ends[first:high]))
        middle = (low + high) // 2
        before, after = alt(*self._suffixes(low, middle)), alt(*self._prefixes(middle + 1, high))
        through = seq(before, text[starts[middle] : ends[middle]], after)
        return alt(through, self.within(low, middle), self.within(middle + 1, high))

    def _suffixes(self, low: int, high: int) -> list[Node | str]:
        """Choices from the start of any token, `high` included, up to the start of `high`."""
        text, starts = self._text, self._starts
        if high - low <= _FLAT:
            return [text[start : starts[high]] for start in starts[low : high + 1]]
        choices: list[Node | str] = [""]
        for first, stop in _blocks(low, high):
            choices = [seq(alt(*choices), text[starts[first] : starts[stop]]), *self._suffixes(first + 1, stop)]
        return choices

    def _prefixes(self, low: int, high: int) -> list[Node | str]:
        """Choices from the end of the token before `low` up to the end of that one or any other."""
        text, ends = self._text, self._ends
        if high - low <= _FLAT:
            return [text[ends[low - 1] : end] for end in ends[low - 1 : high]]
        choices: list[Node | str] = [""]
        for first, stop in reversed(_blocks(low, high)):
            choices = [*self._prefixes(first, stop - 1), seq(text[ends[first - 1] : ends[stop - 1]], alt(*choices))]
        return choices


def _blocks(low: int, high: int) -> list[tuple[int, int]]:
    count = min(math.ceil((high - low) / _FLAT), _BLOCKS)
    return list(pairwise(low + (high - low) * block // count for block in range(count + 1)))
