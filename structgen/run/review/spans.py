"""Where a record's quoted values stand in its input, so that a reviewer can see them there."""

import json
import re
from typing import NamedTuple

from structgen.job import Job
from structgen.records import Record
from structgen.schema import answer_json


class Span(NamedTuple):
    """`start` and `end` count the characters of `str(record["input"][column])`."""

    field: str
    column: str
    start: int
    end: int


def quoted_spans(record: Record, job: Job) -> list[Span]:
    """The first place of each quoted value."""
    if not (job.model and job.schema.constraint and job.schema.quoted_columns and record["status"] == "valid"):
        return []
    columns = job.inputs.bind(record["input"])
    written = json.loads(answer_json(job.model, record["output"]))
    spans = []
    for quote in job.schema.constraint._quoted:
        column = columns[quote.text]
        text = str(record["input"][column])
        for *_, value in quote.places(written):
            if isinstance(value, str) and value and value in text:
                # "Mill" is more likely meant where it is a word than inside "Miller".
                word = re.search(rf"(?<!\w){re.escape(value)}(?!\w)", text)
                start = word.start() if word else text.index(value)
                spans.append(Span(quote.field, column, start, start + len(value)))
    return list(dict.fromkeys(spans))
