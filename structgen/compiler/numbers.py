"""Integers, floats and Decimals, with their bounds and steps."""

import math
import sys
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from itertools import groupby
from typing import Any, NamedTuple

from structgen.compiler.digits import DIGIT, decimals, multiples
from structgen.compiler.limits import DIGITS, STEP_SIZE
from structgen.compiler.part import Part, Refusal, TooLarge, Unsatisfiable, shown
from structgen.compiler.tree import NOTHING, Node, alt, one_of, optional, repeat, seq, text

Number = int | float | Decimal | Fraction

_EXACT = 15  # significant digits that survive a float, through which Pydantic reads every number with a point
# Pydantic lets a float miss a multiple by 1e-9. Below 2**23, rounding stays within that.
_TOLERATED = 8_000_000
_MAX_EXPONENT = 307
_MANTISSA = 16


class _Range(NamedTuple):
    """None is no bound. An open end is not in the range."""

    low: Fraction | None
    high: Fraction | None
    low_open: bool = False
    high_open: bool = False

    def grid(self, unit: Fraction, top: int) -> tuple[int, int]:
        """The first and last whole number of units in the range, no further than `top` from zero."""
        first, last = -top, top
        if self.low is not None:
            first = max(first, math.floor(self.low / unit) + 1 if self.low_open else math.ceil(self.low / unit))
        if self.high is not None:
            last = min(last, math.ceil(self.high / unit) - 1 if self.high_open else math.floor(self.high / unit))
        return first, last

    def digits(self) -> int:
        """The cap on digits before the point, raised where a bound has more."""
        return max([DIGITS, *(len(str(abs(int(end)))) + 2 for end in self[:2] if end is not None)])

    def exceeds(self, top: Fraction | int) -> bool:
        return self.low is None or self.high is None or max(-self.low, self.high) > top


def integer(
    ge: Number | None = None,
    gt: Number | None = None,
    le: Number | None = None,
    lt: Number | None = None,
    multiple_of: Number | None = None,
) -> Part:
    rules = {"ge": ge, "gt": gt, "le": le, "lt": lt, "multiple_of": multiple_of}
    span = _range(rules, _exact)
    top = 10 ** span.digits() - 1
    part = _capped(_signed(*span.grid(Fraction(1), top), decimals), span, top)
    if multiple_of is not None:
        part = _stepped(span, Fraction(_step(multiple_of).numerator), top, rules, zeros=0) or _unstepped(part, rules)
    return _satisfiable(part, rules)


def number(
    ge: Number | None = None,
    gt: Number | None = None,
    le: Number | None = None,
    lt: Number | None = None,
    multiple_of: Number | None = None,
) -> Part:
    """A float. Rounding keeps order, so a text between the spellings of two floats parses to one between them."""
    rules = {"ge": ge, "gt": gt, "le": le, "lt": lt, "multiple_of": multiple_of}
    span = _range(rules, _exact)
    low, high = (
        None if end is None else _exact(_float(end, towards if is_open else None))
        for end, is_open, towards in ((span.low, span.low_open, math.inf), (span.high, span.high_open, -math.inf))
    )
    span = _Range(low, high)
    # Past a float's precision, exponents take over from plain digits.
    top = 10**DIGITS - 1
    plain = _signed(*span.grid(Fraction(1, 10**DIGITS), 100**DIGITS - 1), lambda a, b: decimals(a, b, DIGITS))
    part = Part(alt(plain, _scientific(span)))
    if span.exceeds(top):
        part = part.capped(
            f"{DIGITS} digits", lambda value: _is_number(value) and top < abs(value) * 10 <= top * 10 + 10
        )
    if multiple_of is not None:
        step = _step(multiple_of)
        top = 10 ** (_EXACT - min(_places(step), _EXACT)) - 1 if Fraction(float(step)) == step else _TOLERATED
        part = _stepped(span, step, top, rules, zeros=2) or _unstepped(part, rules)
    return _satisfiable(part, rules)


