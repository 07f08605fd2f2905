"""SGLang's sampling settings. The command line's flags and the page's sliders are made from `Sampling`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from numbers import Real
from typing import Any, NamedTuple

from structgen.errors import InputError, check_characters, suggestion

MAX_STOPS = 32
SEEDS = 2**63


class Range(NamedTuple):
    least: float
    most: float
    wanted: str  # completes "Use …" in an error


class Slider(NamedTuple):
    label: str
    minimum: float
    maximum: float
    step: float
    info: str


class Setting(NamedTuple):
    kind: type
    help: str
    range: Range | None = None
    slider: Slider | None = None


def _setting(default: Any, *setting: Any) -> Any:
    return field(default=default, metadata={"setting": Setting(*setting)})


_PENALTY = Range(-2, 2, "a number from -2 to 2")


@dataclass(frozen=True, slots=True)
class Sampling:
    temperature: float = _setting(
        1.0,
        float,
        "0 is greedy, which a job with a schema is unless it samples in some way",
        Range(0, 1e30, "a number of 0 or more"),
        Slider("Temperature", 0, 2, 0.05, "0 always takes the likeliest token"),
    )
    top_p: float = _setting(
        1.0,
        float,
        "sample from the likeliest tokens that make up this share",
        Range(math.ulp(0), 1, "a number above 0 and up to 1"),
        Slider("Top p", 0.01, 1, 0.01, "1 is off"),
    )
    top_k: int = _setting(
        -1,
        int,
        "sample from this many tokens; -1 for all",
        Range(-1, 2**30, "-1 for all tokens, or a whole number of 1 or more"),
        # SGLang's "off" is -1 and it refuses 0, which a slider from -1 would have to pass.
        Slider("Top k", 0, 200, 1, "0 is off"),
    )
    min_p: float = _setting(
        0.0,
        float,
        "drop tokens below this share of the best one's probability",
        Range(0, 1, "a number from 0 to 1"),
        Slider("Min p", 0, 1, 0.01, "0 is off"),
    )
    max_new_tokens: int = _setting(
        256,
        int,
        "the length of an answer",
        Range(0, 2**31, "a whole number of 0 or more"),
        Slider("Max new tokens", 1, 8_192, 1, "A longer answer is cut off, and a retry doubles the limit"),
    )
    frequency_penalty: float = _setting(
        0.0,
        float,
        "lower a token's score for each use; -2 to 2",
        _PENALTY,
        Slider("Frequency penalty", -2, 2, 0.05, "Grows with each repeat"),
    )
    presence_penalty: float = _setting(
        0.0,
        float,
        "lower a used token's score once; -2 to 2",
        _PENALTY,
        Slider("Presence penalty", -2, 2, 0.05, "Once for any token seen"),
    )
    stop: tuple[str, ...] = _setting((), tuple, "end the answer here; may be repeated")
    regex: str | None = _setting(None, str, "constrain plain text; not with a schema")
    sampling_seed: int | None = _setting(
        None,
        int,
        "makes a run repeatable where the engine can",
        Range(-SEEDS, SEEDS - 1, "a whole number that fits 64 bits"),
    )

    @property
    def greedy(self) -> bool:
        return self.temperature < 1e-6 or self.top_k == 1

    def as_dict(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in SETTINGS}

    def changed(self) -> dict[str, Any]:
        """The settings that are not at their default."""
        return {key: value for key, value in self.as_dict().items() if value != DEFAULTS[key]}


SETTINGS: dict[str, Setting] = {one.name: one.metadata["setting"] for one in fields(Sampling)}
DEFAULTS = Sampling().as_dict()


def check_sampling(given: Any, base: Sampling | None = None) -> Sampling:
    """`base`, or the defaults, with the given settings laid over it. None stands for a setting that is left out."""
    if not isinstance(given, Mapping):
        raise InputError(f'Sampling settings are a dict such as {{"temperature": 0}}, not {given!r:.60}.')
    checked = {}
    for key, value in given.items():
        check_key(key)
        if value is not None:
            checked[key] = _check_value(key, value)
    return replace(base or Sampling(), **checked)


def check_key(key: Any, place: str = "") -> None:
    if key not in DEFAULTS:
        raise InputError(
            f'{place}"{key!s:.60}" is not a sampling setting.{suggestion(str(key), DEFAULTS)} '
            f"The settings are {', '.join(DEFAULTS)}."
        )


def _check_value(key: str, value: Any) -> Any:
    if key == "stop":
        return _check_stop(value)
    kind, _, allowed, _ = SETTINGS[key]
    if allowed is None:
        if not isinstance(value, str):
            raise InputError(f"regex is {value!r:.60}. Give the pattern as text.")
        check_characters(value, "regex")
        return value or None
    least, most, wanted = allowed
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
    check_characters("".join(stops), "stop")
    return tuple(stops)
