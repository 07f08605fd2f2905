"""Numbers and amounts: `1,234.50`, `1.234,50 €`, `1 200`, `(45.00)`, `RM12.50`, `$2.5 million`."""

from collections.abc import Iterator
from decimal import Decimal

import regex

from structgen.values.dates import find_dates
from structgen.values.found import Found, pattern, whole
from structgen.values.locales import currencies, currency_names, magnitudes, word_key

_MOST_DIGITS = 40
_RUN = r"(?: \d++ | (?<![\p{L}\d.])(?=\.\d) ) (?: [.,'’٫٬] \d++ )*+"
_SPACED = r"(?<![\d.,:/]) [1-9]\d{0,2} (?: [\ \u00a0\u202f\u2009] \d{3} (?!\d) ){1,6}+ (?: [.,]\d++ )?+ (?![.,:/]\d)"
# The decimal mark, and what a number that is written with it looks like. Indian groups have two digits.
_SHAPES = {
    ".": r"(?: \d* | [1-9]\d{0,2} (?:[,'\ ]\d{3})+ | [1-9]\d? (?:,\d\d)+ ,\d{3} ) (?:\.\d+)?",
    ",": r"(?: \d+ | [1-9]\d{0,2} (?:[.'\ ]\d{3})+ ) (?:,\d+)?",
}
_MARKS = str.maketrans("’٫٬\u00a0\u202f\u2009", "'.,   ")
_SIGN = r"(?P<sign> (?<!\p{L}) \p{Lu}{1,2}\p{Sc} | \p{Sc} | (?<!\p{L}) \p{L}{1,3} )"
_CURRENCY_BEFORE = rf"(?r) {_SIGN} \.? [^\S\n]? (?P<minus>[-−])?"
_CURRENCY_AFTER = r"""(?: [.,]-{1,2} | (?<=\p{L})\. )? [^\S\n]?  # after 5,- or 5 Mio.
    (?P<sign> \p{Sc} | \p{L}{1,3} (?!\p{L}) ) (?! \.?[^\S\n]?\d )"""
_MINUS_BEFORE = r"(?r) (?<![\p{L}\d)%-]) [-−–]"
_MINUS_AFTER = r"- (?![\p{L}\d\p{Sc}-])"
_WORD_AFTER = r"[^\S\n]? (?P<word> \p{Han} | \p{Hangul} | [\p{L}\p{M}]++ )"
_WORD_BEFORE = r"(?r) (?P<word>\p{L}+) \s{0,3}"
# Only in an amount: $5m, but not 5m. One letter must touch its number, since receipts put a tax code after a space.
_SHORT_MAGNITUDES = {"k": 3, "m": 6, "mm": 6, "mn": 6, "mln": 6, "b": 9, "bn": 9, "bln": 9, "tn": 12, "trn": 12}


def find_numbers(text: str, context: str = "") -> list[Found]:
    """Every number outside a date or a time. `1 200` is also found as `1` and `200`, which a table may mean.

    `1.200` and `1,200` are read as the other numbers of the text and its context write their decimals.
    """
    runs = list(pattern(_RUN).finditer(text))
    spaced = list(pattern(_SPACED).finditer(text, overlapped=True))
    taken = [found[:2] for found in find_dates(text)]
    taken += [clock.span() for clock in pattern(r"(?<!\d) \d\d?:\d\d (?::\d\d)? (?!\d)").finditer(text)]
    taken += [match.span() for match in spaced if " " not in match[0]]  # A no-break space surely joins.
    inside = {at for start, end in taken for at in range(start, end)}
    matches = [match for match in runs if match.start() not in inside]
    marks = {
        next(iter(readings))
        for match in (*matches, *pattern(_RUN).finditer(context))
        if len(readings := _readings(match[0])) == 1
    }
    mark = marks.pop() if len(marks) == 1 else None
    matches += [match for match in spaced if match.start() - 1 not in inside or text[match.start() - 1] == " "]
    return sorted(found for match in matches for found in _amounts(text, match, mark))


