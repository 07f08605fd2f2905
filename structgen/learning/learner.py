"""All that a run's examples, checks and rows teach, worked out before its first row. Importing this loads torch."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from structgen.job import Job
from structgen.job.examples import Example
from structgen.learning.blend import Guess
from structgen.learning.classifier import Classifier
from structgen.learning.guesser import Guesser
from structgen.learning.names import choice_names
from structgen.learning.order import doubt, teaching_order
from structgen.learning.points import Graph, Labels, Points
from structgen.learning.retriever import Retriever
from structgen.learning.search import Index, Search
from structgen.learning.vectors import Vectors
from structgen.records import OutputField, digest

_FEWEST_EXAMPLES = 30  # for a classifier, where the run does not learn from its rows
_MOST_CLASSES = 1_000
# The shared examples are picked among the first checks, so that later ones leave the prefix as it is.
_SHARED_AMONG_CHECKS, _SHARED_AMONG_SOLVED = 25, 10_000
# The latest run's lists, for callers that store nothing.
_indexes: dict[bytes, Index] = {}


class Material(NamedTuple):
    checks: list[Example]  # the oldest first
    rows: list[str]  # distinct texts of the table, if the run learns from them
    many_examples: bool  # whether the job's examples are learnt from, where they would else go before every row
    model_held: dict[str, bool]  # by field, whether the model held it in the run that this one continues


class Learner:
    def __init__(self, job: Job, material: Material, vectors: Vectors) -> None:
        self._learns = job.recipe.learn
        checked = {check.text: check.values.keys() for check in material.checks}
        solved = [
            one for one in job.examples.solved if not (one.text in checked and one.values.keys() & checked[one.text])
        ]
        examples = solved + material.checks
        # The table's rows come first, and only they are linked.
        self._linked = {text: place for place, text in enumerate(dict.fromkeys([*material.rows, *checked]))}
        texts = list(dict.fromkeys([*self._linked, *(example.text for example in examples)]))
        embeddings = vectors.of_rows(texts, "Reading the rows" if self._linked else "Reading the examples")
        # The middle of a few rows says little.
        self._middle = embeddings.sum(dim=0, dtype=torch.float32) / (len(texts) + 10)
        self._points = Points.of(texts, embeddings, self._middle)
        self._graph = Graph(self._points.vectors[: len(self._linked)])
        self._place_of = {text: place for place, text in enumerate(texts)}

        shown = examples if material.many_examples else material.checks
        among = _SHARED_AMONG_SOLVED if material.many_examples else _SHARED_AMONG_CHECKS
        self.retriever = Retriever(shown, self.points([example.text for example in shown]), among) if shown else None
        self.guessers: dict[str, Guesser] = {}
        earlier = dict(_indexes)
        _indexes.clear()
        for field in (job.schema.by_name[name] for name in job.schema.names):
            is_list = field.name in job.lists and job.count is None
            names = choice_names(job, field) if is_list or field.choices or field.kind == "boolean" else {}
            fit: Callable[[Labels], Classifier | Search]
            if 1 < len(names) <= _MOST_CLASSES and (self._learns or _are_enough(shown, field)):
                fit = partial(Classifier, self._points, self._graph, self._name_vectors(names, vectors))
            elif is_list:
                key = digest(job.lists[field.name].key, field.nullable, vectors.embedder.identity)
                _indexes[key] = index = earlier.get(key) or Index(list(names.values()), vectors.of_names)
                fit = partial(Search, index, self._points)
            else:
                continue
            self.guessers[field.name] = Guesser(field.name, names, examples, self._points, fit)
        self._own = {name: guesser.own_guesses(len(self._linked)) for name, guesser in self.guessers.items()}

    def points(self, texts: list[str], vectors: Vectors | None = None) -> Points:
        """`vectors` are those of the run at hand, for texts that are new."""
        if vectors is None or all(text in self._place_of for text in texts):
            return self._points.take(torch.tensor([self._place_of[text] for text in texts], dtype=torch.long))
        return Points.of(texts, vectors.of_rows(texts) if self._learns else vectors.embedder.embed(texts), self._middle)

    def guess(self, field: str, rows: Points) -> list[Guess]:
        new = [place for place, text in enumerate(rows.texts) if text not in self._linked]
        fresh = iter(self.guessers[field].guess(rows.take(torch.tensor(new))) if new else ())
        return [self._own[field][self._linked[text]] if text in self._linked else next(fresh) for text in rows.texts]

    def order(self, field_names: list[str], checks: list[Example]) -> list[str]:
        """The texts of the rows whose check would teach most about these fields."""
        doubts = torch.zeros(len(self._linked))
        for name in field_names:
            own = torch.tensor([doubt(guess) for guess in self._own[name]])
            own[[self._linked[check.text] for check in checks if name in check.values]] = 0
            doubts += own
        return [self._points.texts[place] for place in teaching_order(doubts, self._graph)]

    def _name_vectors(self, names: dict[Any, list[str]], vectors: Vectors) -> Tensor:
        texts = [name for own in names.values() for name in own]
        owners = torch.arange(len(names)).repeat_interleave(torch.tensor([len(own) for own in names.values()]))
        embeddings = vectors.of_rows(texts, "Reading the choices").float()
        # Names differ from rows in style, which their own middle takes out.
        middle = self._middle.lerp(embeddings.sum(dim=0) / max(len(texts), 1), 0.5 * (len(texts) > 1))
        return normalize(torch.zeros(len(names), len(middle)).index_add_(0, owners, normalize(embeddings - middle)))


def _are_enough(examples: list[Example], field: OutputField) -> bool:
    labels = [example.values[field.name] for example in examples if field.name in example.values]
    return len(labels) >= _FEWEST_EXAMPLES and len(set(labels)) > 1


def model_starts(job: Job, field: OutputField, material: Material) -> bool:
    """Whether the model holds a field until checks say otherwise.

    Answers that the user already has are not given up without evidence. Names tell a classifier nothing about true, a
    number or null, and a choice among two or three is a judgement more often than a topic.
    """
    if field.name in job.lists or _are_enough(job.examples.solved, field):
        return False
    names_say_little = field.kind != "text" or len(field.choices) <= (12 if field.nullable else 3)
    return material.model_held.get(field.name, names_say_little)
