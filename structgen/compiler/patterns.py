"""A user's pattern, parsed into a tree over plain characters."""

import re
import warnings
from typing import NamedTuple

from pydantic_core import SchemaError as CoreError

from structgen.compiler.anchors import ANCHORS
from structgen.compiler.classes import Dialect, members
from structgen.compiler.limits import MAX_GROUPS, MAX_LENGTH, MAX_PATTERN
from structgen.compiler.part import Refusal, TooLarge, shown
from structgen.compiler.tree import ALL, EMPTY, Look, Node, chars, invert, merge, one_of, raw_alt, repeat, seq, text

_COUNT = re.compile(r"[*+?]|\{ *([0-9]*) *(,?) *([0-9]*) *\}")
_FLAGS = re.compile(r"\?([a-zA-Z]*)(?:-([a-zA-Z]+))?([:)])")
_NAME = re.compile(r"\?P?<([^>=!]+)>")
_ASIDE = re.compile(r"\?(?:<?[=!])")
_REFERENCE = re.compile(r"\\([1-9][0-9]?)(?![0-7])|\(\?P=([^)]+)\)")
_ANCHOR = re.compile(r"[$^]|\\b\{[a-z-]+\}|\\[AZzbB<>]")
_ESCAPE = re.compile(r"\\(?:[pPxuUN]\{[^}]*\}|[pP].|x..|u....|U........|0[0-7]{0,2}|[0-7]{3}|.)", re.DOTALL)
_IGNORED = re.compile(r"(?:\s|#[^\n]*)*")
# A class of plain characters and ranges means the same to every engine, so it is read here.
_PLAIN_ITEM = re.compile(r"([^\\\[\]&~-]|\\[-./\\\[\]^$*+?(){}|])(?:-([^\\\[\]&~-]))?|(?<!-)-$")
_MAX_ASKED = 60
_RE_FLAGS = {re.IGNORECASE: "i", re.MULTILINE: "m", re.DOTALL: "s", re.VERBOSE: "x", re.ASCII: "a"}


class Parsed(NamedTuple):
    node: Node  # may hold Look nodes
    exact: bool  # False if it leaves out something that no regular expression can say
    asides: list[Node]  # what its look-arounds hold


def parse(pattern: str | re.Pattern[str], dialect: Dialect) -> Parsed:
    flags = ""
    if isinstance(pattern, re.Pattern):
        flags = "".join(letter for flag, letter in _RE_FLAGS.items() if pattern.flags & flag)
        pattern, dialect = pattern.pattern, "python"
    if len(pattern) > MAX_PATTERN:
        raise TooLarge(f"the pattern is longer than the limit of {MAX_PATTERN:,} characters. Shorten it.")
    parser = _Parser(pattern, dialect, flags)
    try:
        with warnings.catch_warnings(action="ignore"):
            node = parser.options(0)
            if dialect != "rust":
                re.compile(pattern, re.VERBOSE if "x" in flags else 0)
        if parser.at < len(pattern):
            raise re.error("unbalanced parenthesis")
    except (re.error, CoreError, ValueError) as error:
        reason = str(error).splitlines()[-1].strip()
        raise Refusal(f"the pattern {shown(pattern)} cannot be read: {reason}. Correct it.") from None
    return Parsed(node, parser.exact, parser.asides)


