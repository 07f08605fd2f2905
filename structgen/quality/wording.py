"""How figures and values are written in sentences."""

import json
from typing import Any


def percent(share: float, digits: int = 0) -> str:
    """A share as a percentage, with more digits where fewer would round it to all or nothing."""
    while 0 < share < 1 and round(share * 100, digits) in (0, 100):
        digits += 1
    return f"{share * 100:.{digits}f}%"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shown(value: Any) -> str:
    """A value as JSON, cut to fit in a sentence."""
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 80 else f"{text[:79]}…"
