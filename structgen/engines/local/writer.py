"""One row's answer as it grows."""

from collections import Counter
from time import thread_time

import numpy as np
from llguidance import LLMatcher
from numpy.typing import NDArray

from structgen.engines.base import Answer, Request
from structgen.engines.local.sampler import Sampler
from structgen.engines.local.vocabulary import Vocabulary, cannot_follow, check_matcher
from structgen.errors import RowError

_NO_TOKENS = np.arange(0)
# The processor time that following one row's regex may take: this much, and more for each token and for a long regex.
_SECONDS, _SECONDS_PER_TOKEN, _SECONDS_PER_CHARACTER = 5.0, 0.05, 5e-5


class Writer:
    """Appends to `ids`. Call `advance` and `choose` in turn, until `answer` is set."""

    def __init__(self, request: Request, vocabulary: Vocabulary, ids: list[int], budget: int) -> None:
        self._vocabulary, self._ids, self._budget = vocabulary, ids, budget
        self._regex = request.grammar.compact if request.grammar else None
        self._matcher: LLMatcher | None = None
        self._seconds_left = _SECONDS + _SECONDS_PER_CHARACTER * len(self._regex or "")
        self._sampler = Sampler(request.sampling)
        self._stops = [stop.encode() for stop in request.sampling.stop]
        self._score = request.logprobs
        self._text = bytearray()
        self._tokens: list[tuple[int, float]] = []
        self._written: Counter[int] = Counter()
        self.allowed = _NO_TOKENS  # after `advance`, the two or more tokens to choose from
        self.answer: Answer | None = Answer("", "length") if budget == 0 else None

    def advance(self) -> None:
        """Write whatever the regex dictates, up to the next choice."""
        if self._regex is None:
            self.allowed = np.arange(self._vocabulary.size)
            return
        deadline = thread_time() + self._seconds_left
        matcher = self._matcher = self._matcher or self._vocabulary.matcher(self._regex)
        while not self.answer:
            if thread_time() > deadline + _SECONDS_PER_TOKEN * len(self._tokens):
                raise cannot_follow("it takes too long")
            if not (forced := self._vocabulary.forced(matcher)):
                bits = np.unpackbits(np.frombuffer(matcher.compute_bitmask(), np.uint8), bitorder="little")
                check_matcher(matcher)
                allowed = np.flatnonzero(bits[: self._vocabulary.size].view(bool))
                if len(allowed) > 1:
                    self.allowed = allowed
                    break
                if not (forced := allowed.tolist()):
                    raise RowError("The model has no token that continues this regex. Use another model.")
            for token in forced:
                if not self.answer:
                    self._write(token, 0.0)
        self._seconds_left = deadline - thread_time()

    def choose(self, logits: NDArray[np.float32]) -> None:
        """Write one of `allowed`, given their logits."""
        self._write(*self._sampler.choose(logits, self.allowed, self._written, self._score))
        self.allowed = _NO_TOKENS

    def _write(self, token: int, logprob: float) -> None:
        is_end = token in self._vocabulary.ends
        piece = b"" if is_end else self._vocabulary.spell(token)
        known = len(self._text)
        self._text += piece
        if not is_end:
            self._tokens.append((len(piece), logprob))
        self._written[token] += 1
        self._ids.append(token)
        if self._matcher and not is_end:
            self._matcher.consume_token(token)
            check_matcher(self._matcher)
        stops = [at for stop in self._stops if (at := self._text.find(stop, max(0, known - len(stop)))) >= 0]
        tokens = self._tokens if self._score else None
        if stops:
            self.answer = Answer(self._text[: min(stops)].decode(errors="replace"), "stop", tokens)
        elif is_end or (self._matcher and self._matcher.is_stopped()):
            self.answer = Answer(self._text.decode(errors="replace"), "end", tokens)
        elif len(self._tokens) >= self._budget:
            self.answer = Answer(self._text.decode(errors="replace"), "length", tokens)
