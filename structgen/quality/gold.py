"""The right answers in a table's gold columns."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from structgen.errors import suggestion
from structgen.quality.equality import NUMBERS
from structgen.quality.typed import read_value
from structgen.quality.wording import shown
from structgen.records import OutputField, Row, column_key
from structgen.tables.cells import is_blank
from structgen.tables.results import LABELLED, is_null, lists_field
from structgen.values import (
    Order,
    date_orders,
    settle_order,
)

_MARKED = re.compile(r"\d[.,]\d\d?(?!\d)")
_MARKED_CELLS = 20
_SHORT_DATE = re.compile(r"(?<![\d./-])\d\d? ?[./-] ?\d\d? ?[./-] ?\d\d")


class Gold:
    """The right answers in a table's `gold_<field>` columns and, with `plain`, in columns named as a field.

    `rows` are all of the table's. They show how its cells are meant, and are read only where that can be in doubt.
    """

    def __init__(
        self,
        columns: Iterable[str],
        fields: Sequence[OutputField],
        plain: bool = False,
        rows: Iterable[Row] = (),
        date_order: Order | None = None,
    ) -> None:
        self._all_columns, self._fields, self._order = list(columns), fields, date_order
        self.columns = gold_columns(self._all_columns, fields, plain)
        self._blank_is_null = {field.name for field in self.columns if field.nullable}
        self._has_dates = not date_order and any(_holds(field, "date", "date-time") for field in self.columns)
        self._gold_orders: set[Order] = set()
        self._table_orders: set[Order] = set()
        # For each column of numbers, some cells that show its decimal mark.
        self._marked: dict[str, list[str]] = {
            name: [] for field, name in self.columns.items() if _holds(field, *NUMBERS)
        }
        if self._blank_is_null or self._has_dates or self._marked:
            for row in rows:
                self._survey(row)

    def __bool__(self) -> bool:
        return bool(self.columns)

    def read(self, row: Row) -> dict[str, Any]:
        """The labelled fields' values.

        A blank is null where the field may be null, unless its column says `null` somewhere. Else it is not labelled,
        and nor is a row of blanks.
        """
        listed = row.get(LABELLED)
        if is_blank(listed) and self._is_blank(row) and not self.may_be_unlabelled(row):
            return {}
        labels = {}
        for field, column in self.columns.items():
            may_be_blank = field.name in self._blank_is_null if is_blank(listed) else lists_field(listed, field.name)
            if may_be_blank or not is_blank(row.get(column)):
                value = self._read(row, column, field)
                if value is not None or field.nullable:
                    labels[field.name] = value
        return labels

    def may_be_unlabelled(self, row: Row) -> bool:
        """Whether the row is read as all nulls, though it may be one that nobody has labelled."""
        return len(self._blank_is_null) == len(self.columns) and is_blank(row.get(LABELLED)) and self._is_blank(row)

    def _is_blank(self, row: Row) -> bool:
        return all(is_blank(row.get(column)) for column in self.columns.values())

    def _read(self, row: Row, column: str, field: OutputField) -> Any:
        cell, order = row.get(column), self._order
        if self._has_dates and _holds(field, "date", "date-time") and _SHORT_DATE.search(str(cell)):
            order = settle_order(self._gold_orders, _orders(row.values()), self._table_orders)
        marked = self._marked.get(column)
        return read_value(cell, field, order, "\n".join([str(cell), *marked]) if marked else "")

    def _survey(self, row: Row) -> None:
        for field, column in self.columns.items():
            if not isinstance(cell := row.get(column), str):
                continue
            if is_null(cell) and read_value(cell, field) is None:
                self._blank_is_null.discard(field.name)
            if self._has_dates:
                self._gold_orders |= _orders([cell])
            marked = self._marked.get(column)
            if marked is not None and len(marked) < _MARKED_CELLS and not field.items and _MARKED.search(cell):
                marked.append(cell)
        if self._has_dates and len(self._table_orders) < 2:
            self._table_orders |= _orders(row.values())

    def notes(self) -> list[str]:
        known = [f"gold_{field.name}" for field in self._fields]
        # "Gold price" may be data of the user's own, so it is only pointed out.
        alike = set(map(_in_words, known))
        return [
            f'The column "{column}" matches no field, so it is not used as right answers.{suggestion(column, known)}'
            for column in self._all_columns
            if (column_key(column).startswith("gold_") or _in_words(column) in alike)
            and column not in self.columns.values()
        ]


def gold_columns(columns: Iterable[str], fields: Sequence[OutputField], plain: bool = False) -> dict[OutputField, str]:
    """The input column that holds each field's right answer, for the fields that have one."""
    by_key = {column_key(column): column for column in columns}
    found = {}
    for field in fields:
        column = by_key.get(column_key(f"gold_{field.name}")) or (plain and by_key.get(column_key(field.name)))
        if column:
            found[field] = column
    return found


def one_label_note(examples: Sequence[Mapping[str, Any]], fields: Sequence[OutputField]) -> str | None:
    """A warning if the examples with these values all have the same label, which a small model then copies."""
    labels = {
        field.name: seen
        for field in fields
        if (len(field.choices) > 1 or field.kind == "boolean")
        and (seen := {shown(values[field.name]) for values in examples if field.name in values})
    }
    if not labels or any(len(seen) != 1 for seen in labels.values()):
        return None
    shared = ", ".join(f"{name} = {seen.pop()}" for name, seen in list(labels.items())[:3])
    return f"Every example has {shared}, and a model tends to copy that to all rows. Add examples of other answers."


def _holds(field: OutputField, *kinds: str) -> bool:
    """Whether the field or a part of its items is of one of these kinds or formats."""
    return any(part.kind in kinds or part.format in kinds for part in (field, *field.items))


def _orders(cells: Iterable[Any]) -> set[Order]:
    texts = (cell for cell in cells if isinstance(cell, str) and _SHORT_DATE.search(cell))
    return {order for text in texts for order in date_orders(text)}


def _in_words(name: str) -> str:
    return re.sub(r"[\W_]+", " ", name.casefold()).strip()
