"""The numbers and strings of a shape."""

import json
import math
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from itertools import pairwise
from typing import Any

from structgen.compiler import containers, formats, numbers, temporal
from structgen.compiler.json_schema.keywords import describe
from structgen.compiler.json_schema.logic import Logic
from structgen.compiler.json_schema.shapes import Shape, only
from structgen.compiler.limits import ITEMS
from structgen.compiler.matching import all_texts, lengths
from structgen.compiler.part import Part, Refusal, TooLarge, Unsatisfiable
from structgen.compiler.slots import quoted_value, written_or_worked_out
from structgen.compiler.strings import quoted, string
from structgen.compiler.tree import ALL, alt, chars, invert, repeat, seq
from structgen.schema.json_drafts import exact
from structgen.schema.json_formats import FORMATS
from structgen.schema.json_patterns import from_ecma, is_linear

EXCLUDED = "not const or enum"
_MAX_EXCLUDED = 20  # the most excluded numbers that a regex leaves out
_URL_LENGTH = 2_083  # the most that `url_string` writes
_MAX_PREFIXES = 300  # the most prefixes of excluded strings that a regex spells out

_BUILT: dict[str, Callable[[], Part]] = {
    "date": temporal.date_string,
    "time": partial(temporal.time_string, zone="aware"),
    "date-time": partial(temporal.datetime_string, zone="aware"),
    "local-time": temporal.time_string,
    "local-date-time": temporal.datetime_string,
    "uuid": formats.uuid_string,
    "ipv4": partial(formats.ip_string, 4),
    "ipv6": partial(formats.ip_string, 6),
    **dict.fromkeys(("email", "idn-email"), formats.email_string),
    **dict.fromkeys(("uri", "iri"), partial(formats.url_string, strict=True)),
}
_TEMPORAL = {"date": "date", "local-time": "time", "local-date-time": "datetime"}
_CLOCK = "T(?:#H(?:#M)?(?:#S)?|#M(?:#S)?|#S)"
_POINTER = "(?:/(?:[^~/]|~[01])*)*"
_URL_RUN = "(?:[A-Za-z0-9._~!$&()*+,;=@/?-]|%[0-9A-F]{2})*"
_PATTERNS = {
    "duration": f"P(?:#W|(?:#Y(?:#M)?(?:#D)?|#M(?:#D)?|#D)(?:{_CLOCK})?|{_CLOCK})".replace("#", "[0-9]{1,6}"),
    "json-pointer": _POINTER,
    "relative-json-pointer": f"(?:0|[1-9][0-9]{{0,5}})(?:#|{_POINTER})",
    "uri-template": r"(?:[A-Za-z0-9._~!$&()*+,;=:@/?#-]|\{[+#./;?&]?[A-Za-z0-9_]+(?:,[A-Za-z0-9_]+)*\})*",
    **dict.fromkeys(
        ("uri-reference", "iri-reference"),
        rf"(?:[a-z]+://[A-Za-z0-9.-]+(?::[0-9]{{1,5}})?(?:/{_URL_RUN})?|/?(?:[A-Za-z0-9._~-]{_URL_RUN})?)(?:#{_URL_RUN})?",
    ),
    **dict.fromkeys(
        ("hostname", "idn-hostname"),
        r"(?:[A-Za-z0-9]{1,30}(?:-[A-Za-z0-9]{1,12}){0,2}\.){0,4}[A-Za-z0-9]{1,24}",
    ),
}


def build_number(shape: Shape, excluded: list[Any]) -> Part:
    steps = [exact(step) for step in shape.all("multipleOf")]
    step = None
    if steps:
        step = Fraction(math.lcm(*(s.numerator for s in steps)), math.gcd(*(s.denominator for s in steps)))
    build = numbers.number if "fraction" in shape.types else numbers.integer
    gaps = sorted(set(excluded)) if len(excluded) <= _MAX_EXCLUDED else []
    parts = []
    for low, high in pairwise([None, *gaps, None]):
        ends = {"exclusiveMinimum": low, "exclusiveMaximum": high}
        between = shape & only("integer", **{name: end for name, end in ends.items() if end is not None})
        try:
            parts.append(
                build(**{name: _plain(end) for name, end in between.bounds().items()}, multiple_of=_plain(step))
            )
        except Unsatisfiable:
            if not gaps:
                raise
    rules = [EXCLUDED] * bool(excluded and not gaps) + ["not an integer"] * ("integer" not in shape.types)
    return containers.union(parts).checked(*rules)


