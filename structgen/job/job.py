"""A job: schema, prompt, sampling settings and examples, checked once and ready to turn rows into requests."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, Self

from pydantic import BaseModel

from structgen.compiler import compile_pattern
from structgen.engines.base import Prompt, Request
from structgen.errors import InputError, LimitError, RowError, blame
from structgen.job.examples import answer_text, solved_rows
from structgen.job.sampling import read_cell, sampling_columns
from structgen.job.validation import Invalid, Validator
from structgen.prompt.instructions import opening_turns
from structgen.prompt.template import Template, broken_character, find_column, read_cells
from structgen.quality.confidence import Confidence
from structgen.quality.scoring import gold_columns
from structgen.recipe import Recipe
from structgen.records import Row
from structgen.sampling import SEEDS, Sampling, check_sampling
from structgen.schema import load_schema
from structgen.schema.fields import output_fields
from structgen.settings import Limits, load_settings
from structgen.tables import Table, as_table

MAX_RETRIES = 5


class Task(NamedTuple):
    """One answer to get. `key` is equal for tasks that must get the same answer, and None for sampled ones."""

    request: Request
    cells: dict[str, str]
    regex: str | None
    warnings: list[str]
    key: bytes | None


class Job:
    def __init__(
        self,
        model: type[BaseModel] | None,
        prompt: str,
        sampling: Any = None,
        examples: Any = None,
        chat: bool = True,
        samples: int = 1,
        retries: int = 2,
        limits: Limits | None = None,
        source: str | None = None,
    ) -> None:
        self.limits = limits or load_settings().limits
        with blame("schema"):
            self.validator = Validator(model)
            self.constraint = self.validator.constraint
            self.fields = output_fields(model)
            self.confidence = Confidence(self.fields, is_json=model is not None)
            self._quoted = [column for _, column in self.constraint._quotes] if self.constraint else []
        with blame("prompt"):
            self._template = Template(prompt)
            self._check_size("The prompt has", len(prompt))
            if not isinstance(chat, bool):
                raise InputError(f"chat is {chat!r:.60}. Use true, or false to send the prompt alone.")
        with blame("sampling"):
            self.samples = _count("samples", samples, 1, self.limits.max_rows)
            self.retries = _count("retries", retries, 0, MAX_RETRIES)
            self._per_row = isinstance(sampling, list | tuple)
            listed = sampling if self._per_row else [{} if sampling is None else sampling]
            self._sampling = [
                self._check_sampling(one, Sampling(), f"Sampling settings {at + 1} of the list: " * self._per_row)
                for at, one in enumerate(listed)
            ]
        with blame("examples"):
            shown = [] if examples is None else self._solved(as_table(examples, self.limits))
            if shown and not chat:
                raise InputError("Raw mode sends the prompt alone. Write the examples into it, or turn raw mode off.")
        with blame("examples" if shown else "schema"):
            self._turns = tuple(opening_turns(model, shown)) if chat else None
            opening = "".join(text for _, text in self._turns or ())
            self._check_size("The schema and the examples have", len(opening))
            if broken := broken_character(opening):
                raise InputError(f"The schema or an example holds half of a character, {broken}. Remove it.")
        rules = self.constraint and (self.constraint.regex, self.constraint.checked_after)
        # Stored runs resume by `fingerprint`, also in later releases, so for a schema given as text it holds only
        # what the user wrote. Rows are reused by `_asking` and a task's own part: exactly what the engine is asked.
        self._asking = digest(source, rules, self._turns, self.retries)
        settings = [sorted(one.changed().items()) for one in self._sampling]
        self.fingerprint = digest(source or (rules, opening), prompt, shown, chat, settings, self.samples)

    @classmethod
    def from_recipe(cls, recipe: Recipe, limits: Limits | None = None, retries: int = 2) -> Self:
        with blame("schema"):
            model = None if recipe.schema is None else load_schema(recipe.schema)
        examples = recipe.examples or None
        return cls(
            model, recipe.prompt, recipe.sampling, examples, recipe.chat, recipe.samples, retries, limits, recipe.schema
        )

    def check(self, table: Table) -> int:
        """Refuse what would fail, before any request. Returns the number of rows."""
        count = 0
        settings: dict[str, str] = {}
        with blame("rows"):
            for count, row in enumerate(table, 1):
                if count == 1:
                    self.planner(table.columns)
                    settings = sampling_columns(table.columns)
                if count * self.samples > self.limits.max_rows:
                    raise LimitError(
                        f"The run asks for more than {self.limits.max_rows:,} answers (rows times samples). "
                        "Split it, or raise STRUCTGEN_MAX_ROWS."
                    )
                if settings and not (self._per_row and count > len(self._sampling)):
                    self._row_sampling(row, count - 1, settings)
        if self._per_row and count != len(self._sampling):
            with blame("sampling"):
                raise InputError(
                    f"The sampling list has {len(self._sampling)} entries for {count} rows. "
                    "Give one for each row, or one dict for all."
                )
        return count

    def planner(self, columns: list[str]) -> Callable[[Row, int, int], Task]:
        """The function from a row, its index and a sample number to a task. It raises RowError."""
        bound = self._bind(columns)
        settings = sampling_columns(columns)
        if not settings:
            with blame("sampling"):
                for sampling in self._sampling:
                    self._check_samples(sampling, "")

        def plan(row: Row, index: int, sample: int) -> Task:
            try:
                sampling = self._row_sampling(row, index, settings)
            except InputError as error:  # Rows that can be read only once were not checked in advance.
                raise RowError(str(error)) from None
            return self._task(read_cells(row, bound), sampling, sample)

        return plan

    def prompt_for(self, row: Row) -> Prompt:
        return Prompt(self._turns, self._template.fill(read_cells(row, self._bind(list(row)))))

    def preview(self, row: Row) -> str:
        return self.prompt_for(row).transcript

    def _task(self, cells: dict[str, str], sampling: Sampling, sample: int) -> Task:
        parts = self._template.fill(cells)
        if (size := sum(map(len, parts))) > self.limits.max_prompt_chars:
            raise RowError(
                f"This row's prompt has {size:,} characters, past the limit of {self.limits.max_prompt_chars:,}. "
                "Shorten its cells."
            )
        warnings = []
        for name, text in cells.items():
            if not text:
                warnings.append(f'The cell in the column "{name}" is empty.')
            elif broken := broken_character(text):
                raise RowError(f'The cell in the column "{name}" holds half of a character, {broken}. Remove it.')
        key = digest(self._asking, parts, cells, sampling.as_dict()) if sampling.greedy else None
        regex = sampling.regex
        if sample and sampling.sampling_seed is not None:
            sampling = replace(sampling, sampling_seed=(sampling.sampling_seed + sample) % SEEDS)
        if self.constraint:
            grammar, loose = self.constraint._for_row(cells)
            request = Request(Prompt(self._turns, parts), sampling, grammar)
            return Task(request, cells, None, warnings + loose, key)
        request = Request(Prompt(self._turns, parts), sampling, compile_pattern(regex) if regex else None)
        return Task(request, cells, regex, warnings, key)

    def _bind(self, columns: list[str]) -> dict[str, str]:
        """The column behind each placeholder and each Quote."""
        gold = set(gold_columns(columns, self.fields).values())
        uses = [("prompt", name, f"The prompt has {{{{{name}}}}}") for name in self._template.names]
        uses += [("schema", name, f'The schema has Quote("{name}")') for name in self._quoted]
        with blame("prompt"):
            self._template.check(columns)
        bound = {}
        for part, name, user in uses:
            with blame(part):
                bound[name] = find_column(name, columns, user)
                if bound[name] in gold:
                    raise InputError(f"{user}, which holds the right answers. Remove it, or rename the column.")
        return bound

    def _row_sampling(self, row: Row, index: int, settings: dict[str, str]) -> Sampling:
        sampling = self._sampling[index if self._per_row else 0]
        if settings:
            given = {key: read_cell(key, row.get(column)) for key, column in settings.items()}
            place = f"Row {index + 1}, sampling columns: "
            sampling = self._check_sampling(given, sampling, place)
            self._check_samples(sampling, place)
        return sampling

    def _check_sampling(self, given: Any, base: Sampling, place: str) -> Sampling:
        try:
            sampling = check_sampling(given, base)
            if sampling.max_new_tokens > self.limits.max_new_tokens:
                raise LimitError(
                    f"max_new_tokens is {sampling.max_new_tokens:,}, past the limit of "
                    f"{self.limits.max_new_tokens:,}. Lower it, or raise STRUCTGEN_MAX_NEW_TOKENS."
                )
            if sampling.regex and self.constraint:
                raise InputError("regex cannot go with a schema, which makes its own. Remove one of the two.")
            if sampling.regex:
                compile_pattern(sampling.regex)
        except InputError as error:
            raise type(error)(f"{place}{error}") from None
        return sampling

    def _check_samples(self, sampling: Sampling, place: str) -> None:
        if self.samples > 1 and sampling.greedy:
            raise InputError(
                f"{place}{self.samples} samples of a row would all be the same at temperature 0 or top_k 1. "
                "Raise the temperature, or ask for one sample."
            )

    def _solved(self, table: Table) -> list[tuple[str, str]]:
        """Each example's prompt and answer."""
        solved, size = [], 0
        regex = None if self._per_row else self._sampling[0].regex
        for number, row, readings in solved_rows(table, self.fields):
            try:
                cells = read_cells(row, self._bind(list(row)))
                answer = answer_text(readings, self.validator, cells, self.fields)
                if regex:
                    self.validator.output(answer, cells, regex)
            except (Invalid, InputError) as error:
                raise InputError(f"Example {number}: {error} Correct the example, or remove it.") from None
            solved.append(("".join(self._template.fill(cells)), answer))
            size += sum(map(len, solved[-1]))
            self._check_size("The examples have", size)
        return solved

    def _check_size(self, subject: str, size: int) -> None:
        if size > self.limits.max_prompt_chars:
            raise LimitError(
                f"{subject} more than {self.limits.max_prompt_chars:,} characters. "
                "Use less text, or raise STRUCTGEN_MAX_PROMPT_CHARS."
            )


def digest(*values: Any) -> bytes:
    return hashlib.blake2b(ascii(values).encode(), digest_size=16).digest()


def _count(name: str, value: Any, least: int, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
        raise InputError(f"{name} is {value!r:.60}. Use a whole number from {least} to {most:,}.")
    return value
