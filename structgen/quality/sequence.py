"""How many errors a pool may still hold, given a sample drawn from it one at a time without replacement.

Each bound is a confidence sequence: it holds at every length of the sample at once, so its user may stop whenever they
like. A number of errors is rejected once a mixture of rival forecasts has made the draws 40 times as likely as it
does, which by Ville's inequality befalls the true number in at most 1 of 40 audits. See Waudby-Smith and Ramdas,
"Confidence sequences for sampling without replacement" (2020).
"""

import math
from bisect import bisect_left
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_LOG_ODDS = math.log(40)  # 2.5% on each side of a 95% range
# Each rival says that errors are this many times as likely as the number under test has them.
_RIVALS = (np.arange(48) + 0.5) / 48
_STRETCHES = 256


class Draws(NamedTuple):
    """For each draw: whether it was an error, the pool's size before it, and the errors in that pool that have since
    been found. `rest` rows were never drawn or checked, and it is their errors that are unknown."""

    errors: NDArray[np.bool_]
    pools: NDArray[np.intp]
    found: NDArray[np.intp]
    rest: int

    def most(self) -> int:
        return max(bisect_left(range(self.rest + 1), True, key=self.are_too_many) - 1, 0)

    def fewest(self) -> int:
        right = Draws(~self.errors, self.pools, self.pools - self.rest - self.found, self.rest)
        return self.rest - right.most()

    def likeliest(self) -> float:
        """The number at which the draws hold as many errors as expected."""
        if not len(self.errors):
            return self.rest / 2
        unexplained = self.errors.sum() - (self.found / self.pools).sum()
        return min(max(float(unexplained / (1 / self.pools).sum()), 0), self.rest)

    def are_too_many(self, errors: int) -> bool:
        chances = (np.maximum(errors + self.found, 0) / self.pools)[~self.errors]
        if (chances >= 1).any():
            return True
        # A draw's evidence is convex in its chance, so taking the mean chance of a stretch can only understate it.
        starts = np.arange(0, len(chances), len(chances) // _STRETCHES + 1)
        lengths = np.diff(starts, append=len(chances))
        means = np.add.reduceat(chances, starts) / lengths
        logs = (np.log1p(-np.outer(_RIVALS, means)) - np.log1p(-means)) @ lengths
        logs += self.errors.sum() * np.log(_RIVALS)
        return bool(np.logaddexp.reduce(logs) - math.log(len(_RIVALS)) >= _LOG_ODDS)

    def extended(self, more: int, share: float) -> "Draws":
        """As if that many more were drawn from the rest, with errors at this share."""
        errors = np.diff(np.floor(np.arange(more + 1) * share + 0.5)) > 0
        return Draws(
            np.concatenate((self.errors, errors)),
            np.concatenate((self.pools, self.rest - np.arange(more))),
            np.concatenate((self.found + errors.sum(), errors[::-1].cumsum()[::-1])),
            self.rest - more,
        )
