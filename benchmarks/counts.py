"""How often a count's range holds the truth in simulated audits, and its width beside that of the sample alone."""

import argparse

import numpy as np

from structgen.quality.counts import Counts
from structgen.records import OutputField

SHARES = [0.5, 0.3, 0.15, 0.04, 0.01]
FIELD = OutputField(("label",), "integer", choices=tuple(range(len(SHARES))))
ROWS, SAMPLE, STOPS = 2_000, 100, range(20, 401, 20)


def ranges(truth: np.ndarray, model: np.ndarray, size: int) -> np.ndarray:
    right, answers = truth[:size].tolist(), model.tolist()
    counts = Counts(FIELD, answers[size:], right, list(zip(answers, right, strict=False))).by_value
    return np.array([[counts[value]["low"], counts[value]["high"]] for value in FIELD.choices]).T


def wilson_width(found: np.ndarray) -> np.ndarray:
    """Corrected for a finite table. It holds only at a size that was fixed beforehand."""
    share, spread = found / SAMPLE, 1.96**2 * (ROWS - SAMPLE) / (ROWS - 1) / SAMPLE
    return ROWS * 2 * np.sqrt(spread * share * (1 - share) + spread**2 / 4) / (1 + spread)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--audits", type=int, default=1_000)
    parser.add_argument("--right", type=float, default=0.9, help="the model's accuracy")
    arguments = parser.parse_args()
    draw, values, figures = np.random.default_rng(0), len(SHARES), []
    for _ in range(arguments.audits):
        truth = draw.choice(values, ROWS, p=SHARES)
        model = np.where(draw.random(ROWS) < arguments.right, truth, (truth + draw.integers(1, values, ROWS)) % values)
        counts = np.bincount(truth, minlength=values)
        ends = {size: ranges(truth, model, size) for size in STOPS}
        held = {size: (low <= counts) & (counts <= high) for size, (low, high) in ends.items()}
        alone = wilson_width(np.bincount(truth[:SAMPLE], minlength=values))
        figures.append([held[SAMPLE], np.all(list(held.values()), 0), ends[SAMPLE][1] - ends[SAMPLE][0], alone])
    print(f"| Share | Holds at {SAMPLE} checks | Holds at every stop to {STOPS[-1]} | Width | The sample alone |")
    print("| --- | --- | --- | --- | --- |")
    for share, (once, always, width, alone) in zip(SHARES, np.mean(figures, 0).T, strict=True):
        print(f"| {share:.0%} | {once:.1%} | {always:.1%} | {width:.0f} | {alone:.0f} |")


if __name__ == "__main__":
    main()
