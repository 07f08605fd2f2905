"""One row in full, as the review view and the form over a cell show it."""

import base64
import json
from itertools import pairwise
from typing import Any

from structgen.documents import render_page
from structgen.errors import InputError, StructgenError
from structgen.job.date_order import DateOrder
from structgen.quality.typed import is_free_text, misfit, read_value
from structgen.records import Evidence, OutputField, Record, column_key
from structgen.run.host import EngineHost
from structgen.run.opened import Run
from structgen.settings import Limits
from structgen.ui import cells
from structgen.ui.results import field_marks, in_brief, row_label

_MATCHES = 20


def row_detail(run: Run, host: EngineHost, position: int) -> dict[str, Any]:
    record = _record(run, position)
    failed = record["status"] != "valid"
    marks, origin = field_marks(run, run.doubt(), record), run.stored.input_row(record["row"]).origin
    # Evidence is for the model's value, so a corrected one has none.
    evidence = {
        path: place
        for path, place in record.get("evidence", {}).items()
        if not any(f"{path}.".startswith(f"{name}.") for name in record.get("corrected", ()))
    }
    failure = [f"{record['error']}\nThis row has no answer. You can fill it in."] if failed else []
    return {
        "run": run.id,
        "position": position,
        "label": row_label(run, record),
        "failed": failed,
        "remarks": failure + record["warnings"],
        "inputs": [
            {
                "name": name,
                "read": column_key(name) in run.reads or not run.reads,
                "pieces": _pieces(cell, {path: one for path, one in evidence.items() if one["column"] == name}),
            }
            for name, cell in record["input"].items()
        ],
        "pages": sorted({number for _, number in origin["pages"]}) if origin else [],
        "fields": [_field(run, field, record) | marks[field.name] for field in run.fields],
        "prompt": _prompt(run, host, record),
        "record": json.dumps(record, ensure_ascii=False, indent=2),
    }


def original(run: Run, position: int, page: int, limits: Limits) -> dict[str, Any]:
    """A page of the row's document, as a picture."""
    origin = run.stored.input_row(_record(run, position)["row"]).origin
    if not (picture := origin and render_page(origin, page, limits)):
        raise InputError("The original cannot be shown: its file is gone or has changed. Upload it again to see it.")
    return {"image": f"data:image/jpeg;base64,{base64.b64encode(picture).decode()}"}


def selected_value(run: Run, position: int, path: str, text: str) -> dict[str, Any]:
    """Text that was selected in the row, as the control at this path holds it."""
    field = cells.field_at(run.fields, path)
    if is_free_text(field):
        return {"value": text}
    if why := misfit(value := reader(run, position)(text, field), field):
        raise InputError(f'"{text:.60}" {why}')
    return {"value": cells.to_control(field, value)}


def reader(run: Run, position: int) -> cells.Reader:
    """Reads dates and numbers as this row writes them."""
    if run.job is None:
        return read_value
    texts = run.job.cells(run.stored.input_row(_record(run, position)["row"]))
    order = DateOrder(run.job, run.table() if run.stored.state().has_rows else None)

    def read(text: str, field: OutputField) -> Any:
        is_ambiguous = bool(field.format and misfit(read_value(text, field), field))
        return read_value(text, field, order.of(texts, is_ambiguous), "\n".join(texts.values()))

    return read


def matching_choices(run: Run, name: str, typed: str) -> dict[str, Any]:
    """The entries of a long list, each with the name of it that matches."""
    entries = run.job.lists.get(name) if run.job else None
    return {"choices": entries.matching(typed, _MATCHES) if entries else []}


def _record(run: Run, position: int) -> Record:
    if (record := run.record(position)) is None:
        raise InputError("That row is not in the table. Choose it again.")
    return record


def _field(run: Run, field: OutputField, record: Record) -> dict[str, Any]:
    value, sure = field.pick(record["output"]), record["confidence"].get(field.name)
    # A long list stays on the server, which searches it.
    searched = {"type": "choice", "searched": True, "choices": []} if run.job and field.name in run.job.lists else {}
    return {
        **cells.describe(field),
        **searched,
        "value": cells.to_control(field, value),
        "text": cells.as_text(in_brief(field, value)),
        "seen": json.dumps(value),
        "sureness": 1 if sure is None else sure,
        "settled_by": record.get("settled_by", {}).get(field.name),
        "likeliest": [cells.to_control(field, one) for one in record.get("likeliest", {}).get(field.name, ())],
    }


def _pieces(cell: Any, evidence: dict[str, Evidence]) -> list[dict[str, Any]]:
    """The cell's text, cut where evidence starts or ends. Each piece has the paths of the values taken from it."""
    text = str(cell) if evidence else cells.as_text(cell)
    cuts = sorted({0, len(text), *(end for place in evidence.values() for end in (place["start"], place["end"]))})
    pieces = []
    for start, end in pairwise(cuts):
        paths = [path for path, place in evidence.items() if place["start"] <= start < place["end"]]
        pieces.append({"text": text[start:end], "paths": paths, "page": evidence[paths[0]]["page"] if paths else None})
    return pieces


def _prompt(run: Run, host: EngineHost, record: Record) -> str:
    if run.job is None:
        return "This run was stored without its recipe."
    try:
        return host.preview(run.job, run.stored.input_row(record["row"]))
    except StructgenError as error:
        return str(error)
