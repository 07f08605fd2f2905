"""Dates on the real calendar, times and durations, as ISO 8601 strings within bounds."""

import re
from calendar import isleap
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from typing import Any, Literal

from structgen.compiler.digits import Box, boxes, decimals, fraction, padded
from structgen.compiler.part import Part, Unsatisfiable
from structgen.compiler.tree import EMPTY, NOTHING, Node, alt, one_of, optional, repeat, seq, text, trie

# "aware" needs an offset, "naive" forbids one, and a number of seconds fixes it.
Zone = Literal["aware", "naive"] | int | None

_MICRO = timedelta(microseconds=1)
_DAY = 86_400_000_000
_LAST_DAY = date.max.toordinal()
_TOPS = (23, 59, 59, 999_999)
_OFFSET = alt("Z", seq(one_of("+-"), padded(0, 23, 2), ":", padded(0, 59, 2)))
_MOST_DAYS = 999_999


def date_string(ge: date | None = None, gt: date | None = None, le: date | None = None, lt: date | None = None) -> Part:
    return _quoted(_days(*_bounds(ge, gt, le, lt, date.toordinal, 1, _LAST_DAY)))


def time_string(ge: Any = None, gt: Any = None, le: Any = None, lt: Any = None, zone: Zone = None) -> Part:
    return _zoned((ge, gt, le, lt), zone, _clock, 0, _DAY - 1)


def datetime_string(ge: Any = None, gt: Any = None, le: Any = None, lt: Any = None, zone: Zone = None) -> Part:
    return _zoned((ge, gt, le, lt), zone, _moments, _DAY, (_LAST_DAY + 1) * _DAY - 1)


