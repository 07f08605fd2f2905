"""One field's classifier or search, with what it said about labelled rows that it had not seen."""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from structgen.job.examples import Example
from structgen.learning.blend import Guess, best, guesses
from structgen.learning.classifier import Classifier
from structgen.learning.mentions import Mentions
from structgen.learning.points import Labels, Points
from structgen.learning.search import Search
from structgen.records import column_key, digest

_FOLDS, _ENOUGH_HELD_OUT, _MOST_IN_A_FOLD = 4, 500, 1_000
_KEPT = 10  # values in a guess
_SCORES_AT_ONCE = 250_000  # rows times choices


class HeldOut(NamedTuple):
    example: Example
    guess: Guess
    is_right: bool

    @property
    def confidence(self) -> float:
        return best(self.guess)[1]


class Guesser:
    """`names` has the field's values, and `fit` makes what scores them from some of the `examples`."""

    def __init__(
        self,
        field: str,
        names: dict[Any, list[str]],
        examples: list[Example],
        points: Points,
        fit: Callable[[Labels], Classifier | Search],
    ) -> None:
        self.field, self.values, self._points = field, list(names), points
        place_of = {text: place for place, text in enumerate(points.texts)}
        class_of = {value: place for place, value in enumerate(names)}
        # A validator may have turned an example's value into one that is no choice.
        self.examples = [one for one in examples if field in one.values and one.values[field] in class_of]
        labels = Labels(
            torch.tensor([place_of[one.text] for one in self.examples], dtype=torch.long),
            torch.tensor([class_of[one.values[field]] for one in self.examples], dtype=torch.long),
        )
        self._scorer = fit(labels)
        self._blend, self._chunk = self._scorer.usual_blend, max(32, _SCORES_AT_ONCE // len(names))
        self.is_search = isinstance(self._scorer, Search)
        self.mentions = None if self.is_search else Mentions.find(field, self.values, self.examples)
        self.held_out = self._hold_out(names, labels, fit)

    def guess(self, points: Points) -> list[Guess]:
        """For new rows."""
        chunks = (points.take(places) for places in torch.arange(len(points.texts)).split(self._chunk))
        return [one for some in chunks for one in self._guesses(self._scorer.scores(some), some.texts)]

    def own_guesses(self, count: int) -> list[Guess]:
        """For the first of the points that it was made with."""
        found: list[Guess] = []
        for places in torch.arange(count).split(self._chunk) if count else ():
            texts = self._points.texts[len(found) : len(found) + len(places)]
            found += self._guesses(self._scorer.own_scores(places), texts)
        return found

    def unseen(self) -> list[Any]:
        seen = {example.values[self.field] for example in self.examples}
        return [value for value in self.values if value not in seen]

    def has_fair_score(self) -> bool:
        """A row that is its choice's only example has nothing to be told by, so it says little about new rows."""
        counts = Counter({one.text: one.values[self.field] for one in self.examples}.values())
        alone = sum(counts[row.example.values[self.field]] < 2 for row in self.held_out)
        return len(self.held_out) >= 30 and alone <= len(self.held_out) / 10

    def _guesses(self, scores: Tensor, texts: list[str]) -> list[Guess]:
        probabilities = self._blend.probabilities(scores)
        if self.mentions:
            probabilities = self.mentions.weigh(probabilities, texts)
        return guesses(probabilities, self.values, _KEPT)

    def _hold_out(
        self, names: dict[Any, list[str]], labels: Labels, fit: Callable[[Labels], Classifier | Search]
    ) -> list[HeldOut]:
        """In a fixed random order. Also sets the blend."""
        keys = [int.from_bytes(digest(example.text)[:6]) for example in self.examples]
        # Rows with the same text share a fold, and count once. A row that is its choice's name cannot be held out.
        fair = {
            key: row
            for row, (key, one) in enumerate(zip(keys, self.examples, strict=True))
            if _plain(one.text) not in map(_plain, names[one.values[self.field]])
        }
        count = max(_FOLDS, len(fair) // _MOST_IN_A_FOLD)
        folds = torch.tensor(keys, dtype=torch.long) % count
        rows: list[int] = []
        rivals: list[tuple[Tensor, Tensor]] = []
        for fold in range(count):
            if len(rows) < _ENOUGH_HELD_OUT and (inside := [row for key, row in fair.items() if key % count == fold]):
                scorer = fit(Labels(labels.places[folds != fold], labels.classes[folds != fold]))
                for some in torch.tensor(inside).split(self._chunk):
                    rivals.append(self._blend.rivals(scorer.own_scores(labels.places[some]), labels.classes[some]))
                rows += inside
        if not rows:
            return []
        places, scores = map(torch.cat, zip(*rivals, strict=True))
        self._blend = self._blend.fitted(scores)
        held = {}
        for row, own, probabilities in zip(rows, places, self._blend.probabilities(scores), strict=True):
            example, spread = (
                self.examples[row],
                torch.zeros(1, len(self.values)).index_copy_(1, own, probabilities[None]),
            )
            (guess,) = guesses(
                self.mentions.weigh(spread, [example.text]) if self.mentions else spread, self.values, _KEPT
            )
            held[keys[row]] = HeldOut(example, guess, best(guess)[0] == example.values[self.field])
        return [held[key] for key in sorted(held)]


def _plain(text: str) -> str:
    return column_key(text.replace("_", " "))
