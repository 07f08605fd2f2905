"""Who answers a field where its classifier or search is unsure: that all the same, or the language model.

One of the two holds the field, and the other takes it only by a lead on the same held-out rows that is not luck.
"""

import json
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from structgen.engines.base import Progress
from structgen.job.examples import Example
from structgen.learning.blend import Guess
from structgen.learning.guesser import Guesser, HeldOut
from structgen.learning.vectors import Cache
from structgen.records import digest

# From examples, and the candidates of each field to ask (None for all its choices), to the model's values by field.
Ask = Callable[[list[tuple[Example, dict[str, Guess | None]]]], list[dict[str, Any]]]

_BATCH, _MOST_ROWS = 8, 64
_LUCK = 0.02
# The classifier is sure from the confidence at which it got this share of held-out rows right.
_SURE = 0.97
# The model chooses among the likeliest values, which together have this probability.
_COVERED, _MOST_FROM_A_LIST = 0.98, 5
ALWAYS = 2.0


class Verdict(NamedTuple):
    model_below: float  # the model answers the rows on which the classifier's confidence is lower
    model_holds: bool  # if not, it chooses among the likeliest values only
    rows: int = 0  # those that both answered
    model_right: int = 0
    classifier_right: int = 0


class Contest:
    def __init__(self, guesser: Guesser, model_holds: bool) -> None:
        self.field, self._guesser, self._model_holds = guesser.field, guesser, model_holds
        self._sure = sure_from(guesser.held_out, _SURE)
        self.unsure = [row for row in guesser.held_out if row.confidence < self._sure]
        self.model_right: dict[str, bool] = {}  # by the row's text

    def candidates(self, guess: Guess) -> Guess | None:
        return None if self._model_holds else likeliest(guess, self._guesser.is_search)

    def wanted(self) -> list[HeldOut]:
        """The next rows to ask the model about. None once the challenger has won, or shows no promise."""
        asked, (wins, losses) = len(self.model_right), self._challenge()
        hopeless = wins - losses < (0 if asked < 2 * _BATCH else 1 + asked // 16)
        if len(self.unsure) < _BATCH or asked >= _MOST_ROWS or hopeless or _is_beyond_luck(wins, losses):
            return []
        return [row for row in self.unsure if row.example.text not in self.model_right][:_BATCH]

    def verdict(self) -> Verdict:
        rows, right = len(self.model_right), sum(self.model_right.values())
        share = right / max(rows, 1)
        if self._model_holds == _is_beyond_luck(*self._challenge()):
            below = 0.0
        elif self._model_holds:
            below = sure_from(self._guesser.held_out, max(_SURE, share))
        else:  # A lead on hard rows says little about rows on which the classifier is surer than the model is good.
            below = min(self._sure, (1 + share) / 2)
        holds = self._model_holds and below > 0
        return Verdict(below, holds, rows, right, sum(row.is_right for row in self._compared()))

    def _compared(self) -> list[HeldOut]:
        return [row for row in self.unsure if row.example.text in self.model_right]

    def _challenge(self) -> tuple[int, int]:
        """How many rows only the challenger got right, and how many only the holder."""
        leads = [self.model_right[row.example.text] - row.is_right for row in self._compared()]
        return (leads.count(-1), leads.count(1)) if self._model_holds else (leads.count(1), leads.count(-1))


def decide(contests: list[Contest], ask: Ask, cache: Cache, key: bytes, progress: Progress) -> dict[str, Verdict]:
    """The model's answers are cached under `key`, so that learning from the next batch of checks asks nothing again."""
    for contest in contests:
        for example in (row.example for row in contest.unsure):
            if stored := cache.cached(digest(key, contest.field, example.text)):
                contest.model_right[example.text] = json.loads(stored) == [example.values[contest.field]]
    while wanted := [(contest, row) for contest in contests for row in contest.wanted()]:
        progress("Comparing the model with a classifier", min(len(one.model_right) for one, _ in wanted) / _MOST_ROWS)
        asked: dict[Example, dict[str, Guess | None]] = {}
        for contest, row in wanted:
            asked.setdefault(row.example, {})[contest.field] = contest.candidates(row.guess)
        answers, entries = dict(zip(asked, ask(list(asked.items())), strict=True)), {}
        for contest, (example, _, _) in wanted:
            answer = [answers[example][contest.field]] if answers[example] else []  # Empty if the model failed.
            contest.model_right[example.text] = answer == [example.values[contest.field]]
            entries[digest(key, contest.field, example.text)] = json.dumps(answer).encode()
        cache.cache(entries)
    return {contest.field: contest.verdict() for contest in contests}


def likeliest(guess: Guess, from_a_list: bool) -> Guess:
    kept: Guess = {}
    for value, chance in list(guess.items())[: _MOST_FROM_A_LIST if from_a_list else None]:
        if len(kept) < 2 or sum(kept.values()) < _COVERED:
            kept[value] = chance
    return kept


def sure_from(held_out: list[HeldOut], share: float) -> float:
    """The lowest confidence from which that share of the rows was right, even if one more row were wrong."""
    sure, right = ALWAYS, 0
    for count, row in enumerate(sorted(held_out, key=lambda row: (-row.confidence, row.is_right)), 1):
        right += row.is_right
        if row.is_right and right / (count + 1) >= share:
            sure = row.confidence
    return sure


def _is_beyond_luck(wins: int, losses: int) -> bool:
    """A one-sided sign test."""
    return bool(sum(math.comb(wins + losses, fewer) for fewer in range(losses + 1)) / 2 ** (wins + losses) < _LUCK)
