"""Finding the entries of a long list that are nearest to a row."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import normalize

from structgen.learning.blend import Blend
from structgen.learning.points import Labels, Points
from structgen.learning.words import Words

# An entry's score, from its first name, its nearest name and the mean of its names. Each name's has a part for words.
_FIRST, _NEAREST, _MEAN, _BY_WORDS = 0.25, 0.35, 0.4, 0.2
# An entry that goes by other names, and more so by many, is one that people often mean.
_FOR_OTHER_NAMES, _PER_LOG_OF_NAMES = 0.06, 0.025
# These turn similarities into log odds.
_SCALE, _SCALE_FOR_LABELLED = 22, 12
_CHUNK = 16_384


class Index:
    """`names` holds each entry's names, and `embed` gives their vectors. An entry with no name is never found."""

    def __init__(self, names: list[list[str]], embed: Callable[[list[str]], Tensor]) -> None:
        texts = [name for own in names for name in own]
        self.size = len(names)
        self._named = torch.tensor([place for place, own in enumerate(names) if own])
        self._counts = torch.tensor([len(own) for own in names if own])
        self._firsts = self._counts.cumsum(dim=0) - self._counts
        self._exact = {name: place for place, own in enumerate(names) for name in own[1:]}
        self._exact |= {own[0]: place for place, own in enumerate(names) if own}
        self._vectors = embed(texts)
        means = torch.zeros(len(self._counts), self._vectors.shape[1])
        owners = torch.arange(len(self._counts)).repeat_interleave(self._counts)
        for some, their_owners in zip(self._vectors.split(_CHUNK), owners.split(_CHUNK), strict=True):
            means.index_add_(0, their_owners, some.float())
        self._means = normalize(means)
        words = Words.of(texts)
        self._rarity = words.rarity()
        self._words = words.weighted(self._rarity)

    def scores(self, points: Points) -> Tensor:
        """[rows, entries]"""
        rows = points.embeddings.float().T
        by_name = torch.cat([some.float() @ rows for some in self._vectors.split(_CHUNK)])
        by_name.lerp_(self._words.similarity(points.words.weighted(self._rarity)), _BY_WORDS)
        nearest = torch.segment_reduce(by_name, "max", lengths=self._counts)
        named = _FIRST * by_name[self._firsts] + _NEAREST * nearest + _MEAN * self._means @ rows
        scores = torch.full((len(points.texts), self.size), -1.0)
        scores[:, self._named] = (
            named.T + _FOR_OTHER_NAMES * (self._counts > 1) + _PER_LOG_OF_NAMES * self._counts.log()
        )
        for row, text in enumerate(points.texts):
            if (place := self._exact.get(text)) is not None:
                scores[row, place] = scores[row].max() + 0.1
        return _SCALE * scores


class Search:
    """Scores each entry twice: by its names, and by the labelled rows that have it."""

    usual_blend = Blend(1.0, 1.0)

    def __init__(self, index: Index, points: Points, labels: Labels) -> None:
        self._index, self._points, self._classes = index, points, labels.classes
        self._labelled = points.take(labels.places)

    def scores(self, points: Points) -> Tensor:
        """[rows, entries, 2]"""
        by_names = self._index.scores(points)
        # Only a row that is much like a labelled one learns from it.
        alike = points.similarity(self._labelled, _BY_WORDS).clamp(min=0) ** 4
        by_labels = torch.zeros_like(by_names).scatter_reduce_(1, self._classes.expand_as(alike), alike, "amax")
        # An entry with no name, as null is, competes from where the row's tenth nearest entry stands.
        floor = by_names.topk(min(10, self._index.size)).values[:, -1:]
        by_names = torch.where(by_labels > 0.25, by_names.maximum(floor), by_names)
        return torch.stack([by_names, _SCALE_FOR_LABELLED * by_labels], dim=2)

    def own_scores(self, places: Tensor) -> Tensor:
        return self.scores(self._points.take(places))