class _Parser:
    def __init__(self, source: str, dialect: Dialect, flags: str) -> None:
        self.source, self.dialect, self.flags = source, dialect, set(flags)
        self.at = 0
        self.exact = True
        self.asides: list[Node] = []
        self.groups: dict[str, Node] = {}
        self.opened = 0
        self.asked: set[str] = set()

    def options(self, depth: int) -> Node:
        if depth > MAX_GROUPS:
            raise TooLarge(f"the pattern nests more than {MAX_GROUPS} groups. Flatten it.")
        options: list[list[Node]] = [[]]
        while self.peek() not in ("", ")"):
            if self.take("|"):
                options.append([])
            else:
                options[-1].append(self.counts(self.atom(depth)))
        # Repeated options stay, since they cost a backtracking engine time.
        return raw_alt(tuple(seq(*items) for items in options)) if len(options) > 1 else seq(*options[0])

    def counts(self, node: Node) -> Node:
        while self.peek() and (count := _COUNT.match(self.source, self.at)):
            if count[0] == "{}" or (" " in count[0] and self.dialect != "rust"):
                break
            self.at = count.end()
            least, most = {"*": (0, None), "+": (1, None), "?": (0, 1)}.get(count[0]) or (
                int(count[1] or 0),
                int(count[3]) if count[3] else None if count[2] else int(count[1]),
            )
            if max(least, most or 0) > MAX_LENGTH or node.depth > 4 * MAX_GROUPS:
                raise TooLarge(f"the pattern repeats something more than {MAX_LENGTH:,} times. Lower the count.")
            node = repeat(node, least, most)
            if not self.take("?") and self.dialect != "rust" and self.take("+"):
                self.exact = False
        return node

    def atom(self, depth: int) -> Node:
        if reference := self.match(_REFERENCE):
            self.exact = False
            return self.groups.get(reference[1] or reference[2], EMPTY)
        if self.take("("):
            return self.group(depth + 1)
        if anchor := self.match(_ANCHOR):
            name = anchor[0]
            if name in (r"\<", r"\>") and self.dialect != "rust":
                return text(name[1])
            if name not in ANCHORS or (name[1:] in "bB" and len(name) == 2 and "a" in self.flags):
                self.exact = False
                return EMPTY
            return Look(1, 1, ANCHORS[f"m{name}" if name in "^$" and "m" in self.flags else name])
        if self.take("."):
            return chars(
                ALL if "s" in self.flags else invert(((10, 10), (13, 13)) if "R" in self.flags else ((10, 10),))
            )
        if self.peek() == "[":
            return self.bracket()
        if escape := self.match(_ESCAPE):
            if escape[0] == r"\d":
                return one_of("0123456789")
            return self.ask(escape[0]) if escape[0][1].isalnum() else self.literal(escape[0][1])
        self.at += 1
        return self.literal(self.source[self.at - 1])

    def group(self, depth: int) -> Node:
        outer = set(self.flags)
        names: list[str] = []
        aside = self.match(_ASIDE)
        if flags := self.match(_FLAGS):
            self.flags = (self.flags | set(flags[1])) - set(flags[2] or "")
            if "u" in (flags[2] or ""):
                self.flags.add("a")
            if flags[3] == ")":
                return EMPTY
        elif self.match(re.compile(r"\?#[^)]*\)")):
            return EMPTY
        elif self.match(re.compile(r"\?>|\?\([^)]*\)")):
            self.exact = False
        elif not aside:
            self.opened += 1
            name = self.match(_NAME)
            names = [str(self.opened), *(name.groups() if name else ())]
        node = self.options(depth)
        if not self.take(")"):
            raise re.error("a group is not closed")
        self.flags = outer
        self.groups |= dict.fromkeys(names, node)
        if aside:
            self.exact = False
            self.asides.append(node)
            return EMPTY
        return node

    def bracket(self) -> Node:
        start, depth = self.at, 0
        while self.at == start or depth:
            if self.at >= len(self.source):
                raise re.error("a class is not closed")
            if (not depth or self.dialect == "rust") and self.match(re.compile(r"\[\^?\]?")):
                depth += 1
            elif not self.match(_ESCAPE):
                depth -= self.source[self.at] == "]"
                self.at += 1
        atom = self.source[start : self.at]
        negated = atom[1] == "^"
        body = atom[1 + negated : -1]
        # ASCII digits are the ones that people mean, and a smaller class admits nothing invalid.
        if not negated and not re.search(r"\[|--|&&|~~|\\\\", body):
            body = body.replace(r"\d", "0-9")
        items = list(_PLAIN_ITEM.finditer(body))
        if self.flags & {"i", "x"} or sum(len(item[0]) for item in items) < len(body):
            return self.ask(f"[{'^' * negated}{body}]")
        ranges = merge((ord((item[1] or "-")[-1]), ord(item[0][-1])) for item in items)
        return chars(invert(ranges) if negated else ranges)

    def literal(self, character: str) -> Node:
        cases = {character, character.lower(), character.upper()} if "i" in self.flags else {character}
        if "a" in self.flags and not character.isascii():
            cases = {character}
        # Letters whose cases do not map back to each other, such as the dotless i, fold differently in each engine.
        return one_of("".join(case for case in cases if len(case) == 1 and character in (case, case.swapcase())))

    def ask(self, atom: str) -> Node:
        self.asked.add(atom)
        if len(self.asked) > _MAX_ASKED:
            raise TooLarge(f"the pattern has more than {_MAX_ASKED} different classes and escapes. Use fewer.")
        flags = "".join(sorted(self.flags & {"i", "x"}))
        if "a" in self.flags:
            flags += "-u" if self.dialect == "rust" else "a"
        return chars(members(atom, flags, self.dialect))

    def peek(self) -> str:
        if "x" in self.flags:
            self.match(_IGNORED)
        return self.source[self.at : self.at + 1]

    def take(self, character: str) -> bool:
        found = self.source.startswith(character, self.at)
        self.at += found
        return found

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.source, self.at):
            self.at = found.end()
        return found
