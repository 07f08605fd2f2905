"""Any causal model, a row at a time through its ordinary forward pass."""

import sys

import numpy as np
import torch
from numpy.typing import NDArray

from structgen.engines.local.runner import Runner, Stream


class PlainRunner(Runner):
    max_rows = 4
    step_tokens = sys.maxsize
    shares_prefixes = False
    notes = (
        "This model's architecture takes the built-in engine's slow path, one row at a time. "
        "A Llama, Qwen 3, Gemma 3, Granite or SmolLM model of the same size is many times faster.",
    )

    def feed(self, pieces: list[tuple[Stream, int]]) -> torch.Tensor:
        return torch.stack([self._feed(stream, stream.fed + count) for stream, count in pieces])

    def logits(self, states: torch.Tensor, allowed: list[NDArray[np.intp]]) -> list[NDArray[np.float32]]:
        return [row[tokens] for row, tokens in zip(states.float().cpu().numpy(), allowed, strict=True)]

    def _feed(self, stream: Stream, end: int) -> torch.Tensor:
        while True:
            # Recurrent layers take one token at a time once they have a state. A model with no cache starts over.
            start, stop = (0, end) if stream.cache is None else (stream.fed, stream.fed + 1)
            ids = torch.tensor([stream.ids[start:stop]], device=self.network.device)
            past = {} if stream.cache is None else {"past_key_values": stream.cache}
            output = self.network(input_ids=ids, use_cache=True, **past)
            stream.fed, stream.cache = stop, getattr(output, "past_key_values", None)
            if stop == end:
                return output.logits[0, -1]
