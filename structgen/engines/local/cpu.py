"""The tuned path on the CPU, where arithmetic is the cost, so that none is done for a logit that nobody reads."""

from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from structgen.engines.local.attention import TorchStep
from structgen.engines.local.cache import Cache
from structgen.engines.local.choice import QUANTISED
from structgen.engines.local.kept import KeptWeights
from structgen.engines.local.linear import ONEDNN_LENGTH_UNIT, pack_all, packed
from structgen.engines.local.packed import PackedRunner
from structgen.engines.local.quantise import quantise
from structgen.engines.local.runner import Piece, Read, places_of
from structgen.engines.local.sampler import TOP, Drawn, sample_each
from structgen.engines.local.step import Step
from structgen.engines.local.unread import skip_unread_tokens
from structgen.engines.local.widening import WideningLinear

# Up to this many allowed tokens, gathering their rows of the output layer is cheaper than using all of it.
_FEW = 256


class CpuRunner(PackedRunner):
    # Up to about this many tokens, a step takes as long as reading the weights does.
    spare_tokens = 8

    def __init__(self, network: Any, cache_bytes: int, precision: str = "", kept: KeptWeights | None = None) -> None:
        """The network is quantised if the precision is one of `QUANTISED`, and else computes in its own."""
        body, head, kept = network.get_decoder(), network.get_output_embeddings(), kept or KeptWeights()
        self._quantised = precision in QUANTISED
        self._step: type[Step] = TorchStep
        self._whole_head: nn.Module
        self._length_unit = ONEDNN_LENGTH_UNIT
        if precision == "int8":
            from structgen.engines.local import int8

            int8.to_int8(body, kept)
            self._step, self._whole_head = int8.KernelStep, int8.Int8Linear(kept, "head", head)
            self._length_unit = int8.fastest_product().length_unit
        elif self._quantised:
            quantise(body, partial(WideningLinear, kept))
            self._whole_head, self._length_unit = WideningLinear(kept, "head", head), 1
        else:
            pack_all(body)
            self._whole_head = packed(head)
        # glibc reuses freed blocks up to the largest that it has seen freed, if that is under 32 MB. Without this one,
        # each layer's widest results would come as fresh pages from the system.
        np.empty(30 << 20, np.uint8)
        self._last_parts = skip_unread_tokens(body, self._length_unit)
        # Beside the rounding of 8 bits, that of a bfloat16 cache is small.
        super().__init__(
            network, Cache(torch.bfloat16 if self._quantised else network.dtype, network.device), cache_bytes
        )

    def run(self, pieces: list[Piece], reads: list[Read]) -> list[Drawn]:
        states = self.feed(pieces, places_of(pieces, reads))
        return sample_each(partial(self.logits, states), [read.draw for read in reads])

    def feed(self, pieces: list[Piece], places: list[int]) -> Tensor:
        """The states at these places of the packed sequence."""
        ids = self._take(pieces)
        ids += ids[:1] * (-len(ids) % self._length_unit)
        for part in self._last_parts:
            part.places = places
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
        """The logits of these tokens. The likeliest are computed again without the rounding of 8 bits."""
        logits = whole[tokens]
        if self._quantised:
            best = np.argpartition(logits, -TOP)[-TOP:]
            logits[best] = self._few(state, tokens[best])
        return logits

    def _few(self, state: Tensor, tokens: NDArray[np.intp]) -> NDArray[np.float32]:
        rows = torch.from_numpy(tokens)
        logits = self._head.weight.index_select(0, rows).float() @ state.float()
        return self._finish(logits if self._head.bias is None else logits + self._head.bias[rows]).numpy()
