"""The tuned path: every row's pending tokens go through the model as one sequence."""

from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface

from structgen.engines.local.cache import Cache
from structgen.engines.local.families import logit_scale, logit_softcap
from structgen.engines.local.norm import fuse_norms
from structgen.engines.local.runner import Piece, Runner, Stream
from structgen.engines.local.step import Step, attend

AttentionInterface.register("structgen", attend)


class PackedRunner(Runner):
    """What the tuned path has in common on the CPU and on a GPU."""

    max_rows = 64
    step_tokens = 512
    shares_prefixes = True

    def __init__(self, network: Any, cache: Cache, cache_bytes: int) -> None:
        self._body = network.get_decoder()
        self._body.set_attn_implementation("structgen")
        fuse_norms(self._body)
        self._head = network.get_output_embeddings()
        self._cache = cache
        self._scale = logit_scale(network.config)
        self._softcap = logit_softcap(network.config)
        with torch.inference_mode():
            self.run([(Stream([0]), 1)], [])  # One token shows how large a slot is.
        super().__init__(network, cache_bytes // cache.slot_bytes)
        cache.reset(self.capacity)

    def rewind(self, stream: Stream, length: int) -> None:
        self._cache.free(stream.slots[length:])
        del stream.slots[length:]
        stream.fed = length

    def _take(self, pieces: list[Piece]) -> list[int]:
        """Give these tokens their slots. Returns the packed sequence."""
        ids: list[int] = []
        for stream, count in pieces:
            ids += stream.ids[stream.fed : stream.fed + count]
            stream.slots += self._cache.take(count)
        return ids

    def _forward(self, pieces: list[Piece], ids: Tensor, step: Step) -> Tensor:
        """Each token's last hidden state."""
        hidden = self._body(input_ids=ids, position_ids=step.positions[None], use_cache=False, step=step)
        for stream, count in pieces:
            stream.fed += count
        return hidden.last_hidden_state[0]

    def _finish(self, logits: Tensor) -> Tensor:
        logits = logits.float() if self._scale == 1 else logits.float() * self._scale
        return torch.tanh(logits / self._softcap) * self._softcap if self._softcap else logits
