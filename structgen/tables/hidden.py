"""The columns and rows that a workbook hides. They travel in `Table.types`, which is stored with a run."""

import base64
import zlib
from collections.abc import Iterable, Mapping
from typing import Any

from structgen.records import column_key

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


def hidden_attrs(types: Types) -> dict[str, Any]:
    """What a DataFrame has to carry in its `attrs`, which pandas keeps through filters and sorts."""
    columns, rows = hidden_columns(types), types.get(_ROWS)
    return {_ATTRIBUTE: {"columns": columns, "rows": rows}} if columns or rows else {}


def hidden_in_frame(types: Types, frame: Any) -> dict[str, Any]:
    """The types of a table made of a DataFrame. Its index says which rows of the sheet it still has."""
    hidden = frame.attrs.get(_ATTRIBUTE) or {"columns": (), "rows": None}
    rows = hidden_rows({_ROWS: hidden["rows"]}) if hidden["rows"] else b""
    kept = (
        bytes(type(label) is int and 0 <= label < len(rows) and rows[label] for label in frame.index) if rows else b""
    )
    return with_hidden(types, [name for name in hidden["columns"] if name in frame.columns], kept)
