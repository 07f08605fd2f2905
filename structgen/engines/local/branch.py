"""One way to write an answer: its tokens so far, and where they leave the regex."""

from collections import Counter
from copy import copy
from time import thread_time
from typing import Literal, Self

import numpy as np
from llguidance import LLMatcher

from structgen.engines.base import Answer, Request
from structgen.engines.local.sampler import Draw, Mask, tokens_in
from structgen.engines.local.vocabulary import Vocabulary, cannot_follow, check_matcher
from structgen.errors import RowError

# The processor time that following a regex may take for each token, on top of a row's allowance.
_SECONDS_PER_TOKEN = 0.05
_END = b"\xff"  # in no UTF-8 text


class Branch:
    """Call `advance` and `write` in turn, until `answer` is set."""

    def __init__(self, request: Request, vocabulary: Vocabulary, budget: int) -> None:
        self._request, self._vocabulary, self._budget = request, vocabulary, budget
        self._stops = [stop.encode() for stop in request.sampling.stop]
        self._matcher: LLMatcher | None = None
        self._scores: list[tuple[int, float]] = []
        self.ids: list[int] = []
        self.text = b""  # Once the answer is finished, it ends with a mark, so that it begins no other text.
        self.mask: Mask | None = None  # after `advance`, the two or more tokens to choose from
        self.answer: Answer | None = Answer("", "length") if budget == 0 else None

    def fork(self) -> Self:
        other = copy(self)
        other._matcher = self._matcher and self._matcher.deep_copy()
        other._scores, other.ids = self._scores.copy(), self.ids.copy()
        return other

    def allows(self, token: int) -> bool:
        return self.mask is not None and token < self._vocabulary.size and bool(self.mask[token >> 5] >> token % 32 & 1)

    def advance(self, deadline: float) -> None:
        """Write whatever the regex dictates, up to the next choice."""
        grammar, vocabulary = self._request.grammar, self._vocabulary
        while self.mask is None and not self.answer:
            if grammar is None:
                self.mask = vocabulary.everything
                return
            matcher = self._matcher = self._matcher or vocabulary.matcher(grammar.compact)
            if thread_time() > deadline + _SECONDS_PER_TOKEN * len(self.ids):
                raise cannot_follow("it takes too long")
            if not (forced := vocabulary.forced(matcher)):
                mask = vocabulary.mask(matcher)
                if np.count_nonzero(mask) > 1 or int(mask.max()).bit_count() > 1:
                    self.mask = mask
                elif not (forced := tokens_in(mask).tolist()):
                    raise RowError("The model has no token that continues this regex. Use another model.")
            for token in forced:
                if not self.answer:
                    self.write(token, 0.0)

    def draw(self, chance: float | None) -> Draw:
        """The choice that `advance` came to."""
        assert self.mask is not None
        sampling = self._request.sampling
        frequency, presence = sampling.frequency_penalty, sampling.presence_penalty
        counts = Counter(self.ids if frequency or presence else ())
        penalties = {token: count * frequency + presence for token, count in counts.items()}
        return Draw(self.mask, sampling, chance, penalties, self._request.logprobs)

    def write(self, token: int, logprob: float) -> None:
        self.mask = None
        self.ids.append(token)
        if token in self._vocabulary.ends:
            self._finish(self.text, "end")
            return
        known, piece = len(self.text), self._vocabulary.spell(token)
        self.text += piece
        self._scores.append((len(piece), logprob))
        if self._matcher:
            self._matcher.consume_token(token)
            check_matcher(self._matcher)
        if stops := [at for stop in self._stops if (at := self.text.find(stop, max(0, known - len(stop)))) >= 0]:
            self._finish(self.text[: min(stops)], "stop")
        elif self._matcher and self._matcher.is_stopped():
            self._finish(self.text, "end")
        elif len(self.ids) >= self._budget:
            self._finish(self.text, "length")

    def _finish(self, text: bytes, finish: Literal["end", "length", "stop"]) -> None:
        self.answer = Answer(text.decode(errors="replace"), finish, self._scores if self._request.logprobs else None)
        self.text += _END
