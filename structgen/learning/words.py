"""Texts by their words and spelling, which embeddings blur: a name, a code, a "not"."""

import re
from array import array
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple, Self
from zlib import crc32

import numpy as np
import torch
from torch import Tensor

_BUCKETS = 1 << 20
_MAX_CHARS, _GRAM = 1_500, 4
_COMPARED_AT_ONCE = 256


class Words(NamedTuple):
    """A sparse unit vector for each text: hashed words, pairs of words, and runs of four letters."""

    features: Tensor
    weights: Tensor
    sizes: Tensor  # how many of the features each text has

    @classmethod
    def of(cls, texts: Iterable[str]) -> Self:
        features, sizes = array("i"), []
        for text in texts:
            words = [_singular(word) for word in re.findall(r"[^\W_]+", text[:_MAX_CHARS].casefold())]
            own = {_bucket(" ".join(pair)) for pair in pairwise(words)}.union(*map(_spelling, words))
            features.extend(own)
            sizes.append(len(own))
        counts = torch.tensor(sizes, dtype=torch.long)
        return cls(torch.from_numpy(np.array(features)), counts.float().rsqrt().repeat_interleave(counts), counts)

    def rarity(self) -> Tensor:
        """The inverse document frequency of every feature."""
        return ((len(self.sizes) + 2) / (self.features.bincount(minlength=_BUCKETS) + 1)).log()

    def weighted(self, rarity: Tensor) -> Self:
        weights = rarity[self.features]
        lengths = torch.segment_reduce(weights.square(), "sum", lengths=self.sizes).sqrt()
        return self._replace(weights=weights / lengths.repeat_interleave(self.sizes))

    def telling(self, classes: Tensor) -> Tensor:
        """For every feature, how well having it parts these texts by class: the fall in Gini impurity."""
        count, shares = len(classes), classes.bincount() / max(len(classes), 1)
        pairs, together = (self.features + _BUCKETS * classes.repeat_interleave(self.sizes)).unique(return_counts=True)
        features, having = pairs % _BUCKETS, self.features.bincount(minlength=_BUCKETS).double()
        squares = together * (together - 2 * having[features] * shares[pairs // _BUCKETS])
        surprise = (having.square() * shares.square().sum()).index_add_(0, features, squares)
        return (surprise.clamp(min=0) * count / (having * (count - having)).clamp(min=1)).float()

    def take(self, places: Tensor) -> "Words":
        sizes = self.sizes[places]
        shifts = _starts(self.sizes)[places] - _starts(sizes)
        picked = torch.arange(int(sizes.sum())) + shifts.repeat_interleave(sizes)
        return Words(self.features[picked], self.weights[picked], sizes)

    def similarity(self, other: "Words") -> Tensor:
        """The cosine of each of these texts with each of the others."""
        if len(other.sizes) > len(self.sizes):
            return other.similarity(self).T
        blocks = []
        for places in torch.arange(len(other.sizes)).split(_COMPARED_AT_ONCE):
            some = other.take(places)
            used, rows = some.features.unique(return_inverse=True)
            table = torch.zeros(len(used) + 1, max(len(places), 1))  # The last row is for features that none has.
            table[rows, torch.arange(len(places)).repeat_interleave(some.sizes)] = some.weights
            row_of = torch.full((_BUCKETS,), len(used), dtype=torch.int32)
            row_of[used] = torch.arange(len(used), dtype=torch.int32)
            blocks.append(
                torch.nn.functional.embedding_bag(
                    row_of[self.features], table, _starts(self.sizes).int(), mode="sum", per_sample_weights=self.weights
                )[:, : len(places)]
            )
        return torch.cat(blocks, dim=1)


def _singular(word: str) -> str:
    """Rough, but it treats both sides of a comparison alike."""
    return word.removesuffix("s") if len(word) > 3 else word


def _starts(sizes: Tensor) -> Tensor:
    return sizes.cumsum(dim=0) - sizes


@lru_cache(maxsize=50_000)
def _spelling(word: str) -> tuple[int, ...]:
    padded = f"<{word}>"
    return _bucket(word), *(_bucket("#" + padded[start : start + _GRAM]) for start in range(len(padded) - _GRAM + 1))


def _bucket(feature: str) -> int:
    return crc32(feature.encode()) % _BUCKETS
