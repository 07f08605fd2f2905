"""Linear layers that hold 8-bit weights and multiply in float32. They need no kernel of ours, so they run on Arm."""

import math
from functools import partial

import torch
from torch import Tensor, nn

from structgen.engines.local.kept import KeptWeights, Weights

# So many neighbouring weights share a scale.
_GROUP = 64
# Weights are widened this many at a time, which stay in the processor's cache until they have been multiplied.
_CHUNK = 1 << 21


class WideningLinear(nn.Module):
    def __init__(self, kept: KeptWeights, name: str, linear: nn.Linear) -> None:
        super().__init__()
        self.bias = None if linear.bias is None else linear.bias.detach().float()
        self._rows = max(1, _CHUNK // linear.in_features)
        self._integers, self._scales = kept.get(name, f"groups of {_GROUP}", partial(self._round, linear.weight))

    def forward(self, inputs: Tensor) -> Tensor:
        tokens = inputs.flatten(0, -2)
        # The product takes over twice as long with a few tokens on its left, or with one alone on its right.
        columns = (tokens.repeat(2, 1) if len(tokens) == 1 else tokens).T
        outputs = tokens.new_empty(len(self._integers), columns.shape[1])
        room = tokens.new_empty(self._integers[: self._rows].shape)
        for start in range(0, len(self._integers), self._rows):
            chunk = slice(start, start + self._rows)
            scales = self._scales[chunk]
            weights = room[: len(scales)].copy_(self._integers[chunk]).mul_(scales)
            torch.mm(weights.flatten(1), columns, out=outputs[chunk])
        outputs = outputs.T[: len(tokens)].contiguous()
        return (outputs if self.bias is None else outputs.add_(self.bias)).view(*inputs.shape[:-1], -1)

    def _round(self, weight: Tensor) -> Weights:
        groups = weight.detach().unflatten(1, (-1, math.gcd(weight.shape[1], _GROUP)))
        integers, scales = torch.empty(groups.shape, dtype=torch.int8), torch.empty(*groups.shape[:2], 1)
        for start in range(0, len(groups), self._rows):
            chunk = slice(start, start + self._rows)
            wide = groups[chunk].float()
            scales[chunk] = wide.abs().amax(-1, keepdim=True).clamp_(min=1e-30) / 127
            integers[chunk] = (wide / scales[chunk]).round_()
        return integers, scales