def duration_string(ge: Any = None, gt: Any = None, le: Any = None, lt: Any = None) -> Part:
    top = (_MOST_DAYS + 1) * _DAY - 1
    low, high = _bounds(ge, gt, le, lt, lambda bound: bound // _MICRO, -top, top)
    part = _quoted(alt(_durations(max(low, 0), high), seq("-", _durations(max(-high, 1), -low))))
    return part.capped("6 digits in a duration", lambda value: isinstance(value, str) and _has_long_number(value))


def _zoned(bounds: tuple[Any, ...], zone: Zone, build: Callable[[int, int], Node], first: int, last: int) -> Part:
    """Pydantic compares instants if both sides have an offset, and what the clocks show otherwise."""

    def written(offset: timedelta | None, margin: int = 0) -> Node:
        def shown(bound: datetime | time, inward: int) -> int:
            day = bound.toordinal() if isinstance(bound, datetime) else 0
            clock = day * _DAY + ((bound.hour * 60 + bound.minute) * 60 + bound.second) * 10**6 + bound.microsecond
            own = bound.utcoffset()
            return clock if own is None or offset is None else clock + (offset - own) // _MICRO + inward

        ends = [b if b is None else shown(b, margin * side) for b, side in zip(bounds, (1, 1, -1, -1), strict=True)]
        return build(*_bounds(ends[0], ends[1], ends[2], ends[3], int, first, last))

    offsets = {bound.utcoffset() for bound in bounds if bound is not None} - {None}
    if isinstance(zone, int):
        return _quoted(seq(written(timedelta(seconds=zone)), _offset(timedelta(seconds=zone))))
    if zone == "naive" or not offsets:
        return _quoted(seq(written(None), {"naive": EMPTY, "aware": _OFFSET, None: optional(_OFFSET)}[zone]))
    # Any offset is safe a day away from the bounds. Nearer, UTC and the bounds' own offsets are written out.
    exact = [seq(written(offset), _offset(offset)) for offset in sorted({*offsets, UTC.utcoffset(None)})]
    return _quoted(alt(NOTHING if zone else written(None), *exact, seq(written(timedelta(0), _DAY), _OFFSET)))


def _offset(offset: timedelta) -> Node:
    minutes, seconds = divmod(abs(offset) // timedelta(seconds=1), 60)
    node = text(f"{'-' if offset < timedelta(0) else '+'}{minutes // 60:02}:{minutes % 60:02}")
    return NOTHING if seconds else node if offset else alt("Z", node)


def _moments(low: int, high: int) -> Node:
    return alt(
        *(
            seq(_days(*days), "T", _clock(*clock))
            for days, clock in boxes(divmod(low, _DAY), divmod(high, _DAY), (_LAST_DAY, _DAY - 1))
        )
    )


@lru_cache(maxsize=64)
def _days(first: int, last: int) -> Node:
    if first > last:
        return NOTHING
    low, high = date.fromordinal(first), date.fromordinal(last)
    leap_year = [f"{date(2000, 1, 1) + timedelta(n):-%m-%d}" for n in range(366)]
    ends = [(day.year, leap_year.index(f"-{day.month:02}-{day.day:02}")) for day in (low, high)]
    options = []
    for (start, stop), (a, b) in boxes(ends[0], ends[1], (9999, 365)):
        days = set(leap_year[a : b + 1])
        options.append(seq(padded(start, stop, 4), trie(days - {"-02-29"})))
        if "-02-29" in days:
            options.append(seq(trie(f"{year:04}" for year in range(start, stop + 1) if isleap(year)), "-02-29"))
    return alt(*options)


def _clock(low: int, high: int) -> Node:
    if low > high:
        return NOTHING
    return alt(
        *(
            seq(padded(*hours, 2), ":", padded(*minutes, 2), ":", padded(*seconds, 2), fraction(*micros, 6))
            for hours, minutes, seconds, micros in boxes(_fields(low)[1:], _fields(high)[1:], _TOPS)
        )
    )


def _durations(low: int, high: int) -> Node:
    """Three spellings: as on a clock (P1DT2H3M), one unit alone (PT90M), and any mix that cannot pass a bound."""
    if low > high:
        return NOTHING
    options = [_duration(box) for box in boxes(_fields(low), _fields(high), (_MOST_DAYS, *_TOPS))]
    units = {"Y": 365 * _DAY, "M": 30 * _DAY, "W": 7 * _DAY, "D": _DAY, "TH": _DAY // 24, "TM": 6 * 10**7, "TS": 10**6}
    for name, unit in units.items():
        options.append(seq(name[:-1], decimals(-(-low // unit), min(high // unit, _MOST_DAYS)), name[-1]))
    if low <= 1 and high >= _MOST_DAYS * _DAY:
        count = decimals(low, 999)
        clock = seq("T", _some([seq(count, "H"), seq(count, "M"), seq(count, fraction(0, 999_999, 6), "S")]))
        options.append(_some([*(seq(count, name) for name in "YMWD"), clock]))
    return seq("P", alt(*options))


def _duration(box: Box) -> Node:
    days, hours, minutes, seconds, micros = box
    fields = [seq(decimals(*hours), "H"), seq(decimals(*minutes), "M")]
    fields.append(seq(decimals(*seconds), fraction(*micros, 6), "S"))
    needed = [hours[0] > 0, minutes[0] > 0, seconds[0] + micros[0] > 0]
    return _some([seq(decimals(*days), "D"), seq("T", _some(fields, needed))], [days[0] > 0, any(needed)])


def _some(fields: list[Node], needed: list[bool] | None = None) -> Node:
    """The fields in order: those that are needed, and at least one."""
    if needed and any(needed):
        return seq(*(repeat(field, int(need), 1) for field, need in zip(fields, needed, strict=True)))
    return alt(*(seq(field, *map(optional, fields[n + 1 :])) for n, field in enumerate(fields)))


def _fields(micros: int) -> list[int]:
    fields = []
    for top in reversed(_TOPS):
        micros, field = divmod(micros, top + 1)
        fields.append(field)
    return [micros, *reversed(fields)]


def _bounds(ge: Any, gt: Any, le: Any, lt: Any, count: Callable[[Any], int], low: int, high: int) -> tuple[int, int]:
    lows = [count(bound) + step for bound, step in ((ge, 0), (gt, 1)) if bound is not None]
    highs = [count(bound) - step for bound, step in ((le, 0), (lt, 1)) if bound is not None]
    return max([low, *lows]), min([high, *highs])


def _has_long_number(value: str) -> bool:
    return "P" in value[:2] and re.search(r"(?<![.0-9])[0-9]{6}", value) is not None


def _quoted(node: Node) -> Part:
    if node is NOTHING:
        raise Unsatisfiable("no value lies within the bounds. Swap or widen them.")
    return Part(seq('"', node, '"'))
