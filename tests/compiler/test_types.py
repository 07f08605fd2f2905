"""Each type admits its ordinary values, and random walks through it find nothing invalid."""

import collections
import dataclasses
import enum
import ipaddress
import json
import pathlib
import re
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from random import Random
from typing import Annotated, Any, Literal, NamedTuple, Sequence  # noqa: UP035

import pydantic as p
import pytest
from pydantic import BaseModel, Field, create_model

from structgen.compiler import compile_pattern, compile_schema
from structgen.errors import RowError, SchemaError
from structgen.schema.quote import Quote
from tests.compiler.engines import LLGuidance, Python, XGrammar

Mixed = enum.Enum("Mixed", {"none": None, "half": 0.5, "pair": (1, 2), "word": "a"})
Level = enum.IntEnum("Level", {"low": 1, "high": 2})
Point = NamedTuple("Point", [("x", int), ("y", int)])  # noqa: UP014
Box = dataclasses.make_dataclass("Box", [("width", p.PositiveInt)])
INDIA = timezone(timedelta(hours=5, minutes=30))


class Sum(BaseModel):
    left: "Sum | int"
    right: "Sum | int"


class Tidy(BaseModel, str_strip_whitespace=True, str_min_length=2, str_max_length=9, strict=True):
    name: str
    link: p.HttpUrl
    first: int = Field(validation_alias=p.AliasPath("scores", 1))
    other: int = Field(validation_alias=p.AliasChoices("a", "b"))


def ruled(kind, **rules):
    return Annotated[kind, Field(**rules)]


def row(kind):
    return create_model("Row", v=(kind, ...))


def dumps(value):
    return json.dumps({"v": value}, ensure_ascii=False)


ENFORCED = [
    (ruled(int, multiple_of=3), [0, -9, 123456]),
    (ruled(int, multiple_of=7, ge=1), [7, 7007]),
    (ruled(int, multiple_of=15, ge=0, le=1440), [0, 45, 1440]),
    (ruled(int, multiple_of=1000), [5_000_000]),
    (ruled(int, ge=10**25), [10**25]),
    (ruled(float, ge=0), [0, 1e-07, 6.02e23, 0.1 + 0.2]),
    (ruled(float, gt=-90, lt=90.5), [-89.999, 90.49, 0.0]),
    (ruled(float, gt=1e-30, le=2.5e-28), [2.5e-28, 1.1e-30]),
    (ruled(float, multiple_of=0.01), [19.99, 0.5, -3, 1234567.89]),
    (ruled(float, multiple_of=0.5, ge=1, le=5), [1.0, 4.5, 5]),
    (ruled(Decimal, max_digits=2, decimal_places=2), [0.05, -0.5]),
    (ruled(Decimal, max_digits=4, gt=0), [1234, 0.0001, 12.34]),
    (ruled(Decimal, max_digits=20, decimal_places=4), [1.5, "1234567890123456.7891"]),
    (ruled(Decimal, multiple_of=Decimal("0.05"), decimal_places=2, max_digits=6), [19.95, 20.0]),
    (ruled(int | float, ge=3), [3, 3.5]),
    (ruled(str, pattern=r"(?i)^[a-c]é\.x$"), ["BÉ.X", "aé.x"]),
    (ruled(str, pattern=r"\bcat\b"), ["cat", "a cat."]),
    (ruled(str, pattern=r"(?m)^a$"), ["a", "b\na\nc"]),
    (ruled(str, pattern=r"^\p{Greek}+[[:digit:]&&[^5]]\W$"), ["αβ4!"]),
    (ruled(str, pattern=r"(?x) ^ a \  b+ $ # note"), ["a bb"]),
    (ruled(str, pattern=r"^(?:[a-z]+(?:,|$))+$"), ["a,b", "a,"]),
    (ruled(str, pattern=r"^[\^_a\-\]\\]+[\x00-\x08]$"), ["^_a-]\\\b"]),
    (ruled(str, pattern=r"^[a-z]\w*$", max_length=30), ["aé_1"]),
    (ruled(str, pattern=r"[0-9]", min_length=8, max_length=20), ["password1", "1" * 20]),
    (ruled(str, pattern=r"^[a-z0-9]+(-[a-z0-9]+)*$", min_length=3), ["a-b", "red-fox-" * 2 + "runs"]),
    (ruled(str, pattern=re.compile(r"^a{,2}\d\Z", re.I)), ["Aa1"]),
    (p.constr(strip_whitespace=True, min_length=1, max_length=80), ["a b"]),
    (ruled(date, gt=date(1999, 12, 30), le=date(2024, 2, 29)), ["1999-12-31", "2000-02-29", "2024-02-29"]),
    (ruled(datetime, ge=datetime(2020, 1, 1, 9, tzinfo=INDIA)), ["2020-01-01T03:30:00Z", "2021-01-01T00:00:00-08:00"]),
    (ruled(p.AwareDatetime, lt=datetime(1, 1, 3, tzinfo=UTC)), ["0001-01-02T23:59:59.999Z"]),
    (ruled(time, ge=time(9), lt=time(17, 30)), ["09:00:00", "17:29:59.5"]),
    (ruled(timedelta, gt=timedelta(0), le=timedelta(hours=36)), ["PT0.5S", "PT90M", "P1DT12H", "PT1H30M"]),
    (p.AnyUrl, ["ftp://host/file", "https://de.wikipedia.org/wiki/Köln"]),
    (p.PostgresDsn, ["postgres://me:pw@localhost:5432/db"]),
    (p.NameEmail, ["Luna Lovegood <luna@quibbler.co.uk>"]),
    (p.IPvAnyAddress, ["::1", "2001:db8::8a2e:370:7334", "10.0.0.1"]),
    (ipaddress.IPv4Network, ["10.128.0.0/9"]),
    (p.IPvAnyInterface, ["10.0.0.1/8"]),
    (Mixed, [None, 0.5, "a"]),
    (dict[Level, bool], [{"1": True}]),
    (ruled(dict[Literal["a", "b", "c"], int], min_length=2), [{"c": 1, "a": 2}]),
    (set[Any], [[1, "a"]]),
    (ruled(Sequence[int], max_length=2), [[1, 2]]),
    (tuple[Point, Box, pathlib.Path, p.SecretStr, Fraction], [[[1, 2], {"width": 1}, "a/b", "x", "1/3"]]),
    (tuple[collections.deque[int], collections.Counter[str], ruled(bytes, max_length=3)], [[[1], {"a": 1}, "abc"]]),
    (Sum, [{"left": {"left": {"left": 1, "right": 2}, "right": 2}, "right": 3}]),
    (Tidy, [{"name": "a b", "link": "http://a.org/%20#x", "scores": [None, 1], "a": 2}]),
]


