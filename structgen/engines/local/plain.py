"""The slow path: any causal model, a row at a time through its ordinary forward pass."""

import sys
from copy import deepcopy
from inspect import signature
from operator import getitem
from typing import Any

import torch

from structgen.engines.local.families import continues_in_bulk
from structgen.engines.local.runner import Piece, Read, Runner, Stream
from structgen.engines.local.sampler import Drawn, sample_each


class PlainRunner(Runner):
    """Each row goes on from a copy of the state that its prefix left."""

    max_rows = 4
    step_tokens = sys.maxsize
    notes = (
        "This model's architecture takes the built-in engine's slow path, one row at a time. "
        "A Llama, Qwen 3, Gemma or SmolLM model of the same size is many times faster.",
    )

    def __init__(self, network: Any, cache_bytes: int) -> None:
        config = network.config.get_text_config()
        heads = getattr(config, "num_attention_heads", None) or 1
        layers = getattr(config, "num_hidden_layers", None) or 1
        key_heads = getattr(config, "num_key_value_heads", None) or heads
        head_size = getattr(config, "head_dim", None) or getattr(config, "hidden_size", 1024) // heads
        super().__init__(network, cache_bytes // (2 * layers * key_heads * head_size * network.dtype.itemsize))
        self.shares_prefixes = continues_in_bulk(network)
        self._arguments = signature(network.forward).parameters
        self._state_name = "cache_params" if "cache_params" in self._arguments else "past_key_values"

    def run(self, pieces: list[Piece], reads: list[Read]) -> list[Drawn]:
        """A choice must follow the last token of a piece."""
        last = {stream: self._feed(stream, stream.fed + count) for stream, count in pieces}
        rows = [last[read.stream].float().cpu().numpy() for read in reads]
        return sample_each(lambda allowed: list(map(getitem, rows, allowed)), [read.draw for read in reads])

    def rewind(self, stream: Stream, length: int) -> None:
        stream.fed, stream.cache = 0, None  # A recurrent state cannot be taken back.

    def _feed(self, stream: Stream, end: int) -> torch.Tensor:
        if stream.prefix and not stream.fed:
            stream.cache = deepcopy(stream.prefix.cache)
        while True:
            if stream.cache is None:  # The row's first pass, or a model that keeps no state.
                stop, past = end, {}
                ids = (stream.prefix.ids if stream.prefix else []) + stream.ids[:end]
            else:
                stop, past = end if self.shares_prefixes else stream.fed + 1, {self._state_name: stream.cache}
                ids = stream.ids[stream.fed : stop]
            tokens = torch.tensor([ids], device=self.network.device)
            positions = torch.arange(stream.start + stop, device=tokens.device)[None, -len(ids) :]
            optional = {"position_ids": positions, "logits_to_keep": 1}
            known = {name: value for name, value in optional.items() if name in self._arguments}
            output = self.network(input_ids=tokens, use_cache=True, **past, **known)
            stream.fed, stream.cache = stop, getattr(output, self._state_name, None)
            if stop == end:
                return output.logits[0, -1]
