"""From the form to rows, examples and a recipe, and back. What is too long for a text box lives in a file."""

import csv
import io
import json
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from structgen.errors import InputError, LimitError, blame
from structgen.job import Job
from structgen.job.examples import MAX_EXAMPLES
from structgen.prompt.template import Template
from structgen.recipe import Recipe, read_recipe
from structgen.records import Row
from structgen.schema import load_schema
from structgen.schema.fields import output_fields
from structgen.settings import Limits
from structgen.tables import (
    Table,
    flatten_records,
    label_results,
    list_sheets,
    open_table,
    parse_pasted,
    split_table,
)
from structgen.ui.form import ROW_FIELDS, Form, json_lines, parse_examples, whole_number
from structgen.ui.scratch import Scratch

# A keystroke checks this many of the rows, and of the attached examples. Generate checks them all.
CHECKED_ROWS = 50
_BOX_ROWS = 200
_BOX_CHARS = 100_000
_RECIPE_ROWS = "recipe-rows.jsonl"


class Counted(NamedTuple):
    table: Table
    size: int


class Editor:
    def __init__(self, scratch: Scratch, limits: Limits) -> None:
        self.limits = limits
        self._scratch = scratch

    def rows(self, form: Form) -> Counted:
        with blame("rows"):
            header_row = whole_number(form.header_row, "The header row")
            split = whole_number(form.split, "The number of words in a part")
            if form.upload:
                files = tuple(map(self._scratch.find, form.uploads()))
                table, size = _open(files, self.limits, form.sheet or None, header_row, split)
                return Counted(_flattened(table, _placeholders(form.prompt)), size)
            if form.rows.strip():
                table = parse_pasted(form.rows, self.limits, header_row=header_row)
                return _count(table if split is None else split_table(table, split, self.limits))
            if form.count.strip():
                return Counted(Table([], lambda: iter(())), 0)
            raise InputError("There are no rows yet. Type one name on each line, paste cells or upload files.")

    def sheets(self, form: Form) -> list[str]:
        """The sheets to choose from, even where the chosen one cannot be read."""
        files = form.uploads()
        return _sheets(self._scratch.find(files[0]), self.limits) if len(files) == 1 else []

    def attached_examples(self, form: Form) -> Counted | None:
        with blame("examples"):
            return _open((self._scratch.find(form.examples_file),), self.limits) if form.examples_file else None

    def examples(self, form: Form, most_attached: int | None = None) -> list[Row]:
        """The typed examples, then the attached ones."""
        with blame("examples"):
            typed = parse_examples(form.examples, self.limits)
        attached = self.attached_examples(form)
        return typed + list(islice(attached.table, most_attached)) if attached else typed

    def recipe(self, form: Form) -> Recipe:
        return form.recipe(self.examples(form))

    def upload(self, paths: list[object]) -> dict[str, str]:
        """The form's changes for newly uploaded rows, which are read afresh."""
        files = "\n".join(str(self._scratch.find(path)) for path in paths)
        return {"upload": files, "sheet": "", "header_row": "", "split": ""}

    def attach_examples(self, form: Form, path: object) -> tuple[dict[str, str], list[str]]:
        """The form's changes for an uploaded table that joins its examples, and the notes on how it was read."""
        table = open_table(self._scratch.find(path), self.limits)
        with suppress(InputError):  # The schema may be written after its examples are attached.
            schema = form.schema_text()
            table = label_results(table, output_fields(None if schema is None else load_schema(schema)))
        examples = self.examples(form)
        known = set(map(_filled_cells, examples))
        examples += islice((row for row in table if _filled_cells(row) not in known), MAX_EXAMPLES + 1)
        if len(examples) > MAX_EXAMPLES:
            raise LimitError(f"That makes more than {MAX_EXAMPLES:,} examples. Attach a random sample of them.")
        return self.place_examples(examples, form), table.notes

    def place_examples(self, examples: list[Row], form: Form) -> dict[str, str]:
        """The form's changes that make these all of its examples."""
        if len(examples) <= _BOX_ROWS and len(text := json_lines(examples)) <= _BOX_CHARS:
            return {"examples": text, "examples_file": ""}
        # What was typed stays in the box, since the browser keeps that and the server's files do not last.
        typed = set(map(_filled_cells, parse_examples(form.examples, self.limits)))
        box: list[Row] = []
        file: list[Row] = []
        for example in examples:
            (box if typed and _filled_cells(example) in typed else file).append(example)
        return {"examples": json_lines(box), "examples_file": self._write("examples.jsonl", file) if file else ""}

    def read_recipe(self, path: object) -> Recipe:
        return read_recipe(self._scratch.find(path), self.limits)

    def open_recipe(self, recipe: Recipe, current: Form) -> Form:
        """The recipe as a form. One with no rows of its own keeps the current rows, if they fit it."""
        job = self._job_without_examples(recipe)
        changes = self.place_examples(recipe.examples, Form())
        if recipe.rows:
            changes |= self._place_rows(recipe.rows)
        elif recipe.count is None:
            with suppress(InputError):
                job.check(self.rows(current).table.head(CHECKED_ROWS))
                changes |= current.model_dump(include=set(ROW_FIELDS))
        form = Form.from_recipe(recipe)
        return form.model_copy(update=changes | {"source": form.source or current.source})

    def save_recipe(self, form: Form) -> tuple[str, Recipe]:
        """The link to the recipe's file, and the recipe. It holds typed rows, but not a file of them."""
        recipe = self.recipe(form)
        self._job_without_examples(recipe)
        if form.label() == _RECIPE_ROWS or (form.rows.strip() and not form.upload):
            recipe = replace(recipe, rows=list(self.rows(form).table))
        return self.publish("recipe.toml", recipe.dumps()), recipe

    def publish(self, name: str, text: str) -> str:
        """The link to a new file."""
        file = self._scratch.new_file(name)
        file.write_text(text, encoding="utf-8", errors="backslashreplace")
        return self._scratch.link(file)

    def _job_without_examples(self, recipe: Recipe) -> Job:
        """Checking thousands of examples is left to the run."""
        return Job.from_recipe(replace(recipe, examples=[], nearest=None), self.limits)

    def _place_rows(self, rows: list[Row]) -> dict[str, str]:
        """Rows go in the text box where they would read back unchanged, and into a file otherwise."""
        with suppress(InputError):
            if len(rows) <= _BOX_ROWS and list(parse_pasted(text := _as_typed(rows), self.limits)) == rows:
                return {"rows": text}
        return {"upload": self._write(_RECIPE_ROWS, rows)}

    def _write(self, name: str, rows: list[Row]) -> str:
        file = self._scratch.new_file(name)
        with file.open("w", encoding="utf-8") as lines:
            lines.writelines(json.dumps(row) + "\n" for row in rows)
        return str(file)


def _as_typed(rows: list[Row]) -> str:
    if all(list(row) == ["name"] for row in rows):
        return "\n".join(str(row["name"]) for row in rows)
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows([rows[0], *(row.values() for row in rows)])
    return text.getvalue().rstrip("\n")


def _filled_cells(row: Row) -> str:
    """A table gives every row every column, so nulls do not tell two examples apart."""
    return json.dumps({name: cell for name, cell in row.items() if cell is not None}, sort_keys=True)


def _placeholders(prompt: str) -> tuple[str, ...]:
    try:
        return tuple(Template(prompt).names)
    except InputError:
        return ()


def _count(table: Table) -> Counted:
    return Counted(table, sum(1 for _ in table))


# Gradio names an upload's folder after its content, so a path never stands for other rows.
@lru_cache(maxsize=8)
def _open(
    files: tuple[Path, ...],
    limits: Limits,
    sheet: str | None = None,
    header_row: int | None = None,
    split: int | None = None,
) -> Counted:
    source = files[0] if len(files) == 1 else list(files)
    return _count(open_table(source, limits, sheet=sheet, header_row=header_row, split=split))


_flattened = lru_cache(maxsize=8)(flatten_records)
_sheets = lru_cache(maxsize=8)(list_sheets)
