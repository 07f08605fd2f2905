"""A compiled schema: its regex, the rules that the regex leaves open, and the grammar that each row gets."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any

from pydantic import BaseModel

from structgen.compiler.candidates import Candidates
from structgen.compiler.conversion import NotInText, taken_values
from structgen.compiler.grammar import Grammar
from structgen.compiler.limits import MAX_DEPTH, MAX_SIZE
from structgen.compiler.part import Part, shown
from structgen.compiler.printer import spell
from structgen.compiler.row_schema import Choices, row_schema
from structgen.compiler.slots import near
from structgen.compiler.tree import NOTHING, Node, Slot, alt, json_value, rewrite, seq, walk
from structgen.errors import RowError

# The printer escapes NUL, so it can mark a place in a printed regex.
_MARK = re.compile("\0([0-9]+)\0")
_KINDS = {"datetime": "date with a time", "decimal": "number", "integer": "whole number"}


class Constraint:
    """Every text that `regex` matches in full is valid, except under the rules in `checked_after`."""

    def __init__(self, part: Part, name: str, model: type[BaseModel] | None = None, choices: Choices = ()) -> None:
        self._grammar = spell(part.node)
        self._schema = partial(row_schema, model, choices) if model else None
        self._grammar.schema = cache(self._schema) if self._schema else None
        self.regex = self._grammar.regex
        rules = (
            (note.field or name, note.text if note.kind == "rule" else f"quotes the column {shown(note.text)}")
            for note in part.notes
            if note.kind in ("rule", "quote")
        )
        self.checked_after = [{"field": field, "rule": rule} for field, rule in dict.fromkeys(rules)]
        self._name = name
        self._node = part.node
        self._caps = [note for note in part.notes if note.kind == "cap"]
        self._from_row = [note for note in part.notes if note.slot]
        self._quoted = [note for note in part.notes if note.kind == "quote"]
        self._quotes = tuple(dict.fromkeys((note.field, note.text) for note in self._quoted))
        self._slots = [node for node in walk(part.node) if isinstance(node, Slot)] if self._from_row else []
        self._templates: dict[frozenset[Node], Grammar | None] = {}

    def __repr__(self) -> str:
        return f"<Constraint for {self._name}: {len(self.regex):,} characters, {len(self.checked_after)} checked after>"

    def _cap_warnings(self, value: Any) -> list[str]:
        warnings = (
            f'"{note.field or self._name}" reached the cap of {note.text}, so it may be cut short.'
            for note in self._caps
            if note.reached and any(note.reached(trail[-1]) for trail in note.places(value))
        )
        return list(dict.fromkeys(warnings))

    def _check_quotes(self, value: Any, cells: Mapping[str, str]) -> str | None:
        """A quoted date may be either reading of what its cell holds."""
        try:
            taken_values(value, self._quoted, Candidates(cells), "dmy")
        except NotInText as error:
            return str(error)
        return None

    def _for_row(self, row: Mapping[str, str] | Candidates) -> tuple[Grammar, list[str]]:
        """The grammar with each slot narrowed to what the row offers, and warnings where it is not."""
        if not self._slots:
            return self._grammar, []
        candidates = row if isinstance(row, Candidates) else Candidates(row)
        spans = cache(candidates.spans)
        offers = {slot: _offer(slot, candidates, spans) for slot in self._slots}
        if all(node is slot.default for slot, node in offers.items()):
            return self._grammar, []
        empty = frozenset[Node](slot for slot, node in offers.items() if node is NOTHING)
        if (template := self._template(empty)) is None:
            raise RowError(self._why_no_answer(empty, candidates))
        texts: dict[str, Grammar] = {}
        narrowed: dict[Node, Node] = dict.fromkeys(empty, NOTHING)
        loose = set()
        room = MAX_SIZE
        for index, (slot, node) in enumerate(offers.items()):
            if node is NOTHING:
                continue
            size = node.size * template.compact.count(f"\0{index}\0") if node else 0
            if node is None or size > room or self._node.depth + node.depth > MAX_DEPTH:
                loose.add(slot.column)
                node, size = slot.default, 0
            room -= size
            narrowed[slot] = node
            texts[str(index)] = spell(node, above=self._node.depth)
        grammar = Grammar(
            _MARK.sub(lambda mark: texts[mark[1]].regex, template.regex),
            _MARK.sub(lambda mark: texts[mark[1]].compact, template.compact),
        )
        grammar.tree = partial(rewrite, self._node, narrowed.get)
        typed = [slot for slot in self._slots if slot.kind != "text"]
        grammar.schema = self._grammar.schema
        if typed and self._schema:
            grammar.schema = partial(self._schema, {slot: _forms(slot, candidates) for slot in typed})
        grammar.per_row = True
        text_quotes = (note for note in self._quoted if note.slot and note.slot.kind == "text")
        grammar.quotes = tuple(dict.fromkeys(note.field or self._name for note in text_quotes))
        return grammar, [
            f'A quote from the column "{column}" is checked afterwards: the cell is long, or other rules apply.'
            for column in sorted(loose - {""})
        ]

    def _template(self, empty: frozenset[Node]) -> Grammar | None:
        """The regex without the slots that the row offers nothing for, and with marks for the others."""
        if empty not in self._templates:
            node = rewrite(self._node, lambda node: NOTHING if node in empty else None)
            marks: dict[Node, str] = {slot: f"\0{index}\0" for index, slot in enumerate(self._slots)}
            self._templates[empty] = None if node is NOTHING else spell(node, marks)
        return self._templates[empty]

    def _why_no_answer(self, empty: frozenset[Node], candidates: Candidates) -> str:
        notes = [note for note in self._quoted if note.slot in empty]
        note = next((note for note in notes if note.slot and not self._template(frozenset([note.slot]))), notes[0])
        field, kind = note.field or self._name, note.slot.kind if note.slot else "text"
        if not candidates.cells[note.text].strip():
            return f'"{field}" must quote the column "{note.text}", which is empty. Fill it, or allow None.'
        return (
            f'"{field}" must be copied from the column "{note.text}", which holds no {_KINDS.get(kind, kind)} '
            "that fits it. Allow None, or remove the Quote so that the model may work it out."
        )


def _offer(slot: Slot, candidates: Candidates, spans: Callable[[str], Node | None]) -> Node | None:
    """The slot's regex for a row, or None if it has to be checked afterwards."""
    if slot.kind == "text":
        if (node := spans(slot.column)) is NOTHING:
            return NOTHING
        longest = max(end - start for start, end in candidates.ranges(slot.column))
        ruled = slot.ruled or slot.least > 1 or (slot.most is not None and slot.most < longest)
        return None if ruled or node is None else seq('"', node, '"')
    written = alt(*map(json_value, _forms(slot, candidates)))
    if slot.column:
        return written
    if written is NOTHING:
        return slot.default
    in_digits = (one for one in candidates.of(slot) if slot.kind != "time" and re.match(r"\d\d?\W+\d", one.forms[0]))
    years = [one.readings[0].year for one in in_digits]
    return alt(written, near(slot, years) if years else slot.default)


def _forms(slot: Slot, candidates: Candidates) -> Sequence[str]:
    """A plain date or time needs only those that its own regex lacks."""
    if slot.column:
        return list(dict.fromkeys(form for one in candidates.of(slot) for form in one.forms))
    return list(dict.fromkeys(one.forms[0] for one in candidates.of(slot) if one.forms[0] not in one.forms[2:]))
