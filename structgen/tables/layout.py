"""The flat table: input columns, one column for each field, then status, error and confidence."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from structgen.errors import InputError, suggestion
from structgen.records import Kind, OutputField, Record, column_key
from structgen.tables.cells import escape_surrogates
from structgen.tables.column_types import restore
from structgen.tables.frame import to_frame
from structgen.tables.header import unused_name

if TYPE_CHECKING:
    import pandas


class _Column(NamedTuple):
    name: str
    field: OutputField
    of_item: bool = False  # whether `field` is one of the exploded list's items


class _Item(NamedTuple):
    number: int | None = None  # from 1; None in the one row of a record that has no items
    value: Any = None
    origin: int | None = None  # its place in the model's list; None if the user added it


class Layout:
    """Input columns keep their names. One of ours that an input column already has gets the suffix `_generated`.

    `types` is the input's `Table.types`. `explode` names a list field, to give a row for each of its items.
    `checked` adds the columns that say what the user checked and corrected.
    """

    def __init__(
        self,
        input_columns: Iterable[str],
        fields: Sequence[OutputField],
        types: Mapping[str, Any] | None = None,
        explode: str | None = None,
        checked: bool = False,
    ) -> None:
        self._inputs = list(input_columns)
        self._list = None if explode is None else _list_field(explode, fields)
        self._columns: list[_Column] = []
        for field in fields:
            if field is self._list:
                self._columns += [_Column(item_column(field, part), part, True) for part in field.items]
            else:
                self._columns.append(_Column(field.name, field))
        names = [column.name for column in self._columns]
        states: dict[str, Kind] = {"_item": "integer"} if self._list else {}
        states |= {"_status": "text", "_error": "text"}
        if checked:
            states |= {"_checked": "boolean", "_corrected": "text"}

        own = _distinct([*names, *states, *(f"_confidence.{name}" for name in names)], self._inputs)
        self.header: list[str] = escape_surrogates(self._inputs + own)
        self.field_columns = dict(zip(names, own, strict=False))
        state_columns = dict(zip(states, own[len(names) :], strict=False))
        self.status_column, self.error_column = state_columns["_status"], state_columns["_error"]
        self.checked_column, self.corrected_column = state_columns.get("_checked"), state_columns.get("_corrected")
        self.confidence_columns = dict(zip(names, own[len(names) + len(states) :], strict=True))

        # None for an input column, whose kind is that of its cells.
        self.kinds: list[Kind | None] = [None] * len(self._inputs)
        self.kinds += [*(column.field.kind for column in self._columns), *states.values()]
        self.kinds += ["number"] * len(names)
        self.types: list[dict[str, str]] = [(types or {}).get(name, {}) for name in self._inputs]
        self.types += [_column_type(column.field) for column in self._columns]
        self.types += [{}] * (len(states) + len(names))

    def rows(self, record: Record) -> list[list[Any]]:
        """The record's rows, each with one plain JSON value for each column of `header`."""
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
        origins = []

        def rows() -> Iterator[list[Any]]:
            for record in records:
                for cells in self.rows(record):
                    origins.append(record["row"])
                    yield self.typed(cells)

        frame = to_frame(self.header, rows(), self.kinds)
        if index is not None:
            frame.index = index.take(origins)
        return frame

    def _row(self, record: Record, item: _Item) -> list[Any]:
        cells = list(map(record["input"].get, self._inputs))
        cells += [field.pick(item.value if of_item else record["output"]) for _, field, of_item in self._columns]
        if self._list:
            cells.append(item.number)
        cells += [record["status"], record["error"]]
        if self.checked_column:
            cells += [record.get("checked", False), ", ".join(self._corrected(record, item)) or None]
        of_items = self._item_confidence(record)
        sureness = of_items[item.origin] if item.origin is not None and item.origin < len(of_items) else {}
        confidence = record["confidence"]
        return escape_surrogates(cells) + [
            sureness.get(field.name) if of_item else confidence.get(name) for name, field, of_item in self._columns
        ]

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
    return {"type": field.format} if field.format in ("date", "time", "date-time") else {}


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


def _distinct(names: list[str], inputs: list[str]) -> list[str]:
    # Names that need no suffix are placed first, so that a field really called `x_generated` keeps its name.
    taken = set(map(column_key, inputs))
    free: dict[int, str] = {}
    for place, name in enumerate(names):
        if column_key(name) not in taken:
            free[place] = unused_name(name, taken)
    return [free.get(place) or unused_name(f"{name}_generated", taken) for place, name in enumerate(names)]
