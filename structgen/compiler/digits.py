"""Regexes for ranges of unsigned numbers, digit by digit."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby
from math import gcd

from structgen.compiler.limits import STEP_SIZE
from structgen.compiler.part import TooLarge
from structgen.compiler.tree import EMPTY, NOTHING, Node, alt, chars, one_of, optional, repeat, seq, text

DIGIT = one_of("0123456789")
_ZERO = text("0")
_STEPS = 30_000  # sums of remainders tried for one modulus

Box = list[tuple[int, int]]


def boxes(low: Sequence[int], high: Sequence[int], tops: Sequence[int]) -> Iterator[Box]:
    """Split the tuples from low to high, in dictionary order, into products of one range per place.

    Place i runs from 0 to tops[i]. Each box has fixed places, then one range, then free places.
    """

    def box(start: Sequence[int], place: int, first: int, last: int) -> Iterator[Box]:
        if first <= last:
            yield [*((n, n) for n in start[:place]), (first, last), *((0, top) for top in tops[place + 1 :])]

    if tuple(low) > tuple(high):
        return
    places = range(len(tops))
    split = next((i for i in places if low[i] != high[i]), places[-1])
    low_end = max([split, *(i for i in places if low[i])])
    high_end = max([split, *(i for i in places if high[i] < tops[i])])
    for i in range(low_end, split, -1):
        yield from box(low, i, low[i] + (i < low_end), tops[i])
    yield from box(low, split, low[split] + (split < low_end), high[split] - (split < high_end))
    for i in range(split + 1, high_end + 1):
        yield from box(high, i, 0, high[i] - (i < high_end))


def padded(low: int, high: int, width: int) -> Node:
    """The numbers from low to high, written with exactly `width` digits."""
    return alt(*map(_run, _digit_boxes(low, high, width)))


def fraction(low: int, high: int, places: int) -> Node:
    """A point and up to `places` digits, or nothing for zero, worth low to high in units of the last place."""
    return alt(*map(_fraction, _digit_boxes(low, high, places)))


def decimals(low: int, high: int, places: int = 0) -> Node:
    """The numbers from low to high, in units of the last of `places` optional places."""
    options = []
    whole_widths = []
    for width, first, last in _widths(low, high, places):
        if width > places + 1 and (first, last) == (10 ** (width - 1), 10**width - 1):
            whole_widths.append(width - places)
            continue
        for box in _digit_boxes(first, last, width):
            options.append(seq(_run(box[: width - places]), _fraction(box[width - places :])))
    if whole_widths:
        more = repeat(DIGIT, whole_widths[0] - 1, whole_widths[-1] - 1)
        options.append(seq(_digit(1, 9), more, _fraction([(0, 9)] * places)))
    return alt(*options)


def multiples(low: int, high: int, modulus: int, places: int = 0) -> Iterator[tuple[int, Node]]:
    """For each count of digits, fewest first: the largest such number, and the regex of the multiples in the range.

    Numbers are written with exactly `places` digits after the point. The remainder of a run of digits is the sum of
    the remainders of its halves, and splitting in halves keeps the regex polynomial in the number of digits.
    Raises TooLarge when that is still too much.
    """
    steps = 0

    def spend(count: int) -> None:
        nonlocal steps
        steps += count
        if steps > _STEPS:
            raise TooLarge("the multiples are too many to write out.")

    @cache
    def remainders(run: tuple[tuple[int, int], ...], shift: int) -> Sequence[int]:
        weight = pow(10, shift, modulus)
        first, last = (int("".join(str(pair[side]) for pair in run)) for side in (0, 1))
        count = min(last - first + 1, modulus // gcd(weight, modulus))
        spend(count)
        return sorted({(first + n) * weight % modulus for n in range(count)})

    @cache
    def leaving(run: tuple[tuple[int, int], ...], shift: int, remainder: int) -> Node:
        """The values of a run of digits that leave this remainder, if `shift` more digits follow the run."""
        weight = pow(10, shift, modulus)
        point = "." if shift + len(run) == places else ""
        if len(run) == 1:
            fits = [str(n) for n in range(run[0][0], run[0][1] + 1) if n * weight % modulus == remainder]
            return seq(point, one_of("".join(fits)))
        if weight == 0 and shift >= places:
            return NOTHING if remainder else _run(list(run))
        idle = sum(pow(10, shift + n, modulus) == 0 and shift + n >= places for n in range(len(run)))
        half = idle or len(run) // 2
        upper = (run[:half], shift + len(run) - half)
        spend(len(remainders(*upper)))
        pairs = ((r, leaving(run[half:], shift, (remainder - r) % modulus)) for r in remainders(*upper))
        node = alt(*(seq(leaving(*upper, r), lower) for r, lower in pairs if lower is not NOTHING))
        if node.size > STEP_SIZE:
            raise TooLarge("the multiples are too many to write out.")
        return node

    for width, first, last in _widths(low, high, places):
        yield last, alt(*(leaving(tuple(box), 0, 0) for box in _digit_boxes(first, last, width)))


def _widths(low: int, high: int, places: int) -> Iterator[tuple[int, int, int]]:
    """Split a range where the number of digits changes. There is always a digit before the point."""
    while low <= high:
        width = max(len(str(low)), places + 1)
        yield width, low, min(high, 10**width - 1)
        low = 10**width


def _digit_boxes(low: int, high: int, width: int) -> Iterator[Box]:
    if low <= high:
        yield from boxes([*map(int, f"{low:0{width}}")], [*map(int, f"{high:0{width}}")], [9] * width)


def _fraction(box: Box) -> Node:
    """The digits after the point for a box. Zeros at the end may be left out."""
    free = next((n for n, pair in enumerate(reversed(box)) if pair != (0, 9)), len(box))
    if free == len(box):
        return optional(".", repeat(DIGIT, 1, free)) if free else EMPTY
    *start, (first, last) = box[: len(box) - free]
    full = seq(".", _run([*start, (first, last)]), repeat(DIGIT, 0, free))
    if first:
        return full
    stem = "".join(str(n) for n, _ in start).rstrip("0")
    zeros = len(start) - len(stem)
    if last == free == 0:
        full, zeros = NOTHING, zeros + 1
    return alt(full, seq(".", stem, repeat(_ZERO, 0, zeros)) if stem else optional(".", repeat(_ZERO, 1, zeros)))


def _run(box: Box) -> Node:
    items: list[Node] = []
    for pair, group in groupby(box):
        count = len(list(group))
        short = pair[0] == pair[1] and count < 5
        items += [_digit(*pair)] * count if short else [repeat(_digit(*pair), count, count)]
    return seq(*items)


@cache
def _digit(first: int, last: int) -> Node:
    return chars([(48 + first, 48 + last)])
