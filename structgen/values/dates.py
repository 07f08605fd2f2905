"""Dates with a day, a month and a year, and which of day and month comes first."""

from collections.abc import Iterator, Set
from contextlib import suppress
from datetime import date, datetime
from itertools import pairwise
from typing import Literal, TypeVar

from structgen.values.found import Found, outermost, pattern, whole
from structgen.values.locales import month
from structgen.values.times import find_times

Order = Literal["dmy", "mdy"]
Day = TypeVar("Day", date, datetime)

_YEARS = range(1000, 2200)
_PIVOT = 50  # a year of two digits lies from 1950 to 2049

_SPELT = """first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth fourteenth
fifteenth sixteenth seventeenth eighteenth nineteenth twentieth"""
_ORDINALS = [*_SPELT.split(), *(f"twenty{unit}" for unit in _SPELT.split()[:9]), "thirtieth", "thirtyfirst"]

_END = r"(?: (?!\d) | (?=\d\d:\d\d) )"  # A scan may join the time to the year.
_YEAR_LAST = rf"""
    (?<!\d) (?P<first>\d{{1,2}}) \ ? (?P<mark>[./-]) \ ? (?P<second>\d{{1,2}}) \ ? (?P=mark)
    (?: \ ? (?P<year>\d{{4}}) (?!:\d\d) | (?P<year>\d\d) ) {_END} (?!(?P=mark)\d(?!\d?:))
"""
_YEAR_FIRST = rf"""
    (?<!\d) (?P<year>\d{{4}})
    (?: (?P<mark>[./-]) \ ? (?P<month>\d{{1,2}}) (?P=mark) \ ? (?P<day>\d{{1,2}}) {_END}
      | \ ?[年년]\ ? (?P<month>\d{{1,2}}) \ ?[月월]\ ? (?P<day>\d{{1,2}}) \ ?[日일号] )
"""
_GAP = r"[\s_]{0,12}+"  # Contracts leave blanks to fill in.
_NAME = r"(?P<name> \p{L}[\p{L}\p{M}]{1,14}+ ) [.׳॰]?"
_DAY = rf"""(?: (?<!\d|\d[.,:]) (?P<day>\d{{1,2}}) (?!\d) (?: \s? (?i:st|nd|rd|th|er|e|\.?[º°]) (?!\p{{L}}) )?
    | \b (?P<ordinal> (?i: (?:twenty|thirty)[-\s]? )? (?i:{"|".join(_ORDINALS[:20])}|thirtieth) ) \b )"""
_NAMED = (
    rf"""{_DAY} (?P<dot>\.)? {_GAP} (?: (?i: day\s+of | day | of | de ) (?!\p{{L}}) {_GAP} | d['’] | ב | [/-] )?
    {_NAME} {_GAP} (?: [,،] {_GAP} )? (?: (?i: del? | of ) \s+ | (?P<joined>[/'’-]) )?
    (?: (?P<year>\d{{4}}) | (?P<year>\d\d) (?![.,:/]\d) ) {_END}""",
    rf"""(?<!\p{{L}}) {_NAME} {_GAP} (?: the\s+ | [/-] )? {_DAY} {_GAP} (?: [,.] {_GAP} | of\s+ )?
    (?: [/-]? (?P<year>\d{{4}}) | (?P<joined>[/'’-]) (?P<year>\d\d) (?![.,:/]\d) ) {_END}""",
    rf"(?<!\d) (?P<year>\d{{4}}) (?: \.\s | - | \sm\.\s ) {_NAME} [\s-] (?P<day>\d{{1,2}}) (?!\d|,?\s\d{{4}})",
)
_BEFORE_TIME = r"T | [\s,@-]{0,6} (?: \p{L}{1,5}\.?:? \s{1,3} ){0,2}"  # such as "at", "um", "a las" or "Time:"


class AmbiguousDate(ValueError):
    """Nothing says whether the day or the month comes first."""


def find_dates(text: str) -> list[Found]:
    if not pattern(r"\d\d").search(text):
        return []
    return outermost([*_year_last(text), *_year_first(text), *_named(text)])


