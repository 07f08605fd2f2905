"""Solved rows, checked against the schema and written as the model should write them."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from structgen.errors import InputError, LimitError
from structgen.job.answers import AnswerSchema, Invalid
from structgen.job.inputs import Inputs
from structgen.job.options import whole_number
from structgen.quality.gold import Gold
from structgen.quality.outputs import MAX_DEPTH, deeper_than, readings
from structgen.recipe import Recipe
from structgen.records import InputRow, OutputField, Row
from structgen.settings import Limits
from structgen.tables import Table, as_table, label_results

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
    output: Any


class Examples:
    """`rows` are as the user gave them, and `solved` those that have an answer."""

    def __init__(self, recipe: Recipe, schema: AnswerSchema, inputs: Inputs, regex: str | None, limits: Limits) -> None:
        self._schema, self._inputs, self._regex = schema, inputs, regex
        self.nearest = nearest = (
            None if recipe.nearest is None else whole_number("nearest", recipe.nearest, 0, MAX_NEAREST)
        )
        self.rows: list[Row] = []
        self.solved: list[Example] = []
        if recipe.examples:
            self._read(label_results(as_table(recipe.examples, limits), schema.fields))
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

    @cached_property
    def _texts(self) -> set[str]:
        return {example.text for example in self.solved}

    def _read(self, table: Table) -> None:
        schema, inputs = self._schema, self._inputs
        for given in table:
            self.rows.append(given)
            if len(self.rows) > MAX_EXAMPLES:
                raise LimitError(f"There are more than {MAX_EXAMPLES:,} examples. Keep a random sample of them.")
        for number, row, candidates in _answered(table, schema.fields, inputs.names):
            try:
                cells = inputs.cells(row)
                output = _first_valid(candidates, schema, cells, self._regex)
            except (Invalid, InputError) as error:
                raise InputError(f"Example {number}: {error} Correct the example, or remove it.") from None
            answer = _as_written(output, schema.fields) if schema.model else output
            self.solved.append(Example(row_text(cells), "".join(inputs.template.fill(cells)), answer, row, output))
        if self.rows and not self.solved:
            raise InputError("No example has an answer. Fill in their labels, or give a run that has valid rows.")


def row_text(cells: Mapping[str, str]) -> str:
    return "\n".join(dict.fromkeys(cells.values()))


def _answered(table: Table, fields: list[OutputField], read: list[str]) -> Iterator[tuple[int, InputRow, list[Any]]]:
    """Each answered example's number, its input, and readings of its answer, the likeliest first."""
    # A column named as a field holds its label, unless the prompt reads that column.
    used = {name.casefold() for name in read}
    gold = Gold(table.columns, fields)
    others = [column for column in table.columns if column.casefold() not in used]
    plain = Gold([column for column in others if column not in gold.columns.values()], fields, plain=True)
    for number, row in enumerate(table.input_rows(), 1):
        cells = row.cells
        if isinstance(cells.get("input"), dict) and "output" in cells:
            if cells.get("status") in ("valid", None):
                yield number, InputRow(cells["input"]), [cells["output"]]
        elif not (gold or plain):
            wanted = ", ".join(f"gold_{field.name}" for field in fields[:20])
            raise InputError(f"The examples have no answers. Add the columns {wanted}, or give the result of a run.")
        elif labels := _labels(cells, gold, plain):
            yield number, row, readings(labels, fields)


def _labels(cells: Row, gold: Gold, plain: Gold) -> dict[str, Any]:
    """Examples from several sources may have their labels in either kind of column. A row's `gold_` cells win."""
    if any(cells.get(column) not in (None, "") for column in gold.columns.values()):
        own = gold.read(cells)
        return {name: value for name, value in plain.read(cells).items() if name not in own} | own
    return gold.read(cells) | plain.read(cells)


def _first_valid(candidates: list[Any], schema: AnswerSchema, cells: dict[str, str], regex: str | None) -> Any:
    first = candidates[0]
    if schema.model is None:
        if first is None:
            raise Invalid("The answer is empty.")
        return schema.output(first if isinstance(first, str) else json.dumps(first), cells, regex)
    if deeper_than(first, MAX_DEPTH):
        raise Invalid(f"The answer is nested more than {MAX_DEPTH} levels deep.")
    for candidate in candidates[:-1]:
        try:
            return schema.output(json.dumps(candidate), cells)
        except Invalid:
            continue
    return schema.output(json.dumps(candidates[-1]), cells)


def _as_written(output: Any, fields: list[OutputField]) -> str:
    """The answer in the regex's layout. A decimal is dumped as text, but the model writes a number."""
    if decimals := [field for field in fields if field.kind == "decimal" and field.path and field.pick(output)]:
        output = json.loads(json.dumps(output))
    for field in decimals:
        OutputField(field.path[:-1], "json").pick(output)[field.path[-1]] = json.loads(str(field.pick(output)))
    return json.dumps(output, ensure_ascii=False)
