"""The two orders in which rows are checked: at random, and by doubt."""

import numpy as np
from numpy.typing import NDArray

from structgen.records import SKIPPED

Positions = NDArray[np.intp]
Keys = NDArray[np.int64]


class Orders:
    """For each position, `sureness` is that of its record, or NaN if it has none, and `ranks` its place at random."""

    def __init__(self, sureness: NDArray[np.float64], ranks: NDArray[np.float64]) -> None:
        self.sureness, self.ranks = sureness, ranks
        self.valid = sureness >= 0
        self.counted = sureness > SKIPPED
        by_doubt = np.argsort(sureness, kind="stable")
        self.by_doubt: Positions = by_doubt[self.counted[by_doubt]]
        self.valid_by_doubt: Positions = by_doubt[self.valid[by_doubt]]
        shuffled = np.argsort(ranks)
        self.at_random: Positions = shuffled[self.valid[shuffled]]


def hashed_ranks(keys: Keys, samples: int, salt: int) -> NDArray[np.float64]:
    """A number between 0 and 1 for each position, which other rows and the rows' order do not change."""
    mixed = _mixed(numbered(keys).view(np.uint64) ^ np.uint64(salt))
    mixed = _mixed((mixed[:, None] + np.arange(samples, dtype=np.uint64)).ravel())
    return ((mixed >> np.uint64(12)) + 0.5) / 2**52


def numbered(keys: Keys) -> Keys:
    """The keys, with each repeat of one made distinct. The first of each stays as it is."""
    order = np.argsort(keys, kind="stable")
    repeats = np.empty(len(keys), np.uint64)
    repeats[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return (keys.view(np.uint64) ^ _mixed(repeats)).view(np.int64)


def _mixed(numbers: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64's finaliser, which leaves 0 as it is. Stored samples depend on it."""
    numbers = (numbers ^ (numbers >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    numbers = (numbers ^ (numbers >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return numbers ^ (numbers >> np.uint64(31))
