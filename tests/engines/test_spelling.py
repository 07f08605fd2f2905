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
def test_samples_of_one_text_have_the_greedy_answers_probability(opened):
    teams, text = compile_pattern(" (billing|sales)"), "Billing or sales? I was charged twice, so I need the team for"
    with opened() as engine:
        futures = [engine.submit(request(text, teams, temperature=heat)) for heat in [0] + [4.0] * 16]
        greedy, *samples = (future.result() for future in futures)
    same = [sample.tokens for sample in samples if sample.text == greedy.text]
    assert len({tokens[0][0] for tokens in same}) > 1, "every sample had the same spelling"
    for tokens in same:
        assert math.exp(sum(score for _, score in tokens) - sum(score for _, score in greedy.tokens)) == pytest.approx(
            1, abs=0.1
        )
