import numpy as np
import pytest

from structgen.quality.calibration import Calibration
from structgen.quality.doubt import Doubt, forecast


def cells(rows, slope, shifts):
    """Confidences, the true chances behind them, and which cells came out right."""
    draw = np.random.RandomState(0)
    logits = draw.normal(1, 2, (rows, len(shifts)))
    chances = 1 / (1 + np.exp(-slope * logits - shifts))
    return 1 / (1 + np.exp(-logits)), chances, draw.random_sample(chances.shape) < chances


@pytest.mark.parametrize(("slope", "shifts"), [(1.2, [2, 3, 1]), (0.4, [-2]), (0, [1, 1]), (-0.1, [0])])
def test_the_fit_finds_the_true_chances(slope, shifts):
    confidence, chances, right = cells(1_000, slope, shifts)
    confidence[::7, 0] = np.nan
    assert np.nanmean(abs(Calibration(confidence, right).chances(confidence) - chances)) < 0.05


@pytest.mark.parametrize("right", [True, False])
def test_a_model_that_is_always_sure(right):
    confidence = np.ones((30, 1))
    calibration = Calibration(confidence, np.full((30, 1), right))
    assert calibration.chances(confidence)[0, 0] == pytest.approx(float(right), abs=0.1)
    assert bool(Doubt(["x"], confidence, calibration).cells({"confidence": {"x": 1.0}})) is not right


def test_doubtful_cells_are_the_unsure_ones_before_calibration_and_go_by_chance_after():
    confidence, _, right = cells(500, 1, [2, 3])
    records = [{"confidence": {"a": a, "b": b}} for a, b in confidence.tolist()]
    before = Doubt(["a", "b"], confidence, None)
    assert (confidence < 0.8).mean() > 0.5
    assert sum(len(before.cells(record)) for record in records) == (confidence < 0.5).sum() > 100
    sure = np.linspace(0.6, 0.7, 100)[:, None]
    assert sum(len(Doubt(["a"], sure, None).cells({"confidence": {"a": one}})) for one in sure[:, 0]) == 10
    assert Doubt(["a"], np.array([[0.9], [0.99]]), None).cells({"confidence": {"a": 0.9}}) == []

    after = Doubt(["a", "b"], confidence, Calibration(confidence, right))
    doubtful = [after.cells(record) for record in records]
    assert doubtful == [[name for name, chance in after.chances(one).items() if chance < 0.8] for one in records]
    assert any(doubtful) and not any(after.cells(record | {"checked_fields": ["a", "b"]}) for record in records)


def test_the_forecast_removes_half_of_the_errors_unless_told_how_many_rows():
    errors = np.array([4, 2, 2, 1, 1.0])
    assert forecast(errors, 100).text == "Check the 2 least sure rows to go from about 90% to about 96% of cells right."
    assert forecast(errors, 100, rows=9) == (5, 0.9, 1)
