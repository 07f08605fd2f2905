"""From paths to a table: which reader a file, a folder or a pipe goes to."""

import io
import logging
import os
import re
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING

from structgen.documents import DocumentFile, Known, convert_workbook
from structgen.encoding import open_text
from structgen.errors import InputError
from structgen.settings import Limits, load_settings
from structgen.tables.delimited import read_delimited
from structgen.tables.documents import DOCUMENT_FORMATS, Progress, read_documents
from structgen.tables.frame import to_frame
from structgen.tables.grid import check_header_row, require_rows
from structgen.tables.header import is_labels
from structgen.tables.hidden import hidden_attrs
from structgen.tables.json_rows import read_json
from structgen.tables.labels import join_labels, match_labels
from structgen.tables.parquet_read import read_parquet
from structgen.tables.pasted import first_lines, has_tabs, looks_like_csv, read_names
from structgen.tables.split import split_table
from structgen.tables.table import Source, Table
from structgen.tables.xlsx_read import read_xlsx, sheet_names

if TYPE_CHECKING:
    import pandas

log = logging.getLogger(__name__)

PathName = str | os.PathLike[str]

INPUT_FORMATS = ("csv", "tsv", "xlsx", "xlsm", "xls", "ods", "json", "jsonl", "ndjson", "parquet", "txt")
_JSON = ("json", "jsonl", "ndjson")
_WORKBOOKS = ("xlsx", "xlsm", "xls", "ods")
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_ZIP = b"PK\x03\x04"
_FOREIGN = {
    _OLD_OFFICE: "is an old Excel file or Word file. Give it by a name that ends in .xls or .doc",
    b"\x1f\x8b": "is compressed with gzip. Unpack it first",
    b"%PDF-": "is a PDF. Give it by a name that ends in .pdf, or export the table as CSV or xlsx",
}
_JSON_START = re.compile(r'\s*(\{\s*("|$)|\[\s*(["{]|$))')


def open_table(
    source: PathName | Sequence[PathName],
    limits: Limits | None = None,
    *,
    sheet: str | None = None,
    header_row: int | None = None,
    split: int | None = None,
    labels: PathName | None = None,
    progress: Progress | None = None,
    cancel: threading.Event | None = None,
    known: Known | None = None,
) -> Table:
    """Read and check all the input, in constant memory. The table does not touch it again.

    `source` is a file, a folder, a pipe, "-" for standard input, or a list of files and folders.
    `header_row` counts from 1; 0 means that there is no header. `split` cuts texts into parts of that many words.

    The rest is for documents. `labels` is a table whose columns are joined on by `file`. `progress` is told how many
    files are done, of how many. Setting `cancel` raises `Cancelled`. `known` gives, for a file's digest, the text and
    origin that an earlier run stored. Both are called on the caller's thread.
    """
    limits = limits or load_settings().limits
    check_header_row(header_row)
    paths = _paths(source)
    path, kind = paths[0], ending(paths[0])
    as_document = split is not None or labels is not None
    try:
        if len(paths) > 1 or path.is_dir() or (kind in DOCUMENT_FORMATS and (kind != "txt" or as_document)):
            _refuse_choices("A document", sheet, header_row)
            joined = None if labels is None else _read_labels(labels, limits)
            check = None if joined is None else partial(match_labels, labels=joined)
            table = read_documents(paths, limits, progress, cancel, known, check)
            table = table if joined is None else join_labels(table, joined)
        elif labels is not None:
            raise InputError(f"Labels are joined to documents, and {path.name} is a table. Put the columns in it.")
        elif str(path) in ("-", "/dev/stdin") or path.is_fifo() or path.is_char_device():
            table = _read_pipe(path, limits, sheet, header_row, as_document)
        else:
            table = _read_file(path, kind, Source(path.name, limits), sheet, header_row)
            table.files = paths
    except OSError as error:
        raise InputError(f"{error.filename or path} cannot be read: {error.strerror}. Check the path.") from None
    for note in table.notes:
        log.warning(note)
    if split is None:
        return table
    parts = split_table(table, split, limits)
    parts.unsplit = table
    return parts


def read_table(
    path: PathName | Sequence[PathName],
    *,
    sheet: str | None = None,
    header_row: int | None = None,
    split: int | None = None,
    labels: PathName | None = None,
) -> "pandas.DataFrame":
    """Read a CSV, TSV, workbook, JSON, JSON Lines, Parquet or text file, or documents. CSV cells stay text."""
    table = open_table(path, sheet=sheet, header_row=header_row, split=split, labels=labels)
    frame = to_frame(table.columns, (list(row.values()) for row in table), [None] * len(table.columns))
    frame.attrs.update(hidden_attrs(table.types, table))
    return frame


def list_sheets(path: PathName, limits: Limits | None = None) -> list[str]:
    """The names of a workbook's sheets, or none for any other file."""
    path = Path(path).expanduser()
    source = Source(path.name, limits or load_settings().limits, packed=True)
    if ending(path) not in _WORKBOOKS or not path.is_file():
        return []
    with path.open("rb") as file:
        if _is_other_workbook(file, ending(path)):
            return sheet_names(_as_xlsx(path, source), source)
        return sheet_names(file, source) if ending(path) != "xls" or file.read(4) == _ZIP else []


def ending(path: Path) -> str:
    return path.suffix.lower().removeprefix(".")


