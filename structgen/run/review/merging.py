"""One edit of a cell laid over another that was made meanwhile, in another tab or process."""

import json
from difflib import SequenceMatcher
from typing import Any


class Conflict(Exception):
    """Both edits changed the same thing, in different ways."""


def merged_edit(seen: Any, theirs: Any, ours: Any) -> Any:
    """Both were made from the value `seen`. Lists are merged by item, and objects by key."""
    if theirs in (seen, ours):
        return ours
    if ours == seen:
        return theirs
    sides = (seen, theirs, ours)
    if all(isinstance(side, dict) for side in sides) and seen.keys() == theirs.keys() == ours.keys():
        return {key: merged_edit(*(side[key] for side in sides)) for key in seen}
    if not all(isinstance(side, list) for side in sides):
        raise Conflict
    merged: list[Any] = []
    for item, (their_before, their_item), (our_before, our_item) in zip(
        [*seen, None], _fates(seen, theirs), _fates(seen, ours), strict=True
    ):
        merged += their_before + [new for new in our_before if new not in their_before]
        if their_item and our_item:
            merged.append(merged_edit(item, *their_item, *our_item))
        elif their_item + our_item not in ([], [item]):  # One removed what the other changed.
            raise Conflict
    return merged


def _fates(old: list[Any], new: list[Any]) -> list[tuple[list[Any], list[Any]]]:
    """For each old item, and for the end: the items that were put before it, and what it became, if anything."""
    fates: list[tuple[list[Any], list[Any]]] = [([], []) for _ in range(len(old) + 1)]
    before, after = ([json.dumps(item, sort_keys=True) for item in side] for side in (old, new))
    for _, start, stop, new_start, new_stop in SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        items = new[new_start:new_stop]
        for place, item in zip(range(start, stop), items, strict=False):
            fates[place][1].append(item)
        fates[stop][0].extend(items[stop - start :])
    return fates
