"""Deciding, for each field, who answers where the classifier is unsure: the classifier all the same, or the model.

The model is tried on held-out solved rows, a few at a time, until the difference is clear.
"""

import math
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from structgen.engines.base import Engine, Progress
from structgen.errors import RowError
from structgen.job import Job
from structgen.job.lesson import HeldOut, Lesson, Policy
from structgen.quality.wording import percent
from structgen.records import OutputField
from structgen.run.loop.outcome import judge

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


def decide(
    job: Job, lesson: Lesson, engine: Engine, check_stop: Callable[[], None], progress: Progress
) -> dict[str, Decision]:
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
        for place, row, output in zip(
            batch, rows, _answers(job, lesson, rows, policies, engine, check_stop), strict=True
        ):
            for contest in open_now:
                if place in contest.unsure:
                    pick = contest.field.pick
                    contest.marks.append(output is not None and pick(output) == pick(row.example.output))
    return {contest.field.name: contest.decision() for contest in contests}


def _answers(
    job: Job,
    lesson: Lesson,
    rows: list[HeldOut],
    policies: dict[OutputField, Policy],
    engine: Engine,
    check_stop: Callable[[], None],
) -> list[Any]:
    """The model's greedy output for each row, or None where it fails."""
    outputs: list[Any] = [None] * len(rows)
    sent = {}
    try:
        for place, row in enumerate(rows):
            with suppress(RowError):
                advice = lesson.advice(row.nearest, row.probabilities, policies)
                task = job.planner(list(row.example.row.cells)).task(row.example.row, 0, 0, advice)
                request = task.request._replace(sampling=replace(task.request.sampling, temperature=0.0))
                sent[engine.submit(request)] = (place, task, request)
        while wait(sent, timeout=0.1).not_done:
            check_stop()
        for future, (place, task, request) in sent.items():
            with suppress(RowError):
                outputs[place] = judge(job, task, request, future.result()).output
    finally:
        for future in sent:
            future.cancel()
    return outputs
