"""The tuned path: every row's pending tokens go through the model as one sequence."""

from itertools import accumulate
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AttentionInterface

from structgen.engines.local.attention import Step, attend
from structgen.engines.local.linear import pack_all, packed
from structgen.engines.local.runner import Runner, Stream

# Model types in which tokens meet only through the attention function. Each is tested against its own forward pass.
FAMILIES = {"llama", "mistral", "qwen2", "qwen3", "gemma", "gemma2", "gemma3", "gemma3_text", "phi", "phi3"}
# Up to this many allowed tokens, gathering their rows of the output layer is cheaper than using all of it.
_FEW = 256
# oneDNN builds and keeps a kernel for each length of input, so lengths are rounded up to a multiple of this.
_LENGTH_UNIT = 8

AttentionInterface.register("structgen", attend)


class PackedRunner(Runner):
    max_rows = 64
    step_tokens = 512
    shares_prefixes = True

    def __init__(self, network: Any, cache_bytes: int) -> None:
        super().__init__(network, cache_bytes)
        self._body = network.get_decoder()
        self._body.set_attn_implementation("structgen")
        pack_all(self._body)
        self._head = network.get_output_embeddings()
        self._whole_head = packed(self._head)
        self._softcap = getattr(network.config, "final_logit_softcapping", None)
        # Only the pages that get written take memory, so freed cells are used before new ones.
        shape = (self.layers, self.capacity, 2, self.key_heads, self.head_size)
        self._cache = torch.empty(shape, dtype=network.dtype, device=network.device)
        self._freed: list[int] = []
        self._unused = iter(range(self.capacity))

    def feed(self, pieces: list[tuple[Stream, int]]) -> torch.Tensor:
        ids: list[int] = []
        for stream, count in pieces:
            ids += stream.ids[stream.fed : stream.fed + count]
            stream.cells += [self._freed.pop() if self._freed else next(self._unused) for _ in range(count)]
        ids += ids[:1] * (-len(ids) % _LENGTH_UNIT)
        step = Step(pieces, self._cache, len(ids), self.heads)
        tokens = torch.tensor([ids], device=self._cache.device)
        hidden = self._body(input_ids=tokens, position_ids=step.positions[None], use_cache=False, step=step)
        for stream, count in pieces:
            stream.fed += count
        return hidden.last_hidden_state[0, [end - 1 for end in accumulate(count for _, count in pieces)]]

    def logits(self, states: torch.Tensor, allowed: list[NDArray[np.intp]]) -> list[NDArray[np.float32]]:
        many = [place for place, tokens in enumerate(allowed) if len(tokens) > _FEW]
        whole = dict(zip(many, self._finish(self._whole_head(states[many])), strict=True)) if many else {}
        return [
            whole[place][tokens] if place in whole else self._few(states[place], torch.from_numpy(tokens))
            for place, tokens in enumerate(allowed)
        ]

    def release(self, stream: Stream) -> None:
        self._freed += stream.cells
        super().release(stream)

    def _few(self, state: torch.Tensor, tokens: torch.Tensor) -> NDArray[np.float32]:
        logits = self._head.weight[tokens].float() @ state.float()
        return self._finish(logits if self._head.bias is None else logits + self._head.bias[tokens])

    def _finish(self, logits: torch.Tensor) -> NDArray[np.float32]:
        logits = logits.float()
        return (torch.tanh(logits / self._softcap) * self._softcap if self._softcap else logits).cpu().numpy()
