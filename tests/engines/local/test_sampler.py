from collections import Counter

import numpy as np
import pytest
import torch

from structgen.engines.base import Prompt, Request
from structgen.engines.local.branch import Branch
from structgen.engines.local.gpu import sampler as on_gpu
from structgen.engines.local.gpu.transfer import upload
from structgen.engines.local.sampler import mask_of, sample_each
from structgen.sampling import check_sampling
from tests.engines.local.tiny import GPU

ALLOWED = np.array([3, 5, 31, 40])
CHANCES = np.array([0.15, 0.5, 0.05, 0.3], dtype=np.float32)
LOGITS = np.full(64, 9, np.float32)
LOGITS[ALLOWED] = np.log(CHANCES) + 7


def sample_on_cpu(draws):
    return sample_each(lambda allowed: [LOGITS[tokens] for tokens in allowed], draws)


def sample_on_gpu(draws):
    tensors = upload(on_gpu.describe(draws), GPU)
    return on_gpu.sample(torch.from_numpy(LOGITS).to(GPU) + on_gpu.offsets(tensors, len(LOGITS)), tensors)


@pytest.fixture(params=[sample_on_cpu, sample_on_gpu])
def draws(request):
    def draw(count=2000, written=(), **settings):
        sampling = check_sampling(settings)
        branch = Branch(Request(Prompt(None, ()), sampling), None, 100)
        branch.ids, branch.mask = list(written), mask_of(np.isin(range(len(LOGITS)), ALLOWED))
        return request.param([branch.draw(None if sampling.greedy else at / count) for at in range(count)])

    return draw


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, {3: 0.15, 5: 0.5, 31: 0.05, 40: 0.3}),
        ({"temperature": 0}, {5: 1}),
        ({"temperature": 0.5}, {3: 0.062, 5: 0.685, 31: 0.007, 40: 0.247}),
        ({"top_k": 2}, {5: 0.625, 40: 0.375}),
        ({"top_p": 0.01}, {5: 1}),
        ({"top_p": 0.6}, {5: 0.625, 40: 0.375}),
        ({"top_p": 0.6, "top_k": 2}, {5: 0.625, 40: 0.375}),
        ({"min_p": 0.2}, {3: 0.158, 5: 0.526, 40: 0.316}),
        ({"min_p": 1}, {5: 1}),
    ],
)
def test_distribution(draws, settings, expected):
    counts = Counter(drawn.token for drawn in draws(**settings))
    assert {token: count / 2000 for token, count in counts.items()} == pytest.approx(expected, abs=0.002)


@pytest.mark.parametrize(
    ("settings", "written", "expected"),
    [
        ({"presence_penalty": 0.3}, [5, 5, 60, 4], 5),
        ({"frequency_penalty": 0.3}, [5, 5, 60, 4], 40),
        ({"presence_penalty": 0.6}, [5], 40),
        ({"frequency_penalty": -2}, [31, 31], 31),
    ],
)
def test_penalties(draws, settings, written, expected):
    assert draws(1, written, temperature=0, **settings)[0][0] == expected


@pytest.mark.parametrize("temperature", [0, 0.3, 2])
def test_the_log_probability_ignores_the_temperature(draws, temperature):
    for token, logprob, likelier in draws(20, temperature=temperature, top_k=3):
        assert np.exp(logprob) == pytest.approx(CHANCES[list(ALLOWED).index(token)], rel=1e-4)
        assert [other for other, _ in likelier] == [5, 40, 3][: [5, 40, 3].index(token)]
