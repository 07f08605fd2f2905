"""Trying a model on the GPU against its ordinary forward pass on the CPU, before any row relies on it."""

import random
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from structgen.engines.local.runner import Read, Runner, Stream
from structgen.engines.local.sampler import Draw, mask_of
from structgen.errors import EngineError
from structgen.sampling import Sampling

TEXT = "The ferry leaves the harbour at nine, and reaches the island about two hours later if the sea is calm."
# The mean error in the log-probabilities of the likeliest tokens that is put down to rounding in 16 bits.
TOLERANCE = 0.5
_PREFIX = 5


class _WideProducts(TorchFunctionMode):
    """Most processors are many times slower in 16 bits, and the whole model may not fit in 32."""

    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is nn.functional.linear and not kwargs:
            return function(*(part if part is None else part.float() for part in args)).to(args[0].dtype)
        return function(*args, **kwargs or {})


@torch.inference_mode()
def logits_on_cpu(network: Any, ids: list[int]) -> Tensor:
    """After each token. The network must not have been given to a runner yet."""
    with _WideProducts():
        return network(torch.tensor([ids]), use_cache=False).logits[0].float()


def check(runner: Runner, ids: list[int], expected: Tensor) -> None:
    if not (error := error_of(runner, ids, expected)) <= TOLERANCE:
        raise EngineError(f"The GPU's results differ from the CPU's, by {error:.2g} in a token's log-probability.")


@torch.inference_mode()
def error_of(runner: Runner, ids: list[int], expected: Tensor) -> float:
    """Runs two rows of one text, one of them after a prefix, in uneven pieces and under random masks."""
    if runner.capacity < 2 * len(ids):
        return 0.0
    prefix = Stream(ids[:_PREFIX]) if runner.shares_prefixes else None
    streams = [Stream(ids[_PREFIX if prefix else 0 :], prefix), Stream(ids)]
    if prefix:
        runner.run([(prefix, _PREFIX)], [])
    chance = random.Random(0)
    errors: list[float] = []
    while pieces := [(stream, min(stream.pending, chance.choice([1, 3, 8]))) for stream in streams if stream.pending]:
        allowed = np.random.default_rng(len(errors)).random((len(pieces), expected.shape[1])) < 0.5
        # So hot a draw takes an unlikely token, with which the likeliest are reported.
        draws = [Draw(mask_of(row), Sampling(temperature=100), chance.random(), {}) for row in allowed]
        reads = [Read(stream, stream.fed + count, draw) for (stream, count), draw in zip(pieces, draws, strict=True)]
        for read, row, drawn in zip(reads, allowed, runner.run(pieces, reads), strict=True):
            logits = expected[read.stream.start + read.length - 1].masked_fill(torch.from_numpy(~row), -torch.inf)
            logprobs = logits.log_softmax(-1).numpy()
            errors += [abs(logprob - logprobs[token]) for token, logprob in [drawn[:2], *drawn.likelier]]
    for stream in filter(None, [prefix, *streams]):
        runner.release(stream)
    return float(np.mean(errors))
