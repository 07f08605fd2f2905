"""A result of our own, read back as the next run's rows or examples."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, cast

from structgen.records import OutputField, Record, Row, column_key
from structgen.tables.cells import as_text, is_blank
from structgen.tables.layout import Layout, item_column
from structgen.tables.table import Table

_RECORD_KEYS = {"input", "status", "output", "confidence", "error"}
_STATE_COLUMN = re.compile(r"_(item|status|error|checked|corrected)(_generated(_\d+)?)?|_confidence\..*")


def flatten_records(table: Table, wanted: Iterable[str] = ()) -> Table:
    """Row records, as a .jsonl result holds them, with the columns of the same result's CSV.

    Any other table comes back as it is. So do records if the prompt, whose placeholders are `wanted`, is written for
    their own keys, such as {{input}}.
    """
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
    if set(map(column_key, wanted)) & (set(table.columns) - set(map(column_key, layout.header))):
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


def label_results(table: Table, fields: Sequence[OutputField]) -> Table:
    """A flat result as solved rows: its valid rows, with each field's answer in the column `gold_<field>`.

    A field that has a gold column already keeps it. Any other table comes back as it is.
    """
    status = _own_column("_status", table.columns)
    keys = set(map(column_key, table.columns))
    unlabelled = [field for field in fields if column_key(f"gold_{field.name}") not in keys]
    if status is None or not unlabelled:
        return table
    columns = table.columns[: table.columns.index(status)]
    answers = {f"gold_{field.name}": name for field in unlabelled if (name := _own_column(field.name, columns))}
    # With a row for each item, the item's number comes just before the status.
    number = _own_column("_item", columns[-1:])
    lists = {f"gold_{field.name}": parts for field in unlabelled if number and (parts := _item_columns(field, columns))}
    generated = {*answers.values(), *(name for parts in lists.values() for name in parts.values())}
    inputs = [name for name in columns if name not in generated and not _STATE_COLUMN.fullmatch(name)]

    def rows() -> Iterator[Row]:
        for group in _by_record(table, number):
            if (first := group[0])[status] == "valid":
                row = {name: first[name] for name in inputs} | {gold: first[name] for gold, name in answers.items()}
                items = [cells for cells in group if number and not is_blank(cells[number])]
                for gold, parts in lists.items():
                    # A list that was not exploded has one column too, which holds it whole.
                    if gold not in answers or not _is_list(row[gold]):
                        row[gold] = [_item(cells, parts) for cells in items]
                yield row

    return table.with_rows([*inputs, *{**answers, **lists}], rows)


def _own_column(name: str, columns: list[str]) -> str | None:
    """The column that the latest run wrote under this name. It comes after any input column of the same name."""
    pattern = re.compile(rf"{re.escape(name)}(_generated(_\d+)?)?", re.IGNORECASE)
    return next(filter(pattern.fullmatch, reversed(columns)), None)


def _item_columns(field: OutputField, columns: list[str]) -> dict[OutputField, str]:
    return {part: name for part in field.items if (name := _own_column(item_column(field, part), columns))}


def _by_record(table: Table, number: str | None) -> Iterator[list[Row]]:
    """The rows of each record. Its items' numbers rise, so a number that does not starts the next record."""
    group: list[Row] = []
    last = 0
    for row in table:
        text = as_text(row[number]) if number else ""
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
