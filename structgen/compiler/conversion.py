"""From the candidates that an answer holds to their values, and to the places where each may have been taken."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any, NamedTuple

from structgen.compiler.candidates import Candidate, Candidates, Place
from structgen.compiler.matching import matches
from structgen.compiler.part import KEYS, Note, Path, shown
from structgen.compiler.tree import Slot
from structgen.schema.answers import write_json
from structgen.values import AmbiguousDate, Order, in_order

_PARSERS = {"date": date.fromisoformat, "time": time.fromisoformat, "datetime": datetime.fromisoformat}


class NotInText(ValueError):
    """A quoted value that its cell does not hold."""


class Taken(NamedTuple):
    path: Path  # in the answer
    given: Any
    value: Any  # as JSON holds it
    written: str  # as the model should write it
    places: list[Place]


def taken_values(answer: Any, notes: Iterable[Note], candidates: Candidates, order: Order | None) -> list[Taken]:
    """In the schema's order. Raises NotInText and AmbiguousDate."""
    taken: dict[Path, Taken] = {}
    missing: dict[Path, str] = {}
    for note in notes:
        assert note.slot
        for path, trail in note.trails(answer):
            value = trail[-1]
            if path in taken or not isinstance(value, str | int | Decimal | float) or isinstance(value, bool):
                continue
            if note.kind == "written" and _is_other_branch(note, trail):
                continue
            try:
                found = _take(path, value, note.slot, candidates, order)
            except AmbiguousDate as error:
                raise AmbiguousDate(f'"{note.field or "output"}": {error}') from None
            if found and KEYS not in path:
                taken[path] = found
            elif not found and note.kind == "quote" and not _is_other_branch(note, trail):
                missing[path] = (
                    f'"{note.field or "output"}": {shown(value)} does not occur in the column "{note.text}".'
                )
    for path in (path for path in missing if path not in taken):
        raise NotInText(missing[path])
    return list(taken.values())


def with_values(answer: Any, values: Iterable[tuple[Path, Any]]) -> Any:
    """The answer, changed in place where it is an object or an array."""
    root = [answer]
    for path, value in values:
        holder: Any = root
        for step in (0, *path)[:-1]:
            holder = holder[step]
        holder[path[-1] if path else 0] = value
    return root[0]


def _take(path: Path, value: Any, slot: Slot, candidates: Candidates, order: Order | None) -> Taken | None:
    if slot.kind == "text":
        if not (isinstance(value, str) and (places := candidates.places(slot.column, value))):
            return None
        cell = candidates.cells[slot.column]
        text = cell[places[0].start : places[0].end]
        return Taken(path, value, text, text, [place for place in places if cell[place.start : place.end] == text])
    offered = candidates.of(slot)
    for meant in _meant(value, slot.kind, offered, order):
        if meant:
            reading = in_order(meant[0].forms[0], meant[0].readings, order)
            places = [one.place for one in meant if one.readings == meant[0].readings]
            written = meant[0].forms[1 if isinstance(reading, Decimal) and reading >= 0 else 0]
            return Taken(path, value, _as_json(reading, slot.kind), written, places)
    return None


def _meant(value: Any, kind: str, offered: Sequence[Candidate], order: Order | None) -> Iterator[list[Candidate]]:
    """The candidates that a value may stand for, the surest first."""
    if isinstance(value, str):
        text = " ".join(value.split())
        alike = [one for one in offered if text in one.forms[:2]]
        yield sorted(alike, key=lambda one: text != one.forms[0])
    try:
        reading = _PARSERS.get(kind, Decimal)(str(value))
        alike = [one for one in offered if reading in one.readings]
    except (ValueError, ArithmeticError):
        return
    yield [one for one in alike if len(one.readings) == 1 or (order and in_order("", one.readings, order) == reading)]
    yield alike  # The model rewrote a date in the other order, which is not for it to choose.


def _as_json(reading: Any, kind: str) -> Any:
    if kind == "decimal":  # As a number, Pydantic would read it through a float and lose its places.
        return format(reading, "f")
    return int(reading) if kind == "integer" else reading if kind == "number" else reading.isoformat()


def _is_other_branch(note: Note, trail: tuple[Any, ...]) -> bool:
    return any(matches(node, write_json(trail[-1 - up])) for up, node in note.unless)
