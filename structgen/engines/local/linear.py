"""Linear layers with their weights laid out once for oneDNN, which otherwise copies them on every call."""

import os
import platform

import torch
from torch import nn

# A step needs about ten kernels, and four more for each block of rows.
_KEPT_KERNELS = 256


def limit_kernel_caches() -> None:
    """oneDNN and torch each keep a kernel for the last 1,024 shapes, so a long run would grow by 400 MB.

    They read these variables at their first matrix product.
    """
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, str(_KEPT_KERNELS))


class PackedLinear(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), 256)
        self.bias = None if linear.bias is None else linear.bias.detach()

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return torch.ops.mkldnn._linear_pointwise(inputs, self.weight, self.bias, "none", [], "")


class GatedLayer(nn.Module):
    """Llama's feed-forward layer, with the activation and the product done inside the matrix products."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self._gate, self._up, self._down = (layer.get_submodule(f"{name}_proj") for name in ("gate", "up", "down"))

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        linear = torch.ops.mkldnn._linear_pointwise
        gate = linear(inputs, self._gate.weight, self._gate.bias, "swish", [], "")
        return self._down(linear.binary(inputs, gate, self._up.weight, self._up.bias, "mul"))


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
            is_silu = type(getattr(child, "act_fn", None)).__name__ in ("SiLU", "SiLUActivation")
            if is_silu and isinstance(getattr(child, "gate_proj", None), PackedLinear):
                setattr(module, name, GatedLayer(child))