def from_row(part: Part, kind: str, shape: Shape) -> Part:
    """With a slot, if the value is quoted, or a date or time that needs no zone."""
    column, name = next(iter(shape.all("quote")), None), next(iter(shape.all("format")), "")
    if column is None or kind == "null":
        is_temporal = kind == "string" and name in _TEMPORAL
        ruled = bool(shape.all("pattern", "excluded"))
        return written_or_worked_out(part, _TEMPORAL[name], ruled) if is_temporal else part
    if kind == "number":
        return quoted_value(part, "number" if "fraction" in shape.types else "integer", column)
    if kind != "string":
        raise Refusal('"x-quote" applies to strings and numbers, and to arrays of them. Move it to such a value.')
    if name in _TEMPORAL:
        return quoted_value(part, _TEMPORAL[name], column)
    if name in ("time", "date-time"):
        raise Refusal(f'the format "{name}" needs a zone, which a quote lacks. Write "format": "local-{name}".')
    return quoted_value(part, "text", column, *shape.count("Length"), bool(shape.all("pattern", "format", "excluded")))


def _plain(number: Fraction | None) -> Any:
    """As the schema wrote it, for the builders' messages."""
    if number is None or number.denominator == 1:
        return number and number.numerator
    return float(number) if exact(float(number)) == number else number


def build_string(shape: Shape, excluded: list[str], logic: Logic) -> Part:
    least, most = shape.count("Length")
    patterns, names = (list(dict.fromkeys(shape.all(name))) for name in ("pattern", "format"))
    barred = list(dict.fromkeys(shape.all("notPattern")))

    def fits(text: str) -> bool:
        return (
            least <= len(text) <= (len(text) if most is None else most)
            and all(logic.matches(pattern, text) for pattern in patterns)
            and not any(logic.matches(pattern, text) for pattern in barred)
            and all(FORMATS.conforms(text, name) for name in names)
        )

    if set(patterns) & set(barred):
        raise Unsatisfiable("a pattern must both match and not match. Remove one of the two.")
    excluded = list(filter(fits, excluded))
    if excluded and not (patterns or names or least > 1 or most is not None) and (part := _other_than(excluded, least)):
        return part.checked(*(f"not {describe('pattern', pattern)}" for pattern in barred))

    # One pattern or one format shapes the text, and the rest wait for validation.
    rules = [describe("pattern", pattern) for pattern in patterns] + [describe("format", name) for name in names]
    if patterns:
        part, rules = _matching(patterns[0], least, most), rules[1:]
    elif names and names[0] in _PATTERNS:
        part, rules = string(least, most, f"^(?:{_PATTERNS[names[0]]})$"), rules[1:]
    elif names and names[0] in _BUILT:
        part, rules = _within(_BUILT[names[0]](), names[0], least, most), rules[1:]
    else:
        part = string(least, most)
    rules += [f"not {describe('pattern', pattern)}" for pattern in barred] + [EXCLUDED] * bool(excluded)
    if rules and (texts := all_texts(part.node, ITEMS)) is not None:
        return containers.constants(text for text in map(json.loads, texts) if fits(text) and text not in excluded)
    return part.checked(*rules)


def _matching(pattern: str, least: int, most: int | None) -> Part:
    try:
        if is_linear(pattern):
            return string(least, most, pattern)
        return Part(string(least, most, from_ecma(pattern), "ascii").node).checked(describe("pattern", pattern))
    except (TooLarge, Unsatisfiable):
        raise
    except Refusal:  # syntax that the validator's matcher reads and our parser does not
        return string(least, most).checked(describe("pattern", pattern))


def _within(part: Part, name: str, least: int, most: int | None) -> Part:
    shortest, longest = lengths(part.node)[part.node]
    longest = _URL_LENGTH + 2 if name in ("uri", "iri") else longest  # `lengths` does not follow a counted run
    if longest - 2 < least:
        return string(least, most).checked(describe("format", name))
    rules = [f"minLength: {least}"] * (shortest - 2 < least)
    return part.checked(*rules, *[f"maxLength: {most}"] * (most is not None and longest - 2 > most))


def _other_than(excluded: list[str], least: int) -> Part | None:
    """The strings that are not excluded. Each stops short of an excluded one, or departs from them all."""
    following: dict[str, set[str]] = {}
    for text in excluded:
        for end in range(len(text) + 1):
            following.setdefault(text[:end], set()).update(text[end : end + 1])
            if len(following) > _MAX_PREFIXES:
                return None
    leaving = (seq(start, chars(invert(tuple((ord(c), ord(c)) for c in taken)))) for start, taken in following.items())
    starts = (start for start in following if start not in excluded and len(start) >= least)
    return Part(quoted(alt(seq(alt(*leaving), repeat(chars(ALL))), *starts)))
