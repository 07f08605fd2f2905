import json
import random
import re
from typing import Annotated

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import AfterValidator, Field, TypeAdapter, ValidationError

from structgen.compiler.printer import spell
from structgen.compiler.quotes import MAX_CHARS, MAX_TOKENS, spans, token_bounds
from structgen.compiler.tree import NOTHING, Alt, Repeat, Seq, Text, seq
from structgen.errors import SchemaError
from structgen.schema.quote import Quote


def language(node):
    if isinstance(node, Text):
        return {node.text}
    if isinstance(node, Alt):
        return set().union(*map(language, node.options))
    if isinstance(node, Repeat):
        assert (node.least, node.most) == (0, 1)
        return {""} | language(node.item)
    texts = {""}
    for item in map(language, node.items):
        texts = {head + tail for head in texts for tail in item}
    return texts


def admitted(cell):
    return {json.loads(f'"{body}"') for body in language(spans(cell))}


def depth(node):
    if isinstance(node, Text):
        return 0
    if isinstance(node, Seq):
        return max(map(depth, node.items))
    if isinstance(node, Alt):
        return 1 + max(map(depth, node.options))
    return depth(node.item) + (not isinstance(node.item, Alt))


def words(count):
    draw = random.Random(count)
    return ["".join(draw.choices("etaoinshrdlu", k=draw.randint(2, 7))) for _ in range(count)]


@pytest.mark.parametrize(
    ("cell", "tokens"),
    [
        ("The Mill's  pub.\n", ["The", "Mill", "'", "s", "pub", "."]),
        ("£20, 15kg", ["£", "20", ",", "15", "kg"]),
        ("東京のcafé", ["東", "京", "の", "café"]),
        ("ที่นี่", ["ที่", "นี่"]),
        ("서울에서", ["서", "울", "에", "서"]),
        ("नमस्ते cafe\u0301", ["नमस्ते", "cafe\u0301"]),
        ("بالقاهرة وَمصر لا", ["ب", "ال", "قاهرة", "وَ", "مصر", "لا"]),
        ("בחיפה ומהעיר", ["ב", "חיפה", "ו", "מ", "ה", "עיר"]),
        ("ACGT" * 11, list("ACGT" * 11)),
    ],
)
def test_tokens(cell, tokens):
    assert [cell[start:end] for start, end in token_bounds(cell)] == tokens


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.text(max_size=40) | st.text('ab 1."\\\n\x00東\u0301', min_size=20, max_size=60))
def test_exactly_the_spans_are_admitted(cell):
    bounds = token_bounds(cell)
    expected = {cell[start:end] for first, (start, _) in enumerate(bounds) for _, end in bounds[first:]}
    assert language(spans(cell)) == {json.dumps(span, ensure_ascii=False)[1:-1] for span in expected}
    assert all(value and value in cell and value == value.strip() for value in admitted(cell))
    assert not cell.strip() or cell.strip() in expected


@pytest.mark.parametrize("count", [8, 9, 17, 18, 19, 100, 330])
def test_every_level_of_blocks_is_exact(count):
    cell = words(count)
    assert language(spans(" ".join(cell))) == {
        " ".join(cell[first:stop]) for first in range(count) for stop in range(first + 1, count + 1)
    }


@pytest.mark.parametrize("cell", ["", " \n\t"])
def test_a_blank_cell_has_no_span(cell):
    assert spans(cell) is NOTHING


def test_the_largest_cell_stays_shallow_and_works_in_re():
    cell = words(MAX_TOKENS)
    node = spans(" ".join(cell))
    assert depth(node) < 50
    regex = re.compile(spell(node).regex)
    for first, stop in [(0, MAX_TOKENS), (0, 1), (1234, 3456), (MAX_TOKENS - 3, MAX_TOKENS)]:
        assert regex.fullmatch(" ".join(cell[first:stop]))
    assert not regex.fullmatch(" ".join(cell[100:200] + cell[201:300]))


@pytest.mark.parametrize("cell", ["a " * (MAX_TOKENS + 1), "東" * (MAX_TOKENS + 1), "a" + " " * MAX_CHARS])
def test_past_the_limits_there_is_no_regex(cell):
    assert spans(cell) is None


def test_both_grammar_engines_agree():
    import llguidance
    import xgrammar

    class Bytes:
        eos_token_id, bos_token_id, special_token_ids = 256, None, (256,)
        tokens = (*(bytes([byte]) for byte in range(256)), b"<end>")

        def __call__(self, text):
            return list(text.encode() if isinstance(text, str) else text)

    cell = " ".join(words(40)) + ' said "a\\b (c)"\n東京タワー'
    regex = spell(seq('"', spans(cell), '"')).regex
    vocabulary = xgrammar.TokenizerInfo(list(Bytes.tokens), stop_token_ids=[256])
    compiled = xgrammar.GrammarCompiler(vocabulary, max_threads=1).compile_regex(regex)
    tokenizer = llguidance.LLTokenizer(llguidance.TokenizerWrapper(Bytes()))
    for value, fits in [(cell, True), ('"a\\b (c)"\n東', True), ("京タ", True), ("aid", False), ("said ", False)]:
        text = json.dumps(value, ensure_ascii=False)
        assert xgrammar.GrammarMatcher(compiled).accept_string(text) is fits
        matcher = llguidance.LLMatcher(tokenizer, llguidance.LLMatcher.grammar_from_regex(regex), log_level=0)
        assert (matcher.try_consume_tokens(list(text.encode())) == len(text.encode())) is fits


@pytest.mark.parametrize(
    "annotation",
    [
        Annotated[str, Quote("text"), Field(max_length=3)],
        Annotated[str, Field(max_length=3), Quote("text")],
        Annotated[str | None, Field(max_length=3), Quote("text")],
        Annotated[str, Field(max_length=3), AfterValidator(str.lower), Quote("text")],
    ],
)
def test_the_marker_reaches_the_str_and_changes_no_validation(annotation):
    adapter = TypeAdapter(annotation)
    schema = adapter.core_schema
    while schema["type"] != "str":
        schema = schema["schema"]
    assert schema["metadata"]["structgen_quote"] == "text"
    assert adapter.validate_python("abc") == "abc"
    with pytest.raises(ValidationError):
        adapter.validate_python("abcd")


@pytest.mark.parametrize("kind", [bool, list[bool], dict[str, str], str | int])
def test_the_marker_is_only_for_what_a_text_can_hold(kind):
    with pytest.raises(SchemaError, match="applies to str, date"):
        TypeAdapter(Annotated[kind, Quote("text")])


@pytest.mark.parametrize("column", [1, None, " "])
def test_the_marker_needs_a_column(column):
    with pytest.raises(SchemaError, match="input column"):
        Quote(column)
