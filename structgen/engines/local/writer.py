"""One row's answer as it grows.

A text has many spellings in tokens, and a sample may take an unlikely one, such as `b` `illing` for `billing`. Its
probability then says nothing about the text. So each likelier token that could spell the same text starts a rival
branch, which is continued greedily. A rival that reaches the very same text takes the sample's place. The text is
still the sampled one, and where greedy decoding would have written it too, so are the tokens and their probabilities.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from time import thread_time

import numpy as np

from structgen.engines.base import Answer, Request
from structgen.engines.local.branch import Branch
from structgen.engines.local.sampler import Draw, Drawn
from structgen.engines.local.vocabulary import Vocabulary
from structgen.errors import RowError

# The processor time that following one row's regex may take: this much, and more for a long regex.
_SECONDS, _SECONDS_PER_CHARACTER = 5.0, 5e-5
# A draft goes on from the place in the prompt that repeats most of the answer's last so many tokens.
_MATCHED = 3


class Writer:
    """Call `advance`, and `accept` what the model makes of `draws`, until `answer` is set."""

    def __init__(self, request: Request, vocabulary: Vocabulary, budget: int) -> None:
        self._vocabulary = vocabulary
        self._seconds_left = _SECONDS + _SECONDS_PER_CHARACTER * len(request.grammar.compact if request.grammar else "")
        # Each row has its own generator, so that a seed ignores the batch.
        seed = request.sampling.sampling_seed
        self._random = None if request.sampling.greedy else np.random.default_rng(seed and seed % 2**64)
        self._main = self._current = Branch(request, vocabulary, budget)
        self._rivals: list[Branch] = []  # the earliest and likeliest first
        self.ids: list[int] = []  # what the model must read after the prompt
        self.draws: dict[int, Draw] = {}  # the choices that wait for the model, by the number of `ids` before each
        self.answer: Answer | None = None

    def advance(self) -> None:
        """Go on to the next choice, or to the end."""
        with self._timed() as deadline:
            for branch in (self._main, *self._rivals):
                branch.advance(deadline)
        self._current = self._rival_behind() or self._main
        self.ids, self.answer = self._current.ids, self._current.answer
        if not self.answer:
            chance = self._random.random() if self._random and self._current is self._main else None
            self.draws = {len(self.ids): self._current.draw(chance)}

    def draft(self, prompt: list[int], room: int) -> None:
        """Guess that up to so many next tokens are copied from the prompt, so that one step makes their choices too."""
        if self._random or len(self.draws) != 1:
            return
        branch = self._main.fork()
        with self._timed() as deadline, suppress(RowError):  # The row itself may never go where the guess failed.
            while (token := _follower(prompt, branch.ids)) is not None and branch.allows(token):
                branch.write(token, 0.0)
                branch.advance(deadline)
                if branch.answer or len(branch.ids) > len(self._main.ids) + room:
                    break
                self.ids = branch.ids.copy()
                self.draws[len(self.ids)] = branch.draw(None)

    def accept(self, results: list[Drawn]) -> None:
        """Takes a result for each of `draws`. Those after a wrong guess are dropped."""
        (first, *later), self.draws = zip(self.draws, results, strict=True), {}
        self._choose(first[1])
        for length, drawn in later:
            with self._timed() as deadline:
                self._main.advance(deadline)
            if self._main.ids != self.ids[:length]:
                break
            self._choose(drawn)

    def _choose(self, drawn: Drawn) -> None:
        if math.isnan(drawn.logprob):
            raise RowError("The model gave no finite score for this row. Try STRUCTGEN_DTYPE=float32.")
        if drawn.likelier and (piece := self._vocabulary.spell(drawn.token)):
            for token, logprob in drawn.likelier:
                other = self._vocabulary.spell(token)
                if other and (other.startswith(piece) or piece.startswith(other)):
                    self._rivals.append(self._current.fork())
                    self._rivals[-1].write(token, logprob)
        self._current.write(drawn.token, drawn.logprob)

    def _rival_behind(self) -> Branch | None:
        """Drops the rivals that left the text, lets one that reached it take over, and gives one that has yet to."""
        text = self._main.text
        self._rivals = [one for one in self._rivals if text.startswith(one.text) or one.text.startswith(text)]
        for place, rival in enumerate(self._rivals):
            if len(rival.text) < len(text):
                return rival
            if rival.text == text:
                self._main = rival
                del self._rivals[place:]
                break
        return None

    @contextmanager
    def _timed(self) -> Iterator[float]:
        deadline = thread_time() + self._seconds_left
        yield deadline
        self._seconds_left = deadline - thread_time()


def _follower(prompt: list[int], written: list[int]) -> int | None:
    """The token that the prompt has after the last ones that were written."""
    ends = [at + 1 for at, token in enumerate(prompt[:-1]) if written and token == written[-1]]
    for size in range(_MATCHED, 0, -1):
        for end in ends:
            if prompt[max(0, end - size) : end] == written[-size:]:
                return prompt[end]
    return None
