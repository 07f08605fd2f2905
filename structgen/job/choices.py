"""Long lists of choices. They stay out of the prompt and the regex, where their field counts as plain text."""

import json
import logging
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from heapq import nsmallest
from typing import Any

from pydantic import BaseModel

from structgen.errors import InputError, LimitError, check_characters
from structgen.job.options import named_fields
from structgen.job.unlisting import as_plain_text
from structgen.quality.outputs import put
from structgen.recipe import Recipe
from structgen.records import OutputField, column_key, digest
from structgen.schema.answers import answer_path
from structgen.schema.fields import output_fields
from structgen.settings import Limits
from structgen.tables import Table, as_table, open_table
from structgen.tables.cells import as_text, is_blank

log = logging.getLogger(__name__)

MAX_ENTRIES, MAX_NAMES = 100_000, 1_000_000
# A Literal or enum past either of these is a long list. It would fill most of a small model's context.
_LONG_ENTRIES, _LONG_CHARS = 1_000, 20_000

# As a recipe holds it: a value alone, or a list of the value and its other names.
Entry = str | list[str]


class Entries:
    """One field's list. `names` holds, for each value, the value itself and then its other names."""

    def __init__(self, rows: list[Entry]) -> None:
        self.rows = rows
        self.names = {names[0]: names for names in ([row] if isinstance(row, str) else row for row in rows)}
        self.values = list(self.names)

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def key(self) -> bytes:
        return digest(self.rows)

    def spelling(self, field: str, text: str) -> str:
        """The value that a text spells in any case, or that alone has it as another name. Raises ValueError."""
        if text in self.names:
            return text
        found = self._by_name.get(column_key(text), [])
        found = [value for value in found if column_key(value) == column_key(text)] or found
        if len(found) != 1:
            hint = "".join(f' Did you mean "{value}"?' for value, _ in self.matching(text, 1))
            raise ValueError(f'"{field}": "{text:.60}" is not one of its {len(self):,} choices.{hint}')
        return found[0]

    def matching(self, text: str, count: int) -> list[tuple[str, str]]:
        """The values with a name that holds every typed word, each with that name. The closest come first."""
        typed = column_key(text)
        names: Collection[str] = self._by_name
        for word in typed.split():
            names = [name for name in names if word in name]
        found: dict[str, str] = {}
        # One value may match by many of its names.
        for name in nsmallest(50 * count, names, key=lambda name: (not name.startswith(typed), len(name))):
            for value in sorted(self._by_name[name], key=lambda value: column_key(value) != name):
                found.setdefault(value, next(one for one in self.names[value] if column_key(one) == name))
        return list(found.items())[:count]

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        values: dict[str, list[str]] = {}
        for value, names in self.names.items():
            for name in dict.fromkeys(map(column_key, names)):
                values.setdefault(name, []).append(value)
        return values


def read_choices(recipe: Recipe, limits: Limits) -> Recipe:
    """The recipe with the entries of each list in it, wherever they came from."""
    if not isinstance(recipe.choices, Mapping):
        raise InputError(f'choices is {recipe.choices!r:.60}. Give the lists by field: {{"job": Path("jobs.csv")}}.')
    lists = {name: read_entries(given, limits, str(name)) for name, given in recipe.choices.items()}
    return replace(recipe, choices=lists)


def read_entries(given: Any, limits: Limits, field: str = "") -> list[Entry]:
    """From a Path, a table or a list. Text is never a path, since a recipe may come from a visitor."""
    subject = f'The list for "{field}"' if field else "The list"
    if isinstance(given, str | bytes) or not isinstance(given, os.PathLike | Iterable):
        raise InputError(f'{subject} is {given!r:.60}. Give its values, or in Python a file as Path("list.csv").')
    merged: dict[str, dict[str, None]] = {}
    names = 0
    for number, (value, *others) in enumerate(_rows(given, limits, field), 1):
        check_characters(" ".join([value, *others]), f"{subject}, entry {number:,},")
        if value:
            merged.setdefault(value, {value: None}).update(dict.fromkeys(filter(None, others)))
        elif any(others):
            raise InputError(f"{subject}: entry {number:,} has other names but no value. Fill in its first column.")
        names += 1 + len(others)
        _check_size(subject, len(merged), names)
    if not merged:
        raise InputError(f"{subject} is empty. Put its values in the first column, under a heading.")
    return [list(names) if len(names) > 1 else value for value, names in merged.items()]


