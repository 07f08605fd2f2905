"""Solved rows, checked against the schema and written as the model should write them."""

import json
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from structgen.errors import InputError, LimitError
from structgen.job.validation import Invalid
from structgen.prompt.template import read_cells
from structgen.quality.gold import Gold
from structgen.quality.outputs import MAX_DEPTH, deeper_than, readings
from structgen.records import InputRow, OutputField, Row
from structgen.tables import Table, as_table, label_results

if TYPE_CHECKING:
    from structgen.job.job import Job

MAX_EXAMPLES = 100_000
# More than these are learnt from, even where the model's context could hold them all.
FEW = 100


class Example(NamedTuple):
    text: str  # the cells that the prompt uses, by which rows are compared
    prompt: str
    answer: str
    row: InputRow
    output: Any


class Examples:
    """`rows` are as the user gave them, and `solved` those that have an answer."""

    def __init__(self, given: Any, job: "Job") -> None:
        self._job = job
        self.rows: list[Row] = []
        self.solved: list[Example] = []
        if given is not None:
            self._read(label_results(as_table(given, job.limits), job.fields))
        self.pairs = [(example.prompt, example.answer) for example in self.solved]
        too_long = sum(len(prompt) + len(answer) for prompt, answer in self.pairs) > job.limits.max_prompt_chars
        # The examples to put before every row. `nearest=0` insists on that, and then the limit refuses them.
        self.in_prefix = [] if job.nearest or (too_long and job.nearest is None) else self.pairs
        self.many = bool(self.solved) and job.nearest != 0 and (len(self.solved) > FEW or not self.in_prefix)

    def __len__(self) -> int:
        return len(self.solved)

    def holds(self, cells: Mapping[str, str]) -> bool:
        return row_text(cells) in self._texts

    @cached_property
    def _texts(self) -> set[str]:
        return {example.text for example in self.solved}

    def _read(self, table: Table) -> None:
        job = self._job
        for given in table:
            self.rows.append(given)
            if len(self.rows) > MAX_EXAMPLES:
                raise LimitError(f"There are more than {MAX_EXAMPLES:,} examples. Keep a random sample of them.")
        regex = None if job.sampling.per_row else job.sampling.entries[0].regex
        bindings: dict[tuple[str, ...], dict[str, str]] = {}
        for number, row, candidates in _answered(table, job):
            try:
                if (columns := tuple(row.cells)) not in bindings:
                    bindings[columns] = job.bind(list(columns))
                cells = read_cells(row, bindings[columns])
                output = _first_valid(candidates, job, cells, regex)
            except (Invalid, InputError) as error:
                raise InputError(f"Example {number}: {error} Correct the example, or remove it.") from None
            answer = _as_written(output, job.fields) if job.model else output
            self.solved.append(Example(row_text(cells), "".join(job.template.fill(cells)), answer, row, output))
        if self.rows and not self.solved:
            raise InputError("No example has an answer. Fill in their labels, or give a run that has valid rows.")


def row_text(cells: Mapping[str, str]) -> str:
    return "\n".join(dict.fromkeys(cells.values()))


def _answered(table: Table, job: "Job") -> Iterator[tuple[int, InputRow, list[Any]]]:
    """Each answered example's number, its input, and readings of its answer, the likeliest first."""
    # A column named as a field holds its label, unless the prompt reads that column.
    used = {name.casefold() for name in (*job.template.names, *job.quoted_columns)}
    gold = Gold(table.columns, job.fields)
    others = [column for column in table.columns if column.casefold() not in used]
    plain = Gold([column for column in others if column not in gold.columns.values()], job.fields, plain=True)
    for number, row in enumerate(table.input_rows(), 1):
        cells = row.cells
        if isinstance(cells.get("input"), dict) and "output" in cells:
            if cells.get("status") in ("valid", None):
                yield number, InputRow(cells["input"]), [cells["output"]]
        elif not (gold or plain):
            wanted = ", ".join(f"gold_{field.name}" for field in job.fields[:20])
            raise InputError(f"The examples have no answers. Add the columns {wanted}, or give the result of a run.")
        elif labels := _labels(cells, gold, plain):
            yield number, row, readings(labels, job.fields)


def _labels(cells: Row, gold: Gold, plain: Gold) -> dict[str, Any]:
    """Examples from several sources may have their labels in either kind of column. A row's `gold_` cells win."""
    if any(cells.get(column) not in (None, "") for column in gold.columns.values()):
        own = gold.read(cells)
        return {name: value for name, value in plain.read(cells).items() if name not in own} | own
    return gold.read(cells) | plain.read(cells)


def _first_valid(candidates: list[Any], job: "Job", cells: dict[str, str], regex: str | None) -> Any:
    first = candidates[0]
    if job.model is None:
        if first is None:
            raise Invalid("The answer is empty.")
        return job.validator.output(first if isinstance(first, str) else json.dumps(first), cells, regex)
    if deeper_than(first, MAX_DEPTH):
        raise Invalid(f"The answer is nested more than {MAX_DEPTH} levels deep.")
    for candidate in candidates[:-1]:
        try:
            return job.validator.output(json.dumps(candidate), cells)
        except Invalid:
            continue
    return job.validator.output(json.dumps(candidates[-1]), cells)


def _as_written(output: Any, fields: list[OutputField]) -> str:
    """The answer in the regex's layout. A decimal is dumped as text, but the model writes a number."""
    if decimals := [field for field in fields if field.kind == "decimal" and field.path and field.pick(output)]:
        output = json.loads(json.dumps(output))
    for field in decimals:
        OutputField(field.path[:-1], "json").pick(output)[field.path[-1]] = json.loads(str(field.pick(output)))
    return json.dumps(output, ensure_ascii=False)
