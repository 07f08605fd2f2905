"""On generated schemas: walks find only valid text, and the regex agrees with Pydantic on ordinary values."""

import json
from collections import Counter
from datetime import date
from decimal import Decimal
from itertools import product
from random import Random
from typing import Annotated, Literal

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import Field, ValidationError, create_model

from structgen.compiler import compile_schema
from structgen.errors import SchemaError
from tests.compiler.engines import LLGuidance, Python

seeded = settings(
    max_examples=80, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)


def ruled(kind, bounds=None, **rules):
    optional = rules | dict.fromkeys(("ge", "gt", "le", "lt"), bounds) if bounds is not None else rules
    return st.fixed_dictionaries({}, optional=optional).map(lambda chosen: Annotated[kind, Field(**chosen)])


def row(*kinds):
    return create_model("Row", **{f"f{n}": (kind, ...) for n, kind in enumerate(kinds)})


patterns = st.recursive(
    st.sampled_from(["a", "b", '"', " ", ".", "[ab]", "[^a]", "^", "$"]),
    lambda inner: (
        st.tuples(inner, inner).map("".join)
        | st.tuples(inner, inner).map(lambda pair: "(?:{}|{})".format(*pair))
        | st.tuples(inner, st.sampled_from(["*", "+", "?", "{2}", "{1,3}"])).map(lambda pair: "({}){}".format(*pair))
    ),
    max_leaves=5,
)
hundredths = st.integers(-1_500, 1_500).map(lambda n: n / 100)
numbers = (
    ruled(int, st.integers(-1_500, 1_500), multiple_of=st.integers(1, 30))
    | ruled(float, hundredths, multiple_of=st.sampled_from([0.01, 0.1, 0.25, 0.3, 2.0]))
    | ruled(Decimal, hundredths.map(str).map(Decimal), max_digits=st.integers(2, 5), decimal_places=st.integers(0, 2))
)
strings = st.builds(
    lambda pattern, least, more: Annotated[
        str, Field(pattern=pattern, min_length=least, max_length=more and least + more)
    ],
    patterns,
    st.integers(0, 3),
    st.none() | st.integers(1, 3),
)
kinds = st.recursive(
    numbers
    | strings
    | ruled(float, st.floats(allow_nan=False, allow_infinity=False))
    | ruled(date, st.dates())
    | st.lists(st.text(max_size=3) | st.integers(), min_size=1, max_size=3).map(lambda items: Literal[tuple(items)]),
    lambda inner: (
        inner.flatmap(lambda kind: ruled(list[kind], min_length=st.integers(0, 2), max_length=st.integers(2, 4)))
        | inner.map(lambda kind: dict[int, kind])
        | st.builds(lambda first, second: first | second | None, inner, inner)
        | st.builds(row, inner, inner)
    ),
    max_leaves=3,
)


def is_valid(model, text):
    try:
        model.model_validate_json(text)
    except ValidationError:
        return False
    return True


def assert_agrees(kind, values, exact=True):
    model = row(kind)
    try:
        constraint = compile_schema(model)
        admits = Python(constraint._grammar.compact).admits
        open_rules = bool(constraint.checked_after)
    except SchemaError:
        admits, open_rules = lambda text: False, False
    for value in values:
        text = json.dumps({"f0": value})
        if admits(text):
            assert open_rules or is_valid(model, text), text
        elif exact:
            assert not is_valid(model, text), text


def test_walks_find_only_valid_text():
    counts = Counter()

    @seeded
    @given(kinds)
    def walk(kind):
        model = row(kind)
        counts["schemas"] += 1
        try:
            constraint = compile_schema(model)
        except SchemaError as error:
            assert 'Field "f' in str(error)
            return
        texts = list(LLGuidance(constraint.regex).walks(Random(0), 8, "aab bba"))
        for text in texts:
            json.loads(text)
            assert constraint.checked_after or is_valid(model, text), text
        counts["held to Pydantic"] += bool(texts and not constraint.checked_after)

    walk()
    # Some of the schemas have bounds that nothing meets. A compiler that refused the others too must not pass.
    assert counts["held to Pydantic"] >= 0.6 * counts["schemas"] >= 40, counts


@seeded
@given(numbers)
def test_numbers_agree_with_pydantic(kind):
    whole = kind.__origin__ is int
    assert_agrees(kind, [n if whole else n / 100 for n in (*range(-1_600, 1_600, 5), *range(-110, 110))])


@seeded
@given(strings)
def test_patterns_agree_with_pydantic(kind):
    pattern = next(rule.pattern for rule in kind.__metadata__[0].metadata if hasattr(rule, "pattern"))
    # An anchor inside a counted group may lose some texts, and never gains one.
    exact = not ({"^", "$"} & set(pattern.replace("[^", "")) and "(" in pattern.replace("(?:", ""))
    assert_agrees(kind, ["".join(letters) for n in range(5) for letters in product('ab"', repeat=n)], exact)
