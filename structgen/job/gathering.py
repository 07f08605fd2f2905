"""One list from the answers to overlapping parts of a text, with each item once."""

import json
from collections import Counter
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
    is_name = [(one.path, one.kind, one.format) for one in field.items] == [((), "text", "")]
    may_recur = not (is_name or field.format == "set")
    gathered: list[Item] = []
    earlier: set[str] = set()
    before: list[Item] = []  # the last part's
    end_before = 0
    for planned, items in parts:
        ((start, end),) = planned.passages[planned.part_of]
        part, overlap = Place(planned.part_of, start, end), Place(planned.part_of, start, end_before)
        twins = _twins(before, items, part, overlap, plan)
        before, end_before = [], end
        for item in items:
            if twin := twins.get(item):
                # Of two readings of one item, trust the one that began further from its part's cut.
                if min((place.start for place in twin.places.values()), default=0) >= (start + overlap.end) // 2:
                    twin.value, twin.places, twin.confidence = item.value, item.places, item.confidence
                before.append(twin)
            elif _key(item) not in earlier or (may_recur and (item.places or _times_in(item, part, part, plan))):
                gathered.append(item)
                before.append(item)
        earlier.update(map(_key, before))
    return gathered


def _twins(before: list[Item], items: list[Item], part: Place, overlap: Place, plan: Plan) -> dict[Item, Item]:
    """For each item that the part before has too, that part's reading of it."""
    twins: dict[Item, Item] = {}
    matched: Counter[str] = Counter()
    # The last of equal items are those at the border.
    free = [item for item in reversed(before) if _times_in(item, overlap, part, plan)]
    for is_same in (_is_equal, _share_a_place):
        for item in (item for item in items if item not in twins):
            if (0 if item.places else matched[_key(item)]) < _times_in(item, overlap, part, plan):
                alike = sorted((one for one in free if is_same(item, one)), key=lambda one: one.places != item.places)
                if alike:
                    twins[item] = alike[0]
                    free.remove(alike[0])
                    matched[_key(item)] += 1
    return twins


def _is_equal(one: Item, other: Item) -> bool:
    return _key(one) == _key(other)


def _share_a_place(one: Item, other: Item) -> bool:
    pairs = ((place, other.places[path]) for path, place in one.places.items() if path in other.places)
    return any(a.cell == b.cell and a.start < b.end and b.start < a.end for a, b in pairs)


def _times_in(item: Item, stretch: Place, part: Place, plan: Plan) -> int:
    """How often the item is written in a stretch of a part. One that quotes nothing goes by its rarest text there."""

    def plain(text: str) -> str:
        return " ".join(text.casefold().split())

    if own := [place for place in item.places.values() if place.cell == stretch.cell]:
        return any(place.start < stretch.end and stretch.start < place.end for place in own)
    inner, outer = (plain(plan.cells[one.cell][one.start : one.end]) for one in (stretch, part))
    texts = [text for text in map(plain, [*texts_in(item.value)] or [_key(item)]) if text in outer]
    return inner.count(min(texts, key=outer.count)) if texts else 0


def _key(item: Item) -> str:
    return json.dumps(item.value, sort_keys=True)
