"""One page of a run's table, cell by cell, as static/results/table.js draws it."""

from collections.abc import Sequence
from typing import Any

from structgen.quality.doubt import Doubt
from structgen.quality.outputs import model_output
from structgen.quality.wording import percent
from structgen.records import OutputField, Record, column_key
from structgen.run.opened import Run
from structgen.store.query import Column
from structgen.tables import Layout
from structgen.ui.cells import as_text

PAGE_ROWS = 100
_CELL_CHARS = 240

Cell = dict[str, Any]


class Results:
    """The columns are one leading input, the generated ones and the status, and only then the other inputs,
    so that answers start on the screen however wide the input is."""

    def __init__(self, run: Run, explode: str | None = None) -> None:
        self._run = run
        self._layout = Layout(run.columns, run.fields, explode=explode)
        self._exploded = next((field for field in run.fields if field.name == explode), None)
        self._doubt = run.doubt()
        asked = [column_key(name) for name in run.job.template.names[:1]] if run.job else []
        inputs = sorted(run.columns, key=lambda column: column_key(column) not in asked)
        self._lead, self._others = inputs[:1], inputs[1:]

    def sort_column(self, sort: str) -> Column | None:
        """The column that `sort`, as `draw` gave it, stands for."""
        columns = {f"input.{name}": Column("input", (name,)) for name in self._run.columns}
        columns |= {f"output.{field.name}": Column("output", field.path) for field in self._run.fields}
        return columns.get(sort)

    def draw(self, positions: Sequence[int]) -> dict[str, Any]:
        fields = {field.name for field in self._run.fields if field != self._exploded}
        generated = [
            {"name": column, "role": "generated", "sort": f"output.{name}" if name in fields else None}
            for name, column in self._layout.field_columns.items()
        ]
        lead, others = (
            [{"name": name, "role": role, "sort": f"input.{name}"} for name in names]
            for role, names in (("lead", self._lead), ("input", self._others))
        )
        records = ((position, self._run.record(position)) for position in positions)
        return {
            "columns": [*lead, *generated, {"name": "Status", "role": "status"}, *others],
            "rows": [self._row(position, record) for position, record in records if record],
            "lists": [field.name for field in self._run.fields if field.items],
            "notes": self._run.notes,
            "legend": self._doubt.legend,
        }

    def _row(self, position: int, record: Record) -> dict[str, Any]:
        lead, others = (
            [_cell(record["input"].get(name), role) for name in names]
            for role, names in (("lead", self._lead), ("input", self._others))
        )
        if record["status"] == "valid":
            is_checked = len(record.get("checked_fields", ())) == len(self._run.fields)
            status = "checked" if is_checked else "warning" if record["warnings"] else "valid"
            lines = self._answers(record)
        else:
            status = "empty" if record.get("skipped") else record["status"]
            lines = [[_cell(record["error"], "reason") | {"span": len(self._layout.field_columns)}]]
        lines = [[*lead, *line, _cell(status, "status"), *others] for line in lines]
        return {"position": position, "label": row_label(self._run, record), "lines": lines}

    def _answers(self, record: Record) -> list[list[Cell]]:
        """The generated cells: one line, or one for each item."""
        marks = field_marks(self._run, self._doubt, record)
        lines = []
        for item, values in enumerate(self._layout.rows(record)):
            flat = dict(zip(self._layout.header, values, strict=True))
            line = []
            for field in self._run.fields:
                if field == self._exploded:
                    line += self._item(field, record, item, flat, marks[field.name])
                else:
                    cell = _cell(in_brief(field, field.pick(record["output"])), "generated")
                    line.append(cell | marks[field.name] | {"field": field.name})
            lines.append(line)
        return lines

    def _item(self, field: OutputField, record: Record, item: int, flat: dict[str, Any], marks: Cell) -> list[Cell]:
        """The cells of one item. Of a doubtful list, each item's least sure cell is doubtful if it is below the cut."""
        names = [".".join((field.name, *part.path)) for part in field.items]
        items, models = field.pick(record["output"]) or [], field.pick(model_output(record)) or []
        if not items:
            return [_cell(None, "generated") | {"field": field.name} for _ in names]
        # Once items have been added or removed, a changed one cannot be told from a new one.
        was = items[item] if items[item] in models else models[item] if len(items) == len(models) else None
        sureness = [flat[self._layout.confidence_columns[name]] for name in names]
        least = min((sure for sure in sureness if sure is not None), default=None)
        cells = []
        for part, sure in zip(field.items, sureness, strict=True):
            value = part.pick(items[item])
            path = ".".join((field.name, str(item), *part.path))
            cell = _cell(value, "generated") | {"field": field.name, "path": path, "checked": marks["checked"]}
            if value != part.pick(was):
                cell["was"] = _shorten(part.pick(was))
            elif sure is not None:
                doubtful = marks["doubtful"] and sure == least and sure < self._doubt.cuts[field.name]
                cell |= {"sure": percent(sure), "doubtful": doubtful}
            cells.append(cell)
        return cells


def field_marks(run: Run, doubt: Doubt, record: Record) -> dict[str, Cell]:
    """For each field: how sure, doubtful or checked it is, and the model's, the base's and gold values if others."""
    sureness = record["confidence"] | doubt.chances(record)
    doubtful, differences = doubt.cells(record), run.differences(record)
    changes = run.changes(record) if is_comparable(run) else {}
    marks: dict[str, Cell] = {}
    for field in run.fields:
        name = field.name
        mark = marks[name] = {"doubtful": name in doubtful, "checked": name in record.get("checked_fields", ())}
        if name in record.get("corrected", ()):
            mark["was"] = _shorten(in_brief(field, field.pick(record["model_output"])))
        elif (sure := sureness.get(name)) is not None:
            mark["sure"] = percent(sure)
        if name in changes and not mark["checked"]:
            mark["before"] = _shorten(in_brief(field, changes[name]))
        if name in differences:
            mark["gold"] = _shorten(differences[name])
    return marks


def is_comparable(run: Run) -> bool:
    """Comparing a run with its base reads both whole, so it waits until no more rows are to come."""
    return bool(run.base_id and (state := run.stored.state()).done == state.total)


def row_label(run: Run, record: Record) -> str:
    """The row's number from 1, with the sample's where there are several."""
    return f"{record['row'] + 1}" + (f".{record['sample'] + 1}" if run.samples > 1 else "")


def in_brief(field: OutputField, value: Any) -> Any:
    """A list as its items' values, which read better in a cell than JSON does."""
    if not (field.items and value):
        return value
    items = (filter(None, (as_text(part.pick(item)) for part in field.items)) for item in value)
    return "; ".join(map(", ".join, items))


def _cell(value: Any, role: str) -> Cell:
    return {"text": _shorten(value), "role": role}


def _shorten(value: Any) -> str:
    text = as_text(value)
    return text if len(text) <= _CELL_CHARS else text[:_CELL_CHARS] + "…"