def decimal(
    ge: Number | None = None,
    gt: Number | None = None,
    le: Number | None = None,
    lt: Number | None = None,
    multiple_of: Number | None = None,
    max_digits: int | None = None,
    decimal_places: int | None = None,
    strings: bool = True,
) -> Part:
    """A JSON number of up to 15 significant digits; also a string, where the schema asks for more digits than that."""
    rules = {"ge": ge, "gt": gt, "le": le, "lt": lt, "multiple_of": multiple_of}
    span = _range(rules, _exact)
    rules |= {"max_digits": max_digits, "decimal_places": decimal_places}
    if max(max_digits or 0, decimal_places or 0) > 100:
        raise TooLarge("max_digits and decimal_places may be at most 100. Lower them.")
    total = max_digits if max_digits is not None else span.digits() + (decimal_places or DIGITS)
    places = min(total, DIGITS if decimal_places is None and max_digits is None else _given(decimal_places, total))
    whole = span.digits() if max_digits is None else max(0, total - (decimal_places or 0))

    def written(precision: int) -> Node:
        options = []
        for (count, short), group in groupby(
            range(whole + 1), lambda width: (max(0, min(places, min(total, precision) - width)), width <= _EXACT)
        ):
            widths = list(group)
            unit = 10**count
            # Pydantic counts zero as one whole digit.
            floor = 10 ** (widths[0] - 1) * unit if widths[0] else int(whole == 0)
            first, last = span.grid(Fraction(1, unit), 10 ** widths[-1] * unit - 1)
            node = _signed(first, last, lambda a, b: decimals(max(a, floor), b, count))  # noqa: B023
            options.append(seq(node, optional(".0")) if short and not count else node)
        return alt(*options)

    if strings and (max(max_digits or 0, decimal_places or 0) > _EXACT or written(_EXACT) is NOTHING):
        part = Part(alt(written(_EXACT), seq('"', written(total), '"')))
    else:
        part = Part(written(_EXACT))
    if max_digits is None:
        part = part.capped(
            f"{_EXACT} significant digits",
            lambda value: _is_number(value) and len(Decimal(repr(value)).normalize().as_tuple().digits) >= _EXACT,
        )
        part = Part(part.node, (*part.notes, *_capped(part.node, span, 10**whole - 1).notes))
    if multiple_of is not None:
        step = _step(multiple_of)
        unit = Fraction(1, 10**places)
        step = (step / unit).numerator * unit
        digits = min(whole, _EXACT - _places(step))
        top = 10**digits - Fraction(1, 10**places) if digits >= 0 else Fraction(0)
        stepped = _stepped(span, step, top, rules, zeros=2, digits=total, zero=whole > 0, ours=digits < whole)
        part = stepped or _unstepped(part, rules)
    return _satisfiable(part, rules)


def _stepped(
    span: _Range,
    step: Fraction,
    top: Fraction | int,
    rules: dict[str, Any],
    zeros: int,
    digits: int = 1_000,
    zero: bool = True,
    ours: bool = True,
) -> Part | None:
    """The multiples up to `top`, or None if too few fit in a regex. With `ours`, `top` is our cap, not a rule.

    Each has at most `digits` digits, and may end in `zeros` more zeros after the point.
    """
    first, last = span.grid(step, 10**1000)
    if first > last:
        return Part(NOTHING)
    places = _places(step)
    if places > _EXACT:
        return None
    reach = Fraction(top)
    found: list[tuple[Fraction, str, Node]] = []
    for count in range(places, -1, -1):
        unit = Fraction(1, 10**count)
        first, last = span.grid(unit, min(int(reach / unit), 10**digits - 1))
        padding = repeat(text("0"), 0, zeros) if count else optional(".", repeat(text("0"), 1, zeros))
        sides = {"": (max(first, 0 if zero else 1), last), "-": (max(-last, 1), -first)}
        for sign, (low, high) in sides.items():
            size, done = 0, low - 1
            try:
                for end, node in multiples(low, high, (step / unit).numerator, count):
                    size += node.size
                    if size > STEP_SIZE // (places + 1):
                        break
                    found.append((end * unit, sign, seq(node, padding) if count == places else node))
                    done = end
            except TooLarge:
                pass
            if done < high:
                reach = min(reach, (done + 1) * unit - Fraction(1, 10**places))
    node = alt(*(seq(sign, alt(*(n for end, s, n in found if s == sign and end <= reach))) for sign in ("", "-")))
    if not span.exceeds(reach) or (reach == top and not ours):
        return Part(node)
    # A cap may stand in for a missing bound, but not cut a range that the user gave, nor leave few values.
    bounded = span.low is not None and span.high is not None
    first, last = span.grid(step, int(reach / step))
    return None if (bounded and reach < top) or last - first < 1_000 else _capped(node, span, reach)


def _unstepped(part: Part, rules: dict[str, Any]) -> Part:
    return part.checked(f"multiple_of={rules['multiple_of']}")


