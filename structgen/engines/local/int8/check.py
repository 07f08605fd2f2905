"""Trying every kernel against torch's plain operations, before a model relies on it."""

from types import SimpleNamespace

import torch
from torch import Tensor, nn

from structgen.engines.local.attention import TorchStep
from structgen.engines.local.cache import Cache
from structgen.engines.local.int8 import llama
from structgen.engines.local.int8.attention import KernelStep
from structgen.engines.local.int8.products import fastest_product
from structgen.engines.local.int8.rounding import ROTATION, ZERO, Rounded, round_activations, round_weights
from structgen.engines.local.runner import Stream
from structgen.engines.local.step import Scoring


@torch.inference_mode()
def check_kernels() -> None:
    """Raises an error if a kernel is missing or wrong."""
    chance = torch.Generator().manual_seed(0)
    _check_product(chance)
    _check_attention(chance)
    _check_llama(chance)


def _check_product(chance: torch.Generator) -> None:
    # A row times itself gives the largest sums, where a faulty kernel overflows.
    rows = torch.randn(2 * ROTATION, 4 * ROTATION, generator=chance)
    inputs, weights = round_activations(rows), round_weights(rows)
    exact = ((inputs.integers.float() - ZERO) @ weights.integers.float().T) * weights.scales.T * inputs.scales
    _compare("rounding", exact, rows @ rows.T, 0.01)
    product = fastest_product()
    multiply = product(Rounded(product.arrange(weights.integers), weights.scales))
    for count in (1, len(rows)):
        _compare("product", multiply(Rounded(inputs.integers[:count], inputs.scales[:count])), exact[:count], 1e-4)


def _check_attention(chance: torch.Generator) -> None:
    cache, layer = Cache(torch.bfloat16, torch.device("cpu"), 100), nn.Module()
    cache.write(layer, torch.arange(100), torch.randn(100, 2, 128, generator=chance))
    prefix = Stream([0] * 80, fed=80, slots=list(range(80)))
    pieces = [
        (Stream([0] * 20, prefix, fed=18, slots=list(range(80, 100))), 2),
        (Stream([0] * 9, slots=[*range(9)]), 9),
    ]
    queries, scoring = torch.randn(11, 4, 64, generator=chance), Scoring(0.125, None, None, None)
    found, expected = (step(pieces, cache, 11).attend(layer, queries, scoring) for step in (KernelStep, TorchStep))
    _compare("attention", found, expected, 1e-3)


def _check_llama(chance: torch.Generator) -> None:
    rows, weights = torch.randn(9, 64, generator=chance), torch.randn(64, generator=chance)
    norm = llama.Norm(SimpleNamespace(weight=weights, variance_epsilon=0.1))
    _compare("normalisation", norm(rows), nn.functional.rms_norm(rows, [64], weights, 0.1), 1e-4)
    parts, (cos, sin) = torch.randn(3, 9, 2, 64, generator=chance), torch.randn(2, 9, 64, generator=chance)
    queries, keys = parts[:2] * cos[:, None] + torch.cat([-parts[:2, ..., 32:], parts[:2, ..., :32]], -1) * sin[:, None]
    entries = torch.zeros(9, 2, 128, dtype=torch.bfloat16)
    llama.place(
        2, *parts.numpy(), cos.numpy(), sin.numpy(), torch.arange(9).numpy(), entries.view(torch.uint16).numpy()
    )
    _compare("rotation", parts[0], queries, 1e-4)
    _compare("rotation", entries, torch.cat([keys, parts[2]], -1), 1e-2)


def _compare(name: str, found: Tensor, expected: Tensor, tolerance: float) -> None:
    if not (found - expected).abs().max() <= tolerance * expected.abs().max():
        raise ArithmeticError(f"the {name} gives wrong results")
