"""Warnings about a job that can run, but probably not as its writer meant."""

from typing import TYPE_CHECKING

from structgen.quality.gold import Gold, one_label_note
from structgen.schema import schema_notes
from structgen.tables import Table

if TYPE_CHECKING:
    from structgen.job.job import Job


def job_notes(job: "Job", table: Table) -> list[tuple[str, str]]:
    notes = [("schema", note) for note in schema_notes(job.model)] if job.model else []
    notes += [
        ("prompt", f'The prompt has "{text}", which is not filled in. A placeholder has two braces on each side.')
        for text in job.template.broken()[:3]
    ]
    if not job.template.names and job.count is None and table.columns:
        example = "{{" + table.columns[0] + "}}"
        notes.append(("prompt", f"The prompt never uses the row, so every row is asked the same. Add {example}."))
    if job.count and job.count > 1 and not job.unique and all(entry.greedy for entry in job.sampling.entries):
        notes.append(("sampling", "At temperature 0, equal prompts give equal rows. Raise it to invent varied ones."))
    notes += [("rows", note) for note in Gold(table.columns, job.fields).notes()]
    if unanswered := len(job.examples.rows) - len(job.examples):
        notes.append(("examples", f"{unanswered:,} of the examples have no answer, and are not used."))
    if note := one_label_note([example.output for example in job.examples.solved], job.fields):
        notes.append(("examples", note))
    return notes
