"""Checked rows as the examples of the next run."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from structgen.errors import InputError
from structgen.job import Job
from structgen.quality.gold import Gold, gold_columns, one_label_note
from structgen.quality.outputs import readings
from structgen.quality.wording import counted
from structgen.records import InputRow, Row


class NewExamples(NamedTuple):
    rows: list[Row]  # the earlier examples and the new ones
    added: int
    replaced: int
    note: str  # what happened, for the user


def add_examples(existing: Sequence[Row], answers: Iterable[tuple[InputRow, Any]], job: Job) -> NewExamples:
    """An earlier example that the model would be shown in the same words is replaced, never doubled."""
    new: dict[Any, Row] = {}
    for row, output in answers:
        gold = gold_columns(row.cells, job.fields).values()
        cells = {column: cell for column, cell in (row.cells | (row.shown or {})).items() if column not in gold}
        new[_question(cells, job)] = {"input": cells, "output": output, "status": "valid"}

    rows, met, replaced = [], set(), 0
    for example in existing:
        question = _question(example["input"] if _is_record(example) else example, job)
        if question not in new:
            rows.append(example)
        elif question in met:
            replaced += 1
        else:
            met.add(question)
            unchanged = new[question]["output"] in _outputs(example, job)
            rows.append(example if unchanged else new[question])
            replaced += not unchanged
    rows += [example for question, example in new.items() if question not in met]
    added = len(new) - len(met)

    warning = one_label_note([output for row in rows for output in _outputs(row, job)[:1]], job.fields)
    return NewExamples(rows, added, replaced, " ".join(filter(None, (_outcome(added, replaced, len(new)), warning))))


def _outcome(added: int, replaced: int, offered: int) -> str:
    if added:
        return f"Added {counted(added, 'example')}" + (f" and replaced {replaced:,}." if replaced else ".")
    if replaced:
        return f"Replaced {counted(replaced, 'example')}."
    if offered:
        return f"Nothing changed: {'this row is an example' if offered == 1 else 'these rows are examples'} already."
    return "There is no row to make an example of. Check some by doubt or by hand: the sample is kept for scoring."


def _is_record(example: Row) -> bool:
    return isinstance(example.get("input"), dict) and "output" in example


def _question(cells: Row, job: Job) -> Any:
    """What the prompt takes from a row. None for an example that lacks a column, which matches no row."""
    try:
        return tuple(job.cells(cells).values())
    except InputError:
        return None


def _outputs(example: Row, job: Job) -> list[Any]:
    """The readings of an example's answer. There are none if it has no answer."""
    if _is_record(example):
        return [example["output"]] if example.get("status") in ("valid", None) else []
    labels = Gold(example, job.fields, plain=True).read(example)
    return readings(labels, job.fields) if labels else []
