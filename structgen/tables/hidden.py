"""The columns and rows that a workbook hides. They travel in `Table.types`, which is stored with a run."""

import base64
import zlib
from collections.abc import Iterable, Mapping
from typing import Any

from structgen.records import Row, column_key, digest

Types = Mapping[str, Mapping[str, str]]

_ROWS = ""  # the key in `types` that no column has
_ATTRIBUTE = "structgen_hidden"


def with_hidden(types: Types, columns: Iterable[str], rows: bytes | bytearray = b"") -> dict[str, Any]:
    """`rows` has a byte for each row of the table, which is 1 if it is hidden."""
    marked = {name: kind for name, kind in types.items() if name != _ROWS}
    marked |= {name: {**marked.get(name, {}), "hidden": "yes"} for name in columns}
    return marked | ({_ROWS: {"hidden_rows": base64.b64encode(zlib.compress(rows)).decode()}} if 1 in rows else {})


def hidden_columns(types: Types) -> list[str]:
    return [name for name, kind in types.items() if "hidden" in kind]


def private_columns(types: Types, read: Iterable[str]) -> list[str]:
    """The hidden columns that the job does not read."""
    keys = set(map(column_key, read))
    return [name for name in hidden_columns(types) if column_key(name) not in keys]


def hidden_rows(types: Types) -> bytes:
    return zlib.decompress(base64.b64decode(types[_ROWS]["hidden_rows"])) if _ROWS in types else b""


def follow_rows(types: Types, origins: Iterable[int]) -> dict[str, Any]:
    """The types of a table whose rows are made from these rows of another."""
    rows = hidden_rows(types)
    return with_hidden(types, (), bytes(map(rows.__getitem__, origins)) if rows else b"")


def hidden_attrs(types: Types, rows: Iterable[Row] = ()) -> dict[str, Any]:
    """What a DataFrame of these rows has to carry in its `attrs`, which pandas keeps through filters and sorts.

    Rows are known by their cells, since an index is often reset. One with a visible twin hides nothing.
    """
    names: list[str] = []
    keys: tuple[set[str], set[str]] = set(), set()
    for is_hidden, row in zip(hidden_rows(types), rows, strict=False):
        names = names or list(row)
        keys[is_hidden].add(_row_key(row, names))
    hidden = {"columns": hidden_columns(types), "keyed_by": names, "rows": " ".join(keys[1] - keys[0])}
    return {_ATTRIBUTE: hidden} if hidden["columns"] or hidden["rows"] else {}


def hidden_in_frame(types: Types, rows: Iterable[Row], attrs: Mapping[str, Any]) -> Types:
    """The types of a table that was made of a DataFrame."""
    if not (hidden := attrs.get(_ATTRIBUTE)):
        return types
    keys = set(hidden["rows"].split())
    marks = bytes(_row_key(row, hidden["keyed_by"]) in keys for row in rows) if keys else b""
    return with_hidden(types, hidden["columns"], marks)


def _row_key(row: Row, names: list[str]) -> str:
    # pandas makes floats of the whole numbers in a column that has both.
    return digest([float(cell) if type(cell) is int else cell for cell in map(row.get, names)]).hex()
