"""A step on a GPU: one transfer there, a fixed number of operations, and one transfer back."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from structgen.engines.local.cache import Cache
from structgen.engines.local.gpu import sampler
from structgen.engines.local.gpu.attention import GpuStep
from structgen.engines.local.gpu.transfer import upload
from structgen.engines.local.packed import PackedRunner
from structgen.engines.local.runner import Piece, Read, places_of
from structgen.engines.local.sampler import TOP, Drawn

# cuDNN's kernel is left out, since it is built anew for each shape.
_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
# With this much memory beside the weights, an NVIDIA GPU takes larger steps.
_ROOMY_BYTES = 8 << 30


class GpuRunner(PackedRunner):
    spare_tokens = 16

    def __init__(self, network: Any, cache_bytes: int) -> None:
        if network.device.type == "cuda":
            free = torch.cuda.mem_get_info(network.device)[0]
            cache_bytes = min(cache_bytes, free * 2 // 3)  # The rest is for a step's own work.
            if free >= _ROOMY_BYTES:
                self.max_rows, self.step_tokens = 256, 2048
        super().__init__(network, Cache(network.dtype, network.device), cache_bytes)

    def run(self, pieces: list[Piece], reads: list[Read]) -> list[Drawn]:
        pieces = sorted(pieces, key=lambda piece: -piece[1])
        ids = self._take(pieces)
        step = GpuStep(pieces, self._cache, len(ids))
        arrays = step.arrays | {"ids": np.array([ids], "i4")}
        if reads:
            arrays |= sampler.describe([read.draw for read in reads])
            arrays["places"] = np.array(places_of(pieces, reads), "i4")
        tensors = upload(arrays, self._cache.device)
        step.receive(tensors)
        with sdpa_kernel(_KERNELS):
            states = step.spoil(self._body, self._forward(pieces, tensors["ids"].long(), step))
        if not reads:
            return []
        return sampler.sample(self._logits(states.index_select(0, tensors["places"]), tensors), tensors)

    def _logits(self, states: Tensor, tensors: dict[str, Tensor]) -> Tensor:
        logits = self._head(states)[:, : 32 * tensors["masks"].shape[1]]
        offsets = sampler.offsets(tensors, logits.shape[1])
        logits = self._finish(logits) + offsets
        # In 16 bits, a logit near 20 is rounded by up to 0.06, so the likeliest are computed again.
        best = logits.topk(min(TOP, logits.shape[1])).indices
        exact = (self._head.weight[best].float() @ states.float()[..., None])[..., 0]
        if self._head.bias is not None:
            exact += self._head.bias[best]
        return logits.scatter_(1, best, self._finish(exact) + offsets.gather(1, best))
