"""The tuned path on the CPU, where arithmetic is the cost, so that none is done for a logit that nobody reads."""

from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from structgen.engines.local.attention import TorchStep
from structgen.engines.local.cache import Cache
from structgen.engines.local.linear import pack_all, packed
from structgen.engines.local.packed import PackedRunner
from structgen.engines.local.runner import Piece, Read, places_of
from structgen.engines.local.sampler import TOP, Drawn, sample_each
from structgen.engines.local.step import Step

# Up to this many allowed tokens, gathering their rows of the output layer is cheaper than using all of it.
_FEW = 256
# oneDNN builds and keeps a kernel for each length of input, so lengths are rounded up to a multiple of this.
_LENGTH_UNIT = 4


class CpuRunner(PackedRunner):
    def __init__(self, network: Any, cache_bytes: int, int8: bool = False) -> None:
        body, head = network.get_decoder(), network.get_output_embeddings()
        self._int8 = int8
        # Beside int8's rounding, that of a bfloat16 cache is small.
        cache = Cache(torch.bfloat16 if int8 else network.dtype, network.device)
        self._step: type[Step]
        self._whole_head: torch.nn.Module
        if int8:
            from structgen.engines.local.int8 import Int8Linear, KernelStep, quantise

            quantise(body)
            self._step, self._whole_head = KernelStep, Int8Linear(head)
        else:
            pack_all(body)
            self._step, self._whole_head = TorchStep, packed(head)
        super().__init__(network, cache, cache_bytes)

    def run(self, pieces: list[Piece], reads: list[Read]) -> list[Drawn]:
        states = self.feed(pieces, places_of(pieces, reads))
        return sample_each(partial(self.logits, states), [read.draw for read in reads])

    def feed(self, pieces: list[Piece], places: list[int]) -> Tensor:
        """The states at these places of the packed sequence."""
        ids = self._take(pieces)
        ids += ids[:1] * (-len(ids) % _LENGTH_UNIT)
        return self._forward(pieces, torch.tensor([ids]), self._step(pieces, self._cache, len(ids)))[places]

    def logits(self, states: Tensor, allowed: list[NDArray[np.intp]]) -> list[NDArray[np.float32]]:
        """For each state, the logits of its allowed tokens."""
        many = [place for place, tokens in enumerate(allowed) if len(tokens) > _FEW]
        whole = dict(zip(many, self._finish(self._whole_head(states[many])).numpy(), strict=True)) if many else {}
        return [
            self._refined(states[place], tokens, whole[place]) if place in whole else self._few(states[place], tokens)
            for place, tokens in enumerate(allowed)
        ]

    def _refined(self, state: Tensor, tokens: NDArray[np.intp], whole: NDArray[np.float32]) -> NDArray[np.float32]:
        """The logits of these tokens. The likeliest are computed again without int8's rounding."""
        logits = whole[tokens]
        if self._int8:
            best = np.argpartition(logits, -TOP)[-TOP:]
            logits[best] = self._few(state, tokens[best])
        return logits

    def _few(self, state: Tensor, tokens: NDArray[np.intp]) -> NDArray[np.float32]:
        rows = torch.from_numpy(tokens)
        logits = self._head.weight[rows].float() @ state.float()
        return self._finish(logits if self._head.bias is None else logits + self._head.bias[rows]).numpy()
