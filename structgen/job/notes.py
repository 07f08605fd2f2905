"""Warnings about a job that can run, but probably not as its writer meant. Each names its part of the job."""

from structgen.job.answers import AnswerSchema
from structgen.job.examples import Examples
from structgen.prompt.template import Template
from structgen.quality.gold import Gold, one_label_note
from structgen.schema import schema_notes


def prompt_notes(template: Template, columns: list[str]) -> list[tuple[str, str]]:
    notes = [
        f'The prompt has "{text}", which is not filled in. A placeholder has two braces on each side.'
        for text in template.broken()[:3]
    ]
    if not template.names and columns:
        example = "{{" + columns[0] + "}}"
        notes.append(f"The prompt never uses the row, so every row is asked the same. Add {example}.")
    return [("prompt", note) for note in notes]


def answer_notes(schema: AnswerSchema, examples: Examples, columns: list[str]) -> list[tuple[str, str]]:
    notes = [("schema", note) for note in schema_notes(schema.model)] if schema.model else []
    notes += [("rows", note) for note in Gold(columns, schema.fields).notes()]
    if unanswered := len(examples.rows) - len(examples):
        notes.append(("examples", f"{unanswered:,} of the examples have no answer, and are not used."))
    labelled = {name for example in examples.solved for name in example.values}
    if examples and (lacking := [name for name in schema.names if name not in labelled]):
        notes.append(("examples", f"No example has {', '.join(lacking[:5])}, so they teach only the other fields."))
    if note := one_label_note([example.values for example in examples.solved], schema.fields):
        notes.append(("examples", note))
    return notes
