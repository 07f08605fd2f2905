"""The flat table: input columns, one column for each field, then status, error and confidence."""

import contextlib
from collections.abc import Iterable, Sequence
from decimal import Decimal, InvalidOperation
from typing import TYPE_CHECKING, Any

from structgen.records import Kind, OutputField, Record, column_key
from structgen.tables.header import unused_name

if TYPE_CHECKING:
    import pandas


class Layout:
    """Input columns keep their names. One of ours that an input column already has gets the suffix `_generated`."""

    def __init__(self, input_columns: Iterable[str], fields: Sequence[OutputField]) -> None:
        self._inputs = list(input_columns)
        self._fields = list(fields)
        self._names = [field.name for field in fields]
        own = _distinct([*self._names, "_status", "_error", *(f"_confidence.{n}" for n in self._names)], self._inputs)
        count = len(self._fields)
        self.header = self._inputs + own
        self.field_columns = dict(zip(self._names, own[:count], strict=True))
        self.status_column, self.error_column = own[count : count + 2]
        self.confidence_columns = dict(zip(self._names, own[count + 2 :], strict=True))
        # None for an input column, whose type is that of its cells.
        self.kinds: list[Kind | None] = [None] * len(self._inputs)
        self.kinds += [field.kind for field in fields]
        self.kinds += ["text", "text"]
        self.kinds += ["number"] * count
        self._decimals = [place for place, kind in enumerate(self.kinds) if kind == "decimal"]

    def flatten(self, record: Record) -> list[Any]:
        """One plain JSON value for each column of `header`."""
        output = record["output"]
        return [
            *map(record["input"].get, self._inputs),
            *[field.pick(output) for field in self._fields],
            record["status"],
            record["error"],
            *map(record["confidence"].get, self._names),
        ]

    def typed(self, record: Record) -> list[Any]:
        """As `flatten`, but decimal fields are `Decimal`."""
        cells = self.flatten(record)
        for place in self._decimals:
            if cells[place] is not None:
                with contextlib.suppress(InvalidOperation):
                    cells[place] = Decimal(str(cells[place]))
        return cells

    def frame(self, records: Iterable[Record]) -> "pandas.DataFrame":
        return to_frame(self.header, map(self.typed, records), self.kinds)


def _distinct(names: list[str], inputs: list[str]) -> list[str]:
    # Names that need no suffix are placed first, so that a field really called `x_generated` keeps its name.
    taken = set(map(column_key, inputs))
    free: dict[int, str] = {}
    for place, name in enumerate(names):
        if column_key(name) not in taken:
            free[place] = unused_name(name, taken)
    return [free.get(place) or unused_name(f"{name}_generated", taken) for place, name in enumerate(names)]


def to_frame(header: list[str], rows: Iterable[list[Any]], kinds: Sequence[Kind | None]) -> "pandas.DataFrame":
    import pandas

    columns = list(zip(*rows, strict=True)) or [()] * len(header)
    series = {}
    for name, values, kind in zip(header, columns, kinds, strict=True):
        try:
            series[name] = pandas.Series(list(values), dtype=_dtype(values, kind))
        except UnicodeEncodeError:  # Arrow-backed text cannot hold a lone surrogate
            series[name] = pandas.Series(list(values), dtype=object)
    return pandas.DataFrame(series)


def _dtype(values: Sequence[Any], kind: Kind | None) -> str | None:
    """Left to itself, pandas turns integers with a gap into floats. None leaves text to pandas."""
    types = set(map(type, values)) - {type(None)}
    largest = max((abs(value) for value in values if type(value) is int), default=0)
    if types == {bool} or (not types and kind == "boolean"):
        return "boolean"
    if types <= {int, float} and (float in types or kind == "number"):
        return "float64" if largest <= 2**53 else "object"
    if types == {int} or (not types and kind == "integer"):
        return "Int64" if largest < 2**63 else "object"
    return None if types == {str} else "object"
