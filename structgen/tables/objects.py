"""From names and mappings, as Python and JSON have them, and from data frames, to a table."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sized
from itertools import chain, islice, zip_longest
from typing import Any

from structgen.errors import InputError
from structgen.records import Row, column_key
from structgen.settings import Limits, load_settings
from structgen.tables.cells import plain
from structgen.tables.column_types import ColumnTypes
from structgen.tables.header import check_distinct, clean_name
from structgen.tables.hidden import hidden_in_frame
from structgen.tables.spool import Spool
from structgen.tables.table import Source, Table

_BATCH_ROWS = 1_024


def as_table(rows: Any, limits: Limits | None = None) -> Table:
    """Names, mappings, a pandas, polars or Arrow table, or any iterable. One without a length is read as needed."""
    if isinstance(rows, Table):
        return rows
    source = Source("The table", limits or load_settings().limits)
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(rows, pandas.DataFrame):
        return _from_pandas(rows, source)
    # A single column offers an Arrow stream too, but has no schema.
    if hasattr(rows, "__arrow_c_stream__") and hasattr(type(rows), "schema"):
        return _from_arrow(rows, source)
    if isinstance(rows, str | bytes | Mapping) or not isinstance(rows, Iterable):
        raise InputError(
            f"The rows are {rows!r:.40}, not a list. Pass a list of names or of dicts, a DataFrame, "
            "or structgen.read_table(path) for a file."
        )
    if not isinstance(rows, Sized):
        return _from_stream(rows, source)
    source.check_rows(len(rows))
    table = from_objects(rows, source, [])
    if pandas and isinstance(rows, pandas.Series):
        table.index = rows.index
    return table


def _from_pandas(frame: Any, source: Source) -> Table:
    source.check_rows(len(frame))
    # A named index, as after set_index or groupby, is also data. pandas cannot have its name on both.
    index = frame.index.set_names([None] * frame.index.nlevels)
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if levels:
        frame = frame.reset_index(level=levels)
    table = _from_columns(frame.columns, frame.itertuples(index=False, name=None), source)
    table.index, table.types = index, dict(hidden_in_frame(table.types, table, frame.attrs))
    return table


def _from_arrow(rows: Any, source: Source) -> Table:
    import pyarrow as pa

    arrow = pa.table(rows)
    source.check_rows(arrow.num_rows)
    cells = chain.from_iterable(arrow_rows(batch.columns) for batch in arrow.to_batches(_BATCH_ROWS))
    return _from_columns(arrow.column_names, cells, source)


def arrow_rows(columns: list[Any]) -> Iterator[tuple[Any, ...]]:
    import pyarrow as pa

    # Through text, a float32 0.1 stays 0.1.
    columns = [c.cast(pa.string()).cast(pa.float64()) if c.type == pa.float32() else c for c in columns]
    return zip(*(column.to_pylist() for column in columns), strict=True)


def _from_columns(labels: Iterable[Any], rows: Iterable[tuple[Any, ...]], source: Source) -> Table:
    names = [clean_name(label) for label in labels]
    check_distinct(names, source.name)
    table = from_objects((dict(zip(names, cells, strict=True)) for cells in rows), source, [])
    table.columns[:] = table.columns or names
    return table


class _Columns:
    """The columns seen so far. A key in another case or with stray spaces joins the column that it matches."""

    def __init__(self, source: Source) -> None:
        self.names: list[str] = []
        self.types = ColumnTypes()
        self._source = source
        self._by_key: dict[str, int] = {}
        self._keys: tuple[Any, ...] = ()
        self._places: list[int] = []

    def cells(self, item: Any, number: int) -> list[Any]:
        self._source.check_rows(number)
        if isinstance(item, str):
            item = {"name": item}
        elif not isinstance(item, Mapping):
            raise InputError(
                f"{self._source.name}, row {number} is {item!r:.40}. "
                'Give each row as a name in quotes, or with its columns: {"name": "Luna Lovegood"}.'
            )
        if (keys := tuple(item)) != self._keys:
            self._learn(keys, number)
        cells = [None] * len(self.names)
        try:
            for place, value in zip(self._places, item.values(), strict=True):
                cell = cells[place] = plain(value)
                if cell is not value and isinstance(cell, str):
                    self.types.add(place, value)
            self._source.check_text(cells, self.names, "row", number)
        except RecursionError:
            raise InputError(f"{self._source.name}, row {number} is nested too deeply. Flatten it.") from None
        return cells

    def _learn(self, keys: tuple[Any, ...], number: int) -> None:
        names = [clean_name(key) or f"column_{place}" for place, key in enumerate(keys, 1)]
        self._source.check_text(names, [], "row", number)
        check_distinct(names, f"{self._source.name}, row {number}")
        self._keys, self._places = keys, []
        for name in names:
            place = self._by_key.setdefault(column_key(name), len(self.names))
            if place == len(self.names):
                self.names.append(name)
            self._places.append(place)
        self._source.check_columns(len(self.names))


def from_objects(items: Iterable[Any], source: Source, kept: Spool | list[list[Any]]) -> Table:
    """Read every item now, into `kept`. The columns are all the keys, and a missing key is None."""
    columns = _Columns(source)
    for number, item in enumerate(items, 1):
        kept.append(columns.cells(item, number))
        if isinstance(kept, Spool):
            source.check_unpacked(kept.size)
    names = columns.names
    table = Table(names, lambda: (dict(zip_longest(names, cells)) for cells in kept), source.notes)
    table.types = columns.types.by_name(dict(enumerate(names)))
    return table


def _from_stream(items: Iterable[Any], source: Source) -> Table:
    """Read only the first item now, for the columns. A key that first appears later stays in the rows."""
    iterator = iter(items)
    columns = _Columns(source)
    head = list(islice(iterator, 1))
    if head:
        columns.cells(head[0], 1)
    unread = [chain(head, iterator)]
    one_shot = iterator is items

    def rows() -> Iterator[Row]:
        if one_shot and not unread:
            raise InputError("The rows come from an iterator, which can be read only once. Pass a list.")
        for number, item in enumerate(unread.pop() if unread else items, 1):
            yield dict(zip(columns.names, columns.cells(item, number), strict=True))

    table = Table(list(columns.names), rows, one_shot=one_shot)
    table.types = columns.types.by_name(dict(enumerate(columns.names)))
    return table
