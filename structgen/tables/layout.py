"""The flat table: input columns, one column for each field, then the row's state, confidence and evidence."""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from structgen.errors import InputError, suggestion
from structgen.records import Kind, OutputField, Record, column_key
from structgen.tables.cells import escape_surrogates
from structgen.tables.column_types import restore
from structgen.tables.evidence import Span, evidence_of, first_item, page_cell, sample_spans, spans_at, words_cell
from structgen.tables.frame import to_frame
from structgen.tables.header import unused_name
from structgen.tables.hidden import hidden_columns, hidden_rows, private_columns
from structgen.tables.spelling import has_spelling, spelled

if TYPE_CHECKING:
    import pandas

STATE_COLUMNS = ("_status", "_error", "_warnings")
CHECK_COLUMNS: dict[str, Kind] = {"_checked": "boolean", "_checked_fields": "text", "_corrected": "text"}


class _Column(NamedTuple):
    name: str
    field: OutputField
    of_item: bool = False  # whether `field` is one of the exploded list's items


class _Item(NamedTuple):
    number: int | None = None  # from 1; None in the one row of a record that has no items
    value: Any = None
    origin: int | None = None  # its place in the model's list; None if the user added it


class Layout:
    """Input columns keep their names, and a field whose name one of them has gets the suffix `_generated`.

    Columns that describe the run, such as `_status`, always keep theirs: an input column of that name gets `_input`.

    `types` is the input's `Table.types`. `explode` names a list field, to give a row for each of its items.
    `checked` adds the columns that say what the user checked and corrected. `read` names the input columns that the
    job reads. `records` show which fields have evidence, and are not read if none can.
    """

    def __init__(
        self,
        input_columns: Iterable[str],
        fields: Sequence[OutputField],
        types: Mapping[str, Any] | None = None,
        explode: str | None = None,
        checked: bool = False,
        read: Iterable[str] = (),
        records: Iterable[Record] = (),
    ) -> None:
        self.fields, self._types, self._checked = fields, types or {}, checked
        self._spelled = [field for field in fields if has_spelling(field)]
        self._hidden_rows = hidden_rows(self._types)
        inputs, exploded = list(input_columns), None if explode is None else _list_field(explode, fields)
        self.private = [name for name in private_columns(self._types, read) if name in inputs]
        self._spans = sample_spans(fields, records)
        self._arrange(inputs, exploded)

    def _arrange(self, inputs: list[str], exploded: OutputField | None) -> None:
        self._inputs, self._list = inputs, exploded
        self._columns: list[_Column] = []
        for field in self.fields:
            if field is exploded:
                self._columns += [_Column(item_column(field, part), part, True) for part in field.items]
            else:
                self._columns.append(_Column(field.name, field))
        names = [column.name for column in self._columns]
        spans = {c: spans_at(self._spans, first_item(self._key(c, 0)), c.field) for c in self._columns}
        self._paged = [column for column in self._columns if page_cell(spans[column], column.field)]
        self._quoted = [column for column in self._columns if spans[column]]

        about: list[tuple[str, Kind]] = [("_item", "integer")] if exploded else []
        about += [(name, "text") for name in STATE_COLUMNS]
        about += CHECK_COLUMNS.items() if self._checked else ()
        first_confidence = len(inputs) + len(names) + len(about)
        about += [(f"_confidence.{name}", "number") for name in names]
        about += [(f"_page.{c.name}", "json" if c.field.kind == "json" else "integer") for c in self._paged]
        about += [(f"_evidence.{column.name}", "text") for column in self._quoted]

        taken: set[str] = set()
        own = [unused_name(name, taken) for name, _ in about]
        taken |= CHECK_COLUMNS.keys()
        header = [*_distinct(inputs, taken, "_input"), *_distinct(names, taken, "_generated"), *own]
        self.header: list[str] = escape_surrogates(header)
        self.field_columns = dict(zip(names, header[len(inputs) :], strict=False))
        self.confidence_columns = dict(zip(names, header[first_confidence:], strict=False))

        # None for an input column, whose kind is that of its cells.
        self.kinds: list[Kind | None] = [None] * len(inputs)
        self.kinds += [*(column.field.kind for column in self._columns), *(kind for _, kind in about)]
        self.types: list[dict[str, str]] = [self._types.get(name, {}) for name in inputs]
        self.types += [_column_type(column.field) for column in self._columns]
        self.types += [{}] * (len(about) - len(self._quoted))
        # The words around a value are as hidden as the column that they come from.
        hidden = hidden_columns(self._types)
        self.types += [{"hidden": "yes"} if spans[column][0]["column"] in hidden else {} for column in self._quoted]

    @property
    def notes(self) -> list[str]:
        """What to tell the user of a table that was made with `visible`."""
        left_out = f"Hidden columns that the prompt does not read are left out: {', '.join(self.private):.200}."
        return [f"{left_out} Choose xlsx to keep them hidden, or unhide them."] if self.private else []

    def visible(self) -> "Layout":
        """For a format that cannot hide a column: without the hidden ones that the job does not read."""
        layout = copy.copy(self)
        layout._arrange([name for name in self._inputs if name not in self.private], self._list)
        return layout

    def unexploded(self) -> "Layout | None":
        """With one row for each record, or None if that is this layout."""
        if not self._list:
            return None
        layout = copy.copy(self)
        layout._arrange(self._inputs, None)
        return layout

    def is_hidden(self, record: Record) -> bool:
        return record["row"] < len(self._hidden_rows) and bool(self._hidden_rows[record["row"]])

    def whole(self, record: Record) -> Record:
        """The record for a file that holds it whole."""
        if self.private:
            record = record | {"input": {k: cell for k, cell in record["input"].items() if k not in self.private}}
        return self._respelled(record)

    def rows(self, record: Record) -> list[list[Any]]:
        """The record's rows, each with one plain JSON value for each column of `header`."""
        record = self._respelled(record)
        return [self._row(record, item) for item in self._items(record)]

    def flatten(self, record: Record) -> list[Any]:
        """The first of `rows`, which without `explode` is the only one."""
        return self.rows(record)[0]

    def typed(self, cells: list[Any]) -> list[Any]:
        """One of `rows`, with dates, times and decimals in their Python types."""
        return [restore(cell, kind) if kind else cell for cell, kind in zip(cells, self.types, strict=True)]

    def marks(self, record: Record, doubtful: Iterable[str]) -> list[dict[int, str]]:
        """For each of `rows`, the places of the cells that are "corrected" or "doubtful"."""
        doubts = set(doubtful)
        if self._list and self._list.name in doubts:
            doubts |= self._least_sure(record, self._list)
        rows = []
        for item in self._items(record):
            corrected, marks = self._corrected(record, item), {}
            for place, (name, field, of_item) in enumerate(self._columns, len(self._inputs)):
                if name in corrected:
                    marks[place] = "corrected"
                elif (f"{self._list.name}.{item.origin}.{field.name}" if self._list and of_item else name) in doubts:
                    marks[place] = "doubtful"
            rows.append(marks)
        return rows

    def frame(self, records: Iterable[Record], index: Any = None) -> "pandas.DataFrame":
        """`index` is the input's `Table.index`. Each row gets the label of the input row that it answers."""
        layout, origins = self.visible(), []

        def rows() -> Iterator[list[Any]]:
            for record in records:
                for cells in layout.rows(record):
                    origins.append(record["row"])
                    yield layout.typed(cells)

        frame = to_frame(layout.header, rows(), layout.kinds)
        if index is not None:
            frame.index = index.take(origins)
        return frame

    def _respelled(self, record: Record) -> Record:
        if not self._spelled:
            return record
        outputs = {key: spelled(record.get(key), self._spelled) for key in ("output", "model_output") if key in record}
        return cast(Record, {**record, **outputs})

    def _row(self, record: Record, item: _Item) -> list[Any]:
        corrected = self._corrected(record, item)
        cells = list(map(record["input"].get, self._inputs))
        cells += [field.pick(item.value if of_item else record["output"]) for _, field, of_item in self._columns]
        if self._list:
            cells.append(item.number)
        cells += [record["status"], record["error"], " ".join(record.get("warnings") or ()) or None]
        if self._checked:
            checked = checked_fields(record, self.fields)
            cells += [bool(checked), ", ".join(checked) or None, ", ".join(corrected) or None]
        of_items = self._item_confidence(record)
        sureness = of_items[item.origin] if item.origin is not None and item.origin < len(of_items) else {}
        confidence = record["confidence"]
        cells = escape_surrogates(cells) + [
            sureness.get(field.name) if of_item else confidence.get(name) for name, field, of_item in self._columns
        ]
        if self._quoted:
            spans = {column: self._evidence(record, item, column, corrected) for column in self._quoted}
            cells += [page_cell(spans[column], column.field) for column in self._paged]
            cells += [words_cell(found, record) for found in spans.values()]
        return cells

    def _evidence(self, record: Record, item: _Item, column: _Column, corrected: list[str]) -> list[Span]:
        """Evidence is of the model's value, so a corrected cell has none."""
        if column.name in corrected or (column.of_item and item.origin is None):
            return []
        return spans_at(evidence_of(record), self._key(column, item.origin), column.field)

    def _key(self, column: _Column, place: int | None) -> str:
        """The column's key in `evidence`, for the item at this place in the model's list."""
        above = (*self._list.path, str(place)) if self._list and column.of_item else ()
        return ".".join((*above, *column.field.path))

    def _items(self, record: Record) -> list[_Item]:
        items = self._list.pick(record["output"]) if self._list else None
        if not self._list or not items:
            return [_Item()]
        origins: Mapping[int, int] = {place: place for place in range(len(items))}
        if self._list.name in record.get("corrected", ()):
            origins = _line_up(self._list.pick(record.get("model_output")) or [], items, self._list.items)
        return [_Item(place + 1, value, origins.get(place)) for place, value in enumerate(items)]

    def _corrected(self, record: Record, item: _Item) -> list[str]:
        """The names of this row's corrected columns. A list's own name stands for items that were removed."""
        names = list(record.get("corrected", ()))
        if not self._list or self._list.name not in names:
            return names
        before = self._list.pick(record.get("model_output")) or []
        if item.number and len(self._list.pick(record["output"])) >= len(before):
            names.remove(self._list.name)
        for name, field, of_item in self._columns if item.number else ():
            changed = of_item and (item.origin is None or field.pick(before[item.origin]) != field.pick(item.value))
            if changed and name not in names:
                names.append(name)
        return names

    def _item_confidence(self, record: Record) -> list[dict[str, float | None]]:
        return record.get("item_confidence", {}).get(self._list.name, []) if self._list else []

    def _least_sure(self, record: Record, list_field: OutputField) -> set[str]:
        cells = [
            (sureness, f"{list_field.name}.{place}.{name}")
            for place, item in enumerate(self._item_confidence(record))
            for name, sureness in item.items()
            if sureness is not None
        ]
        return {min(cells)[1]} if cells else set()


