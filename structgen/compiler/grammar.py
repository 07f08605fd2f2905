"""What an engine is given to constrain one answer."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

from structgen.compiler.gbnf import gbnf
from structgen.compiler.tree import Node


class _Regexes(NamedTuple):
    regex: str
    compact: str


class Grammar(_Regexes):
    """Two spellings of one regex: `regex` is fast in xgrammar, `compact` in llguidance.

    For servers that take no regex it has other forms, which are made only when asked for.
    """

    tree: Callable[[], Node]
    schema: Callable[[], dict[str, Any]] | None = None  # gives the JSON Schema; None for plain text
    per_row: bool = False  # whether it was made for one row
    quotes: tuple[str, ...] = ()  # the fields that quote text, which `schema` cannot enforce

    @cached_property
    def gbnf(self) -> str:
        return gbnf(self.tree())
