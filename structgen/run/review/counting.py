"""One field's counts, from a run's answers, its checks and its sample."""

from collections.abc import Mapping

from structgen.quality.audit import MIN_SAMPLE
from structgen.quality.counts import Counts
from structgen.records import OutputField
from structgen.run.review.figures import Figures
from structgen.store import StoredRun
from structgen.store.checks import Check


def count_values(
    run: StoredRun, field: OutputField, checks: Mapping[int, Mapping[str, Check]], figures: Figures, column: int
) -> Counts:
    orders, cells, share = figures.orders, figures.cells, figures.audit.shares[field.name]
    right = {at: checks[at][field.name].value for at in cells.positions.tolist() if field.name in checks[at]}
    guessed = {at: field.pick(answer["output"]) for at, answer in run.records() if orders.valid[at]}
    # The sample counts up to its first unchecked row.
    sample = share.sample[orders.ranks[share.sample] < orders.ranks[share.gaps].min(initial=1)].tolist()
    later = set(cells.positions[cells.left_at[:, column] > 0].tolist()).intersection(guessed).difference(sample)
    checked = [value for at, value in right.items() if orders.counted[at]]
    return Counts(
        field,
        (value for at, value in guessed.items() if at not in right),
        checked,
        [(guessed[at], right[at]) for at in sample] if len(sample) >= MIN_SAMPLE else [],
        [(guessed[at], right[at]) for at in later],
        failed=figures.audit.rows - len(checked) - share.unchecked,
    )
