"""One row's answer as it grows."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from structgen.engines.base import Answer, Request
from structgen.engines.local.sampler import Sampler
from structgen.engines.local.vocabulary import Vocabulary, check_matcher
from structgen.errors import RowError


class Writer:
    """Appends to `ids`. Between calls, either `answer` is set or `allowed` holds two or more tokens to choose from."""

    def __init__(self, request: Request, vocabulary: Vocabulary, ids: list[int], budget: int) -> None:
        self._vocabulary, self._ids, self._budget = vocabulary, ids, budget
        self._matcher = request.grammar and vocabulary.matcher(request.grammar.compact)
        self._sampler = Sampler(request.sampling)
        self._stops = [stop.encode() for stop in request.sampling.stop]
        self._score = request.logprobs
        self._text = bytearray()
        self._tokens: list[tuple[int, float]] = []
        self._written: Counter[int] = Counter()
        self.allowed = np.arange(0 if self._matcher else vocabulary.size)
        self.answer: Answer | None = Answer("", "length") if budget == 0 else None
        self._write_forced()

    def choose(self, logits: NDArray[np.float32]) -> None:
        """Write one of `allowed`, given their logits, and then whatever the regex dictates."""
        self._write(*self._sampler.choose(logits, self.allowed, self._written, self._score))
        self._write_forced()

    def _write_forced(self) -> None:
        while self._matcher and not self.answer:
            # llguidance holds back forced text that could merge with what follows, so tokens stay the usual ones.
            forced = self._matcher.compute_ff_tokens()
            if not forced:
                bits = np.unpackbits(np.frombuffer(self._matcher.compute_bitmask(), np.uint8), bitorder="little")
                check_matcher(self._matcher)
                self.allowed = np.flatnonzero(bits[: self._vocabulary.size].view(bool))
                if len(self.allowed) > 1:
                    return
                if not (forced := self.allowed.tolist()):
                    raise RowError("The model has no token that continues this regex. Use another model.")
            for token in forced:
                if not self.answer:
                    self._write(token, 0.0)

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
