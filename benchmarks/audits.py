"""How often the stated 95% range holds the truth, for simulated reviewers who each bend the sample in their own way.

python -m benchmarks.audits [--audits 2000]
"""

import argparse
from collections.abc import Callable, Sequence

import numpy as np

from structgen.quality.audit import Audit, Cells
from structgen.quality.orders import Orders, Positions, hashed_ranks


class Table:
    """A run whose wrong rows tend to be the less sure ones, and a reviewer who is never wrong."""

    def __init__(self, size: int, accuracies: Sequence[float], seed: int) -> None:
        self.draw, self._salt, self.names = np.random.RandomState(seed), seed, list("ab"[: len(accuracies)])
        self.accuracies, self.reached = accuracies, 0.0
        self.wrong, self.left_at = np.zeros((0, len(accuracies)), bool), np.zeros((0, len(accuracies)))
        self._sureness = np.zeros(0)
        self.grow(size, accuracies)

    def grow(self, size: int, accuracies: Sequence[float]) -> None:
        wrong = self.draw.random_sample((size, len(accuracies))) > accuracies
        self.wrong = np.concatenate((self.wrong, wrong))
        self.left_at = np.concatenate((self.left_at, np.full(wrong.shape, np.nan)))
        self._sureness = np.append(self._sureness, self.draw.random_sample(size) * np.where(wrong.any(1), 0.5, 1))
        self.orders = Orders(self._sureness, hashed_ranks(np.arange(1, len(self.wrong) + 1), 1, self._salt))

    def sample(self, count: int) -> None:
        rows = self._unchecked(self.orders.at_random)[:count]
        self.reached = self.orders.ranks[rows].max(initial=self.reached)
        self.pick(rows)

    def doubt(self, count: int) -> None:
        self.pick(self._unchecked(self.orders.by_doubt)[:count])

    def pick(self, rows: Positions, columns: slice = slice(None)) -> None:
        left_at = np.minimum(self.orders.ranks[rows], self.reached)[:, None]
        self.left_at[rows, columns] = np.where(np.isnan(old := self.left_at[rows, columns]), left_at, old)

    def audit(self) -> Audit:
        rows = np.flatnonzero(~np.isnan(self.left_at).all(1))
        cells = Cells(rows, self.left_at[rows], self.wrong[rows] & ~np.isnan(self.left_at[rows]))
        return Audit(self.names, self.orders, cells)

    def truths(self) -> list[float]:
        """The share that is right of each field, and of whole rows."""
        left = self.wrong & np.isnan(self.left_at)
        return [*(1 - left.mean(0)), 1 - left.any(1).mean()]

    def _unchecked(self, order: Positions) -> Positions:
        return order[np.isnan(self.left_at[order]).any(1)]


def stops_when_it_looks_good(table: Table) -> None:
    """The hardest case: good is just above the truth."""
    for _ in range(20):
        table.sample(20)
        if table.audit().fields["a"].low > table.truths()[0]:
            return


def fixes_one_column(table: Table) -> None:
    """Part of it before the sample, and then only wrong cells."""
    table.pick(np.flatnonzero(table.draw.random_sample(len(table.wrong)) < 0.6), slice(1))
    table.sample(table.draw.choice([20, 60, 150]))
    table.pick(np.flatnonzero(table.wrong[:, 0])[::2], slice(1))


def doubts_before_and_after(table: Table) -> None:
    for _ in range(2):
        table.doubt(len(table.wrong) // 10)
        table.sample(30)
    table.doubt(len(table.wrong) // 10)


def confirms_easy_rows(table: Table) -> None:
    table.sample(50)
    table.pick(np.flatnonzero(~table.wrong.any(1))[::2])


def table_grows(table: Table) -> None:
    """By worse rows, of which the reviewer checks none, some or all that the sample asks for."""
    table.sample(60)
    table.grow(len(table.wrong) // 4, [accuracy - 0.2 for accuracy in table.accuracies])
    table.sample(table.draw.choice([0, 8, 40]))


REVIEWERS: dict[str, Callable[[Table], None]] = {
    "Stops when the low end looks good": stops_when_it_looks_good,
    "Fixes one column by hand": fixes_one_column,
    "Checks by doubt before and after": doubts_before_and_after,
    "Confirms only right rows by hand": confirms_easy_rows,
    "Has a table that grows between runs": table_grows,
}


def coverage(reviewer: str, audits: int) -> tuple[list[float], float, float]:
    """The share of ranges that held, for two fields and whole rows; the estimate's mean error; the mean width."""
    found = []
    for seed in range(audits):
        accuracy = [0.6, 0.75, 0.9, 0.95, 0.99][seed % 5]
        table = Table([500, 1_000, 3_000][seed % 3], [accuracy, 0.76 if seed % 2 else 0.97], seed)
        REVIEWERS[reviewer](table)
        audit = table.audit()
        ranges = (*audit.fields.values(), audit.whole_rows or ())
        found.append([(*one, truth) for one, truth in zip(ranges, table.truths(), strict=True)])
    estimate, low, high, truth = np.array(found).T
    held = ((low - 1e-9 <= truth) & (truth <= high + 1e-9)).mean(1)
    return held.tolist(), float((estimate - truth).mean()), float((high - low).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--audits", type=int, default=2_000)
    audits = parser.parse_args().audits
    print("| Reviewer | Field a | Field b | Whole rows | Mean error | Mean width |\n" + "| --- " * 6 + "|")
    for reviewer in REVIEWERS:
        held, bias, width = coverage(reviewer, audits)
        print(f"| {reviewer} | {' | '.join(f'{one:.1%}' for one in held)} | {bias:+.1%} | {width:.0%} |", flush=True)


if __name__ == "__main__":
    main()
