"""Fields whose value the text spells out, as in extraction. That also holds for a choice that no example has."""

from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from structgen.job.examples import Example
from structgen.records import column_key

_USUALLY = 0.98
_FEWEST, _MOST = 20, 2_000


class Mentions(NamedTuple):
    """A text fits the choices that it names, and null if it names none."""

    spellings: list[str | None]  # of each choice
    unseen: Tensor  # whether no example has the choice
    misfits: Tensor  # for each choice, the chance that a row which has it does not fit it

    @classmethod
    def find(cls, field: str, values: list[Any], examples: list[Example]) -> Self | None:
        if not all(value is None or isinstance(value, str) for value in values):
            return None
        spellings, seen = [value and _plain(value) for value in values], {one.values[field] for one in examples}
        named: list[bool] = []
        silent: list[bool] = []
        for example in examples[:: 1 + len(examples) // _MOST]:
            value = example.values[field]
            (silent if value is None else named).append(_fits(spellings, example.text)[values.index(value)])
        if len(named) < _FEWEST or sum(named) < _USUALLY * len(named):
            return None
        misfits = [(fits.count(False) + 0.5) / (len(fits) + 1) for fits in (named, silent)]
        unseen = [value not in seen for value in values]
        return cls(spellings, torch.tensor(unseen), torch.tensor([misfits[value is None] for value in values]))

    def weigh(self, probabilities: Tensor, texts: list[str]) -> Tensor:
        fits = torch.tensor([_fits(self.spellings, text) for text in texts])
        # A classifier cannot foresee a choice that it was never shown, so that gets an even chance where it fits.
        weights = probabilities.maximum(0.5 * (fits & self.unseen)) * torch.where(fits, 1, self.misfits)
        return weights / weights.sum(dim=1, keepdim=True)


def _fits(spellings: list[str | None], text: str) -> list[bool]:
    text = _plain(text)
    named = [one is not None and one in text for one in spellings]
    is_silent = not any(named)
    return [is_silent if one is None else is_named for one, is_named in zip(spellings, named, strict=True)]


def _plain(text: str) -> str:
    return column_key(text.replace("_", " ").replace("-", " "))
