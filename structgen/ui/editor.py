"""The work behind the left of the page: checks as the visitor types, uploads, and recipes in and out."""

import csv
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from structgen.compiler import Constraint, compile_schema
from structgen.errors import InputError, LimitError, StructgenError, blame
from structgen.job import Job
from structgen.recipe import Recipe, load_recipe
from structgen.records import Row
from structgen.run.host import EngineHost
from structgen.schema import load_schema
from structgen.settings import Limits
from structgen.tables import Table, as_table, open_table, parse_pasted
from structgen.ui.form import Form, json_lines, parse_examples
from structgen.ui.scratch import Scratch
from structgen.ui.snippet import client_code
from structgen.ui.worker import explain

# A keystroke checks this many rows; Generate checks them all.
_CHECKED_ROWS = 50
_SNIPPET_ROWS = 3
_TYPED_ROWS = 200
_MAX_EXAMPLES = 1_000


class Outline(NamedTuple):
    table: Table
    size: int
    head: list[Row]


@dataclass
class Review:
    """All that can be said of a form. Each part is filled in even where another is wrong."""

    rows: Outline | None = None
    constraint: Constraint | None = None
    prompt: str = ""
    code: str = ""
    errors: dict[str | None, str] = field(default_factory=dict)

    @contextmanager
    def noting(self, part: str | None) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.errors.setdefault(getattr(error, "part", None) or part, str(explain(error)))


class Editor:
    def __init__(self, host: EngineHost, scratch: Scratch, limits: Limits) -> None:
        self._host = host
        self._scratch = scratch
        self._limits = limits

    def rows(self, form: Form) -> Outline:
        with blame("rows"):
            if form.upload:
                return _read_upload(self._scratch.find(form.upload), self._limits)
            if not form.rows.strip():
                raise InputError("There are no rows yet. Type one name on each line, paste cells or upload a file.")
            return _outline(parse_pasted(form.rows, self._limits))

    def recipe(self, form: Form) -> Recipe:
        return form.recipe()

    def examples(self, form: Form) -> list[Row]:
        return parse_examples(form.examples)

    def review(self, form: Form, row_number: int, url: str) -> Review:
        review = Review()
        with review.noting("rows"):
            review.rows = self.rows(form)
        with review.noting("schema"):
            if form.mode == "schema" and form.source.strip():
                review.constraint = _constraint(form.source)
        if "schema" in review.errors:
            return review
        with review.noting(None):
            recipe = form.recipe()
            job = Job.from_recipe(recipe, self._limits)
            if review.rows:
                with blame("rows"):
                    job.check(as_table(review.rows.head, self._limits))
                review.code = client_code(recipe, review.rows.head[:_SNIPPET_ROWS], url)
                review.prompt = self._preview(job, review.rows, row_number)
        return review

    def upload(self, path: object) -> str:
        """The value for `Form.upload`, once the file is known to be a table."""
        file = self._scratch.find(path)
        _read_upload(file, self._limits)
        return str(file)

    def add_examples(self, text: str, path: object) -> str:
        rows = list(islice(open_table(self._scratch.find(path), self._limits), _MAX_EXAMPLES + 1))
        if len(rows) > _MAX_EXAMPLES:
            raise LimitError(f"The file has over {_MAX_EXAMPLES:,} examples. All go in every prompt, so keep a few.")
        return json_lines(parse_examples(text) + rows)

    def read_recipe(self, path: object) -> Recipe:
        return load_recipe(self._scratch.find(path))

    def open_recipe(self, recipe: Recipe, current: Form) -> Form:
        """A recipe with no rows of its own keeps the visitor's."""
        Job.from_recipe(recipe, self._limits)
        rows, upload = self._place_rows(recipe.rows) if recipe.rows else (current.rows, current.upload)
        form = Form.from_recipe(recipe)
        return form.model_copy(update={"rows": rows, "upload": upload, "source": form.source or current.source})

    def save_recipe(self, form: Form) -> str:
        recipe = form.recipe()
        Job.from_recipe(recipe, self._limits)
        file = self._scratch.new_file("recipe.toml")
        file.write_text(recipe.dumps(), encoding="utf-8")
        return self._scratch.link(file)

    def _preview(self, job: Job, rows: Outline, number: int) -> str:
        if not 1 <= number <= rows.size:
            return f"Choose a row from 1 to {rows.size:,}."
        row = next(islice(rows.table, number - 1, None))
        try:
            return self._host.preview(job, row)
        except StructgenError as error:
            return str(error)

    def _place_rows(self, rows: list[Row]) -> tuple[str, str]:
        """Rows go in the text box where they would read back unchanged, and into a file otherwise."""
        with suppress(InputError):
            if len(rows) <= _TYPED_ROWS and list(parse_pasted(text := _as_typed(rows), self._limits)) == rows:
                return text, ""
        file = self._scratch.new_file("recipe-rows.jsonl")
        file.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
        return "", str(file)


def with_example(text: str, line: str) -> str:
    """Add a kept row to the examples, in place of an earlier answer for the same input."""
    kept = parse_examples(line)
    inputs = [example.get("input") for example in kept]
    return json_lines([example for example in parse_examples(text) if example.get("input") not in inputs] + kept)


def _as_typed(rows: list[Row]) -> str:
    if all(list(row) == ["name"] for row in rows):
        return "\n".join(str(row["name"]) for row in rows)
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows([rows[0], *(row.values() for row in rows)])
    return text.getvalue().rstrip("\n")


def _outline(table: Table) -> Outline:
    rows = iter(table)
    head = list(islice(rows, _CHECKED_ROWS))
    return Outline(table, len(head) + sum(1 for _ in rows), head)


@lru_cache(maxsize=8)
def _read_upload(file: Path, limits: Limits) -> Outline:
    """Gradio names an upload's folder after its content, so a path never stands for other rows."""
    return _outline(open_table(file, limits))


@lru_cache(maxsize=8)
def _constraint(source: str) -> Constraint:
    return compile_schema(load_schema(source))
