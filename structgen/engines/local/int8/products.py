"""Products of rounded activations and rounded weights. Both kinds give the same result."""

from functools import cache

import torch
from torch import Tensor

from structgen.engines.local.int8.avx2 import Avx2Product
from structgen.engines.local.int8.rounding import ZERO, Rounded
from structgen.engines.local.linear import ONEDNN_LENGTH_UNIT

_USUAL_TOKENS = 256
# The output's scale, zero and type, and no operation after the product.
_PLAIN_OUTPUT: tuple[object, ...] = (1.0, 0, torch.float32, "none", [], "")


class OneDnnProduct:
    length_unit = ONEDNN_LENGTH_UNIT

    @staticmethod
    def arrange(integers: Tensor) -> Tensor:
        """oneDNN's own layout cannot be saved, so it is made at each start."""
        return integers

    def __init__(self, weights: Rounded) -> None:
        scales = weights.scales[:, 0]
        # Given the activations' zero, oneDNN would sum the weights again on every call.
        offsets = -ZERO * torch.from_numpy(weights.integers.numpy().sum(-1, dtype="i4")) * scales
        self._weights = (_pack(weights.integers), scales, torch.zeros(len(scales), dtype=torch.long), offsets)

    def __call__(self, inputs: Rounded) -> Tensor:
        outputs = torch.ops.onednn.qlinear_pointwise(inputs.integers, 1.0, 0, *self._weights, *_PLAIN_OUTPUT)
        return outputs.mul_(inputs.scales)


def _pack(weights: Tensor) -> Tensor:
    return torch.ops.onednn.qlinear_prepack(weights, [_USUAL_TOKENS, weights.shape[1]])


def has_avx2() -> bool:
    return torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")


@cache
def fastest_product() -> type[OneDnnProduct | Avx2Product]:
    """oneDNN is fast where it has VNNI or AVX-512. Only there does it lay weights out for good, with padding."""
    weights = torch.ones(3, 5, dtype=torch.int8)
    is_fast = torch.ops.mkldnn._nbytes(_pack(weights)) > weights.nbytes
    return Avx2Product if has_avx2() and not is_fast else OneDnnProduct
