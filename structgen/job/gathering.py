"""One list from the answers to overlapping parts of a text, with each item once."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from structgen.compiler.candidates import Place
from structgen.compiler.part import Path
from structgen.job.evidence import texts_in
from structgen.job.plan import Plan, PlannedRequest
from structgen.records import OutputField


@dataclass(eq=False)
class Item:
    value: Any
    places: dict[Path, Place]  # by path inside the item
    confidence: dict[str, float | None] | None


def gather(field: OutputField, plan: Plan, parts: Sequence[tuple[PlannedRequest, list[Item]]]) -> list[Item]:
    """An object or a number that the text has twice is listed twice. A name or a label is listed once."""
    gathered: list[Item] = []
    earlier: set[str] = set()
    before: list[Item] = []  # the last part's
    end_before = 0
    for planned, items in parts:
        cell = planned.part_of
        ((start, end),) = planned.passages[cell]
        overlap = Place(cell, start, end_before)
        twins = _twins([item for item in before if _is_in(item, overlap, plan)], items, overlap, plan)
        before, end_before = [], end
        for item in items:
            if twin := twins.get(item):
                # Of two readings of one item, trust the one that began further from its part's cut.
                if min((place.start for place in twin.places.values()), default=0) >= (start + overlap.end) // 2:
                    twin.value, twin.places, twin.confidence = item.value, item.places, item.confidence
                before.append(twin)
            elif _key(item) not in earlier or _may_recur(field, item, Place(cell, start, end), plan):
                gathered.append(item)
                before.append(item)
        earlier.update(map(_key, before))
    return gathered


def _twins(before: list[Item], items: list[Item], overlap: Place, plan: Plan) -> dict[Item, Item]:
    """For each item that the part before has too, that part's reading of it."""
    twins: dict[Item, Item] = {}
    shared = [item for item in items if _is_in(item, overlap, plan)]
    for is_same in (lambda one, other: _key(one) == _key(other), _share_a_place):
        for item in (item for item in shared if item not in twins):
            if twin := next((other for other in before if is_same(item, other)), None):
                twins[item] = twin
                before.remove(twin)
    return twins


def _share_a_place(one: Item, other: Item) -> bool:
    pairs = ((place, other.places[path]) for path, place in one.places.items() if path in other.places)
    return any(a.cell == b.cell and a.start < b.end and b.start < a.end for a, b in pairs)


def _is_in(item: Item, part: Place, plan: Plan) -> bool:
    """Whether any of its values is written in the part."""
    if own := [place for place in item.places.values() if place.cell == part.cell]:
        return any(place.start < part.end and part.start < place.end for place in own)
    text = " ".join(plan.cells[part.cell][part.start : part.end].casefold().split())
    values = [*texts_in(item.value)] or [_key(item)]
    return any(" ".join(value.casefold().split()) in text for value in values)


def _may_recur(field: OutputField, item: Item, part: Place, plan: Plan) -> bool:
    is_name = [(one.path, one.kind, one.format) for one in field.items] == [((), "text", "")]
    return not (is_name or field.format == "set") and _is_in(item, part, plan)


def _key(item: Item) -> str:
    return json.dumps(item.value, sort_keys=True)
