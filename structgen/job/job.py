"""A job: a recipe and its model class, checked once."""

import json
from dataclasses import replace
from functools import cached_property
from typing import Any

from pydantic import BaseModel

from structgen.engines.base import Prompt, Turn
from structgen.errors import InputError, LimitError, blame, check_characters
from structgen.job.answers import AnswerSchema
from structgen.job.choices import read_choices
from structgen.job.counting import counted
from structgen.job.examples import Examples
from structgen.job.inputs import Inputs
from structgen.job.notes import answer_notes, prompt_notes
from structgen.job.options import check_messages, check_size, named_fields, whole_number
from structgen.job.sampling import JobSampling, sampling_columns
from structgen.prompt.instructions import opening_before_nearest, opening_turns
from structgen.prompt.template import Template
from structgen.recipe import Recipe
from structgen.records import InputRow, Row, digest
from structgen.schema import load_schema
from structgen.schema.fields import json_schema
from structgen.settings import Limits, load_settings
from structgen.tables import Table, flatten_records

DEFAULT_RETRIES = 2
MAX_RETRIES = 5


class Job:
    """`model` is a class from Python, which takes the place of the recipe's schema text."""

    def __init__(self, recipe: Recipe, model: type[BaseModel] | None = None, limits: Limits | None = None) -> None:
        self.limits = limits = limits or load_settings().limits
        with blame("schema"):
            recipe = read_choices(recipe, limits)
        self._given = recipe if model is None else replace(recipe, schema=None)
        self.system = recipe.system
        with blame("schema"):
            if self._given.schema is not None:
                check_characters(self._given.schema, "The schema")
                model = load_schema(self._given.schema)
            self.model, self.schema = model, AnswerSchema(model, recipe.choices)
            self.fields, self.lists = self.schema.fields, self.schema.lists
        with blame("prompt"):
            self.template = Template(recipe.prompt)
            check_messages(recipe.prompt, recipe.system, recipe.chat, limits)
            self.inputs = Inputs(self.template, self.schema)
        with blame("sampling"):
            self.samples = whole_number("samples", recipe.samples, 1, limits.max_rows)
            retries = DEFAULT_RETRIES if recipe.retries is None else recipe.retries
            self.retries = whole_number("retries", retries, 0, MAX_RETRIES)
            self.sampling = JobSampling(recipe, model is not None, limits)
        with blame("rows"):
            self.count = None if recipe.count is None else whole_number("count", recipe.count, 1, limits.max_rows)
            if recipe.date_order not in (None, "dmy", "mdy"):
                raise InputError(f'date_order is {recipe.date_order!r:.60}. Use "dmy" for the day first, or "mdy".')
            if recipe.passages is not None:
                whole_number("passages", recipe.passages, 1, 10**9)
            if not isinstance(recipe.learn, bool):
                raise InputError(f"learn is {recipe.learn!r:.60}. Use true or false.")
            self.unique = named_fields("unique", recipe.unique, self.fields)
        with blame("examples"):
            self.examples = Examples(recipe, self.schema, self.inputs, self.sampling.regex, limits)
        with blame("examples" if self.examples else "schema"):
            self.turns = self._opening() if recipe.chat else None

    @property
    def from_class(self) -> bool:
        return self.model is not None and self._given.schema is None

    def amended(self, **changes: Any) -> "Job":
        return Job(self.recipe.amended(**changes), self.model if self.from_class else None, self.limits)

    @cached_property
    def recipe(self) -> Recipe:
        """The job as a run keeps it. A class from Python is kept as its JSON Schema, which has no validators."""
        schema, choices = self._given.schema, self._given.choices
        if schema is None and self.schema.model:
            schema = json.dumps(json_schema(self.schema.model, "serialization"), ensure_ascii=False, indent=2)
            choices = {name: entries.rows for name, entries in self.lists.items()}
        return replace(
            self._given,
            schema=schema,
            choices=choices,
            sampling=self.sampling.as_given(),
            examples=self.examples.rows,
            retries=None if self.retries == DEFAULT_RETRIES else self.retries,
            unique=[field.name for field in self.unique],
            rows=[],
            split=None,
        )

    @cached_property
    def fingerprint(self) -> bytes:
        """Stored runs resume by this, also in later releases. For a schema given as text it holds only what the user
        wrote, and an option that is not used leaves no trace in it."""
        recipe = self._given
        schema = recipe.schema or (self._rules, "".join(text for _, text in self.turns or ()))
        sampling = [sorted(entry.changed().items()) for entry in self.sampling.entries]
        options = (recipe.system, [field.name for field in self.unique], recipe.nearest)
        later = [] if options == ("", [], None) else [options]
        examples = [(example.prompt, example.answer) for example in self.examples.solved]
        return digest(schema, recipe.prompt, examples, recipe.chat, sampling, self.samples, *later, *recipe.methods())

    @cached_property
    def request_key(self) -> bytes:
        """What all of this job's requests share. With a plan's own part, rows are reused by it."""
        return digest(self._given.schema, self._rules, self.turns, self.retries, *self._given.methods())

    def prepare(self, table: Table | None) -> Table:
        """The rows to answer: the table's, or `count` rows that take the table's in turn as their seeds."""
        table = table and flatten_records(table, self.template.names)
        if self.count is not None:
            return counted(self.count, table)
        if table is None:
            with blame("rows"):
                raise InputError("There are no rows. Give some, or a count of rows to invent.")
        return table

    def check_early(self, table: Table) -> None:
        """As much of `check` as can be done without using up rows that can be read only once."""
        table = self.prepare(table)
        if not table.one_shot:
            self.check(table)
        elif table.columns:
            self._check_columns(table.columns)

    def check(self, table: Table) -> int:
        """Refuse what would fail, before any request. Returns the number of rows."""
        count = size = 0
        with blame("rows"):
            has_settings = sampling_columns(tuple(table.columns))
            for count, row in enumerate(table, 1):
                if count == 1:
                    self._check_columns(table.columns)
                size += sum(map(len, map(str, row.values())))
                self._check_run_size(count, size)
                if has_settings and not (self.sampling.per_row and count > len(self.sampling.entries)):
                    self.sampling.of(row, count - 1, 0)
        with blame("sampling"):
            self.sampling.check_length(count)
        return count

    def notes(self, table: Table) -> list[tuple[str, str]]:
        """Warnings about what would run but is probably not meant, each with the part of the job that it concerns."""
        notes = prompt_notes(self.template, table.columns if self.count is None else [])
        if self.count and self.count > 1 and not self.unique and all(one.greedy for one in self.sampling.entries):
            notes += [("sampling", "At temperature 0, equal prompts give equal rows. Raise it to invent varied ones.")]
        return notes + answer_notes(self.schema, self.examples, table.columns)

    def cells(self, row: Row | InputRow) -> dict[str, str]:
        """The text that the prompt and the quotes get from a row."""
        return self.inputs.cells(row)

    def is_example(self, row: Row | InputRow) -> bool:
        return bool(self.examples) and self.examples.holds(self.cells(row))

    def prompt_for(self, row: Row | InputRow) -> Prompt:
        """Where examples are learnt from, a line stands for them, since choosing them takes a model."""
        parts = self.template.fill(self.cells(row))
        if not self.examples.many:
            return Prompt(self.turns, parts)
        stand_in = [(f"[A few of the {len(self.examples):,} examples, and this row's nearest]", "[Their answers]")]
        return Prompt(tuple(opening_before_nearest(self.schema.model, stand_in, self.system)), parts)

    def preview(self, row: Row | InputRow) -> str:
        return self.prompt_for(row).transcript

    @property
    def _rules(self) -> Any:
        constraint = self.schema.constraint
        return constraint and (constraint.regex, constraint.checked_after, *(one.key for one in self.lists.values()))

    def _opening(self) -> tuple[Turn, ...]:
        shown = self.examples.in_prefix
        examples = [(one.prompt, self.schema.as_copied(one.answer, self.cells(one.row))) for one in shown]
        turns = tuple(opening_turns(self.schema.model, examples, self.system))
        text = "".join(text for _, text in turns)
        check_size("The schema and the examples have", text, self.limits)
        check_characters(text, "The schema")
        return turns

    def _check_columns(self, columns: list[str]) -> None:
        self.inputs.bind(columns)
        with blame("sampling"):
            self.sampling.check_columns(columns)

    def _check_run_size(self, rows: int, size: int) -> None:
        if rows * self.samples > self.limits.max_rows:
            raise LimitError(
                f"The run asks for more than {self.limits.max_rows:,} answers (rows times samples). "
                "Split it, or raise STRUCTGEN_MAX_ROWS."
            )
        if size * self.samples > self.limits.max_run_mb << 20:
            raise LimitError(
                f"The result would hold more than {self.limits.max_run_mb:,} MB of input (rows times samples). "
                "Remove the columns that the prompt does not use, ask for fewer samples, or raise STRUCTGEN_MAX_RUN_MB."
            )
