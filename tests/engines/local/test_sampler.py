from collections import Counter

import numpy as np
import pytest

from structgen.engines.local.sampler import Sampler
from structgen.sampling import check_sampling

ALLOWED = np.array([3, 5, 8, 13])
CHANCES = np.array([0.15, 0.5, 0.05, 0.3], dtype=np.float32)


def draws(count=2000, written=(), **settings):
    sampler = Sampler(check_sampling({"sampling_seed": 1} | settings))
    return [sampler.choose(np.log(CHANCES) + 7, ALLOWED, Counter(written), True) for _ in range(count)]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, {3: 0.15, 5: 0.5, 8: 0.05, 13: 0.3}),
        ({"temperature": 0}, {5: 1}),
        ({"temperature": 0.5}, {3: 0.062, 5: 0.685, 8: 0.007, 13: 0.247}),
        ({"top_k": 2}, {5: 0.625, 13: 0.375}),
        ({"top_p": 0.01}, {5: 1}),
        ({"top_p": 0.6}, {5: 0.625, 13: 0.375}),
        ({"top_p": 0.6, "top_k": 2}, {5: 0.625, 13: 0.375}),
        ({"min_p": 0.2}, {3: 0.158, 5: 0.526, 13: 0.316}),
        ({"min_p": 1}, {5: 1}),
    ],
)
def test_distribution(settings, expected):
    counts = Counter(token for token, _ in draws(**settings))
    assert {token: count / 2000 for token, count in counts.items()} == pytest.approx(expected, abs=0.035)


@pytest.mark.parametrize(
    ("settings", "written", "expected"),
    [
        ({"presence_penalty": 0.3}, [5, 5, 99, 4], 5),
        ({"frequency_penalty": 0.3}, [5, 5, 99, 4], 13),
        ({"presence_penalty": 0.6}, [5], 13),
        ({"frequency_penalty": -2}, [8, 8], 8),
    ],
)
def test_penalties(settings, written, expected):
    assert draws(1, written, temperature=0, **settings)[0][0] == expected


@pytest.mark.parametrize("temperature", [0, 0.3, 2])
def test_the_log_probability_ignores_the_temperature(temperature):
    for token, logprob in draws(20, temperature=temperature, top_k=3):
        assert np.exp(logprob) == pytest.approx(CHANCES[list(ALLOWED).index(token)], rel=1e-4)
