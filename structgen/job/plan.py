"""How one row gets its answer: the cells that are known already, and the requests that ask for the others.

A plan starts as one request for every field. Steps then refine it, such as an earlier run's cells or a classifier.
"""

import re
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from structgen.compiler.candidates import Candidates
from structgen.job.examples import Example
from structgen.records import Evidence, InputRow
from structgen.sampling import Sampling
from structgen.values import Order

_SPACE = re.compile(r"\s*")


class Known(NamedTuple):
    """A cell that needs no request. `source` goes into the record's `settled_by`."""

    value: Any
    confidence: float | None
    source: str
    items: list[dict[str, float | None]] | None = None  # for a list, the confidence of each item's fields
    evidence: dict[str, Evidence] | None = None
    passages: list[Evidence] | None = None


@dataclass(slots=True)
class PlannedRequest:
    fields: tuple[str, ...]
    cells: dict[str, str]  # the text for each placeholder and quote
    # With None, the model is shown the job's examples. Else these, which many rows share, and then `nearest`.
    shared: tuple[Example, ...] | None = None
    nearest: tuple[Example, ...] = ()  # the nearest last
    # The values left to a field, each with its chance of being right.
    candidates: dict[str, dict[Any, float]] = field(default_factory=dict)
    # For each of the plan's cells that `cells` has only in part, where those passages start and end.
    passages: dict[str, list[tuple[int, int]]] = field(default_factory=dict)
    part_of: str = ""  # where a list is gathered from every part of a cell, that cell


@dataclass(slots=True)
class Plan:
    position: int  # row * samples + sample
    row: InputRow
    cells: dict[str, str]
    sampling: Sampling
    warnings: list[str]
    requests: list[PlannedRequest]
    known: dict[str, Known] = field(default_factory=dict)
    likeliest: dict[str, list[Any]] = field(default_factory=dict)  # for the record
    columns: dict[str, str] = field(default_factory=dict)  # the one behind each of `cells`
    date_order: Order | None = None
    unsplit: list[PlannedRequest] | None = None  # the requests before they were split into passages
    words: int | None = None  # the most that a request gets of a cell, once a longer one was too much
    offers: Candidates = field(init=False, compare=False)

    def __post_init__(self) -> None:
        self.offers = Candidates(self.cells)

    def evidence(self, cell: str, start: int, end: int) -> Evidence | None:
        """A place in one of `cells` as a place in the row. None if the row's cell is not that text, as for 15%."""
        column, origin = self.columns.get(cell, cell), self.row.origin
        if (shift := self.shift(cell)) is None:
            return None
        pages = origin["pages"] if origin and origin["column"] == column else []
        page = bisect_right(pages, start + shift, key=lambda page: page[0])
        return {
            "column": column,
            "start": start + shift,
            "end": end + shift,
            "page": pages[page - 1][1] if page else None,
        }

    def shift(self, cell: str) -> int | None:
        """The white space that the row's cell has before the text."""
        column = self.columns.get(cell, cell)
        text = str(self.row.cells.get(column))
        shift = _SPACE.match(text).end()  # type: ignore[union-attr]
        is_text = isinstance(self.row.cells.get(column), str) and column not in (self.row.shown or ())
        return shift if is_text or text == self.cells[cell] else None

    def settle(self, name: str, cell: Known) -> None:
        """Take a field out of the requests."""
        self.known[name] = cell
        for request in self.requests:
            request.fields = tuple(other for other in request.fields if other != name)
            request.candidates.pop(name, None)
        self.requests = [request for request in self.requests if request.fields]


# Changes the plans of several rows in place.
Step = Callable[[list[Plan]], None]
