"""SGLang's sampling settings: their defaults, their ranges, and columns that set them per row."""

import json
import math
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any, NamedTuple

from structgen.errors import InputError, suggestion
from structgen.records import column_key

DEFAULTS: dict[str, Any] = {
    "temperature": 1.0,
    "top_p": 1.0,
    "top_k": -1,
    "min_p": 0.0,
    "max_new_tokens": 256,
    "frequency_penalty": 0.0,
    "presence_penalty": 0.0,
    "stop": (),
    "regex": None,
    "sampling_seed": None,
}
MAX_STOPS = 32
SEEDS = 2**63
_COLUMN_PREFIX = "sampling."


class _Range(NamedTuple):
    kind: type
    least: float
    most: float
    wanted: str


_RANGES = {
    "temperature": _Range(float, 0, 1e30, "a number of 0 or more"),
    "top_p": _Range(float, math.ulp(0), 1, "a number above 0 and up to 1"),
    "top_k": _Range(int, -1, 2**30, "-1 for all tokens, or a whole number of 1 or more"),
    "min_p": _Range(float, 0, 1, "a number from 0 to 1"),
    "max_new_tokens": _Range(int, 0, 2**31, "a whole number of 0 or more"),
    "frequency_penalty": _Range(float, -2, 2, "a number from -2 to 2"),
    "presence_penalty": _Range(float, -2, 2, "a number from -2 to 2"),
    "sampling_seed": _Range(int, -SEEDS, SEEDS - 1, "a whole number that fits 64 bits"),
}


def check_sampling(given: Any, base: Mapping[str, Any] = DEFAULTS) -> dict[str, Any]:
    """`base` with the given settings laid over it. None stands for a setting that is left out."""
    if not isinstance(given, Mapping):
        raise InputError(f'Sampling settings are a dict such as {{"temperature": 0}}, not {given!r:.60}.')
    checked = dict(base)
    for key, value in given.items():
        _check_key(key)
        if value is not None:
            checked[key] = _check_value(key, value)
    return checked


def is_greedy(sampling: Mapping[str, Any]) -> bool:
    return sampling["temperature"] < 1e-6 or sampling["top_k"] == 1


def sampling_columns(columns: Iterable[str]) -> dict[str, str]:
    """The column that holds each setting, from headers such as `sampling.temperature`."""
    found = {}
    for column in columns:
        if (key := column_key(column)).startswith(_COLUMN_PREFIX):
            key = key.removeprefix(_COLUMN_PREFIX).strip()
            _check_key(key, f'Column "{column}": ')
            found[key] = column
    return found


def read_cell(key: str, cell: Any) -> Any:
    """A cell as the value of a setting. What cannot be read is returned as it is, for `check_sampling` to refuse."""
    if not isinstance(cell, str):
        return cell
    if not (cell.strip() if key in _RANGES else cell):
        return None
    try:
        if key == "stop":
            return json.loads(cell) if cell.startswith('["') else cell
        if key == "regex":
            return cell
        return int(cell) if cell.strip().lstrip("+-").isdigit() else float(cell)
    except ValueError:
        return cell


def _check_key(key: Any, place: str = "") -> None:
    if key not in DEFAULTS:
        raise InputError(
            f'{place}"{key!s:.60}" is not a sampling setting.{suggestion(str(key), DEFAULTS)} '
            f"The settings are {', '.join(DEFAULTS)}."
        )


def _check_value(key: str, value: Any) -> Any:
    if key == "stop":
        return _check_stop(value)
    if key == "regex":
        if not isinstance(value, str):
            raise InputError(f"regex is {value!r:.60}. Give the pattern as text.")
        return value or None
    kind, least, most, wanted = _RANGES[key]
    number: Any = value
    fits = isinstance(value, Real) and not isinstance(value, bool) and least <= number <= most
    if not fits or (kind is int and number % 1) or (key == "top_k" and value == 0):
        shown = "too large" if isinstance(value, int) and value.bit_length() > 200 else f"{value!r:.60}"
        raise InputError(f"{key} is {shown}. Use {wanted}.")
    return kind(value)


def _check_stop(value: Any) -> tuple[str, ...]:
    stops = [value] if isinstance(value, str) else value
    if not isinstance(stops, list | tuple) or not all(isinstance(stop, str) and stop for stop in stops):
        raise InputError(f"stop is {value!r:.60}. Use one text or a list of texts, none of them empty.")
    if len(stops) > MAX_STOPS:
        raise InputError(f"stop has {len(stops)} texts. Use at most {MAX_STOPS}.")
    if any("\ud800" <= character <= "\udfff" for stop in stops for character in stop):
        raise InputError("stop holds half of a character. Remove it.")
    return tuple(stops)