def find_datetimes(text: str) -> list[Found]:
    """Each date that has a time straight after or before it."""
    if not (dates := find_dates(text)):
        return []
    pieces = sorted([*dates, *find_times(text)])
    pairs = []
    for left, right in pairwise(pieces):
        day, clock = (left, right) if isinstance(left.readings[0], date) else (right, left)
        is_pair = isinstance(day.readings[0], date) and not isinstance(clock.readings[0], date)
        if is_pair and left.end <= right.start and pattern(_BEFORE_TIME).fullmatch(text, left.end, right.start):
            readings = tuple(datetime.combine(one, clock.readings[0]) for one in day.readings)
            pairs.append(Found(left.start, right.end, readings))
    # With a zone it is left to the model, since the time alone would be another instant.
    return [one for one in outermost(pairs) if not pattern(r"Z|\ ?(?:UTC|GMT|[+-]\d\d:?\d\d)").match(text, one.end)]


def read_date(text: str, order: Order | None = None) -> date:
    """Raises ValueError unless the whole text is a date, and AmbiguousDate if it needs an order and has none."""
    return in_order(text, whole(text, find_dates(text), "a date, such as 2025-03-31").readings, order)


def read_datetime(text: str, order: Order | None = None) -> datetime:
    found = whole(text, find_datetimes(text), "a date and time, such as 2025-03-31 14:30")
    value: datetime = in_order(text, found.readings, order)
    return value


def in_order(text: str, readings: tuple[Day, ...], order: Order | None) -> Day:
    """Which of its readings a written date has."""
    if len(readings) == 1 or order:
        return readings[-1 if order == "mdy" else 0]
    day_first, month_first = (f"{one:%Y-%m-%d}" for one in readings)
    raise AmbiguousDate(
        f'"{" ".join(text.split())}" is {day_first} with the day first and {month_first} with the month first. '
        'Set date_order (--date-order) to "dmy" or "mdy".'
    )


def date_orders(text: str) -> set[Order]:
    """The orders shown by those of the text's dates that can be read in one way only, such as 25/12/2024."""
    orders: set[Order] = set()
    for found in _year_last(text):
        first, second, year = pattern(r"\d+").findall(text, found.start, found.end)
        # 13.2.10 is as likely a section or a version.
        is_doubtful = len(first + second + year) < 6 and "/" not in text[found.start : found.end]
        if max(int(first), int(second)) > 12 and not is_doubtful:
            orders.add("dmy" if int(first) > 12 else "mdy")
    return orders


def settle_order(*shown: Set[Order]) -> Order | None:
    """The order of the first of these whose dates agree on one: a row's, say, and then its table's."""
    return next((next(iter(orders)) for orders in shown if len(orders) == 1), None)


def _year_last(text: str) -> Iterator[Found]:
    for match in pattern(_YEAR_LAST).finditer(text, overlapped=True):
        start, first, second = match.start(), int(match["first"]), int(match["second"])
        # The tail of a longer number, such as a phone number, is no date.
        is_tail = start > 1 and text[start - 1] == match["mark"] and text[start - 2].isdigit()
        if not is_tail and (readings := _real(match["year"], (second, first), (first, second))):
            yield Found(start, match.end(), readings)


def _year_first(text: str) -> Iterator[Found]:
    for match in pattern(_YEAR_FIRST).finditer(text):
        if readings := _real(match["year"], (int(match["month"]), int(match["day"]))):
            yield Found(match.start(), match.end(), readings)


def _named(text: str) -> Iterator[Found]:
    # Only the text around two digits can hold a date, and looking there alone is much quicker.
    for near in pattern(r"\d\d (?s: .{0,80}? \d\d )*+").finditer(text):
        for source in _NAMED:
            for match in pattern(source).finditer(text, max(near.start() - 60, 0), near.end() + 30, overlapped=True):
                parts = match.groupdict()
                # "2 set 10" is an item, though `set` is September in Italian.
                english = len(parts["year"]) == 2 and not parts.get("joined")
                number = month(parts["name"], bool(parts.get("dot")), english)
                if number and (readings := _real(parts["year"], (number, _day(parts)))):
                    yield Found(match.start(), match.end(), readings)


def _day(parts: dict[str, str]) -> int:
    if parts["day"]:
        return int(parts["day"])
    word = "".join(filter(str.isalpha, parts["ordinal"].lower()))
    return _ORDINALS.index(word) + 1 if word in _ORDINALS else 0


def _real(year: str, *months_and_days: tuple[int, int]) -> tuple[date, ...]:
    number = int(year) + (0 if len(year) == 4 else 2000 if int(year) < _PIVOT else 1900)
    found = []
    for month_and_day in dict.fromkeys(months_and_days):
        with suppress(ValueError):
            found.append(date(number, *month_and_day))
    return tuple(found) if number in _YEARS else ()
