"""Our GBNF, as llguidance reads it. tests/engines/servers/test_llama.py gives it to llama.cpp itself."""

import itertools
import json
import re
from random import Random
from typing import Annotated

import llguidance
import pytest
from pydantic import BaseModel

from structgen import Quote
from structgen.compiler import compile_pattern, compile_schema
from tests.compiler.engines import CASES, LLGuidance, _vocabularies, define


class Gbnf(LLGuidance):
    def __init__(self, grammar):
        self.matcher = llguidance.LLMatcher(_vocabularies()[1], llguidance.grammar_from("gbnf", grammar.gbnf))
        assert not self.matcher.is_error(), self.matcher.get_error()


@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
def test_random_walks_find_no_invalid_text(case):
    model = define(case["source"])
    engine = Gbnf(compile_schema(model)._grammar)
    assert all(engine.admits(json.dumps(value, ensure_ascii=False)) for value in case["accept"])
    assert not any(engine.admits(text) for text in case["reject"])
    texts = engine.walks(Random(0), 10, json.dumps(case["accept"], ensure_ascii=False))
    assert texts
    for text in texts:
        model.model_validate_json(text)


@pytest.mark.parametrize("pattern", ["(a?b?)*c", "(a*|b){2,3}", "((ab?)?c?){2}a", "(a{0,2})+b"])
def test_repeats_of_what_may_be_empty_keep_their_texts(pattern):
    engine = Gbnf(compile_pattern(pattern))
    for text in ("".join(letters) for size in range(6) for letters in itertools.product("abc", repeat=size)):
        assert engine.admits(text) is bool(re.fullmatch(pattern, text)), text


@pytest.mark.parametrize(("least", "most"), [(0, 2001), (700, 1000), (1000, 2500), (2100, None)])
def test_long_counts_are_exact_and_stay_under_the_limit_of_llama_cpp(least, most):
    grammar = compile_pattern(f"a{{{least},{most or ''}}}b")
    assert max(map(int, re.findall(r"[{,](\d+)", grammar.gbnf))) <= 500
    engine, top = Gbnf(grammar), most or 3000
    for count in {max(least - 1, 0), least, least + 1, 499, 500, 999, 1000, 1501, top - 1, top, top + 1}:
        assert engine.admits("a" * count + "b") is (least <= count <= (most or count)), count


def test_a_rows_quotes_reach_its_gbnf():
    class Row(BaseModel):
        near: Annotated[str, Quote("text")]

    grammar, _ = compile_schema(Row)._for_row({"text": 'By "Café" Ré'})
    assert "gbnf" not in vars(grammar)
    engine = Gbnf(grammar)
    assert engine.admits(json.dumps({"near": '"Café" Ré'}, ensure_ascii=False))
    assert not engine.admits('{"near": "Paris"}')
