"""Linear layers that multiply 8-bit integers."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from structgen.engines.local.int8 import llama
from structgen.engines.local.int8.jit import VERSION
from structgen.engines.local.int8.products import fastest_product
from structgen.engines.local.int8.rounding import ROTATION, Rounded, round_activations, round_weights
from structgen.engines.local.kept import KeptWeights, Weights
from structgen.engines.local.linear import is_gated
from structgen.engines.local.norm import is_plain_norm
from structgen.engines.local.quantise import quantise

# Weights are rounded this many at a time, so that little is ever held in float32.
_CHUNK = 1 << 18


class _LastInput:
    """Rounds once for the layers that read the same tensor in turn, such as queries, keys and values."""

    def __init__(self) -> None:
        self._inputs: Tensor | None = None

    def rounded(self, inputs: Tensor) -> Rounded:
        if inputs is not self._inputs:
            self._inputs, self._result = inputs, round_activations(inputs)
        return self._result


class Int8Linear(nn.Module):
    def __init__(self, kept: KeptWeights, name: str, linear: nn.Linear, last: _LastInput | None = None) -> None:
        super().__init__()
        self._round = last.rounded if last else round_activations
        self.bias = None if linear.bias is None else linear.bias.detach().float()
        self._outputs = linear.out_features
        product = fastest_product()
        weights = kept.get(name, f"{product.__name__} {VERSION}", partial(_arranged, linear.weight.detach()))
        self._multiply = product(Rounded(*weights))

    def forward(self, inputs: Tensor) -> Tensor:
        return self.outputs(self._round(inputs)).view(*inputs.shape[:-1], -1)

    def outputs(self, inputs: Rounded) -> Tensor:
        outputs = self._multiply(inputs)
        if outputs.shape[1] > self._outputs:
            outputs = outputs[:, : self._outputs].contiguous()
        return outputs if self.bias is None else outputs.add_(self.bias)


class _GatedLayer(nn.Module):
    """Llama's feed-forward layer, with the activation done while rounding, since its numbers are the model's widest."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        self._gate, self._up, self._down = layer.gate_proj, layer.up_proj, layer.down_proj

    def forward(self, inputs: Tensor) -> Tensor:
        rounded = round_activations(inputs)
        inner = round_activations(self._up.outputs(rounded), gates=self._gate.outputs(rounded))
        return self._down.outputs(inner).view(*inputs.shape[:-1], -1)


def _arranged(weight: Tensor) -> Weights:
    # Outputs are padded too, so that they fill a product's panels.
    height, width = (size + -size % ROTATION for size in weight.shape)
    integers, scales = torch.zeros(height, width, dtype=torch.int8), torch.zeros(height, 1)
    rows = max(1, _CHUNK // width)
    for start in range(0, len(weight), rows):
        chunk = slice(start, min(start + rows, len(weight)))
        integers[chunk], scales[chunk] = round_weights(weight[chunk].float())
    return fastest_product().arrange(integers), scales


def to_int8(body: nn.Module, kept: KeptWeights) -> None:
    """Turn a model's decoder into one that computes in int8 and float32."""
    gated = {name for name, module in body.named_modules() if is_gated(module)}
    quantise(body, partial(Int8Linear, kept, last=_LastInput()))
    for name, module in list(body.named_modules()):
        if name in gated:
            body.set_submodule(name, _GatedLayer(module))
        elif is_plain_norm(module):
            body.set_submodule(name, llama.Norm(module))
        elif type(module).__name__ == "LlamaAttention":
            body.set_submodule(name, llama.Attention(module))
