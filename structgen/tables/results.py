"""A result of our own, read back as the next run's rows or examples."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, cast

from structgen.records import InputRow, OutputField, Record, Row, column_key
from structgen.tables.cells import as_text, is_blank
from structgen.tables.hidden import private_columns
from structgen.tables.layout import CHECK_COLUMNS, STATE_COLUMNS, Layout, item_column
from structgen.tables.table import Table

_TRUE = {"true", "1", "1.0", "yes", "y", "x", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar", "sant", "tosi"}
_RECORD_KEYS = {"input", "status", "output", "confidence", "error"}
# Older files have a suffix on the later run's columns.
_STATE_COLUMN = re.compile(rf"({'|'.join((*STATE_COLUMNS, *CHECK_COLUMNS))})(_generated(_\d+)?)?")
_FIELD_COLUMN = re.compile(r"_item(_generated(_\d+)?)?|_(confidence|page|evidence)\..*")
# In a table of examples, the column that names the fields which a row labels. Where it is blank, any may be.
LABELLED = "_labelled"


def flatten_records(table: Table, wanted: Iterable[str] = ()) -> Table:
    """A result as the next run's rows: flat, and without the columns that gave the earlier run's status and checks.

    `wanted` are the prompt's placeholders, whose columns stay. Any other table comes back as it is.
    """
    keys = set(map(column_key, wanted))
    table = _flattened(table, keys)
    is_result = {"_status", "_error"} <= set(table.columns) and any(map(_FIELD_COLUMN.fullmatch, table.columns))
    stale = [name for name in table.columns if _STATE_COLUMN.fullmatch(name) and name not in keys]
    if not (is_result and stale):
        return table
    rest = _without(table, stale)
    rest.notes.append(
        f"The rows are an earlier result. Its columns {', '.join(stale)} describe that run, and are left out."
    )
    return rest


def _without(table: Table, columns: Collection[str]) -> Table:
    def rows() -> Iterator[InputRow]:
        for row in table.input_rows():
            yield row._replace(cells={name: cell for name, cell in row.cells.items() if name not in columns})

    return table.with_rows([name for name in table.columns if name not in columns], rows)


def _flattened(table: Table, wanted: set[str]) -> Table:
    """Row records with the columns of the same result's CSV, unless the prompt is written for their own keys."""
    if table.one_shot or not set(table.columns) >= _RECORD_KEYS:
        return table
    inputs: dict[str, None] = {}
    paths: dict[tuple[str, ...], None] = {}
    checked = False
    for record in table:
        if not isinstance(record["input"], dict) or not isinstance(record["confidence"], dict):
            return table
        inputs |= dict.fromkeys(record["input"])
        paths |= dict.fromkeys(_paths(record["output"], (), record["confidence"]))
        checked |= bool(record.get("checked"))
    # An object that is null in one row, as the output of a failed row is, has its fields in the others.
    parents = {path[:length] for path in paths for length in range(len(path))}
    layout = Layout(inputs, [OutputField(path, "json") for path in paths if path not in parents], checked=checked)
    if wanted & (set(table.columns) - set(map(column_key, layout.header))):
        return table

    def rows() -> Iterator[Row]:
        for record in table:
            record |= {"checked": bool(record.get("checked")), "corrected": record.get("corrected") or []}
            yield dict(zip(layout.header, layout.flatten(cast(Record, record)), strict=True))

    return table.with_rows(layout.header, rows)


def _paths(value: Any, path: tuple[str, ...], field_names: Mapping[str, Any]) -> Iterator[tuple[str, ...]]:
    if isinstance(value, dict) and value and not (path and ".".join(path) in field_names):
        for key, item in value.items():
            yield from _paths(item, (*path, key), field_names)
    else:
        yield path


def label_results(table: Table, fields: Sequence[OutputField], read: Iterable[str] | None = None) -> Table:
    """A result as solved rows, and any other table as it is. Where a result has checks, only checked cells are solved.

    A flat result gets each field's answer in the column `gold_<field>`, unless it has that column already, and
    `LABELLED` names those that count. `read`, the columns that the job reads, leaves out the other hidden ones.
    """
    if read is not None and (private := private_columns(table.types, read)):
        table = _without(table, private)
    if table.one_shot:
        rows = list(table.input_rows())
        table = table.with_rows(list({name: None for row in rows for name in row.cells}), lambda: iter(rows))
        table.one_shot = False
    if set(table.columns) >= _RECORD_KEYS:
        return _checked_records(table)
    status = _own_column("_status", table.columns)
    return table if status is None else _labelled(table, fields, status)


def is_record(row: Row) -> bool:
    return isinstance(row.get("input"), dict) and "output" in row


def lists_field(names: Any, name: str) -> bool:
    """Whether a cell of names between commas has this one."""
    return re.search(rf"(?:^|,)\s*{re.escape(name)}\s*(?:,|$)", as_text(names)) is not None


def _checked_records(table: Table) -> Table:
    if not any(is_record(row) and row.get("checked") for row in table):
        return table

    def is_guess(row: Row) -> bool:
        """A record that someone wrote as an example has no confidence."""
        return is_record(row) and not row.get("checked") and row.get("confidence") is not None

    return table.with_rows(table.columns, lambda: (row for row in table.input_rows() if not is_guess(row.cells)))


