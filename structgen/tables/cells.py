"""Cell values: from any library's types to plain JSON, and from there to text."""

import datetime
import enum
import json
import math
import sys
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

_PLAIN = {str, int, bool, type(None)}

to_json = json.JSONEncoder(ensure_ascii=False).encode


def plain(value: Any) -> Any:
    """The value as JSON can hold it. Dates become ISO text, and every kind of missing value becomes None."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None if math.isnan(value) else to_json(float(value))
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(plain, value), key=str)
    if isinstance(value, enum.Enum):
        return plain(value.value)
    if (pandas := sys.modules.get("pandas")) and (value is pandas.NA or value is pandas.NaT):
        return None
    if (numpy := sys.modules.get("numpy")) and isinstance(value, numpy.generic | numpy.ndarray):
        return _from_numpy(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, Decimal):
        return None if value.is_nan() else format(value, "f")
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    # str() may return a subclass, which a spool cannot hold.
    return int(value) if isinstance(value, int) else str.__str__(str(value))


def _from_numpy(value: Any) -> Any:
    if value.ndim:
        return [plain(item) for item in value]
    if value.dtype.kind in "Mm":
        return None if str(value) == "NaT" else str(value)
    # Through text, a float32 0.1 stays 0.1.
    return plain(float(str(value)) if value.dtype.kind == "f" else value.item())


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else to_json(value)


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def escape_surrogates(value: Any) -> Any:
    """Spell a lone surrogate as its escape. Input with one is refused, but a run in an older store may hold one."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    if isinstance(value, list):
        return [item if type(item) is str and item.isascii() else escape_surrogates(item) for item in value]
    if isinstance(value, dict):
        return {escape_surrogates(key): escape_surrogates(item) for key, item in value.items()}
    return value