@pytest.mark.parametrize(("kind", "values"), ENFORCED, ids=[str(values[0]) for _, values in ENFORCED])
def test_type_is_enforced(kind, values):
    model = row(kind)
    constraint = compile_schema(model)
    assert constraint.checked_after == []
    random = Random(0)
    for engine in (XGrammar(constraint.regex), LLGuidance(constraint._grammar.compact)):
        for value in values:
            assert engine.admits(dumps(value)), value
        texts = engine.walks(random, 20, dumps(values))
        assert texts
        for text in texts:
            model.model_validate_json(text)


@pytest.mark.parametrize(("least", "most"), [(0, 64), (1, 65), (3, 127), (0, 256), (70, 300), (130, None)])
def test_both_spellings_admit_exactly_the_allowed_lengths(least, most):
    regex, compact = compile_schema(row(ruled(str, min_length=least, max_length=most)))._grammar
    engines = [Python(regex), Python(compact), LLGuidance(regex)]
    for length in range(310):
        text = dumps(('a"é\n' * 80)[:length])
        assert {engine.admits(text) for engine in engines} == {least <= length <= (most or length)}


@pytest.mark.parametrize(
    ("kind", "rule"),
    [
        (Annotated[int, p.AfterValidator(abs)], "validator abs"),
        (ruled(set[str], min_length=2), "min_length=2, not counting repeats"),
        (ruled(int, multiple_of=9973), "multiple_of=9973"),
        (ruled(str, pattern=re.compile(r"^(?=.*\d).{8,}$")), r'pattern="^(?=.*\d).{8,}$"'),
        (ruled(str, pattern=r"^[a-z]+(-[a-z]+)*$", max_length=60), "max_length=60"),
        (p.FutureDate, "lies in the future"),
    ],
)
def test_rule_is_listed_as_checked_afterwards(kind, rule):
    assert compile_schema(row(list[row(kind)])).checked_after == [{"field": "v.v", "rule": rule}]


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (ruled(int, ge=5, le=1), "ge=5 is above le=1"),
        (ruled(int, gt=1, lt=2), "no value fits"),
        (ruled(float, ge=0.1, le=0.2, multiple_of=0.25), "no value fits"),
        (ruled(str, pattern="^a{5}$", max_length=4), "no value fits"),
        (ruled(str, pattern="a^b"), "no value fits"),
        (ruled(set[bool], min_length=3), "more different values"),
        (set[list[int]], "set's item"),
        (type[int], "JSON cannot hold"),
        (ruled(str, pattern=re.compile("a{1000000}")), "100,000"),
        *(
            (ruled(str, pattern=re.compile(slow)), "could take hours")
            for slow in ("^(a+)+$", "(a|a)*b", r"^(\w+\s?)*$", "(a?){30}a{30}", "a*a*a*a*a*b", "a?" * 40 + "a" * 40)
        ),
    ],
)
def test_refusal_names_the_field(kind, message):
    with pytest.raises(SchemaError, match=f'Field "v" of Row: .*{message}'):
        compile_schema(row(kind))


