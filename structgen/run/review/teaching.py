"""Checked rows as the examples of the next run."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from structgen.errors import InputError
from structgen.job import Job
from structgen.quality.gold import gold_columns, one_label_note
from structgen.quality.outputs import readings
from structgen.quality.solved import solved_rows
from structgen.quality.wording import counted
from structgen.records import InputRow, Row
from structgen.tables import as_table
from structgen.tables.results import is_record


class NewExamples(NamedTuple):
    rows: list[Row]  # the earlier examples and the new ones
    added: int
    replaced: int
    note: str  # what happened, for the user


def add_examples(existing: Sequence[Row], taught: Iterable[tuple[InputRow, dict[str, Any]]], job: Job) -> NewExamples:
    """An earlier example with the same words in its prompt takes the checked values, and is not doubled."""
    rows, labels = list(existing), _labels(existing, job)
    places = {_question(row["input"] if is_record(row) else row, job): place for place, row in enumerate(rows)}
    offered = replaced = 0
    for row, values in taught:
        gold = gold_columns(row.cells, job.fields).values()
        cells = {column: cell for column, cell in (row.cells | (row.shown or {})).items() if column not in gold}
        place, offered = places.setdefault(_question(cells, job), len(rows)), offered + 1
        if (merged := labels.get(place, {}) | values) != labels.get(place):
            replaced += place < len(existing)
            labels[place] = merged
            rows[place : place + 1] = [{"input": cells, "output": readings(merged, job.fields)[-1], "status": "valid"}]
    added, warning = len(rows) - len(existing), one_label_note(list(labels.values()), job.fields)
    return NewExamples(rows, added, replaced, " ".join(filter(None, (_outcome(added, replaced, offered), warning))))


def _outcome(added: int, replaced: int, offered: int) -> str:
    if added:
        return f"Added {counted(added, 'example')}" + (f" and replaced {replaced:,}." if replaced else ".")
    if replaced:
        return f"Replaced {counted(replaced, 'example')}."
    if offered:
        return f"Nothing changed: {'this row is an example' if offered == 1 else 'these rows are examples'} already."
    return "There is no row to make an example of. Check some by doubt or by hand: the sample is kept for scoring."


def _question(cells: Row, job: Job) -> Any:
    """What the prompt takes from a row. None for an example that lacks a column, which matches no row."""
    try:
        return tuple(job.cells(cells).values())
    except InputError:
        return None


def _labels(examples: Sequence[Row], job: Job) -> dict[int, dict[str, Any]]:
    """By place, the values of the examples that have some."""
    solved = solved_rows(as_table(list(examples), job.limits), job.fields, job.inputs.names, job.recipe.date_order)
    return {one.number - 1: one.labels for one in solved}
