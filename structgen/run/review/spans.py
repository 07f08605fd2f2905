"""Where a record's values stand in its input, so that a reviewer can see them there."""

from typing import NamedTuple

from structgen.job import Job
from structgen.records import Record


class Span(NamedTuple):
    """`start` and `end` count the characters of `str(record["input"][column])`."""

    field: str
    column: str
    start: int
    end: int


def quoted_spans(record: Record, job: Job) -> list[Span]:
    """The evidence of each value that is still the model's."""
    names = [name for name in job.schema.names if name not in record.get("corrected", ())]
    return [
        Span(name, one["column"], one["start"], one["end"])
        for name in names
        for key, one in record.get("evidence", {}).items()
        if f"{key}.".startswith(f"{name}.")
    ]
