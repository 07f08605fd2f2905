"""The step before the prompt for a job with many solved rows. Importing this loads torch."""

import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
import torch

from structgen.engines.base import Engine, Progress
from structgen.job import Job
from structgen.job.examples import row_text
from structgen.job.plan import Plan, PlannedRequest
from structgen.job.planner import Planner
from structgen.learning.embedding import load_embedder
from structgen.learning.lesson import Lesson, Policy
from structgen.learning.trial import Ask, Decision, decide
from structgen.quality.wording import percent
from structgen.records import digest

_EMBEDDED_AT_ONCE = 512
T = TypeVar("T")
# The last lesson and its decisions, for a trial that is followed by its run, and for callers that store nothing.
_latest: dict[bytes, tuple[Lesson, dict[str, Decision]]] = {}


class Cache(Protocol):
    def cached(self, key: bytes) -> bytes | None: ...

    def cache(self, values: dict[bytes, bytes]) -> None: ...


class Setting(NamedTuple):
    """What a run gives to learning."""

    engine: Engine
    ask: Ask
    cache: Cache
    check_stop: Callable[[], None]  # raises once the run is to stop
    progress: Progress


class LearningStep:
    """Gives each plan its nearest examples and its candidates. `model` is the embedding model."""

    def __init__(self, job: Job, model: str, setting: Setting) -> None:
        self._job, self._planner = job, Planner(job)
        self._engine, self._ask, self._cache, self._check_stop, self._progress = setting
        self._embedder = _aside(lambda: load_embedder(model, self._progress))
        key = digest(job.fingerprint, job.request_key, self._engine.identity, self._embedder.identity)
        if (known := _latest.get(key)) is None:
            _latest.clear()
            lesson = _aside(lambda: Lesson(job, self._embed_examples))
            known = _latest[key] = (lesson, self._decide(lesson, key))
        self._lesson, decisions = known
        self._policies = {field: decisions[field.name].policy for field in self._lesson.choices}
        self.notes = [
            f"Learnt from {len(job.examples):,} examples. A row that the model answers is shown its "
            f"{self._lesson.nearest} nearest.",
            *(decision.note for decision in decisions.values()),
            *(
                f'"{one.field.name}" is spelt out in {percent(one.share)} of its examples, so a row that is unlike '
                "all examples gets only the choices that it names."
                for one in self._lesson.mentions
            ),
            *self._unseen_notes(),
        ]

    def __call__(self, plans: list[Plan]) -> None:
        texts = [row_text(plan.cells) for plan in plans]
        _aside(lambda: self._lesson.advise(plans, self._embedder.embed(texts), self._policies))
        for request in (request for plan in plans for request in plan.requests):
            self._fit(request)

    def _fit(self, request: PlannedRequest) -> None:
        """Drop the furthest examples until the row and its answer have room."""
        while request.nearest:
            left = self._engine.tokens_left(self._planner.prompt(request))
            if left is None or left >= min(self._job.sampling.entries[0].max_new_tokens, 1_024):
                break
            request.nearest = request.nearest[1:]

    def _embed_examples(self, texts: list[str]) -> torch.Tensor:
        size = self._embedder.size
        vectors = np.empty((len(texts), size), dtype=np.float16)
        for start in range(0, len(texts), _EMBEDDED_AT_ONCE):
            self._check_stop()
            keys = {
                place: digest(self._embedder.identity, texts[place])
                for place in range(start, min(start + _EMBEDDED_AT_ONCE, len(texts)))
            }
            missing = []
            for place, key in keys.items():
                if stored := self._cache.cached(key):
                    vectors[place] = np.frombuffer(stored, dtype=np.float16)
                else:
                    missing.append(place)
            if missing:
                self._progress(f"Reading the examples: {start:,} of {len(texts):,}", start / len(texts))
                vectors[missing] = self._embedder.embed([texts[place] for place in missing]).numpy()
                self._cache.cache({keys[place]: vectors[place].tobytes() for place in missing})
        return torch.from_numpy(vectors)

    def _decide(self, lesson: Lesson, key: bytes) -> dict[str, Decision]:
        if stored := self._cache.cached(key):
            return {name: Decision(Policy(*policy), note) for name, (policy, note) in json.loads(stored).items()}
        decisions = decide(self._job, lesson, self._ask, self._progress)
        self._cache.cache({key: json.dumps(decisions).encode()})
        return decisions

    def _unseen_notes(self) -> list[str]:
        notes = []
        for field, places in self._lesson.unseen.items():
            if values := [json.dumps(self._lesson.choices[field][place], ensure_ascii=False) for place in places]:
                more = f" and {len(values) - 5} more" if len(values) > 5 else ""
                notes.append(f'No example has {", ".join(values[:5])}{more} for "{field.name}". Add some that do.')
        return notes


def _aside(compute: Callable[[], T]) -> T:
    """A thread that computes keeps its OpenMP workers until it ends, and they would slow the built-in engine."""
    thread = ThreadPoolExecutor(1, "structgen-learn")
    try:
        return thread.submit(compute).result()
    finally:
        thread.shutdown(wait=False)
