"""Linear layers with their weights laid out once for oneDNN, which otherwise copies them on every call."""

import os

import torch
from torch import nn

from structgen.engines.local import machine

# A step needs about ten kernels, and four more for each block of rows.
_KEPT_KERNELS = 256
# oneDNN builds and keeps a kernel for each length of input, so lengths are rounded up to a multiple of this.
ONEDNN_LENGTH_UNIT = 4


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
    usable = weight.is_cpu and torch.backends.mkldnn.is_available() and machine.is_x86()
    if usable and weight.dtype == torch.bfloat16:
        usable = torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return PackedLinear(linear) if usable and weight.dtype != torch.float16 else linear


def is_gated(layer: nn.Module) -> bool:
    """Whether this is Llama's feed-forward layer, with nothing added to it."""
    parts = {name: type(child).__name__ for name, child in layer.named_children()}
    is_silu = parts.pop("act_fn", None) in ("SiLU", "SiLUActivation")
    return is_silu and parts == dict.fromkeys(("gate_proj", "up_proj", "down_proj"), "Linear")


def pack_all(module: nn.Module) -> None:
    for name in [name for name, _ in module.named_children()]:
        child = getattr(module, name)
        if type(child) is nn.Linear:
            setattr(module, name, packed(child))
        else:
            gated = is_gated(child)
            pack_all(child)
            if gated and isinstance(child.gate_proj, PackedLinear):
                setattr(module, name, GatedLayer(child))
