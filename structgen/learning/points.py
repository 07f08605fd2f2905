"""Texts as points to compare: by meaning, by words, and through their nearest neighbours."""

from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import normalize

from structgen.learning.words import Words

_NEIGHBOURS, _CHUNK = 8, 1_024
# A link weighs e times less for each such step down in similarity from a row's nearest.
_FALL_OFF = 0.1
# Two rows that have each other among their nearest are far more likely to belong together.
_MUTUAL = 3


class Points(NamedTuple):
    texts: list[str]
    embeddings: Tensor
    vectors: Tensor  # the same seen from the middle of the table, so that what all rows share does not count
    words: Words

    @classmethod
    def of(cls, texts: list[str], embeddings: Tensor, middle: Tensor) -> Self:
        return cls(texts, embeddings, normalize(embeddings.float() - middle), Words.of(texts))

    def take(self, places: Tensor) -> "Points":
        texts = [self.texts[place] for place in places.tolist()]
        return Points(texts, self.embeddings[places], self.vectors[places], self.words.take(places))

    def similarity(self, other: "Points", by_words: float) -> Tensor:
        return (self.vectors @ other.vectors.T).lerp_(self.words.similarity(other.words), by_words)


class Labels(NamedTuple):
    """One field's labelled rows."""

    places: Tensor  # among the points
    classes: Tensor  # the place of each one's value among the choices


class Graph:
    """Each row's links to its nearest rows."""

    def __init__(self, vectors: Tensor) -> None:
        self.size = len(vectors)
        count, found = max(0, min(_NEIGHBOURS, self.size - 1)), []
        for places in torch.arange(self.size).split(_CHUNK):
            similarities = vectors[places] @ vectors.T
            similarities[torch.arange(len(places)), places] = -2
            found.append(similarities.topk(count))
        self.neighbours = torch.cat([some.indices for some in found])
        nearness = torch.cat([some.values for some in found])
        weights = ((nearness - nearness[:, :1]) / _FALL_OFF).exp()
        is_back = self.neighbours[self.neighbours] == torch.arange(self.size)[:, None, None]
        back = (weights[self.neighbours] * is_back).sum(dim=2)
        self._weights = normalize(weights + _MUTUAL * (weights * back).sqrt(), p=1)

    def around(self, values: Tensor) -> Tensor:
        """For each row, the weighted mean of its neighbours' values."""
        if self.size < 2:
            return values
        return torch.nn.functional.embedding_bag(self.neighbours, values, mode="sum", per_sample_weights=self._weights)

    def influence(self, values: Tensor) -> Tensor:
        """For each row, the sum of the values of the rows that lean on it."""
        return torch.zeros(self.size).index_add_(
            0, self.neighbours.flatten(), (self._weights * values[:, None]).flatten()
        )
