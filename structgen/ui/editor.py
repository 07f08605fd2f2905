"""From the form to examples and a recipe, and from a recipe or a stored run back to the form."""

import json
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from structgen.errors import InputError, LimitError, SchemaError, blame
from structgen.job import Job
from structgen.job.examples import MAX_EXAMPLES
from structgen.recipe import Recipe, read_recipe
from structgen.recipe.gallery import gallery
from structgen.records import OutputField, Row
from structgen.schema import load_schema
from structgen.schema.columns import read_columns, write_columns
from structgen.schema.fields import output_fields
from structgen.settings import Limits
from structgen.tables import label_results, open_table
from structgen.ui.continuing import FormRuns
from structgen.ui.form import ROW_FIELDS, Form, json_lines, parse_examples
from structgen.ui.lists import FormLists
from structgen.ui.rows import FormRows, placeholders, write_rows
from structgen.ui.scratch import Scratch
from structgen.ui.uploads import Counted, StillReading

# A keystroke checks this many of the rows, and of the attached examples. Generate checks them all.
CHECKED_ROWS = 50
# How long a click or a keystroke waits for uploaded files.
PATIENCE_SECONDS = 1.0
_BOX_EXAMPLES = 200
_BOX_CHARS = 100_000


class Editor:
    def __init__(self, scratch: Scratch, limits: Limits, runs: FormRuns) -> None:
        self.limits = limits
        self.runs = runs
        self.rows = FormRows(scratch, limits, runs)
        self.lists = FormLists(scratch, limits)
        self._scratch = scratch

    def attached_examples(self, form: Form) -> Counted | None:
        with blame("examples"):
            return self.rows.uploads.read((self._scratch.find(form.examples_file),)) if form.examples_file else None

    def examples(self, form: Form, most_attached: int | None = None) -> list[Row]:
        """The typed examples, then the attached ones."""
        with blame("examples"):
            typed = parse_examples(form.examples, self.limits)
        attached = self.attached_examples(form)
        return typed + list(islice(attached.table, most_attached)) if attached else typed

    def recipe(self, form: Form) -> Recipe:
        return form.recipe(self.examples(form), self.lists.for_recipe(form))

    def attach_examples(self, form: Form, path: object) -> tuple[dict[str, str], list[str]]:
        """The form's changes for an uploaded table that joins its examples, and the notes on how it was read."""
        table = open_table(self._scratch.find(path), self.limits)
        with suppress(InputError):  # The schema may be written after its examples are attached.
            fields = _fields(form)
            quoted = [part.quote for field in fields for part in (field, *field.items) if part.quote]
            table = label_results(table, fields, [*placeholders(form.prompt), *quoted] or None)
        examples = self.examples(form)
        known = set(map(_filled_cells, examples))
        examples += islice((row for row in table if _filled_cells(row) not in known), MAX_EXAMPLES + 1)
        if len(examples) > MAX_EXAMPLES:
            raise LimitError(f"That makes more than {MAX_EXAMPLES:,} examples. Attach a random sample of them.")
        return self.place_examples(examples, form), table.notes

    def attach_list(self, form: Form, path: object) -> dict[str, str]:
        fields = []
        with suppress(InputError):
            fields = _fields(form)
        return self.lists.attach(form, path, fields)

    def place_examples(self, examples: list[Row], form: Form) -> dict[str, str]:
        """The form's changes that make these all of its examples."""
        if len(examples) <= _BOX_EXAMPLES and len(text := json_lines(examples)) <= _BOX_CHARS:
            return {"examples": text, "examples_file": ""}
        # What was typed stays in the box, since the browser keeps that and the server's files do not last.
        typed = set(map(_filled_cells, parse_examples(form.examples, self.limits)))
        box: list[Row] = []
        file: list[Row] = []
        for example in examples:
            (box if typed and _filled_cells(example) in typed else file).append(example)
        path = write_rows(self._scratch, "examples.jsonl", file) if file else ""
        return {"examples": json_lines(box), "examples_file": path}

    def read_recipe(self, path: object) -> Recipe:
        return read_recipe(self._scratch.find(path), self.limits)

    def open_recipe(self, recipe: Recipe, current: Form, own_rows: bool = False) -> Form:
        """The recipe as a form. Unless `own_rows`, the user's files stay if they fit it, as do rows that it lacks."""
        job, form = self._opened(recipe, current)
        if recipe.count is None and not own_rows and (self.rows.are_files(current) or not recipe.rows):
            kept = current.model_dump(include=set(ROW_FIELDS)) | {"split": form.split or current.split}
            if self._fit(form.changed(kept), job):
                return form.changed(kept)
        return form.changed(self.rows.place(recipe.rows, recipe.prompt) if recipe.rows else {})

    def open_run(self, run_id: str, current: Form) -> Form:
        """A stored run's job and rows as a form."""
        run = self.runs.open(current, run_id)
        if not (run.recipe and run.stored.state().has_rows):
            raise InputError("The store does not hold its recipe and all of its rows.")
        _, form = self._opened(run.recipe, current)
        rows = self.rows.place_run(run, form.prompt, invented=run.recipe.count is not None)
        return form.changed(rows | {"run": run.id, "split": ""})

    def save_recipe(self, form: Form) -> tuple[str, Recipe]:
        """The link to the recipe's file, and the recipe. It holds typed rows, but not a file of them."""
        recipe = self.recipe(form)
        self._job_without_examples(recipe)
        if (form.rows.strip() or form.label()) and not self.rows.are_files(form):
            recipe = replace(recipe, rows=list(self.rows.read(form.changed({"split": ""})).table))
        if _outgrew_ready_recipe(recipe):
            recipe = replace(recipe, title="", description="")
        return self.publish("recipe.toml", recipe.dumps()), recipe

    def publish(self, name: str, text: str) -> str:
        """The link to a new file."""
        file = self._scratch.new_file(name)
        file.write_text(text, encoding="utf-8", errors="backslashreplace")
        return self._scratch.link(file)

    def _opened(self, recipe: Recipe, current: Form) -> tuple[Job, Form]:
        """The recipe's job, and its form without rows."""
        if isinstance(recipe.sampling, list):
            raise InputError(
                "This recipe has sampling settings for each row, which the page cannot show. "
                "Move them into columns such as sampling.temperature, or run it with structgen run."
            )
        job = self._job_without_examples(recipe)
        form = Form.from_recipe(recipe, job.sampling.entries[0].temperature)
        changes = self.place_examples(recipe.examples, Form()) | current.model_dump(include={"token", "key"})
        changes |= self.lists.place(recipe.choices)
        if recipe.schema and _opens_as_columns(recipe.schema, current):
            changes["mode"] = "columns"
        return job, form.changed(changes | {"source": form.source or current.source})

    def _fit(self, form: Form, job: Job) -> bool:
        try:
            job.check(self.rows.read(form, PATIENCE_SECONDS).table.head(CHECKED_ROWS))
        except InputError as error:
            return isinstance(error, StillReading)
        return True

    def _job_without_examples(self, recipe: Recipe) -> Job:
        """Checking thousands of examples is left to the run."""
        return Job(replace(recipe, examples=[], nearest=None), limits=self.limits)


def _fields(form: Form) -> list[OutputField]:
    schema = form.schema_text()
    return output_fields(None if schema is None else load_schema(schema))


def _opens_as_columns(source: str, current: Form) -> bool:
    """For someone who works in that view, and for a schema that it wrote."""
    try:
        view = read_columns(source)
        return current.mode == "columns" or write_columns(view).strip() == source.strip()
    except SchemaError:
        return False


def _outgrew_ready_recipe(recipe: Recipe) -> bool:
    """Whether the title and description are those of a ready recipe, and the prompt no longer is."""
    return any(
        (ready.title, ready.description) == (recipe.title, recipe.description) and ready.prompt != recipe.prompt
        for ready in gallery().values()
    )


def _filled_cells(row: Row) -> str:
    """A table gives every row every column, so nulls do not tell two examples apart."""
    return json.dumps({name: cell for name, cell in row.items() if cell is not None}, sort_keys=True)
