import pytest
import torch
from torch import nn

from structgen.engines.local import int8, machine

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


def test_the_check_passes_here_and_fails_without_the_kernel(monkeypatch):
    assert int8.kernels_work()
    monkeypatch.setattr(torch.ops.onednn, "qlinear_pointwise", lambda *arguments: torch.ops.onednn.missing)
    assert not int8.kernels_work()
