"""A value at its place in a text."""

from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple

import regex


class Found(NamedTuple):
    """`readings` are what the span may mean, the likeliest first. A date has two if day and month can be swapped."""

    start: int
    end: int
    readings: tuple[Any, ...]


@cache
def pattern(source: str) -> "regex.Pattern[str]":
    """Compiled at first use, so that a job without such values pays nothing."""
    return regex.compile(source, regex.VERBOSE)


def outermost(found: Iterable[Found]) -> list[Found]:
    """In the text's order, without those that begin inside another."""
    kept: list[Found] = []
    for one in sorted(found, key=lambda one: (one.start, -one.end)):
        if not kept or one.start >= kept[-1].end:
            kept.append(one)
    return kept


def whole(text: str, found: Iterable[Found], kind: str) -> Found:
    """The value that is all of the text, apart from space and a closing stop or comma."""
    for one in found:
        if not text[: one.start].strip() and text[one.end :].strip() in ("", ".", ",", ";"):
            return one
    raise ValueError(f'"{text.strip():.80}" is not {kind}.')
