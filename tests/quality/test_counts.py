import numpy as np
import pytest

from structgen.quality.counts import Counts, can_count
from structgen.records import OutputField

HOUSE = OutputField(("house",), "text", nullable=True, choices=("a", "b", "c"))
KIND = OutputField(("kind",), "integer")
SHARES = [0.5, 0.3, 0.15, 0.045, 0.005]


def table(draw, rows, right=0.9):
    """The truth and a model's answers, in random order. The model never gives the rarest value."""
    truth = draw.choice(len(SHARES), rows, p=SHARES)
    model = np.where(draw.random(rows) < right, truth, (truth + draw.integers(1, 4, rows)) % 4) % 4
    return truth.tolist(), model.tolist()


def audit(truth, model, size):
    field = KIND._replace(choices=tuple(range(len(SHARES))))
    return Counts(field, model[size:], truth[:size], list(zip(model[:size], truth, strict=False))).by_value


def holds(counts, truth):
    return np.array([counts[value]["low"] <= truth.count(value) <= counts[value]["high"] for value in sorted(counts)])


def test_ranges_hold_the_truth_and_are_narrower_than_the_sample_alone():
    draw, rows, size = np.random.default_rng(0), 500, 100
    held, widths, alone, errors = [], [], [], []
    for _ in range(1_000):
        truth, model = table(draw, rows)
        counts = audit(truth, model, size)
        held.append(holds(counts, truth))
        widths.append([counts[value]["high"] - counts[value]["low"] for value in range(3)])
        # The normal range, which is narrower than an exact one and holds only at a size fixed beforehand.
        share = np.bincount(truth[:size], minlength=3)[:3] / size
        alone.append(2 * 1.96 * rows * np.sqrt(share * (1 - share) / size * (1 - size / rows)))
        errors.append([counts[0]["count"] - truth.count(0), model.count(0) - truth.count(0)])
        assert sum(one["count"] for one in counts.values()) == rows
    assert np.mean(held, 0).min() >= 0.95
    assert (np.mean(widths, 0) < np.mean(alone, 0)).all()
    corrected, plain = np.abs(np.mean(errors, 0))
    assert corrected < plain / 5


def test_ranges_hold_whenever_the_user_stops():
    draw, held = np.random.default_rng(1), []
    for _ in range(100):
        truth, model = table(draw, 400, right=0.7)
        held.append(np.all([holds(audit(truth, model, size), truth) for size in range(20, 400, 40)], 0))
    assert np.mean(held) >= 0.94


def test_errors_that_were_fixed_by_hand_are_not_taken_off_twice():
    truth, model = ["a"] * 700 + ["b"] * 300, ["a"] * 1_000
    sample = list(zip(model[::10], truth[::10], strict=True))
    np.random.default_rng(0).shuffle(sample)
    later = [("a", "b")] * 270
    counts = Counts(HOUSE, ["a"] * 630, [right for _, right in sample + later], sample, later).by_value
    assert counts["b"]["low"] == 300 and counts["b"]["count"] < 310


def test_without_a_sample_the_counts_are_plain_and_say_so():
    counts = Counts(HOUSE, iter(["a", None, "a"]), iter(["b"]), [])
    assert {value: tuple(one.values()) for value, one in counts.by_value.items()} == {
        "a": (2, None, None),
        "b": (1, None, None),
        None: (1, None, None),
        "c": (0, None, None),
    }
    assert "unchecked" in counts.lines()[0] and counts.lines()[1] == '  "a": 2'
    assert counts.rows()[0] == ["house", "a", 2, None, None, counts.note] and counts.rows()[2][1] == "(null)"


@pytest.mark.parametrize("failed", [0, 2])
def test_a_table_that_is_all_checked_is_exact_but_for_its_failed_rows(failed):
    counts = Counts(HOUSE, [], ["a", "b", "b"], [("a", "a"), ("a", "b")], failed=failed)
    assert counts.by_value["b"] == {"count": 2, "low": 2, "high": 2 + failed}
    assert ("2 failed rows" in counts.note) is bool(failed)


def test_a_list_counts_the_rows_that_have_each_item():
    tags = OutputField(("tags",), "json", items=(HOUSE._replace(path=()),))
    sample = [(["a"], ["a", "b"])] * 50
    counts = Counts(tags, [["a", "a"]] * 450, [right for _, right in sample], sample).by_value
    assert counts["a"]["count"] == 500 and counts["b"]["low"] > 400 and counts["c"]["high"] < 50
    assert can_count(tags) and can_count(OutputField(("x",), "boolean")) and not can_count(KIND)
