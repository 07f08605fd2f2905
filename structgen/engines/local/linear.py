"""Linear layers with their weights laid out once for oneDNN, which otherwise copies them on every call."""

import platform

import torch
from torch import nn


class PackedLinear(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self._weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), 256)
        self._bias = None if linear.bias is None else linear.bias.detach()

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return torch.ops.mkldnn._linear_pointwise(inputs, self._weight, self._bias, "none", [], "")


def packed(linear: nn.Linear) -> nn.Module:
    """A faster layer with the same result, or the layer itself where oneDNN has none."""
    weight = linear.weight
    usable = weight.is_cpu and torch.backends.mkldnn.is_available() and platform.machine() in ("x86_64", "AMD64")
    if usable and (weight.dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported()):
        return PackedLinear(linear)
    return linear


def pack_all(module: nn.Module) -> None:
    for name in [name for name, _ in module.named_children()]:
        child = getattr(module, name)
        if type(child) is nn.Linear:
            setattr(module, name, packed(child))
        else:
            pack_all(child)
