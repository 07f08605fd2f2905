"""What many solved rows teach: each row's nearest examples, and the likely choices of its fields.

docs/examples.md explains the steps. Importing this loads torch.
"""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from structgen.job import Job
from structgen.job.examples import Example, row_text
from structgen.job.plan import Known, Plan
from structgen.learning.classifier import Classifier
from structgen.learning.mentions import Mentions
from structgen.records import OutputField, digest

DEFAULT_NEAREST = 4
# A few varied examples stay in the shared prefix, where they cost nothing for each row.
_SHARED, _SHARED_CHARS = 6, 3_000
_FEWEST_FOR_CLASSIFIER = 30
_FOLDS, _MOST_HELD_OUT = 5, 1_000
# The classifier settles a field alone where held-out rows that it was as sure of were right this often.
_SURE = 0.97
# Elsewhere the model may choose among the likeliest choices, which together have this probability.
_KEPT = 0.98
_BATCH = 32


class HeldOut(NamedTuple):
    """A solved row as a new row would be seen: with no knowledge of the rows in its own fold."""

    example: Example
    nearest: list[int]
    probabilities: dict[OutputField, torch.Tensor]


class Policy(NamedTuple):
    """How one field is settled: by the classifier from the probability `sure` up, and below that by `otherwise`."""

    sure: float
    otherwise: str  # "classifier" or "model"


