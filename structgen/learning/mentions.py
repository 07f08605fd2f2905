"""Fields whose value the text spells out, as in extraction. Unlike a classifier, that holds for rows of a new kind."""

from typing import Any, NamedTuple, Self

from structgen.job.examples import Example
from structgen.records import OutputField, column_key

_USUALLY = 0.95
_FEWEST = 20


class Mentions(NamedTuple):
    field: OutputField
    share: float  # of the solved rows with a value, those whose text holds it

    @classmethod
    def find(cls, field: OutputField, solved: list[Example]) -> Self | None:
        if not (field.choices and all(isinstance(choice, str) for choice in field.choices)):
            return None
        values = ((field.pick(example.output), example.text) for example in solved)
        named = [_plain(value) in _plain(text) for value, text in values if value is not None]
        share = sum(named) / len(named) if len(named) >= _FEWEST else 0
        return cls(field, share) if share >= _USUALLY else None

    def choices(self, text: str) -> dict[Any, float]:
        """Those that the text names, and null where it is allowed, with even chances. Empty if there are none."""
        text = _plain(text)
        left = [choice for choice in self.field.choices if _plain(choice) in text] + [None] * self.field.nullable
        return {choice: round(min(self.share, _USUALLY) / len(left), 4) for choice in left}


def _plain(text: str) -> str:
    return column_key(text.replace("_", " ").replace("-", " "))
