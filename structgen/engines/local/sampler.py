"""Choosing one token, with the meaning that SGLang gives each setting."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from structgen.sampling import Sampling

# So many of the likeliest tokens are scored without a narrow precision's rounding, and reported with a sampled token.
TOP = 32

Mask = NDArray[np.uint32]  # a bit for each token, the lowest first


class Draw(NamedTuple):
    """All that one choice depends on, apart from the logits."""

    mask: Mask
    sampling: Sampling
    chance: float | None  # from 0 up to 1; None takes the likeliest token
    penalties: Mapping[int, float]  # to subtract from these tokens' logits
    score: bool = True  # whether the log-probability is wanted


class Drawn(NamedTuple):
    """Log-probabilities are after the mask, at temperature 1. NaN if the model gave no finite logit."""

    token: int
    logprob: float
    likelier: Sequence[tuple[int, float]] = ()  # the tokens of the `TOP` that beat a sampled one, the best first


def tokens_in(mask: Mask) -> NDArray[np.intp]:
    return np.flatnonzero(np.unpackbits(mask.view(np.uint8), bitorder="little").view(bool))


def mask_of(allowed: NDArray[np.bool_]) -> Mask:
    return np.packbits(np.pad(allowed, (0, -len(allowed) % 32)), bitorder="little").view(np.uint32)


def sample_each(
    logits_of: Callable[[list[NDArray[np.intp]]], list[NDArray[np.float32]]], draws: list[Draw]
) -> list[Drawn]:
    """`logits_of` is given each draw's allowed tokens."""
    allowed = [tokens_in(draw.mask) for draw in draws]
    return list(map(_sample, logits_of(allowed), allowed, draws))


def _sample(logits: NDArray[np.float32], allowed: NDArray[np.intp], draw: Draw) -> Drawn:
    if draw.penalties:
        tokens = np.array(list(draw.penalties))
        places = np.searchsorted(allowed, tokens).clip(max=len(allowed) - 1)
        present = allowed[places] == tokens
        logits[places[present]] -= np.array(list(draw.penalties.values()))[present]
    best = int(logits.argmax())
    if not np.isfinite(logits[best]):
        return Drawn(int(allowed[best]), np.nan)
    logits -= logits[best]
    place = best if draw.chance is None else _draw(logits, draw.sampling, draw.chance)
    if draw.score:
        logits -= np.log(np.exp(logits).sum())
    if place == best:
        return Drawn(int(allowed[place]), float(logits[place]))
    likelier = np.flatnonzero(logits > logits[place])
    likelier = likelier[np.argsort(-logits[likelier])[:TOP]]
    rivals = zip(allowed[likelier].tolist(), logits[likelier].tolist(), strict=True)
    return Drawn(int(allowed[place]), float(logits[place]), list(rivals))


def _draw(logits: NDArray[np.float32], sampling: Sampling, chance: float) -> int:
    temperature, top_k, top_p, min_p = sampling.temperature, sampling.top_k, sampling.top_p, sampling.min_p
    weights = np.exp(logits.astype(np.float64) / temperature)  # The best token has weight 1.
    places = np.flatnonzero(weights >= min_p)
    if top_k != -1 or top_p < 1:
        # All three filters look at the unfiltered distribution.
        places = places[np.argsort(-weights[places])][: None if top_k == -1 else top_k]
        before = np.cumsum(weights[places]) - weights[places]
        places = places[before <= top_p * weights.sum()]
    totals = np.cumsum(weights[places])
    return int(places[np.searchsorted(totals, chance * totals[-1], side="right")])
