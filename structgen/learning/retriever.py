"""The examples that the model is shown with a row: a few that all rows share, and the row's nearest."""

from collections import Counter

import torch
from torch import Tensor

from structgen.job.examples import Example
from structgen.learning.points import Points

# Each costs about as much time as the row itself.
DEFAULT_NEAREST = 2
# A few varied examples stay in the shared prefix, where they cost nothing for each row.
_SHARED, _LONGEST_SHARED = 6, 750
_BY_WORDS = 0.3


class Retriever:
    """`points` has one for each example. The shared ones are picked among the first `shared_among`."""

    def __init__(self, examples: list[Example], points: Points, shared_among: int) -> None:
        self._examples, self._points, self._shared_among = examples, points, shared_among
        self._usable: dict[tuple[str, ...], Tensor] = {}
        self._shared: dict[tuple[str, ...], tuple[Example, ...]] = {}

    def nearest(self, rows: Points, fields: list[tuple[str, ...]], count: int, held_out: bool) -> list[list[Example]]:
        """For each row, those that answer its fields, the nearest last. A held-out row is not shown itself."""
        found = []
        for text, own, similarities in zip(rows.texts, fields, rows.similarity(self._points, _BY_WORDS), strict=True):
            usable = self._answering(own)
            places = usable[similarities[usable].topk(min(len(usable), 4 * count + held_out)).indices].tolist()
            distinct = {one.text: one for one in map(self._examples.__getitem__, places)}
            found.append([one for one in distinct.values() if not (held_out and one.text == text)][:count][::-1])
        return found

    def shared(self, fields: tuple[str, ...]) -> tuple[Example, ...]:
        """Examples that are far apart, and that between them leave each optional field empty."""
        if fields not in self._shared:
            places = self._answering(fields)[: self._shared_among]
            examples, vectors = [self._examples[place] for place in places.tolist()], self._points.vectors[places]
            empty = [[name for name in fields if one.values.get(name, "") is None] for one in examples]
            short = torch.tensor([len(one.prompt) + len(one.answer) <= _LONGEST_SHARED for one in examples])
            likeness, shown_empty, chosen = torch.zeros(len(examples)), Counter[str](), list[Example]()
            while len(examples) > 2 * _SHARED > 2 * len(chosen) and short.any():
                gain = torch.tensor([sum(0.5 ** shown_empty[name] for name in own) for own in empty])
                chosen.append(examples[place := int((gain / 2 - likeness).masked_fill(~short, -99).argmax())])
                short[place] = False
                shown_empty.update(empty[place])
                likeness = likeness.maximum(vectors @ vectors[place])
            self._shared[fields] = tuple(chosen)
        return self._shared[fields]

    def _answering(self, fields: tuple[str, ...]) -> Tensor:
        """The places of the examples that label all of these fields or, if there are none, some."""
        if fields not in self._usable:
            counts = torch.tensor([len(one.values.keys() & fields) for one in self._examples], dtype=torch.long)
            self._usable[fields] = (counts >= (len(fields) if len(fields) in counts else 1)).nonzero()[:, 0]
        return self._usable[fields]