def test_url_fits_its_limit_once_it_is_percent_encoded():
    model = row(p.HttpUrl)
    admits = Python(compile_schema(model).regex).admits
    for character in "a'日":
        texts = [dumps("http://a.org/?" + character * count) for count in range(0, 2_200, 20)]
        model.model_validate_json([text for text in texts if admits(text)][-1])


def test_models_that_double_are_refused():
    model = row(int)
    for _ in range(40):
        model = create_model("Pair", a=(model, ...), b=(model, ...))
    with pytest.raises(SchemaError, match="limit of 1,000,000 characters"):
        compile_schema(model)


def test_a_model_that_must_hold_itself_is_refused():
    class Endless(BaseModel):
        next: "Endless"

    with pytest.raises(SchemaError, match=r'"next".*must hold itself'):
        compile_schema(Endless)


@pytest.mark.parametrize(
    ("kind", "ordinary", "capped"),
    [
        (int, 10**18, -(10**19)),
        (list[bool], [True] * 99, [True] * 100),
        (Any, [[1]], [[[1]]]),
        (dict[str, list[int]] | None, None, {"a": [10**19]}),
    ],
)
def test_value_at_a_cap_is_flagged(kind, ordinary, capped):
    constraint = compile_schema(row(kind))
    assert Python(constraint.regex).admits(dumps(capped))
    assert constraint._cap_warnings({"v": ordinary}) == []
    assert len(constraint._cap_warnings({"v": capped})) == 1


def test_deepest_level_of_recursion_is_flagged():
    class Chain(BaseModel):
        next: "Chain | None"

    constraint, value = compile_schema(Chain), None
    for level in range(1, 7):
        value = {"next": value}
        assert Python(constraint.regex).admits(json.dumps(value)) == (level <= 5)
        assert bool(constraint._cap_warnings(value)) == (level >= 5)


def test_options_that_match_nothing_are_left_out():
    assert compile_pattern(r"x(a|[^\s\S]|)y").regex == "xa?y"


def test_quotes_follow_the_row():
    span = Annotated[str, Quote("text")]
    constraint = compile_schema(row(list[row(span | Literal["none"] | None)]))
    assert constraint._quotes == (("v.v", "text"),)
    cells = {"text": 'near the "Blue" Spice'}
    grammar, warnings = constraint._for_row(cells)
    assert warnings == []
    for value, fits in [('"Blue" Spice', True), ("none", True), (None, True), ("Red", False)]:
        assert Python(grammar.regex).admits(dumps([{"v": value}])) == fits
        assert (constraint._check_quotes({"v": [{"v": value}]}, cells) is None) == fits
    assert not Python(constraint._for_row({"text": ""})[0].regex).admits(dumps([{"v": ""}]))
    assert "checked afterwards" in constraint._for_row({"text": "word " * 9_000})[1][0]
    with pytest.raises(RowError, match="is empty"):
        compile_schema(row(span))._for_row({"text": " "})


def test_plain_pattern_matches_in_full_with_ascii_classes():
    engine = XGrammar(compile_pattern(r'^(?P<word>\w+?) "\d{,2}"\x41b$').regex)
    assert engine.admits('ab "12"Ab')
    assert not engine.admits('é "12"Ab')
    assert not engine.admits('ab "12"Ab!')


@pytest.mark.parametrize("pattern", ["(", "a)", "[a", "*", "a{3,1}", r"(a)\1", "(?=a)a", "\\", "(" * 10_000, r"\p{L}"])
def test_unusable_plain_pattern_is_refused(pattern):
    with pytest.raises(SchemaError, match="regex: "):
        compile_pattern(pattern)
