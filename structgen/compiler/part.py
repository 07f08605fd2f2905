"""What every builder returns: the regex of one JSON value, and notes on what that regex leaves open."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from structgen.compiler.limits import MAX_DEPTH, MAX_SIZE
from structgen.compiler.tree import Node, Slot
from structgen.errors import SchemaError

# A step into a JSON value: an object's key, an array's index, or one of these two.
EACH = -1  # every item of an array, or every value of an object
KEYS = -2  # every key of an object
Path = tuple[str | int, ...]


class Refusal(SchemaError):
    """A builder's reason, as a sentence that starts in lower case. The walker puts the place before it."""


class Unsatisfiable(Refusal):
    """No value fits."""


class TooLarge(Refusal):
    """The regex would pass a limit."""


class Note(NamedTuple):
    """What the regex leaves open at `path`. By `kind`, `text` is the rule, the cap's wording or the quoted column.

    "written" is a plain date or time, which the model may give as the row writes it.
    """

    kind: Literal["rule", "cap", "quote", "written"]
    text: str
    path: Path = ()
    reached: Callable[[Any], bool] | None = None  # caps only; it may be given any JSON value
    slot: Slot | None = None  # for the last two kinds
    # A value is not the slot's if it fits another branch of a union around the slot.
    # For each such union: how many steps above the slot it lies, and the regex of its other branches.
    unless: tuple[tuple[int, Node], ...] = ()

    @property
    def field(self) -> str:
        return ".".join(step for step in self.path if isinstance(step, str))

    def trails(self, value: Any) -> list[tuple[Path, tuple[Any, ...]]]:
        """For each place in the value at this note's path: its own path, and the values from the root down to it."""
        trails: list[tuple[Path, tuple[Any, ...]]] = [((), (value,))]
        for step in self.path:
            trails = [
                ((*path, key), (*trail, inner)) for path, trail in trails for key, inner in _step(trail[-1], step)
            ]
        return trails

    def places(self, value: Any) -> Iterable[tuple[Any, ...]]:
        return (trail for _, trail in self.trails(value))


class Fields(NamedTuple):
    """The values of an object, and how their regexes make up the object's."""

    parts: Mapping[str, "Part"]
    join: Callable[[Mapping[str, Node]], Node]


@dataclass(frozen=True)
class Part:
    node: Node
    notes: tuple[Note, ...] = ()
    # What a union or an object was built from, so that `narrowing` can build it again with a field changed.
    branches: tuple["Part", ...] = field(default=(), compare=False, repr=False)
    fields: Fields | None = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        if self.node.size > MAX_SIZE:
            raise TooLarge(
                f"the regex would pass the limit of {MAX_SIZE:,} characters. Use fewer fields or less nesting: "
                "each list or dict doubles what it holds."
            )
        if self.node.depth > MAX_DEPTH:
            raise TooLarge("the regex would nest deeper than the grammar engines allow. Use less nesting.")

    def checked(self, *rules: str) -> "Part":
        """The same, with rules that are checked afterwards."""
        return replace(self, notes=(*self.notes, *(Note("rule", rule) for rule in rules)))

    def capped(self, cap: str, reached: Callable[[Any], bool]) -> "Part":
        """The same, with a warning for values that reach a cap. `cap` completes "reached the cap of"."""
        return replace(self, notes=(*self.notes, Note("cap", cap, reached=reached)))

    def under(self, step: str | int) -> Iterator[Note]:
        """The notes, as the array or object that holds this value sees them."""
        return (note._replace(path=(step, *note.path)) for note in self.notes)


def shown(value: Any) -> str:
    """A user's value for a message, cut short."""
    written = json.dumps(value, ensure_ascii=False).replace("\\\\", "\\") if isinstance(value, str) else str(value)
    return written if len(written) <= 80 else written[:79] + "…"


def _step(value: Any, step: str | int) -> Iterable[tuple[str | int, Any]]:
    if isinstance(value, dict):
        if isinstance(step, str):
            return ((step, value[step]),) if step in value else ()
        return value.items() if step == EACH else ((KEYS, key) for key in value) if step == KEYS else ()
    if isinstance(value, list) and isinstance(step, int) and step != KEYS:
        return enumerate(value) if step == EACH else enumerate(value[step : step + 1], step)
    return ()
