"""A job: schema, prompt, sampling settings and examples, checked once and ready to turn rows into requests."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

from pydantic import BaseModel

from structgen.engines.base import Prompt, Turn
from structgen.errors import InputError, LimitError, blame, check_characters
from structgen.job.counting import counted
from structgen.job.examples import Examples
from structgen.job.notes import job_notes
from structgen.job.options import check_messages, check_size, unique_fields, whole_number
from structgen.job.planner import Planner
from structgen.job.sampling import JobSampling
from structgen.job.validation import Validator
from structgen.prompt.instructions import opening_before_nearest, opening_turns
from structgen.prompt.template import Template, find_column, read_cells
from structgen.quality.confidence import Confidence
from structgen.quality.gold import gold_columns
from structgen.recipe import Recipe
from structgen.records import InputRow, Row, digest
from structgen.schema import load_schema
from structgen.schema.fields import json_schema, output_fields
from structgen.settings import Limits, load_settings
from structgen.tables import Table, flatten_records

DEFAULT_RETRIES = 2
MAX_RETRIES = 5
MAX_NEAREST = 64


class Job:
    """The arguments are those of `structgen.generate`. `source` is the text that `model` was loaded from, if any."""

    def __init__(
        self,
        model: type[BaseModel] | None,
        prompt: str,
        sampling: Any = None,
        examples: Any = None,
        chat: bool = True,
        samples: int = 1,
        retries: int | None = None,
        limits: Limits | None = None,
        source: str | None = None,
        *,
        system: str = "",
        count: int | None = None,
        unique: Sequence[str] = (),
        nearest: int | None = None,
    ) -> None:
        self.limits = limits or load_settings().limits
        self.model, self.system, self._chat, self._source = model, system, chat, source
        with blame("schema"):
            self.validator = Validator(model)
            self.constraint = self.validator.constraint
            self.fields = output_fields(model)
            self.confidence = Confidence(self.fields, is_json=model is not None)
            self.quoted_columns = [column for _, column in self.constraint._quotes] if self.constraint else []
        with blame("prompt"):
            self.template = Template(prompt)
            check_messages(prompt, system, chat, self.limits)
        with blame("sampling"):
            self.samples = whole_number("samples", samples, 1, self.limits.max_rows)
            self.retries = whole_number("retries", DEFAULT_RETRIES if retries is None else retries, 0, MAX_RETRIES)
            self.sampling = JobSampling(sampling, self.samples, model is not None, self.limits)
        with blame("rows"):
            self.count = None if count is None else whole_number("count", count, 1, self.limits.max_rows)
            self.unique = unique_fields(unique, self.fields)
        with blame("examples"):
            self.nearest = None if nearest is None else whole_number("nearest", nearest, 0, MAX_NEAREST)
            self.examples = Examples(examples, self)
            if self.examples and not chat:
                raise InputError("Raw mode sends the prompt alone. Write the examples into it, or turn raw mode off.")
            if self.nearest and not self.examples:
                raise InputError("nearest picks among examples, and there are none. Add some, or leave it out.")
        with blame("examples" if self.examples else "schema"):
            self.turns = self._opening()

    @classmethod
    def from_recipe(cls, recipe: Recipe, limits: Limits | None = None, retries: int | None = None) -> Self:
        with blame("schema"):
            check_characters(recipe.schema or "", "The schema")
            model = None if recipe.schema is None else load_schema(recipe.schema)
        return cls(
            model,
            recipe.prompt,
            recipe.sampling,
            recipe.examples or None,
            recipe.chat,
            recipe.samples,
            recipe.retries if retries is None else retries,
            limits,
            recipe.schema,
            system=recipe.system,
            count=recipe.count,
            unique=recipe.unique,
            nearest=recipe.nearest,
        )

    @cached_property
    def recipe(self) -> Recipe:
        """The job as a run keeps it. A class from Python is kept as its JSON Schema, which has no validators."""
        schema = self._source
        if schema is None and self.model:
            schema = json.dumps(json_schema(self.model, "serialization"), ensure_ascii=False, indent=2)
        return replace(
            Recipe(schema, self.template.text, self.sampling.as_given(), self.examples.rows, self._chat, self.samples),
            system=self.system,
            retries=None if self.retries == DEFAULT_RETRIES else self.retries,
            count=self.count,
            unique=[field.name for field in self.unique],
            nearest=self.nearest,
        )

    @cached_property
    def fingerprint(self) -> bytes:
        """Stored runs resume by this, also in later releases. For a schema given as text it holds only what the user
        wrote, and an option that is not used leaves no trace in it."""
        schema = self._source or (self._rules, "".join(text for _, text in self.turns or ()))
        sampling = [sorted(entry.changed().items()) for entry in self.sampling.entries]
        options = (self.system, [field.name for field in self.unique], self.nearest)
        later = [] if options == ("", [], None) else [options]
        return digest(schema, self.template.text, self.examples.pairs, self._chat, sampling, self.samples, *later)

    @cached_property
    def request_key(self) -> bytes:
        """What all of this job's requests share. With a task's own part, rows are reused by it."""
        return digest(self._source, self._rules, self.turns, self.retries)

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
            self.planner(table.columns)

    def check(self, table: Table) -> int:
        """Refuse what would fail, before any request. Returns the number of rows."""
        count = size = 0
        sampling_columns: dict[str, str] = {}
        with blame("rows"):
            for count, row in enumerate(table, 1):
                if count == 1:
                    sampling_columns = self.planner(table.columns).sampling_columns
                size += sum(map(len, map(str, row.values())))
                self._check_run_size(count, size)
                if sampling_columns and not (self.sampling.per_row and count > len(self.sampling.entries)):
                    self.sampling.of(row, count - 1, 0, sampling_columns)
        with blame("sampling"):
            self.sampling.check_length(count)
        return count

    def notes(self, table: Table) -> list[tuple[str, str]]:
        """Warnings about what would run but is probably not meant, each with the part of the job that it concerns."""
        return job_notes(self, table)

    def planner(self, columns: list[str]) -> Planner:
        return Planner(self, columns)

    def bind(self, columns: list[str]) -> dict[str, str]:
        """The column behind each placeholder and each Quote."""
        gold = set(gold_columns(columns, self.fields).values())
        uses = [("prompt", name, f"The prompt has {{{{{name}}}}}") for name in self.template.names]
        uses += [("schema", name, f'The schema has Quote("{name}")') for name in self.quoted_columns]
        with blame("prompt"):
            self.template.check(columns)
        bound = {}
        for part, name, user in uses:
            with blame(part):
                bound[name] = find_column(name, columns, user)
                if bound[name] in gold:
                    raise InputError(f"{user}, which holds the right answers. Remove it, or rename the column.")
        return bound

    def cells(self, row: Row | InputRow) -> dict[str, str]:
        """The text that the prompt and the quotes get from a row."""
        row = row if isinstance(row, InputRow) else InputRow(row)
        return read_cells(row, self.bind(list(row.cells)))

    def is_example(self, row: Row | InputRow) -> bool:
        return bool(self.examples) and self.examples.holds(self.cells(row))

    def prompt_for(self, row: Row | InputRow) -> Prompt:
        """Where examples are learnt from, a line stands for them, since choosing them takes a model."""
        parts = self.template.fill(self.cells(row))
        if not self.examples.many:
            return Prompt(self.turns, parts)
        stand_in = [(f"[A few of the {len(self.examples):,} examples, and this row's nearest]", "[Their answers]")]
        return Prompt(tuple(opening_before_nearest(self.model, stand_in, self.system)), parts)

    def preview(self, row: Row | InputRow) -> str:
        return self.prompt_for(row).transcript

    @property
    def has_right_answers(self) -> bool:
        """Whether the job looks like extraction or classification, as opposed to invention."""
        closed = any(field.choices or field.kind == "boolean" for field in self.fields)
        extracts = self.quoted_columns or self.examples or "extract" in self.template.text.casefold()
        return self.samples == 1 and self.count is None and bool(closed or extracts)

    @property
    def _rules(self) -> Any:
        return self.constraint and (self.constraint.regex, self.constraint.checked_after)

    def _opening(self) -> tuple[Turn, ...] | None:
        if not self._chat:
            return None
        turns = tuple(opening_turns(self.model, self.examples.in_prefix, self.system))
        text = "".join(text for _, text in turns)
        check_size("The schema and the examples have", text, self.limits)
        check_characters(text, "The schema")
        return turns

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
