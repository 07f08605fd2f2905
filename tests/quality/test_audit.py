import numpy as np
import pytest

from benchmarks.audits import REVIEWERS, Table, coverage
from structgen.quality.audit import Audit, Cells
from structgen.quality.orders import Orders, hashed_ranks
from structgen.quality.sequence import Draws


@pytest.mark.parametrize("reviewer", REVIEWERS)
def test_the_range_holds_the_truth(reviewer):
    held, bias, width = coverage(reviewer, 60)
    assert min(held) >= 0.94
    assert abs(bias) < 0.04
    assert width < 0.4


def test_no_error_in_100_of_2000_rows_shows_94_and_a_half_percent():
    table = Table(2_000, [1], 0)
    table.sample(100)
    assert 0.945 <= table.audit().fields["a"].low < 0.97


@pytest.mark.parametrize("errors", [1, 3, 6])
def test_the_true_number_is_seldom_rejected_at_any_length_of_the_sample(errors):
    draw, rejected = np.random.RandomState(errors), 0
    for _ in range(400):
        wrong = draw.permutation(np.arange(12) < errors)
        for size in range(1, 12):
            draws = Draws(wrong[:size], 12 - np.arange(size), wrong[:size][::-1].cumsum()[::-1], 12 - size)
            if not draws.fewest() <= wrong[size:].sum() <= draws.most():
                rejected += 1
                break
    assert rejected <= 400 * 0.05


def test_rows_that_are_not_random_give_no_figure():
    table = Table(1_000, [0.8], 0)
    table.doubt(200)
    table.sample(19)
    audit = table.audit()
    assert (audit.fields, audit.whole_rows, audit.needed) == ({}, None, 1)
    assert "Check 1 more row in random order" in audit.statement()[0]
    assert "%" not in " ".join(audit.statement())


def test_leaving_out_the_samples_wrong_rows_does_not_flatter():
    table = Table(1_000, [0.8], 0)
    table.sample(100)
    honest = table.audit().fields["a"]
    table.left_at[table.wrong] = np.nan
    assert table.audit().fields["a"].low <= honest.low + 0.03
    assert "new or skipped rows" in " ".join(table.audit().statement())


def test_failed_rows_are_wrong_and_unfinished_or_empty_rows_are_left_out():
    orders = Orders(np.array([0.9, 0.5, -1, -1, np.nan, -2]), np.linspace(0.1, 0.9, 6))
    wrong = np.array([[False, False], [True, False], [True, True]])
    audit = Audit(["x", "y"], orders, Cells(np.arange(3), np.zeros((3, 2)), wrong))
    assert audit.whole_rows == audit.fields["y"] == (0.75, 0.75, 0.75)
    assert audit.statement()[:-1] == [
        "Whole rows: 75% right.",
        "x: 75% right.",
        "y: 75% right.",
        "Checked: 3 of 4 rows, with 2 corrected.",
        "Counted as wrong in every field: 1 failed row.",
        "Not covered: 1 row that the run has not finished.",
        "Not covered: 1 row with nothing to read.",
    ]


def test_a_target_is_proven_after_about_as_many_rows_as_foretold():
    table = Table(2_000, [1], 0)
    assert table.audit().target(0.95)[:2] == ("open", 20)
    table.sample(30)
    state, rows, _ = table.audit().target(0.95)
    assert state == "open"
    table.sample(rows - 3)
    assert table.audit().target(0.95).state == "open"
    table.sample(5)
    assert table.audit().target(0.95).state == "proven"
    poor = Table(2_000, [0.7], 0)
    poor.sample(50)
    assert poor.audit().target(0.95).state == "out_of_reach"


def test_a_rows_rank_never_changes_and_ignores_the_other_rows():
    ranks = hashed_ranks(np.array([5, -7, 5]), 1, 3)
    assert ranks.tolist() == pytest.approx([0.189593854642086, 0.6156355850186507, 0.15538286886940356])
    assert hashed_ranks(np.array([9, -7, 5]), 1, 3)[1:].tolist() == [ranks[1], ranks[0]]
