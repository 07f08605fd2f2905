"""Choosing one token, with the meaning that SGLang gives each setting."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from structgen.errors import RowError
from structgen.sampling import Sampling


class Sampler:
    """Chooses the tokens of one row. Each row has its own generator, so that a seed ignores the batch."""

    def __init__(self, sampling: Sampling) -> None:
        self._sampling = sampling
        seed = sampling.sampling_seed
        self._random = None if sampling.greedy else np.random.default_rng(None if seed is None else seed % 2**64)

    def choose(
        self, logits: NDArray[np.float32], allowed: NDArray[np.intp], written: Counter[int], score: bool
    ) -> tuple[int, float]:
        """A token of the sorted `allowed`, whose logits are given, and its log-probability at temperature 1."""
        frequency, presence = self._sampling.frequency_penalty, self._sampling.presence_penalty
        if written and (frequency or presence):
            tokens, counts = np.array(list(written.items())).T
            places = np.searchsorted(allowed, tokens).clip(max=len(allowed) - 1)
            present = allowed[places] == tokens
            logits[places[present]] -= counts[present] * frequency + presence
        best = int(logits.argmax())
        if not np.isfinite(logits[best]):
            raise RowError("The model gave no finite score for this row. Try STRUCTGEN_DTYPE=float32.")
        logits -= logits[best]
        place = best if self._random is None else self._draw(logits, self._random)
        return int(allowed[place]), float(logits[place] - np.log(np.exp(logits).sum())) if score else 0.0

    def _draw(self, logits: NDArray[np.float32], random: np.random.Generator) -> int:
        sampling = self._sampling
        temperature, top_k, top_p, min_p = sampling.temperature, sampling.top_k, sampling.top_p, sampling.min_p
        weights = np.exp(logits.astype(np.float64) / temperature)  # The best token has weight 1.
        places = np.flatnonzero(weights >= min_p)
        if top_k != -1 or top_p < 1:
            # All three filters look at the unfiltered distribution.
            places = places[np.argsort(-weights[places])][: None if top_k == -1 else top_k]
            before = np.cumsum(weights[places]) - weights[places]
            places = places[before <= top_p * weights.sum()]
        totals = np.cumsum(weights[places])
        return int(places[np.searchsorted(totals, random.random() * totals[-1], side="right")])
