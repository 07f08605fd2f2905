"""On a real server, a sampled value's probability does not depend on the tokens that happened to spell it."""

import math
from contextlib import nullcontext

import pytest

import structgen
from structgen.compiler import compile_pattern
from tests.support.llama import shared_llama
from tests.support.mock_sglang import request
from tests.support.sglang import shared_child

SGLANG = pytest.param(lambda: nullcontext(shared_child()), marks=pytest.mark.sglang, id="child")
LLAMA = pytest.param(lambda: structgen.open_engine(shared_llama()), marks=pytest.mark.server, id="llama")


@pytest.mark.parametrize("opened", [SGLANG, LLAMA])
def test_samples_of_one_text_have_about_the_greedy_answers_probability(opened):
    teams = compile_pattern('(billing|sales)"')
    text = 'The team is "billing" or "sales". I was charged twice, so my team is "'
    with opened() as engine:
        futures = [engine.submit(request(text, teams, temperature=heat)) for heat in [0] + [4.0] * 24]
        greedy, *samples = (future.result() for future in futures)
    same = [sample.tokens for sample in samples if sample.text == greedy.text]
    assert len({tokens[0][0] for tokens in same}) > 1, "every sample had the same spelling"
    found = [math.exp(sum(score for _, score in tokens)) for tokens in [greedy.tokens, *same]]
    # In a greedy answer, SGLang also counts the choice of tokens for the text that the regex dictates.
    assert all(0.9 * found[0] < one < 1.5 * found[0] for one in found)