def checked_fields(record: Mapping[str, Any], fields: Sequence[OutputField]) -> list[str]:
    """A checked record that names no fields was checked whole."""
    return record.get("checked_fields") or ([field.name for field in fields] if record.get("checked") else [])


def item_column(list_field: OutputField, part: OutputField) -> str:
    """`items.what` for a field of an item, and `items` where the items are plain values."""
    return ".".join((list_field.name, *part.path))


def _list_field(name: str, fields: Sequence[OutputField]) -> OutputField:
    lists = {field.name: field for field in fields if field.items}
    if name in lists:
        return lists[name]
    fix = f"The list fields are {', '.join(lists):.300}." if lists else "The schema has no list field."
    raise InputError(f'"{name!s:.60}" is not a list field, so it has no items. {fix}{suggestion(str(name), lists)}')


def _column_type(field: OutputField) -> dict[str, str]:
    if field.kind == "decimal":
        return {"type": "decimal"}
    return {"type": field.format} if field.format in ("date", "time", "date-time", "duration") else {}


def _line_up(before: list[Any], after: list[Any], parts: Sequence[OutputField]) -> dict[int, int]:
    """For each item of a corrected list that the user did not add, its place in the model's list."""
    origins: dict[int, int] = {}
    # The most alike are paired first. An item that is like no other was added, unless it took another's place.
    pairs = [
        (-sum(part.pick(old_item) == part.pick(new_item) for part in parts), abs(old - new), old, new)
        for old, old_item in enumerate(before)
        for new, new_item in enumerate(after)
    ]
    free = set(range(len(before)))
    for alike, distance, old, new in sorted(pairs):
        if (alike or not distance) and old in free and new not in origins:
            origins[new] = old
            free.remove(old)
    return origins


def _distinct(names: list[str], taken: set[str], suffix: str) -> list[str]:
    """`taken` holds column keys, and gains these."""
    # Names that need no suffix are placed first, so that a field really called `x_generated` keeps its name.
    free: dict[int, str] = {}
    for place, name in enumerate(names):
        if column_key(name) not in taken:
            free[place] = unused_name(name, taken)
    return [free.get(place) or unused_name(name + suffix, taken) for place, name in enumerate(names)]
