"""A compiled schema: its regex, the rules that the regex leaves open, and the checks that each row gets."""

import json
import re
from collections.abc import Mapping
from functools import cache, partial
from typing import Any

from pydantic import BaseModel

from structgen.compiler.grammar import Grammar
from structgen.compiler.limits import MAX_DEPTH, MAX_SIZE
from structgen.compiler.matching import matches
from structgen.compiler.part import Note, Part, shown
from structgen.compiler.printer import spell
from structgen.compiler.quotes import spans
from structgen.compiler.tree import NOTHING, Node, Slot, rewrite, seq, walk
from structgen.errors import RowError

# The printer escapes NUL, so it can mark a place in a printed regex.
_MARK = re.compile("\0([0-9]+)\0")


class Constraint:
    """Every text that `regex` matches in full is valid, except under the rules in `checked_after`."""

    def __init__(self, part: Part, name: str, model: type[BaseModel] | None = None) -> None:
        self._grammar = spell(part.node)
        self._grammar.schema = cache(partial(_json_schema, model)) if model else None
        self.regex = self._grammar.regex
        rules = (
            (note.field or name, note.text if note.kind == "rule" else f"quotes the column {shown(note.text)}")
            for note in part.notes
            if note.kind != "cap"
        )
        self.checked_after = [{"field": field, "rule": rule} for field, rule in dict.fromkeys(rules)]
        self._name = name
        self._node = part.node
        self._caps = [note for note in part.notes if note.kind == "cap"]
        self._quoted = [note for note in part.notes if note.kind == "quote"]
        self._quotes = tuple(dict.fromkeys((note.field, note.text) for note in self._quoted))
        self._slots = [node for node in walk(part.node) if isinstance(node, Slot)] if self._quoted else []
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
        for note in self._quoted:
            for trail in note.places(value):
                found = trail[-1]
                if isinstance(found, str) and found not in cells[note.text] and not _is_other_branch(note, trail):
                    return f'"{note.field or self._name}": {shown(found)} does not occur in the column "{note.text}".'
        return None

    def _for_row(self, cells: Mapping[str, str]) -> tuple[Grammar, list[str]]:
        """The grammar with each quoted string narrowed to the spans of its cell, and warnings where it is not."""
        if not self._slots:
            return self._grammar, []
        by_column = {column: spans(cells[column]) for column in {slot.column for slot in self._slots}}
        empty = frozenset[Node](slot for slot in self._slots if by_column[slot.column] is NOTHING)
        if (template := self._template(empty)) is None:
            column = next(slot.column for slot in self._slots if slot in empty)
            field = next(field for field, quoted in self._quotes if quoted == column)
            raise RowError(f'"{field}" must quote the column "{column}", which is empty. Fill it, or allow None.')
        texts: dict[str, Grammar] = {}
        narrowed: dict[Node, Node] = dict.fromkeys(empty, NOTHING)
        loose = set()
        room = MAX_SIZE
        for index, slot in enumerate(self._slots):
            node = by_column[slot.column]
            if node is NOTHING:
                continue
            cell = cells[slot.column].strip()
            ruled = slot.ruled or slot.least > 1 or (slot.most is not None and slot.most < len(cell))
            size = node.size * template.compact.count(f"\0{index}\0") if node else 0
            if node is None or ruled or size > room or self._node.depth + node.depth > MAX_DEPTH:
                loose.add(slot.column)
                texts[str(index)] = spell(slot.default, above=self._node.depth)
            else:
                room -= size
                narrowed[slot] = seq('"', node, '"')
                texts[str(index)] = spell(narrowed[slot])
        grammar = Grammar(
            _MARK.sub(lambda mark: texts[mark[1]].regex, template.regex),
            _MARK.sub(lambda mark: texts[mark[1]].compact, template.compact),
        )
        grammar.tree = partial(rewrite, self._node, narrowed.get)
        grammar.schema = self._grammar.schema
        grammar.quotes = tuple(dict.fromkeys(field or self._name for field, _ in self._quotes))
        return grammar, [
            f'A quote from the column "{column}" is checked afterwards: the cell is long, or other rules apply.'
            for column in sorted(loose)
        ]

    def _template(self, empty: frozenset[Node]) -> Grammar | None:
        """The regex without the slots whose cell is empty, and with marks for the others."""
        if empty not in self._templates:
            node = rewrite(self._node, lambda node: NOTHING if node in empty else None)
            marks: dict[Node, str] = {slot: f"\0{index}\0" for index, slot in enumerate(self._slots)}
            self._templates[empty] = None if node is NOTHING else spell(node, marks)
        return self._templates[empty]


def _json_schema(model: type[BaseModel]) -> dict[str, Any]:
    document = getattr(model, "__structgen_json_schema__", None)
    return model.model_json_schema() if document is None else document


def _is_other_branch(note: Note, trail: tuple[Any, ...]) -> bool:
    return any(matches(node, json.dumps(trail[-1 - up], ensure_ascii=False)) for up, node in note.unless)
