"""How one row gets its answer: the cells that are known already, and the requests that ask for the others.

A plan starts as one request for every field. Steps then refine it, such as an earlier run's cells or a classifier.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from structgen.job.examples import Example
from structgen.records import InputRow
from structgen.sampling import Sampling


class Known(NamedTuple):
    """A cell that needs no request. `source` goes into the record's `settled_by`."""

    value: Any
    confidence: float | None
    source: str
    items: list[dict[str, float | None]] | None = None  # for a list, the confidence of each item's fields


@dataclass(slots=True)
class PlannedRequest:
    fields: tuple[str, ...]
    cells: dict[str, str]  # the text for each placeholder and quote
    # With None, the model is shown the job's examples. Else these, which many rows share, and then `nearest`.
    shared: tuple[Example, ...] | None = None
    nearest: tuple[Example, ...] = ()  # the nearest last
    # The values left to a field, each with its chance of being right.
    candidates: dict[str, dict[Any, float]] = field(default_factory=dict)


@dataclass(slots=True)
class Plan:
    position: int  # row * samples + sample
    row: InputRow
    cells: dict[str, str]
    sampling: Sampling
    warnings: list[str]
    requests: list[PlannedRequest]
    known: dict[str, Known] = field(default_factory=dict)

    def settle(self, name: str, cell: Known) -> None:
        """Take a field out of the requests."""
        self.known[name] = cell
        for request in self.requests:
            request.fields = tuple(other for other in request.fields if other != name)
            request.candidates.pop(name, None)
        self.requests = [request for request in self.requests if request.fields]


# Changes the plans of several rows in place.
Step = Callable[[list[Plan]], None]
