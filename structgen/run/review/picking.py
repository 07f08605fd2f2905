"""Which rows the user is asked to check, and whether a check belongs to the random sample."""

from collections.abc import Sequence

import numpy as np

from structgen.quality.audit import Picker
from structgen.quality.orders import Orders, Positions
from structgen.run.review.figures import Answers, Figures
from structgen.store import StoredRun
from structgen.store.checks import Check


def next_rows(run: StoredRun, figures: Figures, count: int, at_random: bool, names: Sequence[str]) -> list[int]:
    """Those with an unchecked cell in these fields. The run notes how far its random order has been shown."""
    details, orders = run.details(), figures.orders
    taught_by = np.array(details.get("order", []), np.intp) * run.state().samples
    queue = figures.unchecked(
        orders.at_random if at_random else _by_doubt(orders, taught_by, figures.answers.by_doubt(names)), names
    )
    if details.get("shares"):  # One check covers identical rows.
        queue = queue[np.sort(np.unique(figures.answers.keys[queue], return_index=True)[1])]
    positions = queue[:count].tolist()
    if positions and at_random:
        with run.transaction():
            shown, rank = run.details().get("shown", {}), float(orders.ranks[positions[-1]])
            run.add_details(shown=shown | {name: max(shown.get(name, 0), rank) for name in names})
    return positions


def first_check(run: StoredRun, answers: Answers, reached: float, position: int, name: str, picked_by: Picker) -> Check:
    """The check of a cell that has none, without its value. Its field's sample is checked up to the rank `reached`.

    A row that was shown as part of the sample belongs to it, however the user then comes to check it. Otherwise,
    fixing the sample's wrong rows in the table would take them out of it.
    """
    details = run.details()
    identical = answers.keys == answers.keys[position] if details.get("shares") else position
    rank, shown = float(np.min(answers.orders.ranks[identical])), max(reached, details.get("shown", {}).get(name, 0))
    if answers.orders.valid[position] and rank <= (reached if picked_by == "doubt" else shown):
        return Check(position, name, None, "sample", rank)
    return Check(position, name, None, "doubt" if picked_by == "doubt" else "user", shown)


def _by_doubt(orders: Orders, teaching: Positions, valid: Positions) -> Positions:
    """Failed rows, then those whose checks would teach most, then the others by their confidence."""
    failed = orders.by_doubt[: len(orders.by_doubt) - len(valid)]
    others = valid[~np.isin(valid, teaching)]
    return np.concatenate((failed, teaching[orders.valid[teaching]], others))
