"""Long lists of choices. Each is a file on the server, which the form names by its field."""

import json
from functools import lru_cache
from pathlib import Path

from structgen.errors import InputError, blame
from structgen.job.choices import Entry, read_entries
from structgen.records import OutputField, column_key
from structgen.settings import Limits
from structgen.ui.form import Form
from structgen.ui.scratch import Scratch

NO_FIELD = ""  # has the list that was attached last, until the user says whose it is
_FILE = "entries-of-a-recipe.json"


class FormLists:
    def __init__(self, scratch: Scratch, limits: Limits) -> None:
        self._scratch, self._limits = scratch, limits

    def read(self, form: Form) -> dict[str, list[Entry]]:
        with blame("texts"):
            return {field: _entries(self._scratch.find(path), self._limits) for field, path in form.lists().items()}

    def for_recipe(self, form: Form) -> dict[str, list[Entry]]:
        lists = self.read(form)
        with blame("texts"):
            if NO_FIELD in lists:
                raise InputError("The attached list belongs to no column yet. Choose one of type text, or remove it.")
        return lists

    def attach(self, form: Form, path: object, fields: list[OutputField]) -> dict[str, str]:
        """The form's changes for an uploaded list. It goes to the only field that fits, or the one that it names."""
        file = self._scratch.find(path)
        _entries(file, self._limits)
        names = listable(fields)
        named = [name for name in names if column_key(name) in column_key(file.stem)]
        field = next((found[0] for found in (names, named) if len(found) == 1), NO_FIELD)
        return {"choices": json.dumps(form.lists() | {field: str(file)})}

    def place(self, lists: dict[str, list[Entry]]) -> dict[str, str]:
        """The form's changes for a recipe's lists."""
        files = {field: self._scratch.new_file(_FILE) for field in lists}
        for field, file in files.items():
            file.write_text(json.dumps(lists[field]), encoding="utf-8")
        return {"choices": json.dumps({field: str(file) for field, file in files.items()}) if files else ""}


def listable(fields: list[OutputField]) -> list[str]:
    return [field.name for field in fields if field.path and field.kind == "text" and not field.format]


@lru_cache(maxsize=8)
def _entries(file: Path, limits: Limits) -> list[Entry]:
    return read_entries(json.loads(file.read_bytes()) if file.name == _FILE else file, limits)
