"""Marks that carry a run's position and font through the Office library, which drops both."""

import re

from structgen.documents.characters import from_symbols, lower_text, raise_text

RAISED, LOWERED = "raised", "lowered"
END = "\uf8f2"

_MARKED = re.compile("(?:\uf8f0([a-z0-9]+)\uf8f1)([^\uf8f0\uf8f2]*)\uf8f2")
_SEAM = re.compile("(\uf8f0([a-z0-9]+)\uf8f1[^\uf8f0\uf8f2]*)\uf8f2\uf8f0\\2\uf8f1")
_STRAY = re.compile("\uf8f0[a-z0-9]+\uf8f1|\uf8f2")


def start(style: str) -> str:
    """`style` is RAISED, LOWERED or the key of a symbol font."""
    return f"\uf8f0{style}\uf8f1"


def mark(text: str, style: str | None) -> str:
    return f"{start(style)}{text}{END}" if style else text


def resolve(text: str) -> str:
    """Write each marked run as plain Unicode, the innermost first."""
    changed = END in text
    while changed:
        joined = 1
        while joined:
            text, joined = _SEAM.subn(r"\1", text)
        text, count = _MARKED.subn(lambda found: _restyle(found[2], found[1]), text)
        changed = bool(count)
    return _STRAY.sub("", text)


def _restyle(text: str, style: str) -> str:
    return raise_text(text) if style == RAISED else lower_text(text) if style == LOWERED else from_symbols(text, style)
