"""The step before the prompt for a job with many solved rows. Importing this loads torch."""

import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import torch

from structgen.engines.base import Engine, Progress, Prompt
from structgen.job import Job
from structgen.job.examples import row_text
from structgen.job.lesson import Lesson, Policy
from structgen.job.planner import Advice
from structgen.prompt.embedding import load_embedder
from structgen.quality.wording import percent
from structgen.records import digest
from structgen.run.trial import Decision, decide
from structgen.store import Journal

_EMBEDDED_AT_ONCE = 512
T = TypeVar("T")
# The last lesson and its decisions, for a trial that is followed by its run, and for callers that store nothing.
_latest: dict[bytes, tuple[Lesson, dict[str, Decision]]] = {}


class Teacher:
    """Call it with the cells of some rows for their advice. `check_stop` raises once the run is to stop."""

    def __init__(
        self,
        job: Job,
        engine: Engine,
        model: str,
        journal: Journal | None,
        check_stop: Callable[[], None],
        progress: Progress,
    ) -> None:
        self._job, self._engine, self._journal = job, engine, journal
        self._check_stop, self._progress = check_stop, progress
        self._embedder = _aside(lambda: load_embedder(model, progress))
        key = digest(job.fingerprint, job.request_key, engine.identity, self._embedder.identity)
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

    def __call__(self, rows: list[dict[str, str]]) -> list[Advice]:
        texts = [row_text(cells) for cells in rows]
        advice = _aside(lambda: self._lesson.advise(texts, self._embedder.embed(texts), self._policies))
        return [self._fitted(one, cells) for one, cells in zip(advice, rows, strict=True)]

    def _fitted(self, advice: Advice, cells: dict[str, str]) -> Advice:
        """Drop the furthest examples until the row and its answer have room."""
        job, examples = self._job, advice.examples
        while examples and not advice.settles(job.fields):
            left = self._engine.tokens_left(Prompt(advice.turns, job.template.fill(cells), examples))
            if left is None or left >= min(job.sampling.entries[0].max_new_tokens, 1_024):
                break
            examples = examples[2:]
        return advice._replace(examples=examples)

    def _embed_examples(self, texts: list[str]) -> torch.Tensor:
        journal, size = self._journal, self._embedder.size
        vectors = np.empty((len(texts), size), dtype=np.float16)
        for start in range(0, len(texts), _EMBEDDED_AT_ONCE):
            self._check_stop()
            keys = {
                place: digest(self._embedder.identity, texts[place])
                for place in range(start, min(start + _EMBEDDED_AT_ONCE, len(texts)))
            }
            missing = []
            for place, key in keys.items():
                if stored := journal and journal.cached(key):
                    vectors[place] = np.frombuffer(stored, dtype=np.float16)
                else:
                    missing.append(place)
            if missing:
                self._progress(f"Reading the examples: {start:,} of {len(texts):,}", start / len(texts))
                vectors[missing] = self._embedder.embed([texts[place] for place in missing]).numpy()
                if journal:
                    journal.cache({keys[place]: vectors[place].tobytes() for place in missing})
        return torch.from_numpy(vectors)

    def _decide(self, lesson: Lesson, key: bytes) -> dict[str, Decision]:
        if stored := self._journal and self._journal.cached(key):
            return {name: Decision(Policy(*policy), note) for name, (policy, note) in json.loads(stored).items()}
        decisions = decide(self._job, lesson, self._engine, self._check_stop, self._progress)
        if self._journal:
            self._journal.cache({key: json.dumps(decisions).encode()})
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