def _scientific(span: _Range) -> Node:
    """Numbers with an exponent, where the range reaches sizes that Python writes that way."""

    def unsigned(low: Fraction | None, high: Fraction | None) -> Node:
        if high is not None and (high <= 0 or (low is not None and low > high)):
            return NOTHING
        first = _exponent(low) if low is not None and low > 0 else -_MAX_EXPONENT - 1
        last = _MAX_EXPONENT + 1 if high is None else _exponent(high)
        if first > -5 and last < 16:
            return NOTHING
        mantissa = seq(one_of("123456789"), optional(".", repeat(DIGIT, 1, _MANTISSA)))
        options = [seq(mantissa, _exponents(max(first + 1, -_MAX_EXPONENT), min(last - 1, _MAX_EXPONENT)))]
        for power in sorted({first, last}):
            if abs(power) <= _MAX_EXPONENT + (high is not None and power > 0):
                a, b = _Range(low, high).grid(Fraction(10) ** (power - _MANTISSA), 10 ** (_MANTISSA + 1) - 1)
                options.append(seq(decimals(max(a, 10**_MANTISSA), b, _MANTISSA), _exponents(power, power)))
        return alt(*options)

    mirrored = (None if span.high is None else -span.high, None if span.low is None else -span.low)
    if mirrored == span[:2]:
        return seq(optional("-"), unsigned(*mirrored))
    return alt(unsigned(span.low, span.high), seq("-", unsigned(*mirrored)))


def _exponents(first: int, last: int) -> Node:
    def unsigned(low: int, high: int) -> Node:
        return alt(decimals(low, high), seq("0", decimals(low, min(high, 9))))

    return seq("e", alt(seq(optional("+"), unsigned(max(first, 0), last)), seq("-", unsigned(max(-last, 1), -first))))


def _exponent(value: Fraction) -> int:
    return Decimal(repr(float(value))).adjusted()


def _signed(first: int, last: int, unsigned: Callable[[int, int], Node]) -> Node:
    if first == -last and last > 0 and unsigned is not decimals:
        return seq(optional("-"), unsigned(0, last))
    # Minus zero is valid wherever zero is. With places, leaving it out would take an option for each place.
    least = 1 if unsigned is decimals or first >= 0 else 0
    return alt(unsigned(max(first, 0), last), seq("-", unsigned(max(-last, least), -first)))


def _capped(node: Node, span: _Range, top: Fraction | int) -> Part:
    """Flag the values, on a side that the cap cuts, that leave no room for another digit."""
    low = span.low is None or span.low < -top
    high = span.high is None or span.high > top
    if not (low or high):
        return Part(node)
    edge = int(top) // 10 + 1
    return Part(node).capped(
        f"{len(str(int(top)))} digits",
        lambda value: _is_number(value) and ((high and value >= edge) or (low and value <= -edge)),
    )


def _range(rules: dict[str, Any], convert: Callable[[Any], Fraction]) -> _Range:
    ends: dict[bool, list[tuple[Fraction, bool]]] = {True: [], False: []}
    for name in ("ge", "gt", "le", "lt"):
        lower = name[0] == "g"
        if rules[name] is not None and rules[name] != (-math.inf if lower else math.inf):
            ends[lower].append((convert(rules[name]) * (1 if lower else -1), name[1] == "t"))
    low, low_open = max(ends[True], default=(None, False))
    high, high_open = max(ends[False], default=(None, False))
    return _Range(low, None if high is None else -high, low_open, high_open)


def _exact(value: Any) -> Fraction:
    """A float counts as its shortest spelling, which is what the user wrote."""
    try:
        given = value if isinstance(value, int | Fraction) else Decimal(str(value))
        if isinstance(given, Decimal) and not (given.is_finite() and abs(given.adjusted()) < 400):
            raise ValueError
        if abs(exact := Fraction(given)) < 10**400:
            return exact
    except (ArithmeticError, ValueError):
        pass
    raise Refusal("a bound or step is not a finite number of at most 400 digits. Give one that is.")


def _float(bound: Fraction, towards: float | None) -> float:
    value = float(max(-Fraction(sys.float_info.max), min(bound, Fraction(sys.float_info.max))))
    return value if towards is None else math.nextafter(value, towards)


def _step(multiple_of: Number) -> Fraction:
    step = abs(_exact(multiple_of))
    if not step or step > sys.float_info.max:
        raise Unsatisfiable(f"no value is a multiple of {shown(multiple_of)}. Give another step.")
    return step


def _places(step: Fraction) -> int:
    return next((count for count in range(_EXACT + 1) if 10**count % step.denominator == 0), _EXACT + 1)


def _given(value: int | None, default: int) -> int:
    return default if value is None else value


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float)


def _satisfiable(part: Part, rules: dict[str, Any]) -> Part:
    if part.node is not NOTHING:
        return part
    given = {name: f"{name}={shown(value)}" for name, value in rules.items() if value is not None}
    for lower in {"ge", "gt"} & given.keys():
        for upper in {"le", "lt"} & given.keys():
            if float(rules[lower]) > float(rules[upper]):
                raise Unsatisfiable(f"{given[lower]} is above {given[upper]}, so no value fits. Swap the two bounds.")
    raise Unsatisfiable(f"no value fits {', '.join(given.values())}. Loosen one of them.")
