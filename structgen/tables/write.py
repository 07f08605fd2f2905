"""Writing records to a file: all of them, or the path is left as it was."""

import codecs
import contextlib
import csv
import os
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any, TypeVar

from structgen.errors import InputError, StorageError
from structgen.records import Record
from structgen.tables.cells import as_text, to_json
from structgen.tables.csv_guard import needs_guard
from structgen.tables.layout import Layout
from structgen.tables.parquet_write import write_parquet
from structgen.tables.xlsx_write import About, Doubtful, write_xlsx

FORMATS = ("csv", "xlsx", "json", "jsonl", "parquet")

T = TypeVar("T")


def write_records(
    records: Iterable[Record],
    target: str | os.PathLike[str] | IO[bytes],
    layout: Layout,
    about: About | None = None,
    doubtful: Doubtful | None = None,
    exact: bool = False,
    format: str | None = None,
) -> list[str]:
    """Write to a path, in the format that its ending names, or to a stream. Returns notes for the user.

    `about` fills a workbook's second sheet, and `doubtful` names a record's fields to shade there. With `exact`,
    CSV has no guard against formulas.
    """

    def write(records: Iterable[Record], file: IO[bytes], kind: str) -> list[str]:
        if kind == "csv":
            return _write_csv(records, file, layout, exact)
        if kind == "xlsx":
            return write_xlsx(records, file, layout, about, doubtful)
        if kind == "parquet":
            write_parquet(records, file, layout)
        else:
            _write_json(records, file, lines=kind == "jsonl")
        return []

    if not isinstance(target, str | os.PathLike):
        if format not in (*FORMATS, None):
            raise InputError(f'The format "{format!s:.40}" is not known. Use one of {", ".join(FORMATS)}.')
        notes = write(_flushing(records, target), target, format or "jsonl")
        target.flush()
        return notes

    path = Path(target).expanduser()
    kind = _format(path)
    upstream: list[OSError] = []

    def watched() -> Iterator[Record]:
        try:
            yield from records
        except OSError as error:
            upstream.append(error)
            raise

    return _write(path, lambda draft: write(watched(), draft, kind), upstream)


def _flushing(records: Iterable[Record], stream: IO[bytes]) -> Iterator[Record]:
    """The next program in a pipe gets each row as soon as it is written."""
    for record in records:
        yield record
        stream.flush()


def _write_json(records: Iterable[Record], file: IO[bytes], lines: bool) -> None:
    if lines:
        for record in records:
            file.write(_json(record) + b"\n")
        return
    file.write(b"[")
    for number, record in enumerate(records):
        file.write((b",\n" if number else b"\n") + _json(record))
    file.write(b"\n]\n")


def _json(record: Record) -> bytes:
    # Many readers split lines at these three. A lone surrogate comes out as its JSON escape.
    text = to_json(record).replace("\x85", "\\u0085").replace("\u2028", "\\u2028").replace("\u2029", "\\u2029")
    return text.encode(errors="backslashreplace")


def _write_csv(records: Iterable[Record], file: IO[bytes], layout: Layout, exact: bool) -> list[str]:
    guarded = 0

    def cell(value: Any) -> Any:
        nonlocal guarded
        if not isinstance(value, str):
            return value if type(value) in (int, float) else as_text(value)
        if exact or not needs_guard(value):
            return value
        guarded += 1
        return "'" + value

    writer = csv.writer(codecs.getwriter("utf-8")(file))
    writer.writerow(map(cell, layout.header))
    writer.writerows(map(cell, row) for record in records for row in layout.rows(record))
    if not guarded:
        return []
    return [
        f"{guarded:,} {'cell starts' if guarded == 1 else 'cells start'} with =, +, - or @, and got a ' in front so "
        "that no spreadsheet runs it as a formula. For the text unchanged, choose xlsx or the exact CSV."
    ]


def check_output(path: str | os.PathLike[str], inputs: Iterable[str | os.PathLike[str]] = ()) -> None:
    """Refuse before a run what would fail, or do harm, after it."""
    _format(Path(path))
    check_target(Path(path), inputs)


def check_target(path: Path, inputs: Iterable[str | os.PathLike[str]]) -> None:
    path = path.expanduser()
    try:
        for other in (Path(item).expanduser() for item in inputs):
            if path.samefile(other) if path.exists() and other.exists() else _target(path) == _target(other):
                raise InputError(f"The output {path} is also an input, and would overwrite it. Choose another name.")
        if path.exists():
            if not path.is_file():
                raise InputError(f"The output {path} is not a file. Choose another name.")
            if not os.access(path, os.W_OK):
                raise InputError(f"The output {path} is read-only. Choose another name.")
        if not path.parent.is_dir():
            raise InputError(f"The folder {path.parent} does not exist. Create it, or choose another output.")
        tempfile.TemporaryFile(dir=_target(path).parent).close()
    except OSError as error:
        raise InputError(f"The output {path} cannot be written: {error.strerror}. Choose another place.") from None


def write_text(text: str, path: Path) -> None:
    _write(path.expanduser(), lambda draft: draft.write(text.encode()), [])


def _write(path: Path, fill: Callable[[IO[bytes]], T], upstream: list[OSError]) -> T:
    """`upstream` gets the errors that are not this file's."""
    target = _target(path)
    try:
        # The draft has no name while the records arrive, which can take hours, so even a kill leaves nothing behind.
        with tempfile.TemporaryFile(dir=target.parent) as draft:
            result = fill(draft)
            _publish(draft, target)
            return result
    except OSError as error:
        if upstream:
            raise upstream[0] from None
        raise StorageError(
            f"{path} cannot be written: {error.strerror or error}. Any earlier file there is unchanged. "
            "Free some space, close programs that have it open, or choose another place."
        ) from None


def _publish(draft: IO[bytes], target: Path) -> None:
    copy = target.with_name(f".structgen-{secrets.token_hex(6)}.tmp")
    try:
        with copy.open("xb") as file:
            with contextlib.suppress(OSError):
                shutil.copymode(target, copy)
            draft.seek(0)
            shutil.copyfileobj(draft, file)
            file.flush()
            os.fsync(file.fileno())
        copy.replace(target)
    finally:
        copy.unlink(missing_ok=True)


def _target(path: Path) -> Path:
    """Through a symbolic link, the file that it points to is replaced and the link stays."""
    return Path(os.path.realpath(path))


def _format(path: Path) -> str:
    kind = path.suffix.lower().removeprefix(".")
    if kind not in FORMATS:
        endings = ", ".join(f".{ending}" for ending in FORMATS)
        raise InputError(f"The output {path.name} has no ending that names a format. End it in one of {endings}.")
    return kind
