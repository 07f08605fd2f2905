"""A classifier for a field with fixed choices. It learns from their names, from labelled rows and from unlabelled ones.

It scores each choice twice. By meaning: a choice's centre starts at its name and moves to the rows that it draws, a
regression mends the centres' errors on the labelled rows, and each row then leans to its neighbours. By words: a
regression on the labelled rows' words, for choices that hang on a detail.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from structgen.learning.blend import Blend
from structgen.learning.points import Graph, Labels, Points
from structgen.learning.words import Words

Kernel = Callable[[Points, Points], Tensor]

# Towards a centre, a labelled row counts 1. A name counts this much, and an unlabelled row at most that.
_NAME, _UNLABELLED = 2.0, 0.5
_TEMPERATURE, _MENDING = 0.07, 0.3
# A centre that is near to many rows loses this share of its lead, so that it does not swallow its neighbours.
_CROWDING = 0.3
_LEANING, _ROUNDS = 0.5, 2
# In the regression on words, a usual row's similarity to itself, and that of any two rows.
_OWN, _ANY = 5.0, 0.3
_RIDGE, _LANDMARKS, _CHUNK = 0.1, 2_000, 2_048


class Classifier:
    """`names` has a vector for each choice, zero where the name says nothing. `graph` links the first points."""

    usual_blend = Blend(1.0, 0.375)

    def __init__(self, points: Points, graph: Graph, names: Tensor, labels: Labels) -> None:
        self._points, self._graph, self._count = points, graph, len(names)
        self._labels = labels
        anchors = (_NAME * names).index_add_(0, labels.classes, points.vectors[labels.places])
        self._unknown = ~anchors.any(dim=1)
        self._linked = points.take(torch.arange(graph.size))
        self._fit(anchors)
        if graph.size:
            self._fit(anchors + _UNLABELLED * self._smoothed().square().T @ self._linked.vectors)
        kernel = _word_kernel(points.words.take(labels.places), labels.classes)
        self._by_words = _Regression(points, labels, kernel, lambda _, classes: self._one_hot(classes))
        self._own = self._scores(self._smoothed(), self._linked)

    def scores(self, points: Points) -> Tensor:
        """[rows, choices, 2], for new rows."""
        return self._scores(self._by_meaning(points), points)

    def own_scores(self, places: Tensor) -> Tensor:
        """The same for some of the points that it was made with, which may have neighbours."""
        linked = places < self._graph.size
        scores = torch.empty(len(places), self._count, 2)
        scores[linked] = self._own[places[linked]]
        scores[~linked] = self.scores(self._points.take(places[~linked]))
        return scores

    def _scores(self, by_meaning: Tensor, points: Points) -> Tensor:
        """Both are on the scale of log odds."""
        return torch.stack([(by_meaning + 1e-6).log(), 5 * self._by_words(points)], dim=2)

    def _fit(self, centres: Tensor) -> None:
        self._centres = normalize(centres)
        nearest = (self._linked.vectors @ self._centres.T).topk(self._graph.size // self._count // 2, dim=0).values
        self._offsets = _CROWDING * nearest.mean(dim=0).nan_to_num() + self._unknown
        self._mending = _Regression(self._points, self._labels, _meaning_kernel, self._errors)

    def _nearness(self, points: Points) -> Tensor:
        return points.vectors @ self._centres.T - self._offsets

    def _errors(self, points: Points, classes: Tensor) -> Tensor:
        return self._one_hot(classes) - (self._nearness(points) / _TEMPERATURE).softmax(dim=1)

    def _by_meaning(self, points: Points) -> Tensor:
        return ((self._nearness(points) + _MENDING * self._mending(points)) / _TEMPERATURE).softmax(dim=1)

    def _smoothed(self) -> Tensor:
        linked = self._labels.places < self._graph.size
        places, known = self._labels.places[linked], self._one_hot(self._labels.classes[linked])
        smoothed = own = self._by_meaning(self._linked).index_copy_(0, places, known)
        for _ in range(_ROUNDS):
            smoothed = own.lerp(self._graph.around(smoothed), _LEANING).index_copy_(0, places, known)
        return smoothed

    def _one_hot(self, classes: Tensor) -> Tensor:
        return one_hot(classes, self._count).float()


def _meaning_kernel(some: Points, others: Points) -> Tensor:
    return (3 * (some.similarity(others, by_words=0.15) - 1)).exp()


def _word_kernel(labelled: Words, classes: Tensor) -> Kernel:
    """Words count by how much they tell about the label, so that those which only come along with it count little."""
    weights = labelled.telling(classes)
    usual = (weights[labelled.features] * labelled.weights.square()).sum() / max(len(classes), 1)
    weights *= _OWN / usual.clamp(min=1e-6)

    def kernel(some: Points, others: Points) -> Tensor:
        words = others.words
        return some.words.similarity(words._replace(weights=words.weights * weights[words.features])) + _ANY

    return kernel


class _Regression:
    """Kernel ridge regression. Past a number of rows it is built on some of them, so its time grows with the rows."""

    def __init__(
        self,
        points: Points,
        labels: Labels,
        kernel: Kernel,
        targets: Callable[[Points, Tensor], Tensor],
    ) -> None:
        count = len(labels.places)
        chosen = torch.randperm(count, generator=torch.Generator().manual_seed(0))[:_LANDMARKS]
        self._kernel, self._landmarks = kernel, points.take(labels.places[chosen])
        among = kernel(self._landmarks, self._landmarks).double()
        if count <= _LANDMARKS:
            left, right = among, targets(self._landmarks, labels.classes[chosen]).double()
            left.diagonal().add_(_RIDGE)
        else:
            left, right = _RIDGE * among, torch.zeros(1, dtype=torch.float64)
            left.diagonal().add_(1e-3)
            for places, classes in zip(labels.places.split(_CHUNK), labels.classes.split(_CHUNK), strict=True):
                near = kernel(some := points.take(places), self._landmarks).double()
                left, right = left.addmm_(near.T, near), right + near.T @ targets(some, classes).double()
        self._weights = torch.cholesky_solve(right, torch.linalg.cholesky(left)).float()

    def __call__(self, points: Points) -> Tensor:
        return self._kernel(points, self._landmarks) @ self._weights
