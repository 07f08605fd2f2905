import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from structgen.engines.local import machine
from structgen.engines.local.attention import TorchStep
from structgen.engines.local.cache import Cache
from structgen.engines.local.kept import KeptWeights
from structgen.engines.local.loading import make_runner
from structgen.engines.local.runner import Stream
from structgen.engines.local.step import Scoring
from tests.engines.local.test_runners import tiny

if not machine.is_x86():
    pytest.skip("int8 is for x86 processors", allow_module_level=True)

from structgen.engines.local import int8
from structgen.engines.local.int8 import attention, check, llama
from structgen.engines.local.int8.avx2 import Avx2Product
from structgen.engines.local.int8.jit import parallel
from structgen.engines.local.int8.products import OneDnnProduct, fastest_product
from structgen.engines.local.int8.rounding import BLOCK, ZERO, Rounded, round_activations, round_weights


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def layer():
    return nn.Linear(200, 80).requires_grad_(False)


@parallel
def count_run(task, runs):
    runs[task] += 1


def hard_rows(width):
    """Rows that the rotation leaves even, uneven, and with all of their weight in one place."""
    spikes = torch.eye(width)[:: width // 32]
    pieces = torch.eye(width // 64).repeat_interleave(64, dim=1)
    some = [torch.randn(64, width), torch.randn(64, width) ** 5, spikes, spikes + spikes.roll(64, 1), pieces]
    return torch.cat([*some, torch.ones(1, width), torch.eye(64).repeat(1, width // 64), torch.zeros(1, width)])


def test_one_huge_activation_does_not_drown_the_others(layer):
    inputs = torch.randn(16, 200)
    inputs[:, 7], layer.weight[:, 7] = 200, 0
    expected = layer(inputs)
    # Without the rotation, the others would be rounded to steps of 1.6, an error of 45%.
    assert (int8.Int8Linear(KeptWeights(), "", layer)(inputs) - expected).norm() < 0.3 * expected.norm()


def test_a_tokens_result_does_not_depend_on_the_others(layer):
    inputs = torch.randn(3, 200) * torch.tensor([[1.0], [1000.0], [0.0]])
    quantised = int8.Int8Linear(KeptWeights(), "", layer)
    together = quantised(inputs)
    assert torch.equal(together[:1], quantised(inputs[:1]))
    assert torch.allclose(together[0], layer(inputs[0]), atol=0.05)
    assert torch.allclose(together[2], layer.bias)


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_every_task_runs_exactly_once_on_any_number_of_threads(threads):
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        for count in (0, 1, 6, 1000):
            runs = np.zeros(count + 1, np.int64)
            count_run(count, runs)
            assert runs.tolist() == [1] * count + [0]
    finally:
        torch.set_num_threads(before)


def test_gates_are_applied_while_rounding():
    rows, gates = torch.randn(5, 100), torch.randn(5, 100) * torch.tensor([[0.1], [1], [10], [100], [1e4]])
    found, expected = round_activations(rows, gates), round_activations(rows * nn.functional.silu(gates))
    assert (found.integers.int() - expected.integers.int()).abs().max() <= 1
    assert torch.allclose(found.scales, expected.scales, rtol=1e-4)


@pytest.mark.parametrize("width", [64, 192, 2048])
def test_no_sum_can_overflow_16_bits(width):
    rows = hard_rows(width)
    inputs, weights = round_activations(rows).integers.float() - ZERO, round_weights(rows).integers.float()
    assert weights.unflatten(1, (-1, 2)).sum(-1).abs().max() <= 128

    def longest_half_block(integers):
        return integers.view(len(rows), -1, BLOCK // 4, 2, 2).square().sum((2, 4)).sqrt().max()

    assert 0.95 * 2**15 < longest_half_block(inputs) * longest_half_block(weights) < 2**15


@pytest.mark.parametrize("product", [OneDnnProduct, Avx2Product])
@pytest.mark.parametrize(("tokens", "width"), [(1, 64), (37, 320), (None, 64), (None, 960)])
def test_each_product_is_exact(product, tokens, width):
    rows = hard_rows(width)
    inputs = round_activations(torch.cat([rows, -rows])[:tokens])
    integers = round_weights(rows.repeat(2, 1)[:256]).integers
    weights = Rounded(integers, 2.0 ** torch.randint(-2, 3, (256, 1)))
    exact = (inputs.integers.float() - ZERO) @ integers.float().T
    assert torch.equal(
        product(weights._replace(integers=product.arrange(integers)))(inputs), exact * weights.scales.T * inputs.scales
    )


@pytest.mark.parametrize(
    ("heads", "key_heads", "size", "value_size"), [(6, 2, 64, 64), (2, 2, 80, 80), (16, 1, 12, 6), (2, 1, 256, 128)]
)
@pytest.mark.parametrize(
    ("window", "softcap", "sinks"), [(None, None, False), (5, None, True), (100, 2.0, False), (None, 30.0, True)]
)
def test_attention_is_that_of_torch(heads, key_heads, size, value_size, window, softcap, sinks):
    cache, layer = Cache(torch.bfloat16, torch.device("cpu"), 1000), nn.Module()
    cache.write(layer, torch.arange(1000), torch.randn(1000, key_heads, size + value_size))
    slots = random.Random(0).sample(range(1000), 1000)

    def stream(length, new, prefix=None):
        return Stream([0] * length, prefix, length - new, [slots.pop() for _ in range(length)]), new

    (long, _), (short, _) = stream(150, 0), stream(1, 0)
    pieces = [stream(1, 1), stream(130, 130, long), stream(65, 1, long), stream(64, 3, short), stream(200, 70)]
    tokens = sum(new for _, new in pieces)
    queries = 3 * torch.randn(tokens + 3, heads, size)  # The last three are padding.
    scoring = Scoring(size**-0.5, window, softcap, torch.randn(heads) if sinks else None)
    steps = (step(pieces, cache, len(queries)) for step in (int8.KernelStep, TorchStep))
    found, expected = (step.attend(layer, queries, scoring)[:tokens] for step in steps)
    assert torch.allclose(found, expected, atol=2e-4)


def test_a_tokens_attention_is_the_same_to_the_bit_alone_and_among_others():
    cache, layer = Cache(torch.bfloat16, torch.device("cpu"), 300), nn.Module()
    cache.write(layer, torch.arange(300), torch.randn(300, 2, 128))
    prefix = Stream([0] * 100, fed=100, slots=list(range(100)))
    queries, scoring = 3 * torch.randn(200, 6, 64), Scoring(0.125, None, None, None)

    def attend(first, last):
        stream = Stream([0] * last, prefix, first, list(range(100, 100 + last)))
        return int8.KernelStep([(stream, last - first)], cache, last - first).attend(
            layer, queries[first:last], scoring
        )

    assert torch.equal(attend(0, 200), torch.cat([attend(token, token + 1) for token in range(200)]))


@pytest.mark.parametrize(
    ("name", "place", "attribute", "fault"),
    [
        ("rounding", check, "round_weights", lambda rows: round_weights(rows.roll(1, 1))),
        ("product", fastest_product(), "__call__", lambda self, inputs: torch.full((1, 1), torch.nan)),
        ("attention", attention, "_attend", lambda *arguments: None),
        ("normalisation", llama, "_normalise", lambda *arguments: arguments[-1].fill(1)),
        ("rotation", llama, "place", lambda *arguments: None),
    ],
)
def test_the_check_finds_a_wrong_kernel(monkeypatch, name, place, attribute, fault):
    int8.check_kernels()
    monkeypatch.setattr(place, attribute, fault)
    with pytest.raises(ArithmeticError, match=name):
        int8.check_kernels()


@torch.inference_mode()
def test_llamas_kernels_give_what_its_own_layers_give(monkeypatch):
    # With layers that round nothing, only the kernels' own errors are left.
    monkeypatch.setattr(int8.layers, "Int8Linear", lambda kept, name, linear, last: linear)
    monkeypatch.setattr(int8.layers, "is_gated", lambda module: False)
    monkeypatch.setattr("structgen.engines.local.quantise._discard", lambda weight: None)
    runners = [make_runner(tiny("llama"), 1 << 20, precision) for precision in ("float32", "int8")]
    assert type(runners[1].network.model.layers[0].self_attn) is llama.Attention
    expected, found = (runner.feed([(Stream(list(range(30))), 30)], [0, 7, 29]) for runner in runners)
    assert (found - expected).norm() < 0.03 * expected.norm()


def test_with_only_avx2_our_product_is_taken_and_the_kernels_work():
    code = (
        "from structgen.engines.local import int8; int8.check_kernels();print(int8.products.fastest_product().__name__)"
    )
    avx2 = {"ONEDNN_MAX_CPU_ISA": "AVX2", "NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": ""}
    assert subprocess.check_output([sys.executable, "-c", code], env=os.environ | avx2).split() == [b"Avx2Product"]


def test_compiled_kernels_are_kept_until_any_of_their_files_changes(tmp_path):
    package = Path(int8.__file__).parents[3]
    shutil.copytree(package, tmp_path / "structgen", ignore=shutil.ignore_patterns("__pycache__"))
    code = (
        "import torch; from structgen.engines.local.int8 import rounding; rounding.round_weights(torch.ones(1, 1));"
        "print(len(rounding._round_rows.stats.cache_hits))"
    )

    def is_kept():
        return bool(int(subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path)))

    assert [is_kept(), is_kept()] == [False, True]
    with (tmp_path / "structgen/engines/local/int8/lanes.py").open("a") as file:
        file.write("# changed\n")
    assert not is_kept()
