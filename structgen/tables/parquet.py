"""Reading and writing Parquet."""

import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import islice
from typing import IO, Any

from structgen.errors import InputError
from structgen.records import Kind, Record, Row
from structgen.tables.cells import as_text
from structgen.tables.header import check_distinct
from structgen.tables.layout import Layout
from structgen.tables.objects import from_objects
from structgen.tables.spool import Spool
from structgen.tables.table import Source, Table

_READ_ROWS = 128
_GROUP_BYTES = 16 << 20
_MAX_PRECISION = 38
_MAX_DEPTH = 16
_SURROGATE = re.compile("[\ud800-\udfff]")
_TYPES: dict[Kind | None, type] = {"integer": int, "number": float, "decimal": Decimal, "boolean": bool, "text": str}


def read_parquet(file: IO[bytes], source: Source) -> Table:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def rows() -> Iterator[Row]:
        parquet = pq.ParquetFile(file)
        facts = parquet.metadata
        # pandas stores an unnamed index under such a name.
        names = [name for name in parquet.schema_arrow.names if not name.startswith("__index_level_")]
        source.check_rows(facts.num_rows)
        source.check_columns(len(names))
        source.check_unpacked(sum(facts.row_group(group).total_byte_size for group in range(facts.num_row_groups)))
        check_distinct(names, source.name)
        for batch in parquet.iter_batches(_READ_ROWS):
            source.check_unpacked(batch.nbytes)
            columns = [batch.column(name) for name in names]
            # Through text, a float32 0.1 stays 0.1.
            columns = [c.cast(pa.string()).cast(pa.float64()) if c.type == pa.float32() else c for c in columns]
            for cells in zip(*(column.to_pylist() for column in columns), strict=True):
                yield dict(zip(names, cells, strict=True))

    try:
        return from_objects(rows(), source, Spool())
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(f"{source.name} is damaged or is not Parquet ({error!s:.80}). Export it again.") from None


def write_parquet(records: Iterable[Record], file: IO[bytes], layout: Layout) -> None:
    """A column has one type, known only after the last row, so the rows wait in a spool."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    shapes = [_Shape(_TYPES.get(kind)) for kind in layout.kinds]
    spool = Spool()
    for record in records:
        spool.append(layout.flatten(record))
        for shape, value in zip(shapes, layout.typed(record), strict=True):
            shape.add(value)
    types = [shape.arrow_type(pa) for shape in shapes]
    schema = pa.schema([(_text(name), kind or pa.string()) for name, kind in zip(layout.header, types, strict=True)])

    def array(values: Iterable[Any], kind: Any) -> Any:
        if kind is None:
            return pa.array([None if value is None else _text(value) for value in values], pa.string())
        if pa.types.is_decimal(kind):
            values = [None if value is None else Decimal(str(value)) for value in values]
        return pa.array(values, kind)

    group_rows = max(1, _GROUP_BYTES * len(spool) // max(spool.size, 1))
    rows = iter(spool)
    with pq.ParquetWriter(file, schema) as writer:
        while group := list(islice(rows, group_rows)):
            writer.write_table(pa.table(list(map(array, zip(*group, strict=True), types)), schema=schema))


class _Shape:
    """What the values of a column, or of one part of it, have in common."""

    def __init__(self, declared: type | None = None, depth: int = 0) -> None:
        self._declared, self._depth = declared, depth
        self._types: set[type] = set()
        self._largest = self._digits = self._scale = 0
        self._parts: dict[str | None, _Shape] = {}  # a mapping's keys, or None for a list's items
        self._irregular = depth > _MAX_DEPTH

    def add(self, value: Any) -> None:
        if value is None or self._irregular:
            return
        kind = type(value)
        if kind is str:
            self._irregular = not value.isascii() and bool(_SURROGATE.search(value))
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
                self._irregular |= bool(_SURROGATE.search(key))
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
        return pa.bool_() if types == {bool} else pa.string() if types == {str} else None


def _text(value: Any) -> str:
    return as_text(value).encode(errors="backslashreplace").decode()