def read_number(text: str, context: str = "") -> Decimal:
    """Raises ValueError unless the whole text is a number. `context` is text that shows its decimal mark."""
    value: Decimal = whole(text, find_numbers(text, context), "a number").readings[0]
    return value


def _readings(digits: str) -> dict[str, Decimal]:
    """By decimal mark."""
    digits = digits.translate(_MARKS)
    if len(digits) > _MOST_DIGITS:
        return {}
    return {
        mark: Decimal("".join(c for c in digits if c.isdecimal() or c == mark).replace(",", "."))
        for mark, shape in _SHAPES.items()
        if pattern(shape).fullmatch(digits)
    }


def _amounts(text: str, match: "regex.Match[str]", mark: str | None) -> Iterator[Found]:
    if readings := _readings(match[0]):
        yield _amount(text, match.start(), match.end(), readings, mark)
    elif "," in match[0] and len(match[0]) <= 4 * _MOST_DIGITS:  # a list, such as 3,4,5
        for item in pattern("[^,]+").finditer(text, *match.span()):
            yield from _amounts(text, item, mark)


def _amount(text: str, start: int, end: int, readings: dict[str, Decimal], mark: str | None) -> Found:
    """The number with the signs around it."""
    digits, negative, power, sign = text[start:end], False, 0, None
    is_whole = digits.isdecimal()
    if (before := pattern(_CURRENCY_BEFORE).match(text, 0, start)) and (sign := _currency(before["sign"])):
        start, negative = before.start(), bool(before["minus"])
    if after := pattern(_WORD_AFTER).match(text, end):
        word = word_key(after["word"])
        short = _SHORT_MAGNITUDES.get(word, 0) if after.start("word") == end or len(word) > 1 else 0
        if short and not (sign or _currency_after(text, after.end())[0]):
            short = 0
        if power := magnitudes().get(word, short):
            end = after.end()
    # German reports write 1,250 Mio. €. But English writes €1,200 and 1,200 EUR, and few amounts have three decimals.
    may_have_decimal_comma = "." in digits or (power and not sign)
    if not sign:
        sign, end = _currency_after(text, end)
    if minus := pattern(_MINUS_BEFORE).match(text, 0, start):
        start, negative = minus.start(), True
    elif not is_whole and (minus := pattern(_MINUS_AFTER).match(text, end)):
        end, negative = minus.end(), True

    likely = "," if sign and currencies()[sign] and may_have_decimal_comma else "."
    marks = [mark] if mark and mark in readings else sorted(readings, key=lambda one: one != likely)
    values = [readings[one] for one in marks]
    values = [Decimal(format(value.scaleb(power), "f")) if power else value for value in dict.fromkeys(values)]
    if negative:
        values = [value.copy_negate() if value else value for value in values]
    elif text[start - 1 : start] == "(" and text[end : end + 1] == ")" and (sign or not is_whole):
        # Accounts put a loss in brackets. Contracts put there what they have just spelt out: five dollars ($5).
        word_before = pattern(_WORD_BEFORE).match(text, 0, start - 1)
        if not (word_before and word_key(word_before["word"]) in currency_names()):
            start, end, values = start - 1, end + 1, [*(-value for value in values), *values]
    return Found(start, end, tuple(values))


def _currency_after(text: str, end: int) -> tuple[str | None, int]:
    """The currency that follows, if any, and the end of the amount with it."""
    after = pattern(_CURRENCY_AFTER).match(text, end)
    return (sign, after.end()) if after and (sign := _currency(after["sign"])) else (None, end)


def _currency(sign: str) -> str | None:
    """Any currency symbol is one, but letters only if they are a known code or sign."""
    if sign in currencies():
        return sign
    return "$" if pattern(r"\p{Sc}").match(sign[-1]) else None
