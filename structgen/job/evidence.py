"""Where each value of an answer was taken from. The model gives only its text, which may be written several times."""

from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal, InvalidOperation
from itertools import groupby
from typing import Any

from structgen.compiler.candidates import Candidates, Place
from structgen.compiler.conversion import Taken
from structgen.compiler.part import Path
from structgen.job.answers import AnswerSchema
from structgen.values import stems

_LABEL_CHARS = 80


def locate(schema: AnswerSchema, answer: Any, taken: Sequence[Taken], candidates: Candidates) -> dict[Path, Place]:
    """By path in the answer. A single value is where its label stands before it, and a list's items follow in order."""
    places: dict[Path, Place] = {}
    items: dict[Path, list[Taken]] = {}
    for one in taken:
        one = one._replace(places=_whole_words(one.places, candidates.cells))
        if item := _item_of(one.path):
            items.setdefault(item, []).append(one)
        elif len(one.places) == 1:
            places[one.path] = one.places[0]
        else:
            weights = schema.words(schema.output_path(one.path))
            places[one.path] = max(one.places, key=lambda place: _label_score(place, candidates.cells, weights))
    by_list = sorted(items, key=lambda item: (str(item[:-1]), item[-1]))
    for _, paths in groupby(by_list, lambda item: item[:-1]):
        used: set[Place] = set()
        anchor = None
        for item in paths:
            anchor = _anchor(pick(answer, item), items[item], candidates, used, anchor)
            for one in items[item]:
                free = [place for place in one.places if place not in used] or one.places
                places[one.path] = _nearest(free, anchor, candidates.cells)
                used.add(places[one.path])
            used.add(anchor)
    return places


def label_of(place: Place, cells: Mapping[str, str]) -> tuple[int, str]:
    """The start and text of what stands before a value on its line or, if that has no word, from the line above."""
    text, earliest = cells[place.cell], max(place.start - _LABEL_CHARS, 0)
    start = max(text.rfind("\n", earliest, place.start) + 1, earliest)
    if start > earliest and not stems(text[start : place.start]):
        start = max(text.rfind("\n", earliest, start - 1) + 1, earliest)
    return start, text[start : place.start]


def follow(places: Mapping[Path, Any], before: Any, after: Any) -> dict[Path, Any]:
    """With the paths that the values have after validation, which may reorder a list or drop items of it."""
    moved: dict[Path, Path | None] = {(): ()}

    def new_path(path: Path) -> Path | None:
        if path not in moved:
            parent = new_path(path[:-1])
            step: str | int | None = path[-1]
            if parent is not None and isinstance(step, int):
                step = _index_after(pick(before, path[:-1]), pick(after, parent), step)
            moved[path] = None if parent is None or step is None else (*parent, step)
        return moved[path]

    followed: dict[Path, Any] = {}
    for path, place in places.items():
        if (now := new_path(path)) is not None and pick(after, now) is not None:
            followed.setdefault(now, place)
    return followed


def pick(value: Any, path: Path) -> Any:
    for step in path:
        is_there = isinstance(value, list) and isinstance(step, int) and step < len(value)
        value = value[step] if is_there else value.get(step) if isinstance(value, dict) else None
    return value


def texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str) and value.strip():
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from texts_in(inner)


def _item_of(path: Path) -> Path:
    """The path of the innermost list item that holds the value, or () if there is none."""
    return path[: max((depth + 1 for depth, step in enumerate(path) if isinstance(step, int)), default=0)]


def _whole_words(places: list[Place], cells: Mapping[str, str]) -> list[Place]:
    """A name such as Mill is more likely meant where it is a word than inside Miller."""

    def is_whole(cell: str, start: int, end: int) -> bool:
        return not (cells[cell][start - 1 : start].isalnum() or cells[cell][end : end + 1].isalnum())

    return places if len(places) == 1 else [place for place in places if is_whole(*place)] or places


def _label_score(place: Place, cells: Mapping[str, str], weights: Mapping[str, float]) -> float:
    """Words that are not the field's count against a label."""
    words = stems(label_of(place, cells)[1])
    score = sum(weights.get(word, 0) for word in set(words))
    return score and score - 0.01 * len(words)


def _anchor(item: Any, taken: list[Taken], candidates: Candidates, used: set[Place], last: Place | None) -> Place:
    """Where an item stands: at its rarest value, quoted or not, in the first free place after the item before it."""
    choices = [one.places for one in taken]
    if isinstance(item, dict) and min(map(len, choices)) > 1:
        cell = choices[0][0].cell
        choices += filter(None, (candidates.places(cell, text) for text in texts_in(item)))
    free = [place for place in min(choices, key=len) if place not in used] or min(choices, key=len)
    return next((place for place in free if last is None or place > last), free[0])


def _nearest(places: list[Place], anchor: Place, cells: Mapping[str, str]) -> Place:
    """On the anchor's line if possible, and else rather after it than before."""
    text = cells[anchor.cell]
    line = range(text.rfind("\n", 0, anchor.start) + 1, text.find("\n", anchor.start) % (len(text) + 1))

    def distance(place: Place) -> tuple[bool, bool, int]:
        ahead = place.start - anchor.start
        return place.cell != anchor.cell, place.start not in line, max(ahead, -2 * ahead)

    return min(places, key=distance)


def _index_after(before: Any, after: Any, index: int) -> int | None:
    if not (isinstance(before, list) and isinstance(after, list)):
        return None
    if index < len(after) and _is_alike(before[index], after[index]):
        return index
    found = next((other for other, item in enumerate(after) if _is_alike(before[index], item)), None)
    # An item that is like none was rewritten where it stood, unless the list lost some.
    return index if found is None and len(before) == len(after) else found


def _is_alike(first: Any, second: Any) -> bool:
    if first == second:
        return True
    if isinstance(first, dict) and isinstance(second, dict):
        return all(_is_alike(value, second[key]) for key, value in first.items() if key in second)
    try:
        return Decimal(str(first)) == Decimal(str(second))
    except InvalidOperation:
        return str(first).strip().casefold() == str(second).strip().casefold()
