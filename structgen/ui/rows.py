"""The form's rows, which are typed, uploaded or a stored run's, and the way back from rows to the form."""

import csv
import io
import json
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path

from structgen.errors import InputError, blame
from structgen.job.counting import NUMBER
from structgen.prompt.template import Template
from structgen.records import Row
from structgen.run.opened import Run
from structgen.settings import Limits
from structgen.tables import DOCUMENT_FORMATS, Table, flatten_records, list_sheets, parse_pasted, split_table
from structgen.tables.pasted import header_of_column
from structgen.ui.continuing import FormRuns, input_name
from structgen.ui.form import ROW_FIELDS, Form, whole_number
from structgen.ui.scratch import Scratch
from structgen.ui.uploads import Counted, Uploads, count_rows

_RECIPE_ROWS = "recipe-rows.jsonl"
# The browser keeps what is in the box, and has room for a few million characters.
_BOX_CHARS = 1_000_000


class RowsGone(InputError):
    """The form names a file or a run that the server no longer has."""


class FormRows:
    def __init__(self, scratch: Scratch, limits: Limits, runs: FormRuns) -> None:
        self._scratch, self._limits, self._runs = scratch, limits, runs
        self.uploads = Uploads(limits)

    def read(self, form: Form, patience: float | None = None) -> Counted:
        """Raises StillReading if uploaded files take more than `patience` seconds."""
        with blame("rows"):
            header_row = whole_number(form.header_row, "The header row")
            split = whole_number(form.split, "The number of words in a part")
            if form.upload:
                table, size = self.uploads.read(
                    self._files(form),
                    form.sheet or None,
                    header_row,
                    labels=self._scratch.find(form.labels) if form.labels else None,
                    split=split,
                    patience=patience,
                    known=self._runs.documents(form),
                )
                return Counted(_flattened(table, placeholders(form.prompt)), size)
            if form.stored:
                return self._stored(form)
            if form.rows.strip():
                header_row = self.found_header(form) if header_row is None else header_row
                table = parse_pasted(form.rows, self._limits, header_row=header_row)
                return count_rows(table if split is None else split_table(table, split, self._limits))
            if form.count.strip():
                return Counted(Table([], lambda: iter(())), 0)
            raise InputError("There are no rows yet. Type one name on each line, paste cells or upload files.")

    def found_header(self, form: Form) -> int | None:
        """The line that is taken as the header of one typed column, where the user has named none."""
        if form.label() or form.header_row.strip():
            return None
        return header_of_column(form.rows, placeholders(form.prompt))

    def sheets(self, form: Form) -> list[str]:
        """The sheets to choose from, even where the chosen one cannot be read."""
        files = self._files(form)
        return _sheets(files[0], self._limits) if len(files) == 1 else []

    def are_files(self, form: Form) -> bool:
        """Whether the rows came from files of the user's, as opposed to the box or a recipe."""
        return form.label() not in ("", _RECIPE_ROWS)

    def upload(self, paths: list[object], current: Form) -> dict[str, str]:
        """The form's changes for new files. Documents join the documents there, and take the place of namesakes."""
        files = [self._scratch.find(path) for path in paths]
        with suppress(InputError):
            earlier = self._files(current)
            if _are_documents(earlier) and files and all(file.suffix.lower()[1:] in DOCUMENT_FORMATS for file in files):
                names = {file.name for file in files}
                return {"upload": "\n".join(map(str, [*(one for one in earlier if one.name not in names), *files]))}
        self.stop_reading(current)
        return no_files() | {"upload": "\n".join(map(str, files)), "split": current.split}

    def attach_labels(self, path: object) -> dict[str, str]:
        return {"labels": str(self._scratch.find(path))}

    def stop_reading(self, form: Form) -> None:
        with suppress(InputError):
            self.uploads.stop(self._files(form))

    def place(self, rows: list[Row], prompt: str) -> dict[str, str]:
        """The form's changes that make these its rows: in the box where they read back unchanged, else in a file."""
        return self._as_typed(rows, prompt) or {"upload": write_rows(self._scratch, _RECIPE_ROWS, rows)}

    def place_run(self, run: Run, prompt: str, invented: bool) -> dict[str, str]:
        """As `place`, for a stored run. Rows from a file stay in the store, with their formats and documents."""
        table, name = run.table(), input_name(run)
        if invented:
            seeds = _seeds(table)
            return self.place(seeds, prompt) if seeds else {}
        if name in ("", _RECIPE_ROWS) and not table.types:
            rows, size = [], 0
            for row in table.input_rows():
                if (size := size + len(str(row.cells))) > 4 * _BOX_CHARS or any(row[1:]):
                    break
                rows.append(row.cells)
            else:
                if typed := self._as_typed(rows, prompt):
                    return typed
        return {"stored": run.id, "stored_name": name or f"The rows of run {run.id}"}

    def _as_typed(self, rows: list[Row], prompt: str) -> dict[str, str] | None:
        cells = io.StringIO()
        csv.writer(cells, delimiter="\t", lineterminator="\n").writerows([*rows[:1], *(row.values() for row in rows)])
        names = "\n".join(str(row.get("name", "")) for row in rows)
        for text, header_row in ((names, ""), (cells.getvalue().rstrip("\n"), ""), (cells.getvalue(), "1")):
            typed = {"rows": text, "header_row": header_row}
            with suppress(InputError):
                if len(text) <= _BOX_CHARS and list(self.read(Form(prompt=prompt).changed(typed)).table) == rows:
                    return typed
        return None

    def _files(self, form: Form) -> tuple[Path, ...]:
        try:
            return tuple(map(self._scratch.find, form.uploads()))
        except InputError as error:
            raise RowsGone(str(error)) from None

    def _stored(self, form: Form) -> Counted:
        try:
            run = self._runs.open(form, form.stored)
        except InputError:
            raise RowsGone("The run that held these rows is no longer stored. Upload them again.") from None
        return Counted(run.table(), run.stored.info().total // run.samples)


def no_files() -> dict[str, str]:
    """The form's changes that go back to the typed rows."""
    return dict.fromkeys(set(ROW_FIELDS) - {"rows"}, "")


def write_rows(scratch: Scratch, name: str, rows: list[Row]) -> str:
    file = scratch.new_file(name)
    with file.open("w", encoding="utf-8") as lines:
        lines.writelines(json.dumps(row) + "\n" for row in rows)
    return str(file)


def _are_documents(files: tuple[Path, ...]) -> bool:
    """One text file alone is a list of names."""
    return len(files) > 1 or any(file.suffix.lower()[1:] in set(DOCUMENT_FORMATS) - {"txt"} for file in files)


def _seeds(invented: Table) -> list[Row]:
    """The fewest rows that, taken in turn and numbered, give these."""
    rows = list(invented)
    if all(row.get(NUMBER) == number for number, row in enumerate(rows, 1)):
        rows = [{name: cell for name, cell in row.items() if name != NUMBER} for row in rows]
    turns = (size for size in range(1, len(rows)) if all(map(dict.__eq__, islice(rows, size, None), rows)))
    return [row for row in rows[: next(turns, None)] if row]


def placeholders(prompt: str) -> tuple[str, ...]:
    try:
        return tuple(Template(prompt).names)
    except InputError:
        return ()


_flattened = lru_cache(maxsize=8)(flatten_records)
_sheets = lru_cache(maxsize=8)(list_sheets)
