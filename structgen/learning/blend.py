"""Two sets of scores as one set of probabilities, weighed by how well each did on held-out rows."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

# A field's likeliest values, best first, each with its chance of being right.
Guess = dict[Any, float]

_RIVALS, _STEPS = 20, 25


class Blend(NamedTuple):
    first: float
    second: float

    def probabilities(self, scores: Tensor) -> Tensor:
        """`scores` is [rows, choices, 2]."""
        return (self.first * scores[..., 0] + self.second * scores[..., 1]).softmax(dim=1)

    def rivals(self, scores: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
        """For each row, the places and the scores of its right choice and then of its likeliest others."""
        ranks = self.probabilities(scores).scatter(1, classes[:, None], 2.0)
        places = ranks.topk(min(_RIVALS, ranks.shape[1])).indices
        return places, scores.gather(1, places[..., None].expand(-1, -1, 2))

    def fitted(self, rivals: Tensor) -> "Blend":
        """The likeliest weights from 0 to 3, where these are expected. A few rows move them little."""
        grid = torch.cartesian_prod(*[torch.linspace(0, 3, _STEPS)] * 2)
        logits = rivals @ grid.T
        # One wrong label must not outweigh all other rows.
        likelihood = (logits.softmax(dim=1)[:, 0] + 1e-3).log().sum(dim=0)
        return Blend(*grid[(likelihood - 2 * (grid - torch.tensor(self)).square().sum(dim=1)).argmax()].tolist())


def guesses(probabilities: Tensor, values: list[Any], count: int) -> list[Guess]:
    chances, places = probabilities.topk(min(count, len(values)))
    return [
        {values[place]: chance for place, chance in zip(own, their, strict=True)}
        for own, their in zip(places.tolist(), chances.double().round(decimals=4).tolist(), strict=True)
    ]


def best(guess: Guess) -> tuple[Any, float]:
    return next(iter(guess.items()))
