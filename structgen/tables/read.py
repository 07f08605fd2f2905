"""The three ways in: a file, pasted text and Python objects."""

import io
import logging
import os
import stat
import sys
from collections.abc import Iterable, Mapping, Sized
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from structgen.errors import InputError
from structgen.settings import Limits, load_settings
from structgen.tables.delimited import read_delimited, without_fence
from structgen.tables.encoding import open_text
from structgen.tables.header import SAMPLE_ROWS, check_distinct, clean_name
from structgen.tables.json_rows import read_json
from structgen.tables.layout import to_frame
from structgen.tables.objects import from_objects, from_stream
from structgen.tables.parquet import read_parquet
from structgen.tables.spool import Spool
from structgen.tables.table import Source, Table
from structgen.tables.xlsx_read import read_xlsx

if TYPE_CHECKING:
    import pandas

log = logging.getLogger(__name__)

INPUT_FORMATS = ("csv", "tsv", "xlsx", "xlsm", "json", "jsonl", "ndjson", "parquet", "txt")
_FOREIGN = {
    b"\xd0\xcf\x11\xe0": "is an old Excel file, or has a password. Save it as xlsx without one",
    b"\x1f\x8b": "is compressed with gzip. Unpack it first",
    b"%PDF-": "is a PDF. Export the table as CSV or xlsx",
}


def open_table(path: str | os.PathLike[str], limits: Limits | None = None) -> Table:
    """Read and check a whole file, in constant memory. The table does not touch the file again."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f'A table is read from a path, not from {type(path).__name__}. Pass one like "people.csv".')
    path = Path(path).expanduser()
    source = Source(path.name, limits or load_settings().limits)
    try:
        table = _read_file(path, source)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    if not table.columns:
        raise InputError(f"{path.name} is empty. Check that it is the right file and that it was saved in full.")
    _require_rows(table, source)
    for note in table.notes:
        log.warning(note)
    return table


def read_table(path: str | os.PathLike[str]) -> "pandas.DataFrame":
    """Read a CSV, TSV, xlsx, JSON, JSON Lines, Parquet or text file. CSV cells stay text."""
    table = open_table(path)
    return to_frame(table.columns, (list(row.values()) for row in table), [None] * len(table.columns))


def parse_pasted(text: str, limits: Limits | None = None) -> Table:
    """One name on each line, or spreadsheet cells: tabs between them and a header above."""
    source = Source("The pasted text", limits or load_settings().limits)
    source.check_size(len(text))
    lines = io.StringIO(text.removeprefix("\ufeff"), newline="")
    head = list(islice(filter(str.strip, lines), SAMPLE_ROWS))
    lines.seek(0)
    if _has_cells(head):
        table = read_delimited(lines, source, "\t")
        _require_rows(table, source)
        return table
    names = _names(lines)
    # One column copied with its header.
    if len(head) > 1 and head[0].strip().casefold() == "name":
        source.notes.append(f'The first line, "{head[0].strip()}", is taken as the header.')
        names = islice(names, 1, None)
    table = from_objects(names, source, [])
    table.columns[:] = ["name"]
    return table


def as_table(rows: Any, limits: Limits | None = None) -> Table:
    """Names, mappings, a DataFrame or any iterable of rows. One without a length is read only as it is needed."""
    if isinstance(rows, Table):
        return rows
    source = Source("The table", limits or load_settings().limits)
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(rows, pandas.DataFrame):
        return _from_frame(rows, source)
    if isinstance(rows, str | bytes | Mapping) or not isinstance(rows, Iterable):
        raise InputError(
            f"The rows are {rows!r:.40}, not a list. Pass a list of names or of dicts, a DataFrame, "
            "or structgen.read_table(path) for a file."
        )
    if not isinstance(rows, Sized):
        return from_stream(rows, source)
    source.check_rows(len(rows))
    return from_objects(rows, source, [])


def _read_file(path: Path, source: Source) -> Table:
    facts = path.stat()
    if not stat.S_ISREG(facts.st_mode):
        raise InputError(f"{path} is not a file. Give the path of a saved table.")
    source.check_size(facts.st_size)
    kind = path.suffix.lower().removeprefix(".")
    with path.open("rb") as binary:
        start = binary.read(8)
        binary.seek(0)
        for mark, problem in _FOREIGN.items():
            if start.startswith(mark):
                raise InputError(f"{path.name} {problem}.")
        if kind not in INPUT_FORMATS:
            endings = ", ".join(f".{ending}" for ending in INPUT_FORMATS)
            raise InputError(f"{path.name} is not of a kind that can be read. Save it as one of {endings}.")
        if start and (kind in ("xlsx", "xlsm", "parquet") or start.startswith(b"PK\x03\x04")):
            source.packed = True
            return read_parquet(binary, source) if kind == "parquet" else read_xlsx(binary, source)
    with open_text(path, source.notes) as file:
        if kind in ("json", "jsonl", "ndjson"):
            return read_json(file, source, may_be_wrapped=kind == "json")
        if kind != "txt":
            return read_delimited(file, source)
        if _has_cells(list(islice(filter(str.strip, file), SAMPLE_ROWS))):
            source.notes.append(f"{path.name} has tabs, but each line is read as one name. For columns, call it .tsv.")
        file.seek(0)
        return from_objects(_names(file), source, Spool())


def _from_frame(frame: "pandas.DataFrame", source: Source) -> Table:
    source.check_rows(len(frame))
    # A named index, as after set_index or groupby, is data.
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if levels:
        frame = frame.reset_index(level=levels)
    names = [clean_name(name) for name in frame.columns]
    check_distinct(names, source.name)
    rows = (dict(zip(names, cells, strict=True)) for cells in frame.itertuples(index=False, name=None))
    table = from_objects(rows, source, [])
    table.columns[:] = table.columns or names
    return table


def _names(lines: Iterable[str]) -> Iterable[str]:
    return filter(None, map(str.strip, without_fence(iter(lines))))


def _has_cells(lines: list[str]) -> bool:
    """A tab at either end of a line is stray white space, and so are tabs on a few lines below the first."""
    tabbed = ["\t" in line.strip() for line in lines]
    return any(tabbed[:1]) or sum(tabbed) * 2 > len(tabbed)


def _require_rows(table: Table, source: Source) -> None:
    if next(iter(table), None) is None:
        header = ", ".join(table.columns)
        raise InputError(f"{source.name} has a header ({header:.80}) and no rows. Put column names first, rows below.")
