"""From names and mappings, as Python and JSON have them, to a table."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice, zip_longest
from typing import Any

from structgen.errors import InputError
from structgen.records import Row, column_key
from structgen.tables.cells import plain
from structgen.tables.header import check_distinct, clean_name
from structgen.tables.spool import Spool
from structgen.tables.table import Source, Table


class _Columns:
    """The columns seen so far. A key in another case or with stray spaces joins the column that it matches."""

    def __init__(self, source: Source) -> None:
        self.names: list[str] = []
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
                cells[place] = plain(value)
        except RecursionError:
            raise InputError(f"{self._source.name}, row {number} is nested too deeply. Flatten it.") from None
        return cells

    def _learn(self, keys: tuple[Any, ...], number: int) -> None:
        names = [clean_name(key) or f"column_{place}" for place, key in enumerate(keys, 1)]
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
    return Table(names, lambda: (dict(zip_longest(names, cells)) for cells in kept), source.notes)


def from_stream(items: Iterable[Any], source: Source) -> Table:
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

    return Table(list(columns.names), rows, one_shot=one_shot)
