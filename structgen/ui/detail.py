"""One row in full, as the review view and the form over a cell show it."""

import json
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from structgen.errors import InputError, StructgenError
from structgen.records import Record
from structgen.run.host import EngineHost
from structgen.run.opened import Run
from structgen.run.review.spans import Span
from structgen.ui import cells
from structgen.ui.results import field_marks, row_label


def row_detail(run: Run, host: EngineHost, position: int) -> dict[str, Any]:
    record = run.record(position)
    if record is None:
        raise InputError("That row is not in the table. Choose it again.")
    failed = record["status"] != "valid"
    marks, spans = field_marks(run, run.doubt(), record), run.spans(record)
    fields = [
        cells.describe(field)
        | marks[field.name]
        | {"value": cells.to_control(field, field.pick(record["output"]))}
        | {"settled_by": record.get("settled_by", {}).get(field.name)}
        for field in run.fields
    ]
    sureness = [1 if (sure := record["confidence"].get(field.name)) is None else sure for field in run.fields]
    failure = [f"{record['error']}\nThis row has no answer. You can fill it in."] if failed else []
    return {
        "run": run.stored.id,
        "position": position,
        "label": row_label(run, record),
        "failed": failed,
        "checked": record.get("checked", False),
        "remarks": failure + record["warnings"],
        "inputs": [
            {"name": name, "pieces": _pieces(cell, [span for span in spans if span.column == name])}
            for name, cell in record["input"].items()
        ],
        "fields": fields,
        "least_sure": sureness.index(min(sureness)),
        "prompt": _prompt(run, host, record),
        "record": json.dumps(record, ensure_ascii=False, indent=2),
    }


def _pieces(cell: Any, spans: Sequence[Span]) -> list[tuple[str, str]]:
    """The cell's text, cut where a quote starts or ends. Each piece comes with the fields that quote it."""
    text = str(cell) if spans else cells.as_text(cell)
    cuts = sorted({0, len(text), *(span.start for span in spans), *(span.end for span in spans)})
    return [
        (text[start:end], ", ".join(span.field for span in spans if span.start <= start < span.end))
        for start, end in pairwise(cuts)
    ]


def _prompt(run: Run, host: EngineHost, record: Record) -> str:
    if run.job is None:
        return "This run was stored without its recipe."
    try:
        return host.preview(run.job, run.stored.input_row(record["row"]))
    except StructgenError as error:
        return str(error)