def _read_labels(name: PathName, limits: Limits) -> Table:
    [path] = _paths([name])
    table = _read_file(path, ending(path), Source(path.name, limits), None, None)
    table.files = [path]
    return table


def _paths(source: PathName | Sequence[PathName]) -> list[Path]:
    names = source if isinstance(source, list | tuple) and source else [source]
    paths = []
    for name in names:
        if not isinstance(name, str | os.PathLike) or name == "":
            raise InputError(f'A table is read from a path, not from {name!r:.40}. Pass one like "people.csv".')
        paths.append(Path(name).expanduser())
    return paths


def _refuse_choices(name: str, sheet: str | None, header_row: int | None = None) -> None:
    if sheet is not None:
        raise InputError(f"{name} has no sheets. Choose a sheet only for a workbook.")
    if header_row is not None:
        raise InputError(f"{name} has no header row. Choose one only for CSV, xlsx or plain text.")


def _read_pipe(path: Path, limits: Limits, sheet: str | None, header_row: int | None, as_document: bool) -> Table:
    source = Source("Standard input" if str(path) == "-" else str(path), limits)
    with _saved(path, source) as saved:
        kind = ending(path) if ending(path) in INPUT_FORMATS else _kind_by_content(saved, source)
        if kind == "names" and as_document:
            return read_documents([saved], limits)
        return _read_file(saved, kind, source, sheet, header_row)


@contextmanager
def _saved(pipe: Path, source: Source) -> Iterator[Path]:
    """A pipe's content in a temporary file, since readers go over their input more than once."""
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "input.txt")
        with nullcontext(sys.stdin.buffer) if str(pipe) == "-" else pipe.open("rb") as stream, saved.open("wb") as file:
            while block := stream.read(1 << 20):
                file.write(block)
                source.check_size(file.tell())
        yield saved


def _kind_by_content(path: Path, source: Source) -> str:
    with path.open("rb") as binary:
        start = binary.read(8)
    if start.startswith((b"PAR1", _ZIP, *_FOREIGN)):
        return "parquet" if start.startswith(b"PAR1") else "xlsx"
    with open_text(path, name=source.name) as file:
        head = first_lines(file)
    if head and _JSON_START.match(head[0]):
        return "json" if head[0].strip() == "{" else "jsonl"
    if has_tabs(head) or looks_like_csv(head):
        return "csv"
    # One column: `phone` above numbers is a header, and `apple` above `pear` is not.
    first, *others = [line.strip() for line in head] or [""]
    if first != "name" and is_labels([first]) and others and not any(is_labels([line]) for line in others):
        source.notes.append(f'{source.name}: the first line, "{first:.60}", is taken as the header.')
        return "csv"
    return "names"


def _read_file(path: Path, kind: str, source: Source, sheet: str | None, header_row: int | None) -> Table:
    source.check_size(path.stat().st_size)
    with path.open("rb") as binary:
        start = binary.read(8)
        binary.seek(0)
        if _is_other_workbook(binary, kind):
            source.packed = True
            return require_rows(read_xlsx(_as_xlsx(path, source), source, sheet, header_row), source)
        # Banks and portals export text and web pages under this ending.
        if kind == "xls" and start.lstrip(b"\xef\xbb\xbf\xff\xfe \r\n").startswith((b"<", b"MIME")):
            raise InputError(f"{source.name} is a web page or XML inside. Open it in Excel and save it as xlsx.")
        for mark, problem in _FOREIGN.items():
            if start.startswith(mark):
                raise InputError(f"{source.name} {problem}.")
        if kind not in (*INPUT_FORMATS, "names"):
            endings = ", ".join(f".{name}" for name in dict.fromkeys((*INPUT_FORMATS, *DOCUMENT_FORMATS)))
            raise InputError(f"{source.name} is not of a kind that can be read. Save it as one of {endings}.")
        source.packed = bool(start) and (kind in ("xlsx", "xlsm", "parquet") or start.startswith(_ZIP))
        if source.packed and kind != "parquet":
            return require_rows(read_xlsx(binary, source, sheet, header_row), source)
        _refuse_choices(source.name, sheet, header_row if kind in (*_JSON, "parquet") else None)
        table = read_parquet(binary, source) if source.packed else _read_text(path, kind, source, header_row)
        return require_rows(table, source)


def _is_other_workbook(file: IO[bytes], kind: str) -> bool:
    """Whether it is an .xls or .ods file inside."""
    start = file.read(100)
    file.seek(0)
    if start.startswith(_ZIP) and b"opendocument.spreadsheet" in start:
        return True
    return bool(start) and (kind == "ods" or (kind in _WORKBOOKS and start.startswith(_OLD_OFFICE)))


def _as_xlsx(path: Path, source: Source) -> IO[bytes]:
    return io.BytesIO(convert_workbook(DocumentFile(source.name, str(path)), source.limits))


def _read_text(path: Path, kind: str, source: Source, header_row: int | None) -> Table:
    with open_text(path, source.notes, source.name) as file:
        if kind in _JSON:
            return read_json(file, source, may_be_wrapped=kind == "json")
        if kind not in ("txt", "names") or header_row is not None:
            return read_delimited(file, source, header_row)
        head = first_lines(file)
        if not head:
            return Table([], lambda: iter(()))
        if has_tabs(head) or looks_like_csv(head):
            source.notes.append(
                f"{source.name} looks like a table, but each line is read as one name. "
                "For columns, set the header row to 1, or end the file's name in .csv."
            )
        return read_names(file, source, may_have_header=kind == "names")
