"""Deciding, for each field, who answers where the classifier is unsure: the classifier all the same, or the model.

The model is tried on held-out solved rows, a few at a time, until the difference is clear.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from structgen.engines.base import Progress
from structgen.job import Job
from structgen.job.plan import Plan, PlannedRequest
from structgen.learning.lesson import HeldOut, Lesson, Policy
from structgen.quality.wording import percent
from structgen.records import OutputField

# From plans to the model's output for each, or None where it fails.
Ask = Callable[[list[Plan]], list[Any]]

_BATCH, _MOST_ROWS = 8, 32
# In standard errors of the model's score. The classifier is far cheaper, so the model has to show that it is better.
_CLEARLY_WORSE, _BETTER, _CLEARLY_BETTER = -0.4, 1.0, 1.5


class Decision(NamedTuple):
    policy: Policy
    note: str


class _Contest:
    def __init__(self, lesson: Lesson, field: OutputField) -> None:
        self.field, self.sure = field, lesson.sure_from(field)
        self._guesses = lesson.guesses(field)
        self.unsure = {place for place, (probability, _) in enumerate(self._guesses) if probability < self.sure}
        self._classifier = sum(self._guesses[place][1] for place in self.unsure) / max(len(self.unsure), 1)
        self.marks: list[bool] = []  # whether the model was right, on each unsure row that it was asked

    @property
    def is_open(self) -> bool:
        return len(self.unsure) >= _BATCH and (
            len(self.marks) < _BATCH or _CLEARLY_WORSE < self._lead < _CLEARLY_BETTER
        )

    def decision(self) -> Decision:
        # With too few unsure rows to compare the two, the model takes them.
        winner = "model" if not self.marks or self._lead > _BETTER else "classifier"
        overall = sum(right for _, right in self._guesses) / max(len(self._guesses), 1)
        note = (
            f'"{self.field.name}": a classifier got {percent(overall)} of {len(self._guesses):,} held-out rows right.'
        )
        if self.marks:
            note += (
                f" Where it was unsure it got {percent(self._classifier)}, and the model "
                f"{sum(self.marks)} of {len(self.marks)}."
            )
        if winner == "model":
            note += " It settles the rows that it is sure of, and narrows the model's choices on the others."
        else:
            note += " It settles this field."
        return Decision(Policy(self.sure, winner), note)

    @property
    def _lead(self) -> float:
        variance = max(self._classifier * (1 - self._classifier), 0.05) / len(self.marks)
        return (sum(self.marks) / len(self.marks) - self._classifier) / math.sqrt(variance)


def decide(job: Job, lesson: Lesson, ask: Ask, progress: Progress) -> dict[str, Decision]:
    contests = [_Contest(lesson, field) for field in lesson.choices]
    policies = {contest.field: Policy(contest.sure, "model") for contest in contests}
    asked: set[int] = set()
    while len(asked) < _MOST_ROWS:
        open_now = [contest for contest in contests if contest.is_open]
        wanted = {place for contest in open_now for place in contest.unsure} - asked
        if not wanted:
            break
        progress("Comparing the model with a classifier on held-out examples", len(asked) / _MOST_ROWS)
        batch = sorted(wanted)[:_BATCH]
        asked.update(batch)
        rows = [lesson.held_out[place] for place in batch]
        outputs = ask([_plan(job, lesson, row, policies) for row in rows])
        for place, row, output in zip(batch, rows, outputs, strict=True):
            for contest in open_now:
                if place in contest.unsure:
                    pick = contest.field.pick
                    contest.marks.append(output is not None and pick(output) == pick(row.example.output))
    return {contest.field.name: contest.decision() for contest in contests}


def _plan(job: Job, lesson: Lesson, row: HeldOut, policies: dict[OutputField, Policy]) -> Plan:
    cells = job.cells(row.example.row)
    plan = Plan(0, row.example.row, cells, job.sampling.entries[0], [], [PlannedRequest(job.schema.names, cells)])
    lesson.refine(plan, row.nearest, lesson.candidates(row.probabilities, policies))
    return plan
