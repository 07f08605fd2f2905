"""What an engine is given to constrain one answer."""

from typing import NamedTuple


class Grammar(NamedTuple):
    """Two spellings of one regex: `regex` is fast in xgrammar, `compact` in llguidance."""

    regex: str
    compact: str
