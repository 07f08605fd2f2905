import itertools
import math

import numpy as np
import pytest

from structgen.quality.audit import Audit, Mark, Orders, error_bounds


class Table:
    """A run with one field, whose wrong rows tend to be the less sure ones, and a reviewer who is never wrong."""

    def __init__(self, size, accuracy, seed):
        self.draw = np.random.RandomState(seed + 1_000_000)
        self.wrong = self.draw.random_sample(size) > accuracy
        self.orders = Orders(self.draw.random_sample(size) * np.where(self.wrong, 0.5, 1), seed)
        self.marks = {}
        self.sampling = False

    def check(self, order, count):
        for position in order[~self.orders.mask(self.marks)[order]][:count].tolist():
            self.marks[position] = Mark(["x"] * int(self.wrong[position]), outside_sample=not self.sampling)

    def sample(self, count=30):
        self.sampling = True
        self.check(self.orders.at_random, count)

    def doubt(self):
        self.check(self.orders.by_doubt, min(len(self.wrong) // 5, 500))

    def hand(self):
        """Picks only wrong rows, which is the most that a person can bias the checks."""
        self.check(np.flatnonzero(self.wrong), min(self.wrong.sum() // 3, 500))

    def audit(self):
        return Audit(["x"], self.orders, self.marks)

    def truth(self):
        return 1 - (self.wrong & ~self.orders.mask(self.marks)).mean()


@pytest.mark.parametrize("steps", ["sample", "doubt sample", "sample doubt", "hand sample", "sample hand doubt sample"])
def test_the_range_holds_the_truth_and_the_estimate_is_not_biased(steps):
    sizes = [100] * 14 + [300] * 10 + [1_000] * 7 + [10_000] * 3 + [100_000]
    held, misses, widths = [], [], []
    for seed, (size, accuracy) in enumerate(itertools.product(sizes, [0.6, 0.7, 0.8, 0.9, 0.95, 0.99])):
        table = Table(size, accuracy, seed)
        for step in steps.split():
            getattr(table, step)()
        estimate, low, high = table.audit().fields["x"]
        assert low <= estimate <= high
        held.append(low - 1e-9 <= table.truth() <= high + 1e-9)
        misses.append(estimate - table.truth())
        widths.append(high - low)
    assert len(held) == 210
    assert np.mean(held) >= 0.94
    assert abs(np.mean(misses)) < 0.01
    assert np.mean(widths) < 0.25


@pytest.mark.parametrize(("found", "sample", "population"), [(0, 30, 200), (4, 30, 200), (20, 20, 50), (3, 48, 50)])
def test_bounds_agree_with_counting_samples(found, sample, population):
    def chance(errors, counts):
        ways = sum(math.comb(errors, count) * math.comb(population - errors, sample - count) for count in counts)
        return ways / math.comb(population, sample)

    tails = range(found + 1), range(found, sample + 1)
    kept = [errors for errors in range(population + 1) if all(chance(errors, tail) > 0.025 for tail in tails)]
    assert error_bounds(found, sample, population) == (kept[0], kept[-1])


def test_rows_that_are_not_random_give_no_figure():
    table = Table(1_000, 0.8, 0)
    table.doubt()
    table.sample(19)
    audit = table.audit()
    assert (audit.fields, audit.whole_rows, audit.needed) == ({}, None, 1)
    assert "Check 1 more row in random order" in audit.statement()[0]
    assert "%" not in " ".join(audit.statement())


def test_a_skipped_row_ends_the_sample_until_it_is_checked():
    table = Table(1_000, 0.8, 0)
    table.sample(40)
    skipped = int(table.orders.at_random[5])
    mark = table.marks.pop(skipped)
    assert (table.audit().sample, table.audit().fields) == (5, {})
    assert f"Row {skipped + 1} is next" in " ".join(table.audit().statement())
    table.marks[skipped] = mark
    assert table.audit().sample == 40


def test_failed_rows_are_wrong_and_unfinished_rows_are_left_out():
    orders = Orders(np.array([0.9, 0.5, -1, -1, np.nan]), 0)
    audit = Audit(["x", "y"], orders, {0: Mark([]), 1: Mark(["x"]), 2: Mark(["x", "y"], True)})
    assert audit.whole_rows == audit.fields["y"] == (0.75, 0.75, 0.75)
    assert audit.statement()[:-1] == [
        "Whole rows: 75% right.",
        "x: 75% right.",
        "y: 75% right.",
        "Checked: 3 of 4 rows, with 2 corrected.",
        "Counted as wrong in every field: 1 failed row.",
        "Not covered: 1 row that the run has not finished.",
    ]


def test_rows_that_finish_later_must_be_sampled_too():
    sureness = np.full(1_000, 2.0)  # no confidence
    early = Orders(np.where(np.arange(1_000) < 100, sureness, np.nan), 0)
    marks = {position: Mark([]) for position in early.at_random[:30].tolist()}
    assert Audit(["x"], early, marks).fields["x"].low > 0.85
    assert Audit(["x"], Orders(sureness, 0), marks).fields == {}


def test_the_random_order_of_a_stored_run_never_changes():
    assert Orders(np.ones(10), 0).at_random.tolist() == [2, 8, 4, 9, 1, 6, 7, 3, 0, 5]
