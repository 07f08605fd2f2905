"""How large a schema may be, and the accounting that refuses a larger one before anything is built."""

import re
from dataclasses import dataclass, field

MAX_CHARS = 200_000
MAX_CLASSES = 300
MAX_DEPTH = 64
MAX_DIGITS = 400
MAX_PARTS = 60_000  # one definition, with all it uses written out in full
MAX_TOTAL_PARTS = 300_000  # all definitions together
FIELD_PARTS = 20  # a name or a constant is one part
CHARS_PER_PART = 20

TOO_DEEP = f"the schema nests more than {MAX_DEPTH} levels deep. Flatten it."
TOO_LARGE = (
    f"the schema is too large: written out in full, with each model repeated wherever it is used, it passes the limit "
    f"of {MAX_PARTS:,} parts (about 2,500 fields). Use fewer fields or fewer levels."
)


class Refusal(Exception):
    """A reason and its fix. Whoever knows the place turns it into a SchemaError."""

    def __init__(self, reason: str, line: int | None = None) -> None:
        super().__init__(reason)
        self.line = line


class OverLimit(Refusal):
    """Reading stops at once, where other errors are collected."""


@dataclass(eq=False)
class Size:
    """The size of one definition. Each use of another counts in full: 40 models that each use the next one twice
    are 2**40 fields."""

    own: int = 0
    total: int = 0
    depth: int = 0
    patterns: int = 0  # the share of `total` that is matchers, which cost far more memory than fields
    uses: list[tuple["Size", int]] = field(default_factory=list)

    def add(self, parts: int) -> None:
        self.own += parts
        self._grow(parts, 0)

    def add_pattern(self, pattern: str) -> None:
        parts = pattern_parts(pattern)
        self.patterns += parts
        self.add(parts)

    def use(self, other: "Size", level: int) -> None:
        self.uses.append((other, level))
        self.patterns += other.patterns
        self._grow(other.total, level + other.depth)

    def _grow(self, parts: int, depth: int) -> None:
        self.total += parts
        self.depth = max(self.depth, depth)
        if self.total > MAX_PARTS:
            raise OverLimit(TOO_LARGE)
        if self.depth > MAX_DEPTH:
            raise OverLimit(TOO_DEEP)

    def measure(self) -> tuple[int, bool]:
        """The size when written out until a definition would repeat, and whether one would (recursion)."""
        whole, path, recursive = Size(), set(), False

        def visit(size: Size, depth: int) -> None:
            nonlocal recursive
            if size in path:
                recursive = True
                return
            whole._grow(size.own + 1, depth)
            path.add(size)
            for other, level in size.uses:
                visit(other, depth + level)
            path.remove(size)

        visit(self, 0)
        return whole.total, recursive


_WIDE_CLASS = re.compile(r"\\[xuUpPwWSD]|\[\^|\[:\^|-[^\x00-\u0fff]")
_PATTERN_TOKEN = re.compile(
    r"\\[pPxuU]\{[^}]{0,80}\}|\\.|\[\^?\]?(?:\\.|[^\]\\])*+\]?|\{\s*+([0-9]*+)\s*+(?:,\s*+([0-9]*+)\s*+)?\}|.",
    re.DOTALL,
)


def pattern_parts(pattern: str) -> int:
    """Roughly what a matcher for the pattern costs to build, which grows with its counted repeats."""
    # Comments and the spaces of verbose mode can stand between a repeat and what it repeats.
    bare = re.sub(r"(\\.)|\(\?#[^)]*\)?|#.*|\s", r"\1", pattern)
    # Ignoring case takes a pass over every character of a wide class.
    wide = len(_WIDE_CLASS.findall(pattern)) if re.search(r"\(\?[a-zA-Z]{0,8}i", pattern) else 0
    return max(_pattern_parts(pattern), _pattern_parts(bare)) + 300 * wide


def _pattern_parts(pattern: str) -> int:
    groups, last = [0.0], 0.0
    for match in _PATTERN_TOKEN.finditer(pattern):
        token = match[0]
        if token == "(":
            groups.append(0.0)
        elif token == ")" and len(groups) > 1:
            last = groups.pop()
            groups[-1] += last
        elif count := match[2] or match[1]:
            more = last * max(int(count[:12]) - 1, 0)
            groups[-1] += more
            last += more
        elif token not in "?*+]":
            # A Unicode class is hundreds of byte ranges.
            last = 30 if re.search(r"\\[wWpP]", token) else 3 if re.search(r"\\[dD]", token) else 0.2
            last = max(last, 1 if token.startswith((".", "[^")) else 0)
            groups[-1] += last
        if groups[-1] > MAX_PARTS:
            raise OverLimit(
                f"the pattern {pattern[:60]!r} is too large. Lower its repeat counts, or use a length limit."
            )
    return int(sum(groups)) + 1
