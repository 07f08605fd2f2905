"""A prompt that shows the model a table's rows, and not their answers, in the user's own words where there are any."""

import re
from collections.abc import Sequence
from functools import cache

from structgen.prompt.template import Template, cell_text
from structgen.recipe.gallery import DEFAULT, gallery
from structgen.records import OutputField, Row, column_key

_PASSED_OVER = ("gold_", "sampling.", "_")
# These say which row it is, not what it holds.
_PLACES = {"id", "file", "part", "page"}
_MAX_COLUMNS = 20
# A column of labels may hold a few that are misspelt, or that the user took out of the choices.
_LABEL_SHARE = 0.8


def prompt_columns(columns: Sequence[str]) -> list[str]:
    """The columns that hold input, as opposed to right answers, settings or an earlier run's status."""
    return [column for column in columns if not column_key(column).startswith(_PASSED_OVER)]


def answer_columns(rows: Sequence[Row], fields: Sequence[OutputField]) -> list[str]:
    """The input columns whose cells are the choices of a field."""
    parts = [part for field in fields for part in (field, *field.items)]
    choices = [set(map(column_key, part.choices)) for part in parts if part.choices]
    found = []
    for column in prompt_columns(list(rows[0]) if rows else []):
        cells = [key for row in rows if (key := column_key(cell_text(row[column])))]
        if cells and any(sum(cell in known for cell in cells) >= _LABEL_SHARE * len(cells) for known in choices):
            found.append(column)
    return found


def offered_prompt(prompt: str, rows: Sequence[Row], fields: Sequence[OutputField]) -> str | None:
    """A better prompt for a table that starts with `rows`, or None if `prompt` will do."""
    columns = list(rows[0]) if rows else []
    answers = set(map(column_key, answer_columns(rows, fields)))
    labels = answers | {column_key(field.name) for field in fields if field.choices}
    usable = [name for name in prompt_columns(columns) if column_key(name) not in labels and _fits_braces(name)]
    usable = [name for name in usable if column_key(name) not in _PLACES] or usable
    named = list(dict.fromkeys(Template(prompt).names)) if prompt.strip() else []
    known = set(map(column_key, columns))

    if any(column_key(name) in known - answers for name in named):
        leaks = [name for name in named if column_key(name) in answers]
        return _without(prompt, leaks) if leaks else None
    # A prompt that reads nothing but a column of labels is there to map them.
    if not usable or answers & set(map(column_key, named)):
        return None
    if prompt == _opening_prompt():
        prompt, named = "", []
    if len(named) == len(usable) == 1:
        return re.sub(_placeholder(named[0]), lambda _: f"{{{{{usable[0]}}}}}", prompt)
    question = _without(prompt, named) or "Give the answer that fits this input."
    return "\n".join([question, "", *(f"{name}: {{{{{name}}}}}" for name in usable[:_MAX_COLUMNS])])


def _without(prompt: str, names: list[str]) -> str:
    """The lines that only show these columns go, and a sentence that holds one speaks of it by name."""
    for name in names:
        prompt = re.sub(rf"(?m)^([^\n{{}}.?!]{{1,40}}:)? *{_placeholder(name)} *(\n|\Z)", "", prompt)
        prompt = re.sub(_placeholder(name), f"the {name}".replace("\\", r"\\"), prompt)
    return prompt.strip()


def _placeholder(name: str) -> str:
    return rf"\{{\{{\s*{re.escape(name)}\s*\}}\}}"


@cache
def _opening_prompt() -> str:
    """The one prompt that nobody chose."""
    return gallery()[DEFAULT].prompt


def _fits_braces(column: str) -> bool:
    return Template(f"{{{{{column}}}}}").names == [column]
