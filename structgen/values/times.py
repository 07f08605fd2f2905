"""Times of day: `14:30`, `2:30:15 p.m.`, `9am`, `14h30`, `14.30 Uhr`, `午後2時30分`."""

from collections.abc import Iterator
from datetime import time

from structgen.values.found import Found, outermost, pattern, whole
from structgen.values.locales import day_periods, word_key

_TIME = r"""
    (?: (?<![\d:.,+]) | (?<=\D[:.,]) | (?<=[/.-]\d\d|[/.-]\d{4}) (?=\d\d:) )  # a scan may join it to a date
    (?<!T\d\d:\d\d(?::\d\d(?:\.\d+)?)?-)  # not the offset of an ISO time
    (?P<hour>\d{1,2})
    (?: : (?P<minute>\d\d) (?: : (?P<second>\d\d) (?:\.(?P<fraction>\d{1,6}))? )? (?![\d]|:\d)
      | \ ?h\ ? (?P<minute>\d\d) (?!\d)
      | [時时点시] (?!間|间|간) (?: \ ? (?P<minute>\d{1,2}) [分분] (?: \ ? (?P<second>\d{1,2}) [秒초] )? )?
      | (?: \. (?P<minute>\d\d) )? (?= \s? (?i: [ap]\.?\ ?m | uhr | uur | o['’]clock ) (?!\p{L}) )
    )
"""
_AFTER = r"[^\S\n]? (?P<word> \p{L}\.\s?\p{L}\.? | \p{L}{2,6} (?:['’]clock)? | o['’]clock ) (?!\p{L})"
_BEFORE = r"(?r) (?P<word>[\p{Han}\p{Hangul}]{2}) \ ?"


def find_times(text: str) -> list[Found]:
    return outermost(_times(text))


def read_time(text: str) -> time:
    """Raises ValueError unless the whole text is a time."""
    value: time = whole(text, find_times(text), "a time, such as 14:30").readings[0]
    return value


def _times(text: str) -> Iterator[Found]:
    for match in pattern(_TIME).finditer(text):
        start, end = match.span()
        hour, minute, second = (int(match[part] or 0) for part in ("hour", "minute", "second"))
        after, before = pattern(_AFTER).match(text, end), pattern(_BEFORE).match(text, 0, start)
        if after and word_key(after["word"]) in ("uhr", "uur", "o'clock", "o’clock"):
            end = after.end()
        elif 1 <= hour <= 12:
            for half in filter(None, (after, before)):
                if (afternoon := day_periods().get(word_key(half["word"]))) is not None:
                    hour, start, end = hour % 12 + 12 * afternoon, min(start, half.start()), max(end, half.end())
                    break
        elif after and word_key(after["word"]) == ("pm" if hour else "am"):  # Tills print 14:30 PM.
            end = after.end()
        if hour < 24 and minute < 60 and second < 60:
            yield Found(start, end, (time(hour, minute, second, int((match["fraction"] or "").ljust(6, "0"))),))
