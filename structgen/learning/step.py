"""The step that settles or narrows a row's choices, and gives it examples. Importing this loads torch."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import torch

from structgen.engines.base import Engine, Progress
from structgen.job import Job
from structgen.job.examples import Example, row_text
from structgen.job.plan import Known, Plan, PlannedRequest
from structgen.job.planner import Planner
from structgen.learning.blend import Guess, best
from structgen.learning.contest import ALWAYS, Contest, Verdict, decide, likeliest
from structgen.learning.embedding import load_embedder
from structgen.learning.learner import Learner, Material, model_starts
from structgen.learning.notes import field_note, unseen_note
from structgen.learning.points import Points
from structgen.learning.retriever import DEFAULT_NEAREST
from structgen.learning.vectors import Cache, Vectors
from structgen.quality.wording import counted
from structgen.records import digest

_OFFERED = 5
T = TypeVar("T")
# The latest learner and its verdicts, for callers that store nothing and repeat a job.
_latest: dict[bytes, tuple[Learner, dict[str, Verdict]]] = {}


class Setting(NamedTuple):
    """What a run gives to learning."""

    engine: Engine
    ask: Callable[[list[Plan]], list[Any]]  # the model's output for each plan, or None where it fails
    cache: Cache
    check_stop: Callable[[], None]  # raises once the run is to stop
    progress: Progress


class LearningStep:
    """`model` is the embedding model."""

    def __init__(self, job: Job, material: Material, model: str, setting: Setting) -> None:
        self._job, self._material, self._setting, self._planner = job, material, setting, Planner(job)
        nearest = job.examples.nearest if job.turns is not None else 0
        self._nearest = DEFAULT_NEAREST if nearest is None else nearest
        embedder = _aside(lambda: load_embedder(model, setting.progress))
        self._vectors = Vectors(embedder, setting.cache, setting.check_stop, setting.progress)
        key = digest(
            job.fingerprint, job.request_key, setting.engine.identity, embedder.identity, material.many_examples
        )
        if known := _latest.get(key):
            self._learner, self._verdicts = known
        else:
            _latest.clear()
            self._learner = _aside(lambda: Learner(job, material, self._vectors))
            guessers = self._learner.guessers.values()
            contests = [Contest(one, model_starts(job, job.schema.by_name[one.field], material)) for one in guessers]
            self._verdicts = decide(contests, self._ask, setting.cache, key, setting.progress)
            if not job.recipe.learn:
                _latest[key] = self._learner, self._verdicts

    def order(self) -> list[str]:
        """The texts of the rows to check next, for the fields that are not all the model's."""
        fields = [name for name, verdict in self._verdicts.items() if verdict.model_below < ALWAYS]
        return _aside(lambda: self._learner.order(fields, self._material.checks))

    def held(self) -> list[str]:
        """The fields that a classifier or a search now holds."""
        return [name for name, verdict in self._verdicts.items() if not verdict.model_holds]

    def notes(self) -> list[str]:
        material, guessers = self._material, self._learner.guessers
        sources = [counted(len(self._job.examples), "example")] * material.many_examples
        sources += [counted(len(material.checks), "checked row")] * bool(material.checks)
        notes = [f"Learnt from {' and '.join(sources)}."] if sources else []
        asked = any(name not in guessers or self._verdicts[name].model_below for name in self._job.schema.names)
        if notes and asked and self._nearest:
            notes[0] += f" A row that the model answers is shown its {self._nearest} nearest."
        notes += [field_note(one, self._verdicts[name], bool(material.checks)) for name, one in guessers.items()]
        if material.many_examples and not self._job.recipe.learn:
            notes += filter(None, (unseen_note(one) for one in guessers.values() if not one.is_search))
        return notes

    def __call__(self, plans: list[Plan]) -> None:
        _aside(lambda: self._refine(plans))
        self._make_room(plans)

    def _refine(self, plans: list[Plan]) -> None:
        learner = self._learner
        rows = learner.points([row_text(plan.cells) for plan in plans], self._vectors)
        guesses = {name: learner.guess(name, rows) for name in learner.guessers}
        for place, plan in enumerate(plans):
            plan.likeliest |= {name: list(each[place])[:_OFFERED] for name, each in guesses.items()}
            own = {name: each[place] for name, each in guesses.items() if name in _asked(plan)}
            self._choose(plan, own)
        self._show_examples(plans, rows, held_out=False)

    def _choose(self, plan: Plan, guesses: dict[str, Guess]) -> None:
        candidates = {name: self._candidates(name, guess) for name, guess in guesses.items()}
        settled = {name: left for name, left in candidates.items() if left and len(left) == 1}
        needs_model = bool(_asked(plan) - settled.keys())
        for name, left in settled.items():
            is_search = self._learner.guessers[name].is_search
            # A field that the model answers in other rows stays in the request, so that all rows share one prefix.
            if is_search or not (needs_model and self._verdicts[name].model_below):
                plan.settle(name, Known(*best(left), "search" if is_search else "classifier"))
        for request in plan.requests:
            request.candidates |= {name: own for name, own in candidates.items() if own and name in request.fields}

    def _candidates(self, name: str, guess: Guess) -> Guess | None:
        """The values left to a field, or None for all."""
        guesser, verdict = self._learner.guessers[name], self._verdicts[name]
        if best(guess)[1] >= verdict.model_below:
            return dict([best(guess)])
        return None if verdict.model_holds else likeliest(guess, guesser.is_search)

    def _show_examples(self, plans: list[Plan], rows: Points, held_out: bool) -> None:
        asking = [(place, request) for place, plan in enumerate(plans) for request in plan.requests]
        if not (asking and self._nearest and (retriever := self._learner.retriever)):
            return
        rows = rows.take(torch.tensor([place for place, _ in asking]))
        found = retriever.nearest(rows, [request.fields for _, request in asking], self._nearest, held_out)
        for (_, request), text, nearest in zip(asking, rows.texts, found, strict=True):
            request.nearest = tuple(nearest)
            if nearest and (self._material.many_examples or not self._job.examples):
                shared = retriever.shared(request.fields)
                request.shared = tuple(one for one in shared if not (held_out and one.text == text))

    def _make_room(self, plans: list[Plan]) -> None:
        """Drop the furthest examples until each row and its answer have room."""
        for request in (request for plan in plans for request in plan.requests):
            while request.nearest:
                left = self._setting.engine.tokens_left(self._planner.prompt(request))
                if left is None or left >= min(self._job.sampling.entries[0].max_new_tokens, 1_024):
                    break
                request.nearest = request.nearest[1:]

    def _ask(self, asked: list[tuple[Example, dict[str, Guess | None]]]) -> list[dict[str, Any]]:
        job, plans = self._job, []
        for example, fields in asked:
            cells, candidates = job.cells(example.row), {name: left for name, left in fields.items() if left}
            request = PlannedRequest(tuple(fields), cells, candidates=candidates)
            plans.append(Plan(0, example.row, cells, job.sampling.entries[0], [], [request]))
        texts = [example.text for example, _ in asked]
        _aside(lambda: self._show_examples(plans, self._learner.points(texts), held_out=True))
        self._make_room(plans)
        return [
            {} if output is None else {name: job.schema.by_name[name].pick(output) for name in fields}
            for output, (_, fields) in zip(self._setting.ask(plans), asked, strict=True)
        ]


def _asked(plan: Plan) -> set[str]:
    return {name for request in plan.requests for name in request.fields}


def _aside(compute: Callable[[], T]) -> T:
    """A thread that computes keeps its OpenMP workers until it ends, and they would slow the built-in engine."""
    thread = ThreadPoolExecutor(1, "structgen-learn")
    try:
        return thread.submit(compute).result()
    finally:
        thread.shutdown(wait=False)
