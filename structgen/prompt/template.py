"""The user's template: `{{column}}` is replaced by that row's cell, once, and nothing else is special."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from structgen.engines.base import Cell
from structgen.errors import InputError, check_characters, suggestion
from structgen.records import InputRow, column_key

# JSON such as {{"a": 1}} is not a placeholder.
_PLACEHOLDER = re.compile(r'\{\{(?!\s*"[^"{}]*"\s*:)([^{}\n]+)\}\}')
_SINGLE_BRACES = re.compile(r"(?<!\{)\{[^{}\n]+\}(?!\})")
# A placeholder with a brace missing, such as {{name} or {name}}.
_BROKEN = re.compile(r'\{\{[^{}":\n]{1,80}\}(?!\})|(?<!\{)\{[^{}":\n]{1,80}\}\}|\{\{\s*\w+(?=[^{}]*(?:\{|$))')


class Template:
    def __init__(self, text: Any) -> None:
        if not isinstance(text, str) or not text.strip():
            raise InputError("The prompt needs text. Write what to ask, with {{column}} where a row's cell goes.")
        check_characters(text, "The prompt")
        self.text = text
        self._parts = _PLACEHOLDER.split(text)
        self.names = [name.strip() for name in self._parts[1::2]]

    def check(self, columns: list[str]) -> None:
        """Refuse `{column}` or `{{column}`, which would reach the model as it stands, unless it is also filled in."""
        unused = {column_key(column) for column in columns} - {column_key(name) for name in self.names}
        for text in (*_SINGLE_BRACES.findall(self.text), *self.broken()):
            if column_key(name := text.strip("{}")) in unused:
                raise InputError(f"The prompt has {text}, which is not filled in. Write {{{{{name}}}}}.")

    def broken(self) -> list[str]:
        """Text that looks like a mistyped placeholder, and would reach the model as it stands."""
        return [found for text in self._parts[::2] for found in _BROKEN.findall(text)]

    def fill(self, cells: Mapping[str, str]) -> tuple[str, ...]:
        """The template's text, with a Cell for each placeholder."""
        parts = self._parts.copy()
        parts[1::2] = [Cell(cells[name]) for name in self.names]
        return tuple(parts)


def find_column(name: str, columns: Iterable[str], user: str) -> str:
    """The column that `name` means. `user` starts the error: "The prompt has {{name}}"."""
    columns = list(columns)
    if name in columns:
        return name
    matches = [column for column in columns if column_key(column) == column_key(name)]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise InputError(f"{user}, which could be any of {_listed(matches)}. Spell it like one of them.")
    raise InputError(
        f"{user}, but there is no such column.{suggestion(name, columns)} The columns are {_listed(columns)}."
    )


def read_cells(row: InputRow, columns: Mapping[str, str]) -> dict[str, str]:
    """The text for each name, given the column that each name means."""
    cells = row.cells | row.shown if row.shown else row.cells
    return {name: cell_text(cells.get(column)) for name, column in columns.items()}


def cell_text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell.strip()
    return "" if cell is None else json.dumps(cell, ensure_ascii=False)


def _listed(columns: list[str]) -> str:
    return ", ".join(f'"{column}"' for column in columns[:50]) + (", …" if len(columns) > 50 else "")
