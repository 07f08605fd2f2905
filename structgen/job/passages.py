"""A long text gives one row: a single value is read from the passages that match it, and a list from every part."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate

from structgen.compiler.quotes import is_too_long
from structgen.errors import RowError
from structgen.job.job import Job
from structgen.job.plan import Plan, PlannedRequest
from structgen.values import count_words, split_text, stems

Range = tuple[int, int]

# In words: the most for one request unless the user asks for more, the least worth asking, and one passage.
_REQUEST, _LEAST, _PASSAGE = 300, 16, 75
_GAP = "\n[…]\n"
_OPENING = 0.3  # What a document is, whose it is and its date come first, so its opening gains this share of the best.
_WORTH_READING = 0.5  # of the best passage's score
_PROMPT_WEIGHT = 0.2


class Passages:
    def __init__(self, job: Job) -> None:
        self._job, self._schema, self._asked = job, job.schema, job.recipe.passages

    @cached_property
    def _from_prompt(self) -> dict[str, float]:
        template = self._job.template
        return dict.fromkeys(stems("".join(template.fill(dict.fromkeys(template.names, " ")))), _PROMPT_WEIGHT)

    def begin(self, plan: Plan) -> None:
        """Before the first request: split for a cell past `passages`, or one that is too long for a quote's regex."""
        if self._asked:
            self._split(plan, self._asked, math.inf)
        elif any(is_too_long(plan.cells[cell]) for cell in self._schema.quoted_text):
            self._split(plan, _REQUEST, _REQUEST, only_quotes=True)

    def shorten(self, plan: Plan) -> bool:
        """After a prompt was too long: plan shorter ones, or return False. Plain text needs all of its row."""
        sizes = (count_words(text, 2 * _REQUEST) for one in plan.requests for text in one.cells.values())
        words = min(max(sizes, default=0), plan.words or 2 * _REQUEST) // 2
        if words < _LEAST or not (self._schema.model or self._asked):
            return False
        if not plan.words:
            plan.warnings.append("The text is too long for the model, so it was read by passages.")
        self._split(plan, min(words, self._asked or words), words)
        return True

    def _split(self, plan: Plan, longest: int, most: float, only_quotes: bool = False) -> None:
        """Cells of more than `longest` words are long. One request gets at most `most` words of each."""
        cells = [cell for cell, text in plan.cells.items() if count_words(text, longest + 1) > longest]
        if not (cells and plan.requests):
            return
        plan.unsplit = plan.unsplit or plan.requests
        plan.words = None if most == math.inf or only_quotes else int(most)
        requests, groups = [], []
        for planned in plan.unsplit:
            grouped = self._schema.grouped(planned.fields)
            whole = [fields for fields in grouped if only_quotes and not self._schema.only(fields).quoted_text]
            groups += [(planned, fields) for fields in grouped if fields not in whole]
            requests += [_part_of(planned, sum(whole, ()), {})] if whole else []
        singles = sum(not self._schema.is_list(fields) for _, fields in groups)
        words = int(min(most, max(self._asked // max(singles, 1), 1) if self._asked else _REQUEST))
        part = int(min(most, _REQUEST))
        texts = {cell: _Text(plan.cells[cell], max(min(words, _PASSAGE) // 3, 1)) for cell in cells}
        for planned, fields in groups:
            passages = {cell: self._best(plan, fields, cell, text, words) for cell, text in texts.items()}
            if self._schema.is_list(fields):
                requests += self._for_each_part(plan, planned, fields, passages, part)
            else:
                requests.append(_part_of(planned, fields, passages))
        plan.requests = requests

    def _best(self, plan: Plan, fields: tuple[str, ...], cell: str, text: "_Text", words: int) -> list[Range]:
        schema = self._schema.only(fields)
        weights = self._from_prompt | self._schema.words(self._schema.by_name[fields[0]].path[:1])
        # A field that is one date or one quoted number can only be where the text has such a value.
        slots = [slot for slot in schema.slots if slot.kind != "text"] if len(schema.fields) == 1 else []
        found = sorted(one.place[1:] for slot in slots for one in plan.offers.of(slot) if one.place.cell == cell)
        is_date = any(slot.kind in ("date", "datetime") for slot in slots)
        return text.best(weights, found, words, with_first=is_date and bool(found))

    def _for_each_part(
        self, plan: Plan, planned: PlannedRequest, fields: tuple[str, ...], passages: dict[str, list[Range]], words: int
    ) -> Iterator[PlannedRequest]:
        quoted = self._schema.only(fields).quoted_columns
        cell = max(passages, key=lambda cell: (cell in quoted, len(plan.cells[cell])))
        parts = _Text(plan.cells[cell], max(words // 12, 1)).parts(words)
        slots = self._schema.only(fields).slots
        is_bare = not self._schema.by_name[fields[0]].items[0].path
        if is_bare and len(slots) == 1 and slots[0].column == cell and slots[0].kind != "text":
            parts = [part for part in parts if plan.offers.within({cell: [part]}).of(slots[0])] or parts[:1]
        if len(parts) > (most := self._job.limits.max_rows):
            raise RowError(
                f'"{fields[0]}" would be gathered from {len(parts):,} parts of the text, past the limit of {most:,}. '
                "Shorten the text, or raise STRUCTGEN_MAX_ROWS."
            )
        return (replace(_part_of(planned, fields, passages | {cell: [part]}), part_of=cell) for part in parts)


class _Text:
    """A text in pieces of at most `size` words, which end with a sentence or a line where they can."""

    def __init__(self, text: str, size: int) -> None:
        self._pieces = [piece for _, piece in split_text(text, size)]
        self._starts = [0, *accumulate(map(len, self._pieces))]
        self._words = [0, *accumulate(map(count_words, self._pieces))]
        self._stems: list[list[str]] = []

    def best(self, weights: Mapping[str, float], found: Sequence[Range], words: int, with_first: bool) -> list[Range]:
        """The passages that best match these words, in the text's order. With `found`, those that hold one of them.

        `with_first` adds the passage around the first of `found`: a letter's own date has no words that name it.
        """
        windows = [range(first, self._reach(first, min(words, _PASSAGE))) for first in range(len(self._pieces))]
        scores = self._scores(weights, windows)
        ranked = list(range(len(windows)))
        if holding := self._holding(found):
            ranked = [place for place in ranked if not holding.isdisjoint(windows[place])]
        top, opening = max(scores[place] for place in ranked), ranked[0]
        if with_first:
            earliest = min(holding)
            around = [place for place in ranked if earliest in windows[place]]
            opening = around[len(around) // 2]
        scores[opening] += _OPENING * top
        ranked = sorted(
            (place for place in ranked if scores[place] >= _WORTH_READING * top), key=lambda at: -scores[at]
        )
        # If there is room for only one passage, it is the best.
        if with_first and words >= 2 * _PASSAGE:
            ranked.insert(0, opening)
        chosen: set[int] = set()
        for window in map(windows.__getitem__, ranked):
            size = sum(self._words[at + 1] - self._words[at] for at in window if at not in chosen)
            is_new = chosen.isdisjoint(window) or not holding.intersection(window) <= chosen
            if is_new and size <= words:
                chosen.update(window)
                words -= size
        return self._ranges(chosen or set(windows[ranked[0]]))

    def parts(self, words: int) -> list[Range]:
        """They overlap by a sixth or more, so that an item at a border is whole in one of them."""
        parts, first = [], 0
        while True:
            stop = self._reach(first, words)
            parts += self._ranges(set(range(first, stop)))
            if stop == len(self._pieces):
                return parts
            earlier = range(stop - 1, first, -1)
            first = next((at for at in earlier if self._words[stop] - self._words[at] >= words // 6), first + 1)

    def _reach(self, first: int, words: int) -> int:
        return max(bisect_right(self._words, self._words[first] + words) - 1, first + 1)

    def _holding(self, found: Sequence[Range]) -> set[int]:
        return {bisect_right(self._starts, start) - 1 for start, _ in found}

    def _scores(self, weights: Mapping[str, float], windows: list[range]) -> list[float]:
        """BM25, without a term for length, since the windows have much the same."""
        self._stems = self._stems or [stems(piece) for piece in self._pieces]
        wanted = [[stem for stem in piece if stem in weights] for piece in self._stems]
        pieces_with = Counter(stem for piece in wanted for stem in set(piece))
        worth = {stem: weights[stem] * math.log(1 + len(wanted) / count) for stem, count in pieces_with.items()}
        counts = (Counter(stem for place in window for stem in wanted[place]) for window in windows)
        return [sum(worth[stem] * count / (count + 0.5) for stem, count in one.items()) for one in counts]

    def _ranges(self, places: set[int]) -> list[Range]:
        """Neighbours are joined, and white space at the ends is left out."""
        firsts, lasts = (sorted(place for place in places if place + side not in places) for side in (-1, 1))
        return [
            (self._starts[first], self._starts[last] + len(self._pieces[last].rstrip()))
            for first, last in zip(firsts, lasts, strict=True)
        ]


def _part_of(planned: PlannedRequest, fields: tuple[str, ...], passages: dict[str, list[Range]]) -> PlannedRequest:
    cells = {cell: _GAP.join(planned.cells[cell][start:end] for start, end in passages[cell]) for cell in passages}
    candidates = {name: left for name, left in planned.candidates.items() if name in fields}
    return replace(planned, fields=fields, cells=planned.cells | cells, candidates=candidates, passages=passages)