class Lesson:
    """`embed` gives the unit vectors of some texts."""

    def __init__(self, job: Job, embed: Callable[[list[str]], torch.Tensor]) -> None:
        self._solved = solved = job.examples.solved
        self.nearest = min(job.examples.nearest or DEFAULT_NEAREST, len(solved))
        self._vectors = embed([example.text for example in solved]).float()
        enough = job.model and len(solved) >= _FEWEST_FOR_CLASSIFIER
        self.choices = {field: choices for field in job.fields if enough and (choices := self._choices(field))}
        self.labels = {
            field: torch.tensor([choices.index(field.pick(example.output)) for example in solved])
            for field, choices in self.choices.items()
        }
        self.unseen = {
            field: sorted(set(range(len(self.choices[field]))) - set(labels.tolist()))
            for field, labels in self.labels.items()
        }
        # A choice's own name counts as one more example of it.
        self._names = {
            field: embed([choice.replace("_", " ") for choice in choices if isinstance(choice, str)]).float()
            for field, choices in self.choices.items()
        }
        self.mentions = list(filter(None, (Mentions.find(field, solved) for field in self.choices)))
        self._classifiers = self._fit(torch.ones(len(solved), dtype=torch.bool))
        self.held_out, self._familiar = self._hold_out() if self.choices else ([], 0.0)
        shared = [solved[place] for place in self._varied(job.fields)] if len(solved) > 2 * _SHARED else []
        self._shared, self._may_settle = tuple(shared), not job.unique

    def advise(self, plans: list[Plan], vectors: torch.Tensor, policies: dict[OutputField, Policy]) -> None:
        vectors = vectors.float()
        similarities, nearest = (vectors @ self._vectors.T).topk(self.nearest)
        probabilities = {field: classifier.probabilities(vectors) for field, classifier in self._classifiers.items()}
        for row, plan in enumerate(plans):
            if similarities[row, 0] >= self._familiar:
                left = self.candidates({field: each[row] for field, each in probabilities.items()}, policies)
            else:  # The classifier's held-out scores say nothing of a row that is far from every solved one.
                left = {one.field.name: named for one in self.mentions if (named := one.choices(row_text(plan.cells)))}
            self.refine(plan, nearest[row].tolist(), left)

    def candidates(
        self, probabilities: dict[OutputField, torch.Tensor], policies: dict[OutputField, Policy]
    ) -> dict[str, dict[Any, float]]:
        return {field.name: self._left(field, each, policies[field]) for field, each in probabilities.items()}

    def refine(self, plan: Plan, nearest: list[int], candidates: dict[str, dict[Any, float]]) -> None:
        """A request with one candidate for every field needs no model."""
        for request in plan.requests:
            request.shared, request.nearest = self._shared, tuple(self._solved[place] for place in reversed(nearest))
            request.candidates |= {name: left for name, left in candidates.items() if name in request.fields}
            if self._may_settle and all(len(request.candidates.get(name, ())) == 1 for name in request.fields):
                for name, left in list(request.candidates.items()):
                    plan.settle(name, Known(*next(iter(left.items())), "classifier"))

    def guesses(self, field: OutputField) -> list[tuple[float, bool]]:
        """For each held-out row, how sure the classifier was and whether it was right."""
        best = [row.probabilities[field].max(dim=0) for row in self.held_out]
        return [
            (float(probability), self.choices[field][place] == field.pick(row.example.output))
            for (probability, place), row in zip(best, self.held_out, strict=True)
        ]

    def sure_from(self, field: OutputField) -> float:
        sure, right = 2.0, 0
        for count, (probability, is_right) in enumerate(sorted(self.guesses(field), reverse=True), 1):
            right += is_right
            if is_right and right / (count + 1) >= _SURE:
                sure = probability
        return sure

    def _left(self, field: OutputField, probabilities: torch.Tensor, policy: Policy) -> dict[Any, float]:
        ranked, places = probabilities.sort(descending=True)
        if ranked[0] >= policy.sure or policy.otherwise == "classifier":
            kept = places[:1].tolist()
        else:
            kept = places[: max(2, 1 + int((ranked.cumsum(dim=0) < _KEPT).sum()))].tolist() + self.unseen[field]
        return {self.choices[field][place]: round(float(probabilities[place]), 4) for place in sorted(set(kept))}

    def _choices(self, field: OutputField) -> list[Any]:
        """The field's values, if it has fixed ones and the solved rows show at least two of them."""
        listed = [False, True] if field.kind == "boolean" else list(field.choices)
        choices = listed + [None] * field.nullable
        shown = [field.pick(example.output) for example in self._solved] if listed else []
        return choices if all(value in choices for value in shown) and len(set(shown)) > 1 else []

    def _fit(self, used: torch.Tensor) -> dict[OutputField, Classifier]:
        classifiers = {}
        for field, choices in self.choices.items():
            named = [place for place, choice in enumerate(choices) if isinstance(choice, str)]
            vectors = torch.cat([self._vectors[used], self._names[field]])
            labels = torch.cat([self.labels[field][used], torch.tensor(named, dtype=torch.long)])
            classifiers[field] = Classifier(vectors, labels, len(choices))
        return classifiers

    def _hold_out(self) -> tuple[list[HeldOut], float]:
        """The held-out rows in a fixed random order, and the least similarity that is usual between a row and its
        nearest."""
        keys = [int.from_bytes(digest(example.text)[:6]) for example in self._solved]
        count = max(_FOLDS, len(keys) // _MOST_HELD_OUT)
        folds = torch.tensor(keys) % count  # Rows with the same text share a fold.
        held: list[tuple[int, HeldOut]] = []
        closest: list[float] = []
        for fold in folds.unique().tolist():
            if len(held) >= _MOST_HELD_OUT // 2 or (inside := folds == fold).all():
                break
            classifiers = self._fit(~inside)
            for places in inside.nonzero()[:_MOST_HELD_OUT, 0].split(_BATCH):
                vectors = self._vectors[places]
                others = (vectors @ self._vectors.T).masked_fill_(inside, -2)
                similarities, nearest = others.topk(min(self.nearest, int((~inside).sum())))
                closest += similarities[:, 0].tolist()
                guessed = {field: classifier.probabilities(vectors) for field, classifier in classifiers.items()}
                for row, place in enumerate(places.tolist()):
                    own = {field: each[row] for field, each in guessed.items()}
                    held.append((keys[place], HeldOut(self._solved[place], nearest[row].tolist(), own)))
        if not held:
            return [], 2.0
        low, high = torch.tensor(closest).quantile(torch.tensor([0.25, 0.75])).tolist()
        return [row for _, row in sorted(held, key=lambda one: one[0])], low - 1.5 * (high - low)  # Tukey's fence

    def _varied(self, fields: list[OutputField]) -> list[int]:
        """Examples that are far apart, and that between them leave each optional field empty."""
        solved = self._solved[: 10 * _MOST_HELD_OUT]
        vectors = self._vectors[: len(solved)]
        empty = [[field for field in fields if field.pick(example.output) is None] for example in solved]
        usable = torch.tensor([len(one.prompt) + len(one.answer) <= _SHARED_CHARS // 4 for one in solved])
        likeness, shown_empty, chosen = torch.zeros(len(solved)), Counter[OutputField](), list[int]()
        while len(chosen) < _SHARED and usable.any():
            gain = torch.tensor([sum(0.5 ** shown_empty[field] for field in own) for own in empty])
            chosen.append(place := int((gain / 2 - likeness).masked_fill(~usable, -9).argmax()))
            usable[place] = False
            shown_empty.update(empty[place])
            likeness = likeness.maximum(vectors @ vectors[place])
        return chosen
