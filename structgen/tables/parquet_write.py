"""Writing Parquet."""

import datetime
from collections.abc import Iterable
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import IO, Any

from structgen.records import Record
from structgen.tables.cells import as_text
from structgen.tables.column_types import restore
from structgen.tables.layout import Layout
from structgen.tables.spool import Spool

_GROUP_BYTES = 16 << 20
_MAX_PRECISION = 38
_MAX_DEPTH = 16
# The type of a column that has no values, by its field's format or kind.
_DECLARED: dict[str | None, type] = {
    "integer": int,
    "number": float,
    "decimal": Decimal,
    "boolean": bool,
    "date": datetime.date,
    "time": datetime.time,
    "date-time": datetime.datetime,
    "duration": datetime.timedelta,
}


def write_parquet(records: Iterable[Record], file: IO[bytes], layout: Layout, folder: Path | None) -> None:
    """A column has one type, known only after the last row, so the rows wait in a spool."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    shapes = [_Shape(_DECLARED.get(of.get("type", kind))) for kind, of in zip(layout.kinds, layout.types, strict=True)]
    spool = Spool(folder)
    for record in records:
        for cells in layout.rows(record):
            spool.append(cells)
            for shape, value in zip(shapes, layout.typed(cells), strict=True):
                shape.add(value)
    types = [shape.arrow_type(pa) for shape in shapes]
    schema = pa.schema([(name, kind or pa.string()) for name, kind in zip(layout.header, types, strict=True)])

    def array(values: Iterable[Any], kind: Any, column_type: dict[str, str]) -> Any:
        if kind is None:
            return pa.array([None if value is None else as_text(value) for value in values], pa.string())
        if pa.types.is_decimal(kind):
            return pa.array([None if value is None else Decimal(str(value)) for value in values], kind)
        return pa.array([restore(value, column_type) for value in values] if column_type else values, kind)

    group_rows = max(1, _GROUP_BYTES * len(spool) // max(spool.size, 1))
    rows = iter(spool)
    with pq.ParquetWriter(file, schema) as writer:
        while group := list(islice(rows, group_rows)):
            writer.write_table(pa.table(list(map(array, zip(*group, strict=True), types, layout.types)), schema=schema))


class _Shape:
    """What the values of a column, or of one part of it, have in common."""

    def __init__(self, declared: type | None = None, depth: int = 0) -> None:
        self._declared, self._depth = declared, depth
        self._types: set[type] = set()
        self._zones: set[str | None] = set()
        self._largest = self._digits = self._scale = 0
        self._parts: dict[str | None, _Shape] = {}  # a mapping's keys, or None for a list's items
        self._irregular = depth > _MAX_DEPTH

    def add(self, value: Any) -> None:
        if value is None or self._irregular:
            return
        kind = type(value)
        if kind is datetime.datetime:
            self._zones.add(None if value.tzinfo is None else getattr(value.tzinfo, "key", "UTC"))
        elif kind is datetime.time:
            self._irregular = value.tzinfo is not None
        elif kind is int:
            self._largest = max(self._largest, abs(value))
        elif kind is Decimal:
            self._irregular = not value.is_finite()
            if value.is_finite():
                self._digits = max(self._digits, value.adjusted() + 1)
                self._scale = max(self._scale, -value.as_tuple().exponent)
        elif kind is list:
            for item in value:
                self._part(None).add(item)
        elif kind is dict:
            self._irregular = not value or (dict in self._types and value.keys() != self._parts.keys())
            for key, item in value.items():
                self._part(key).add(item)
        self._types.add(kind)

    def _part(self, key: str | None) -> "_Shape":
        if key not in self._parts:
            self._parts[key] = _Shape(depth=self._depth + 1)
        return self._parts[key]

    def arrow_type(self, pa: Any) -> Any:
        """None where no type holds every value exactly; the column is then text."""
        types = self._types or {self._declared or str}
        if self._irregular:
            return None
        if types <= {int, float} and (float in types or self._declared is float):
            return pa.float64() if self._largest <= 2**53 else None
        if types == {int} and self._largest < 2**63:
            return pa.int64()
        if types in ({int}, {Decimal}):
            fits = self._largest < 10**_MAX_PRECISION and self._digits + self._scale <= _MAX_PRECISION
            return pa.decimal128(_MAX_PRECISION, self._scale) if fits and not self._depth else None
        if types == {list}:
            item = self._part(None).arrow_type(pa)
            return None if item is None else pa.list_(item)
        if types == {dict}:
            fields = {key: part.arrow_type(pa) for key, part in self._parts.items()}
            return None if any(kind is None for kind in fields.values()) else pa.struct(fields)
        if types == {datetime.datetime}:
            return pa.timestamp("us", next(iter(self._zones), None)) if len(self._zones) < 2 else None
        simple = {
            bool: pa.bool_(),
            str: pa.string(),
            datetime.date: pa.date32(),
            datetime.time: pa.time64("us"),
            datetime.timedelta: pa.duration("us"),
        }
        return simple.get(next(iter(types))) if len(types) == 1 else None
