"""A number as a workbook shows it: 0.15 under the format `0%` is "15%". openpyxl gives formats, but applies none."""

import operator
import re
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache
from typing import Any

_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|(?i:general)|[Ee][-+]|.', re.DOTALL)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)(-?\d+(?:\.\d+)?)\]")
_COMPARE = {
    "<=": operator.le,
    ">=": operator.ge,
    "<>": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "=": operator.eq,
}
_PADDING = {"0": "0", "#": "", "?": ""}  # what each digit's placeholder shows when the number has no digit for it
_EXACT = Context(prec=2_000, rounding=ROUND_HALF_UP)
_LONGEST_FORMAT = 255  # Excel's limit


def show_number(value: Any, number_format: str) -> str | None:
    """None where the value is best left as it is: it is no number, or is shown as a fraction or with an exponent."""
    if type(value) not in (int, float) or not abs(value) < 1e15 or len(number_format) > _LONGEST_FORMAT:
        return None
    if type(value) is int and number_format == "General":
        return str(value)
    tokens, signed = _section(value, _sections(number_format))
    number = abs(Decimal(f"{value:.15g}"))  # the digits that Excel keeps
    if not tokens or {"/", "@", "E+", "E-", "e+", "e-"} & set(tokens):
        return None
    if any(token in _PADDING for token in tokens):
        text = _fill(tokens, number.scaleb(2 * tokens.count("%")))
    else:
        text = "".join(f"{number:f}" if token.lower() == "general" else _literal(token) for token in tokens)
    return ("-" if signed and value < 0 and re.search("[1-9]", text) else "") + text.strip()


@lru_cache(256)
def unit_of(number_format: str) -> str:
    """The currency or other unit that a format shows, or ""."""
    return re.sub(r"[-+\d\s.,'()]", "", show_number(1, number_format) or "")


@lru_cache(256)
def _sections(number_format: str) -> list[list[str]]:
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(number_format):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    return sections


def _section(value: float, sections: list[list[str]]) -> tuple[list[str], bool]:
    """The part of `positive;negative;zero` that applies, and whether it leaves the minus sign to us."""
    conditions = [next(filter(None, map(_CONDITION.fullmatch, tokens)), None) for tokens in sections]
    if any(conditions):
        for tokens, condition in zip(sections, conditions, strict=True):
            if not condition or _COMPARE[condition[1]](value, float(condition[2])):
                return tokens, "-" not in map(_literal, tokens) and "(" not in map(_literal, tokens)
        return [], True
    place = 1 if value < 0 else 2 if value == 0 else 0
    return (sections[place], False) if place < len(sections) else (sections[0], True)


def _fill(tokens: list[str], number: Decimal) -> str:
    """Put the number's digits into the placeholders, outwards from the decimal point."""
    point = tokens.index(".") if "." in tokens else len(tokens)
    slots = [place for place, token in enumerate(tokens) if token in _PADDING]
    before, after = [place for place in slots if place < point], [place for place in slots if place > point]
    # Each comma straight after the last digit divides by a thousand.
    thousands = next((count for count, token in enumerate([*tokens[slots[-1] + 1 :], ""]) if token != ","))
    rounded = _EXACT.quantize(number.scaleb(-3 * thousands), Decimal(1).scaleb(-len(after)))
    whole, _, fraction = f"{rounded:f}".partition(".")
    whole, fraction = whole.lstrip("0"), fraction.rstrip("0")

    shown = [_PADDING.get(token, _literal(token)) for token in tokens]
    if whole and before and "," in tokens[before[0] : before[-1]]:
        whole = f"{int(whole):,}"
    for place, digit in zip(after, fraction, strict=False):
        shown[place] = digit
    for place in reversed(before):
        if whole:
            shown[place], whole = whole[-1], whole[:-1]
    # Digits beyond the placeholders go in front of the first.
    shown.insert(before[0] if before else point, whole)
    return "".join(shown)


def _literal(token: str) -> str:
    if token.startswith("[$"):  # a currency and its locale, such as [$€-407]
        return token[2:-1].partition("-")[0]
    if token[0] in "[_*,":  # a colour, a condition, spacing, or the mark for thousands
        return ""
    return token[1:] if token[0] == "\\" else token.strip('"')