class _FlatResult:
    """Which of a flat result's columns is what."""

    def __init__(self, table: Table, fields: Sequence[OutputField], status: str) -> None:
        at = table.columns.index(status)
        before, after = table.columns[:at], table.columns[at:]
        by_key = {column_key(name): name for name in before}
        self.golds = {
            field.name: by_key[key] for field in fields if (key := column_key(f"gold_{field.name}")) in by_key
        }
        self._answers = {field.name: name for field in fields if (name := _own_column(field.name, before))}
        # With a row for each item, the item's number comes just before the status.
        self.number = _own_column("_item", before[-1:])
        self._lists = {field.name: parts for field in fields if self.number and (parts := _item_columns(field, before))}
        self.targets = {name: f"gold_{name}" for name in {**self._answers, **self._lists}} | self.golds
        ours = {
            *self.golds.values(),
            *self._answers.values(),
            *(c for parts in self._lists.values() for c in parts.values()),
        }
        self.inputs = [
            name
            for name in table.columns
            if not (name in ours or _STATE_COLUMN.fullmatch(name) or _FIELD_COLUMN.fullmatch(name))
        ]
        self._status = status
        self._checked, self._checked_fields = (
            _own_column(name, after) or "" for name in ("_checked", "_checked_fields")
        )
        self.has_checks = bool(self._checked) and any(_is_true(row[self._checked]) for row in table)
        self._with_null = {name for row in table for name, gold in self.golds.items() if is_null(row[gold])}

    def labels(self, rows: list[Row]) -> dict[str, Any]:
        """The cells of one record's rows that are solved, by field. A blank among them is a null."""
        first = rows[0]
        typed = {name: first[gold] for name, gold in self.golds.items() if not is_blank(first[gold])}
        blanks = {name: None for name in self.golds if typed and name not in self._with_null}
        return blanks | {name: self._answer(name, rows) for name in self._answered(first)} | typed

    def _answered(self, row: Row) -> list[str]:
        names = [*{**self._answers, **self._lists}] if row[self._status] == "valid" else []
        if not self.has_checks:
            return [name for name in names if name not in self.golds]
        if not _is_true(row[self._checked]):
            return []
        listed = row.get(self._checked_fields)
        return [name for name in names if is_blank(listed) or lists_field(listed, name)]

    def _answer(self, name: str, rows: list[Row]) -> Any:
        value = rows[0][self._answers[name]] if name in self._answers else None
        # A list that was not exploded has one column too, which holds it whole.
        if self.number and name in self._lists and not _is_list(value):
            return [_item(row, self._lists[name]) for row in rows if not is_blank(row[self.number])]
        return value


def _labelled(table: Table, fields: Sequence[OutputField], status: str) -> Table:
    result = _FlatResult(table, fields, status)
    if len(result.golds) == len(fields) and not result.has_checks:
        return table

    def rows() -> Iterator[InputRow]:
        for group in _by_record(table, result.number):
            if labels := result.labels([row.cells for row in group]):
                cells = {name: group[0].cells[name] for name in result.inputs}
                cells |= {column: labels.get(name) for name, column in result.targets.items()}
                yield group[0]._replace(cells=cells | {LABELLED: ", ".join(labels)})

    return table.with_rows([*result.inputs, *result.targets.values(), LABELLED], rows)


def is_null(cell: Any) -> bool:
    """Whether a cell says null in so many words, as a blank does not."""
    return isinstance(cell, str) and cell.strip().casefold() == "null"


def _is_true(cell: Any) -> bool:
    """As we write it, as a spreadsheet saves it again in its own language, or as a user ticks one more row."""
    return as_text(cell).strip().casefold() in _TRUE


def _own_column(name: str, columns: list[str]) -> str | None:
    """The column that the latest run wrote under this name. It comes after any input column of the same name."""
    pattern = re.compile(rf"{re.escape(name)}(_generated(_\d+)?)?", re.IGNORECASE)
    return next(filter(pattern.fullmatch, reversed(columns)), None)


def _item_columns(field: OutputField, columns: list[str]) -> dict[OutputField, str]:
    return {part: name for part in field.items if (name := _own_column(item_column(field, part), columns))}


def _by_record(table: Table, number: str | None) -> Iterator[list[InputRow]]:
    """The rows of each record. Its items' numbers rise, so a number that does not starts the next record."""
    group: list[InputRow] = []
    last = 0
    for row in table.input_rows():
        text = as_text(row.cells[number]) if number else ""
        current = int(text) if text.isdecimal() else 0
        if group and not 0 < last < current:
            yield group
            group = []
        group.append(row)
        last = current
    if group:
        yield group


def _item(row: Row, parts: dict[OutputField, str]) -> Any:
    item: dict[str, Any] = {}
    for part, name in parts.items():
        value = row[name]
        if is_blank(value):
            value = "" if part.kind == "text" and not part.nullable else None
        elif part.kind not in ("text", "decimal"):
            value = _from_text(value)
        if not part.path:
            return value
        parent = item
        for key in part.path[:-1]:
            parent = parent.setdefault(key, {})
        parent[part.path[-1]] = value
    return item


def _is_list(cell: Any) -> bool:
    return isinstance(_from_text(cell), list)


def _from_text(cell: Any) -> Any:
    try:
        return json.loads(cell) if isinstance(cell, str) else cell
    except (ValueError, RecursionError):
        return cell
