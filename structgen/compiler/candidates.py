"""What a row's text offers for each slot of the regex: its spans, dates, times or numbers."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime, time
from decimal import Decimal
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

import regex

from structgen.compiler.matching import matches
from structgen.compiler.quotes import spans
from structgen.compiler.tree import Node, Slot, alt
from structgen.schema.answers import write_json
from structgen.values import Found, find_dates, find_datetimes, find_numbers, find_times

Passages = Mapping[str, Sequence[tuple[int, int]]]  # by cell, the start and end of each part that is read

_FINDERS: dict[str, Callable[[str], list[Found]]] = {"date": find_dates, "time": find_times, "datetime": find_datetimes}
_MOST_PLACES = 1_000  # of one text
_MOST_TIMES = 4  # that are tried with each date
_DIGITS = re.compile(r"(?:(?<!\w)\.)?\d(?:.*\d)?")


class Place(NamedTuple):
    cell: str
    start: int
    end: int


class Candidate(NamedTuple):
    """`forms` are what the model may write for it: as it stands, an amount's digits alone, or a reading in full."""

    place: Place
    readings: tuple[Any, ...]
    forms: tuple[str, ...]


class Candidates:
    """A cell that `passages` does not name is read whole."""

    def __init__(self, cells: Mapping[str, str], passages: Passages | None = None) -> None:
        self.cells, self._passages = cells, passages or {}
        self._found: dict[tuple[str, Any], list[Found]] = {}
        self._offered: dict[Slot, list[Candidate]] = {}

    def within(self, passages: Passages) -> "Candidates":
        """The same for parts of the cells. Each cell is still searched only once."""
        other = Candidates(self.cells, passages)
        other._found = self._found
        return other

    def of(self, slot: Slot) -> list[Candidate]:
        """The dates, times or numbers that the slot's rules allow."""
        if slot not in self._offered:
            cells = [slot.column] if slot.column else self.cells
            offered = (self._offer(slot, cell, one) for cell in cells for one in self._in_passages(cell, slot.kind))
            self._offered[slot] = [candidate for candidate in offered if candidate]
            if slot.kind == "datetime" and not slot.column:
                self._offered[slot] += (one for cell in cells for one in self._dates_with_times(slot, cell))
        return self._offered[slot]

    def spans(self, cell: str) -> Node | None:
        """The JSON string bodies that lie within one passage, or None if they are too many for a regex."""
        nodes = [spans(self.cells[cell][start:end]) for start, end in self.ranges(cell)]
        return None if None in nodes else alt(*filter(None, nodes))

    def places(self, cell: str, text: str) -> list[Place]:
        """Where the text stands as it is, or else with other white space or other spellings of its accents."""
        whole, found = self.cells[cell], list[Place]()
        for start, end in self.ranges(cell):
            while len(found) < _MOST_PLACES and (start := whole.find(text, start, end)) >= 0:
                found.append(Place(cell, start, start := start + len(text)))
        if found:
            return found
        pattern = re.compile("".join(map(_either_form, regex.findall(r"\s+|\X", text))))
        every = (match for start, end in self.ranges(cell) for match in pattern.finditer(whole, start, end))
        return [Place(cell, *match.span()) for match in islice(every, _MOST_PLACES)]

    def ranges(self, cell: str) -> Sequence[tuple[int, int]]:
        return self._passages.get(cell) or [(0, len(self.cells[cell]))]

    def _in_passages(self, cell: str, kind: str) -> list[Found]:
        find = _FINDERS.get(kind, find_numbers)
        if (cell, find) not in self._found:
            self._found[cell, find] = find(self.cells[cell])
        found = self._found[cell, find]
        return [
            one
            for start, end in self.ranges(cell)
            for one in found[bisect_left(found, (start,)) : bisect_left(found, (end,))]
            if one.end <= end
        ]

    def _dates_with_times(self, slot: Slot, cell: str) -> Iterator[Candidate]:
        """For a date that stands apart from its time, or has none. ISO dates need no help."""
        paired = {at for one in self._in_passages(cell, "datetime") for at in one[:2]}
        clocks = list(dict.fromkeys(one.readings[0] for one in self._in_passages(cell, "time")))[:_MOST_TIMES]
        for day in self._in_passages(cell, "date"):
            written = " ".join(self.cells[cell][day.start : day.end].split())
            if paired.isdisjoint(day[:2]) and written != day.readings[0].isoformat():
                for clock in clocks or [time()]:
                    readings = tuple(datetime.combine(one, clock) for one in day.readings)
                    form = f"{written} {clock}" if clocks else written
                    if any(_fits(slot.default, _bare(one)) for one in readings):
                        yield Candidate(Place(cell, day.start, day.end), readings, (form, form))

    def _offer(self, slot: Slot, cell: str, found: Found) -> Candidate | None:
        fitting = [reading for reading in found.readings if _fits(slot.default, _bare(reading))]
        if not fitting:
            return None
        written = " ".join(self.cells[cell][found.start : found.end].split())
        place = Place(cell, found.start, found.end)
        if slot.kind in _FINDERS:
            return Candidate(place, found.readings, (written, written, *(one.isoformat() for one in fitting)))
        digits = _DIGITS.search(written)
        return Candidate(place, (fitting[0],), (written, digits[0] if digits else written, format(fitting[0], "f")))


def _bare(reading: Any) -> str:
    """The shortest JSON for it, since a rule on digits does not count zeros at the end."""
    return write_json(reading.normalize() if isinstance(reading, Decimal) else reading.isoformat())


@lru_cache(maxsize=20_000)
def _fits(node: Node, text: str) -> bool:
    return matches(node, text) or (text[0] != '"' and matches(node, f'"{text}"'))


def _either_form(piece: str) -> str:
    if piece.isspace():
        return r"\s++"
    forms = dict.fromkeys((piece, unicodedata.normalize("NFC", piece), unicodedata.normalize("NFD", piece)))
    return f"(?:{'|'.join(map(re.escape, forms))})"
