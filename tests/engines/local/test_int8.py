import os
import subprocess
import sys

import pytest
import torch
from torch import nn

from structgen.engines.local import int8, machine, products

pytestmark = pytest.mark.skipif(not machine.is_x86(), reason="int8 is for x86 processors")


@pytest.fixture
def layer():
    torch.manual_seed(0)
    return nn.Linear(192, 80).requires_grad_(False)


def test_one_huge_activation_does_not_drown_the_others(layer):
    inputs = torch.randn(16, 192)
    inputs[:, 7], layer.weight[:, 7] = 200, 0
    expected = layer(inputs)
    # Without the rotation, the others would be rounded to steps of 1.6, an error of 45%.
    assert (int8.Int8Linear(layer)(inputs) - expected).norm() < 0.3 * expected.norm()


def test_a_tokens_result_does_not_depend_on_the_others(layer):
    inputs = torch.randn(3, 192) * torch.tensor([[1.0], [1000.0], [0.0]])
    quantised = int8.Int8Linear(layer)
    together = quantised(inputs)
    assert torch.allclose(together[:1], quantised(inputs[:1]), atol=1e-4)
    assert torch.allclose(together[0], layer(inputs[0]), atol=0.05)
    assert torch.allclose(together[2], layer.bias)


def test_no_pair_of_weights_can_overflow_16_bits(monkeypatch):
    taken = []
    monkeypatch.setattr(int8, "fastest_product", lambda: lambda weights, *_: taken.append(weights.int()))
    torch.manual_seed(0)
    int8.Int8Linear(nn.Linear(192, 4_000))
    assert taken[0].unflatten(1, (-1, 2)).sum(-1).abs().max() <= 128
    assert taken[0].abs().amax(-1).float().mean() > 80


def test_the_check_passes_here_and_fails_without_the_kernel(monkeypatch):
    assert int8.kernels_work()
    for kernel in ("qlinear_pointwise", "qconv_pointwise"):
        monkeypatch.setattr(torch.ops.onednn, kernel, lambda *arguments: torch.ops.onednn.missing)
    assert not int8.kernels_work()


@pytest.mark.parametrize("product", [products.MatrixProduct, products.Convolution])
@pytest.mark.parametrize("tokens", [(1,), (1, 37)])
def test_each_product_is_exact(product, tokens):
    torch.manual_seed(0)
    weights = torch.randint(-63, 64, (21, 70), dtype=torch.int8)
    inputs = torch.randint(256, (*tokens, 70), dtype=torch.uint8)
    scales, offsets = 2.0 ** torch.randint(-2, 3, (21,)), torch.arange(21.0)
    assert torch.equal(product(weights, scales, offsets)(inputs), inputs.float() @ weights.float().T * scales + offsets)


def test_with_only_avx2_the_convolution_is_taken_and_works():
    code = "from structgen.engines.local import int8; print(int8.fastest_product().__name__, int8.kernels_work())"
    printed = subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"})
    assert printed.split() == [b"Convolution", b"True"]
