"""Check the form as the visitor types, on the first rows and examples."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import islice
from typing import Any

from pydantic import BaseModel

from structgen.compiler import Constraint
from structgen.errors import StructgenError, check_characters
from structgen.job import Job
from structgen.job.answers import AnswerSchema
from structgen.job.choices import Entry
from structgen.job.examples import FEW
from structgen.job.job import DEFAULT_RETRIES
from structgen.prompt.template import Template
from structgen.recipe import Recipe
from structgen.recipe.offer import answer_columns, offered_prompt
from structgen.records import Row, column_key
from structgen.run.host import EngineHost
from structgen.schema import load_schema
from structgen.schema.fields import output_fields
from structgen.tables import Table
from structgen.ui.editor import CHECKED_ROWS, PATIENCE_SECONDS, Editor
from structgen.ui.form import SLIDERS, Form
from structgen.ui.rows import RowsGone
from structgen.ui.uploads import Counted, StillReading
from structgen.ui.wording import placed

# What takes a faulty part out of the form, so that the parts after it are checked as well.
_NO_EXAMPLES = {"examples": "", "examples_file": "", "nearest": ""}
_WITHOUT: dict[str | None, dict[str, Any]] = {
    "schema": {"mode": "text", "regex": "", "unique": "", "choices": ""} | _NO_EXAMPLES,
    "sampling": dict.fromkeys(SLIDERS)
    | {"stop": "", "seed": "", "regex": "", "samples": 1, "retries": DEFAULT_RETRIES},
    "examples": _NO_EXAMPLES,
    "rows": {"split": ""},
    "texts": {"passages": "", "choices": ""},
    "invention": {"unique": "", "count": "1"},
}


@dataclass
class Feedback:
    """All that can be said of a form. Each part is filled in even where another is wrong."""

    rows: Counted | None = None
    reading: StillReading | None = None
    rows_gone: bool = False
    found_header: bool = False  # above one typed column
    sheets: list[str] = field(default_factory=list)
    attached: Counted | None = None
    examples: list[Row] = field(default_factory=list)  # the typed ones, and the first attached
    lists: dict[str, list[Entry]] = field(default_factory=dict)
    model: type[BaseModel] | None = None
    constraint: Constraint | None = None
    recipe: Recipe | None = None  # only if nothing is wrong
    prompt: str = ""  # exactly what the model reads for the chosen row
    offer: str | None = None
    temperature: float | None = None  # the one that a run would use
    warnings: list[tuple[str, str]] = field(default_factory=list)
    errors: dict[str | None, str] = field(default_factory=dict)

    @contextmanager
    def noting(self, part: str | None) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.errors.setdefault(*placed(error, part))


def check_form(form: Form, editor: Editor, host: EngineHost, row_number: int = 1) -> Feedback:
    feedback = Feedback()
    with feedback.noting("rows"):
        _read_rows(feedback, form, editor)
    with feedback.noting("examples"):
        feedback.attached = editor.attached_examples(form)
        feedback.examples = editor.examples(form, CHECKED_ROWS)
    with feedback.noting("texts"):
        feedback.lists = editor.lists.read(form)
    with feedback.noting("schema"):
        if (source := form.schema_text()) is not None:
            feedback.model, feedback.constraint = _compile(source)
    if feedback.rows and not form.count.strip():
        with suppress(StructgenError):  # The job's check reports what is wrong with the prompt.
            _check_prompt(feedback, form, list(feedback.rows.table.head(CHECKED_ROWS)))

    while True:
        faulty = list(feedback.errors)
        for part in faulty:
            form = form.changed(_WITHOUT.get(part, {}))
        with feedback.noting(None):
            _check_job(feedback, form, editor, host, row_number)
        if list(feedback.errors) == faulty:
            return feedback


def _read_rows(feedback: Feedback, form: Form, editor: Editor) -> None:
    try:
        feedback.sheets = editor.rows.sheets(form)
        feedback.rows = editor.rows.read(form, PATIENCE_SECONDS)
        feedback.found_header = editor.rows.found_header(form) is not None
    except StillReading as reading:
        feedback.reading = reading
    except RowsGone:
        feedback.rows_gone = True
        raise


def _check_prompt(feedback: Feedback, form: Form, rows: list[Row]) -> None:
    fields = output_fields(feedback.model)
    feedback.offer = offered_prompt(form.prompt, rows, fields)
    if feedback.offer and form.prompt.strip():
        named = set(map(column_key, Template(form.prompt).names))
        for column in (column for column in answer_columns(rows, fields) if column_key(column) in named):
            warning = f"{{{{{column}}}}} holds the choices themselves, so the prompt shows the model the answers."
            feedback.warnings.append(("prompt", warning))


def _check_job(feedback: Feedback, form: Form, editor: Editor, host: EngineHost, row_number: int) -> None:
    examples = feedback.examples if form.examples or form.examples_file else []
    recipe = form.recipe(examples, editor.lists.for_recipe(form))
    # The first attached examples would fit in the prompt, where all of them do not.
    learnt = recipe.examples and feedback.attached and feedback.attached.size > FEW and recipe.nearest is None
    job = Job(replace(recipe, nearest=1) if learnt else recipe, limits=editor.limits)
    if not feedback.errors.keys() & {"schema", "sampling"}:
        feedback.temperature = job.sampling.entries[0].temperature
    if feedback.rows is None:
        return
    head = job.prepare(feedback.rows.table.head(CHECKED_ROWS)).head(CHECKED_ROWS)
    job.check(head)
    hidden = {*feedback.errors, "schema"}  # The schema's notes come from its model, whatever else is wrong.
    if feedback.attached:
        hidden.add("examples")  # What holds for the first ones, such as having one label, need not hold for all.
    if "schema" in feedback.errors:
        hidden.add("rows")  # No gold column matches a field of a schema that was taken out.
    feedback.warnings += [(part, text) for part, text in job.notes(head) if part not in hidden]
    if not feedback.errors:
        feedback.recipe = recipe
        size = recipe.count or feedback.rows.size
        feedback.prompt = f"Choose a row from 1 to {size:,}."
        if 1 <= row_number <= size:
            feedback.prompt = _preview(host, job, job.prepare(feedback.rows.table.head(row_number)), row_number)


def _preview(host: EngineHost, job: Job, table: Table, number: int) -> str:
    later = "[The examples for this row are chosen during the run, and are not shown here.]\n\n"
    try:
        row = next(islice(table.input_rows(), number - 1, None))
        return (later if job.examples.many else "") + host.preview(job, row)
    except StructgenError as error:
        return str(error)


@lru_cache(maxsize=8)
def _compile(source: str) -> tuple[type[BaseModel], Constraint | None]:
    check_characters(source, "The schema")
    model = load_schema(source)
    return model, AnswerSchema(model).constraint