def long_lists(
    model: type[BaseModel] | None, choices: Mapping[str, list[Entry]]
) -> tuple[type[BaseModel] | None, dict[str, Entries]]:
    """The class as the language model sees it, and by field the lists that were taken out of it or given beside it."""
    if model is None:
        if choices:
            raise InputError("A list of choices belongs to a field, and the answer is plain text. Add a schema.")
        return None, {}
    fields, lists = output_fields(model), {}
    for field in named_fields("choices", list(choices), fields):
        lists[field.name] = entries = Entries(choices[field.name])
        if field.kind != "text" or field.format:
            raise InputError(f'"{field.name}" has a list of choices, so it must hold one text. Make its type str.')
        if field.choices and (unknown := entries.names.keys() - set(field.choices)):
            raise InputError(
                f'The list for "{field.name}" has "{min(unknown):.60}", which the schema does not allow. '
                "Make the field's type str, or remove the entry."
            )
    for field in fields:
        if field.name in lists or _is_long(field):
            _check_size(f'"{field.name}"', len(field.choices), 0)
            if field.choices and (plain := as_plain_text(model, field)):
                model = plain
                lists.setdefault(field.name, Entries(list(field.choices)))
    return model, lists


def as_listed(text: str, model: type[BaseModel], lists: Mapping[OutputField, Entries]) -> str:
    """An answer's JSON with each value spelt as its list has it. Raises ValueError for one that is not listed."""
    try:
        answer = json.loads(text)
    except ValueError:
        return text  # Validation says what is wrong with it.
    for field, entries in lists.items():
        path = tuple(map(str, answer_path(model, field.path)))
        if isinstance(value := field._replace(path=path).pick(answer), str) and value not in entries.names:
            answer = put(answer, path, entries.spelling(field.name, value))
            text = json.dumps(answer, ensure_ascii=False)
    return text


def _is_long(field: OutputField) -> bool:
    choices = field.choices
    return field.kind == "text" and (len(choices) > _LONG_ENTRIES or sum(map(len, choices)) > _LONG_CHARS)


def _check_size(subject: str, entries: int, names: int) -> None:
    if entries > MAX_ENTRIES or names > MAX_NAMES:
        raise LimitError(
            f"{subject} has more than {MAX_ENTRIES:,} choices or {MAX_NAMES:,} names. Keep those that rows may need."
        )


def _rows(given: Any, limits: Limits, field: str) -> Iterator[list[str]]:
    """Each entry's value and other names. Only a table's cells are parted at semicolons."""
    if isinstance(given, os.PathLike):
        given = open_table(given, limits)
        if column_key(heading := given.columns[0]) not in (column_key(field), "name"):
            log.warning(f'The list\'s first row, "{heading:.60}", was read as its heading and is not a choice.')
    elif hasattr(given, "columns"):
        given = as_table(given, limits)
    elif isinstance(given, Mapping):
        given = ([value, *_cells(others)] for value, others in given.items())
    for row in given:
        if isinstance(given, Table) or isinstance(row, Mapping):
            value, *others = map(_text, row.values() or [None])
            yield [value, *(name.strip() for cell in others for name in cell.split(";"))]
        else:
            yield [_text(cell) for cell in _cells(row) or [None]]


def _cells(row: Any) -> list[Any]:
    return list(row) if isinstance(row, list | tuple) else [row]


def _text(cell: Any) -> str:
    return "" if is_blank(cell) else as_text(cell).strip()
