"""Solved rows, checked against the schema and written as the model should write them."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from structgen.errors import InputError, LimitError
from structgen.job.answers import AnswerSchema, Invalid
from structgen.job.inputs import Inputs
from structgen.job.options import whole_number
from structgen.job.partial import valid_part
from structgen.quality.outputs import readings
from structgen.quality.solved import solved_rows
from structgen.recipe import Recipe
from structgen.records import InputRow, Row
from structgen.settings import Limits
from structgen.tables import Table, as_table, label_results
from structgen.tables.results import LABELLED, is_record

MAX_EXAMPLES = 100_000
MAX_NEAREST = 64
# More than these are learnt from, even where the model's context could hold them all.
FEW = 100


@dataclass(frozen=True, eq=False, slots=True)
class Example:
    text: str  # the cells that the prompt uses, by which rows are compared
    prompt: str
    answer: str
    row: InputRow
    output: Any  # it lacks the fields that the example does not label
    values: dict[str, Any]  # the labelled fields


class Examples:
    """`rows` are as the user gave them, and `solved` those that have an answer."""

    def __init__(self, recipe: Recipe, schema: AnswerSchema, inputs: Inputs, regex: str | None, limits: Limits) -> None:
        self._schema, self._inputs, self._regex = schema, inputs, regex
        self._date_order = recipe.date_order
        self.nearest = nearest = (
            None if recipe.nearest is None else whole_number("nearest", recipe.nearest, 0, MAX_NEAREST)
        )
        self.rows: list[Row] = []
        self.solved: list[Example] = []
        if recipe.examples:
            self._read(label_results(as_table(recipe.examples, limits), schema.fields, inputs.names))
        if self.solved and not recipe.chat:
            raise InputError("Raw mode sends the prompt alone. Write the examples into it, or turn raw mode off.")
        if nearest and not (self.solved or recipe.learn):
            raise InputError("nearest picks among examples, and there are none. Add some, or leave it out.")
        too_long = sum(len(one.prompt) + len(one.answer) for one in self.solved) > limits.max_prompt_chars
        # The examples to put before every row. `nearest=0` insists on that, and then the limit refuses them.
        self.in_prefix = () if nearest or (too_long and nearest is None) else tuple(self.solved)
        self.many = bool(self.solved) and nearest != 0 and (len(self.solved) > FEW or not self.in_prefix)

    def __len__(self) -> int:
        return len(self.solved)

    def holds(self, cells: Mapping[str, str]) -> bool:
        return row_text(cells) in self._texts

    def from_check(self, row: InputRow, values: dict[str, Any]) -> Example:
        """The values were validated when they were checked."""
        return self._example(row, self._inputs.cells(row), readings(values, self._schema.fields)[-1], values)

    def _example(self, row: InputRow, cells: dict[str, str], output: Any, names: Iterable[str]) -> Example:
        values = {name: self._schema.by_name[name].pick(output) for name in names}
        prompt = "".join(self._inputs.template.fill(cells))
        return Example(row_text(cells), prompt, self._schema.written(output), row, output, values)

    @cached_property
    def _texts(self) -> set[str]:
        return {example.text for example in self.solved}

    def _read(self, table: Table) -> None:
        schema, inputs = self._schema, self._inputs
        for given in table:
            self.rows.append(given)
            if len(self.rows) > MAX_EXAMPLES:
                raise LimitError(f"There are more than {MAX_EXAMPLES:,} examples. Keep a random sample of them.")
        for number, row, labels in solved_rows(table, schema.fields, inputs.names, self._date_order):
            if schema.model is None and not isinstance(label := labels["output"], str):
                labels = {"output": json.dumps(label)}
            try:
                cells = inputs.cells(row)
                # A run's record was validated or checked, and a check overrules a Quote.
                is_checked = is_record(self.rows[number - 1]) or LABELLED in row.cells
                output = valid_part(schema, self._as_listed(labels), None if is_checked else cells, self._regex)
            except (Invalid, InputError) as error:
                raise InputError(f"Example {number}: {error} Correct the example, or remove it.") from None
            self.solved.append(self._example(row, cells, output, labels))
        if self.rows and not self.solved:
            raise InputError("No example has an answer. Fill in their labels, or give a run that has valid rows.")

    def _as_listed(self, labels: dict[str, Any]) -> dict[str, Any]:
        """An example may label only some fields, and a part of the schema knows no long list."""
        try:
            lists = self._schema.lists
            return labels | {
                name: lists[name].spelling(name, labels[name]) for name in lists if isinstance(labels.get(name), str)
            }
        except ValueError as error:
            raise Invalid(str(error)) from None


def row_text(cells: Mapping[str, str]) -> str:
    return "\n".join(dict.fromkeys(cells.values()))
