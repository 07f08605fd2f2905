"""The tuned path: every row's pending tokens go through the model as one sequence."""

from itertools import accumulate
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AttentionInterface

from structgen.engines.local.attention import TorchStep
from structgen.engines.local.cache import Cache
from structgen.engines.local.families import logit_scale, logit_softcap
from structgen.engines.local.linear import pack_all, packed
from structgen.engines.local.runner import Runner, Stream
from structgen.engines.local.step import Step, attend

# Up to this many allowed tokens, gathering their rows of the output layer is cheaper than using all of it.
_FEW = 256
_REFINED = 32
# oneDNN builds and keeps a kernel for each length of input, so lengths are rounded up to a multiple of this.
_LENGTH_UNIT = 4

AttentionInterface.register("structgen", attend)


class PackedRunner(Runner):
    max_rows = 64
    step_tokens = 512
    shares_prefixes = True

    def __init__(self, network: Any, cache_bytes: int, int8: bool = False) -> None:
        self._body = network.get_decoder()
        self._body.set_attn_implementation("structgen")
        self._head = network.get_output_embeddings()
        self._int8 = int8
        # Beside int8's rounding, that of a bfloat16 cache is small.
        self._cache = Cache(1, torch.bfloat16 if int8 else network.dtype, network.device)
        self._step: type[Step]
        self._whole_head: torch.nn.Module
        if int8:
            from structgen.engines.local.int8 import Int8Linear, KernelStep, quantise

            quantise(self._body)
            self._step, self._whole_head = KernelStep, Int8Linear(self._head)
        else:
            pack_all(self._body)
            self._step, self._whole_head = TorchStep, packed(self._head)
        self._scale = logit_scale(network.config)
        self._softcap = logit_softcap(network.config)
        with torch.no_grad():
            self.feed([(Stream([0]), 1)])  # One token shows how large a slot is.
        super().__init__(network, cache_bytes // self._cache.slot_bytes)
        self._cache.resize(self.capacity)

    def feed(self, pieces: list[tuple[Stream, int]]) -> torch.Tensor:
        ids: list[int] = []
        for stream, count in pieces:
            ids += stream.ids[stream.fed : stream.fed + count]
            stream.slots += self._cache.take(count)
        ids += ids[:1] * (-len(ids) % _LENGTH_UNIT)
        step = self._step(pieces, self._cache, len(ids))
        tokens = torch.tensor([ids], device=self._cache.device)
        hidden = self._body(input_ids=tokens, position_ids=step.positions[None], use_cache=False, step=step)
        for stream, count in pieces:
            stream.fed += count
        return hidden.last_hidden_state[0, [end - 1 for end in accumulate(count for _, count in pieces)]]

    def logits(self, states: torch.Tensor, allowed: list[NDArray[np.intp]]) -> list[NDArray[np.float32]]:
        many = [place for place, tokens in enumerate(allowed) if len(tokens) > _FEW]
        whole = dict(zip(many, self._finish(self._whole_head(states[many])), strict=True)) if many else {}
        return [
            self._refined(states[place], tokens, whole[place]) if place in whole else self._few(states[place], tokens)
            for place, tokens in enumerate(allowed)
        ]

    def release(self, stream: Stream) -> None:
        self._cache.free(stream.slots)
        super().release(stream)

    def _refined(
        self, state: torch.Tensor, tokens: NDArray[np.intp], whole: NDArray[np.float32]
    ) -> NDArray[np.float32]:
        """The logits of these tokens. The likeliest are computed again without int8's rounding."""
        logits = whole[tokens]
        if self._int8:
            best = np.argpartition(logits, -_REFINED)[-_REFINED:]
            logits[best] = self._few(state, tokens[best])
        return logits

    def _few(self, state: torch.Tensor, tokens: NDArray[np.intp]) -> NDArray[np.float32]:
        rows = torch.from_numpy(tokens)
        logits = self._head.weight[rows].float() @ state.float()
        return self._finish(logits if self._head.bias is None else logits + self._head.bias[rows])

    def _finish(self, logits: torch.Tensor) -> NDArray[np.float32]:
        logits = logits.float() * self._scale
        return (torch.tanh(logits / self._softcap) * self._softcap if self._softcap else logits).cpu().numpy()
