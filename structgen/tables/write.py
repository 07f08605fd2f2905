"""Writing records to a file: all of them, or the path is left as it was."""

import codecs
import contextlib
import csv
import os
import secrets
import shutil
import stat
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import IO, Any, TypeVar

from structgen.errors import InputError, StorageError
from structgen.records import Record
from structgen.tables.cells import as_text, to_json
from structgen.tables.csv_guard import guard
from structgen.tables.layout import Layout
from structgen.tables.parquet_write import write_parquet
from structgen.tables.spelling import number_text
from structgen.tables.xlsx_write import About, CountRows, Doubtful, write_xlsx

FORMATS = ("csv", "xlsx", "json", "jsonl", "parquet")

T = TypeVar("T")
PathName = str | os.PathLike[str]


def write_records(
    records: Iterable[Record],
    target: PathName | IO[bytes],
    layout: Layout,
    about: About | None = None,
    doubtful: Doubtful | None = None,
    exact: bool = False,
    format: str | None = None,
    bom: bool = False,
    counts: CountRows | None = None,
) -> list[str]:
    """Write to a path, in the format that its ending names, or to a stream. Returns notes for the user.

    `about` and `counts` fill a workbook's further sheets, and `doubtful` names a record's fields to shade.
    With `exact`, CSV has no guard against formulas. With `bom` it starts with the mark by which Excel knows UTF-8.
    """
    upstream: list[OSError] = []  # errors that are not the output's

    def watched() -> Iterator[Record]:
        try:
            yield from records
        except OSError as error:
            upstream.append(error)
            raise

    def write(records: Iterable[Record], file: IO[bytes], kind: str, folder: Path | None) -> list[str]:
        if kind == "xlsx":
            return write_xlsx(records, file, layout, about, doubtful, counts, folder)
        if kind == "csv":
            return layout.notes + _write_csv(records, file, layout.visible(), exact, bom)
        if kind == "parquet":
            write_parquet(records, file, layout.visible(), folder)
        else:
            _write_json(map(layout.whole, records), file, lines=kind == "jsonl")
        return layout.notes

    if isinstance(target, str | os.PathLike):
        path = Path(target).expanduser()
        kind = _format(path)
        # Working files lie beside the output, so that no other disk needs room.
        return _write(path, lambda draft: write(watched(), draft, kind, _target(path).parent), upstream)

    if format not in (*FORMATS, None):
        raise InputError(f'The format "{format!s:.40}" is not known. Use one of {", ".join(FORMATS)}.')
    try:
        notes = write(_flushing(watched(), target), target, format or "jsonl", None)
        target.flush()
        return notes
    except OSError as error:
        if upstream:
            raise upstream[0] from None
        # Else what is still buffered would fail again as Python exits.
        with contextlib.suppress(OSError):
            target.close()
        if isinstance(error, BrokenPipeError):
            raise
        raise StorageError(
            f"The output cannot be written: {error.strerror or error}. What it got so far is incomplete. "
            "Free some space, or write to a file on another disk."
        ) from None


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


def _write_csv(records: Iterable[Record], file: IO[bytes], layout: Layout, exact: bool, bom: bool) -> list[str]:
    guarded = 0

    def cell(value: Any) -> Any:
        nonlocal guarded
        if value is None or type(value) is int:
            return value
        if type(value) is float:
            return number_text(Decimal(text)) if "e" in (text := repr(value)) else text
        text = as_text(value)
        safe = text if exact else guard(text)
        guarded += len(safe) > len(text)
        return safe

    file.write(codecs.BOM_UTF8 if bom else b"")
    writer = csv.writer(codecs.getwriter("utf-8")(file))
    writer.writerow(map(cell, layout.header))
    writer.writerows(map(cell, row) for record in records for row in layout.rows(record))
    if not guarded:
        return []
    return [
        f"{guarded:,} {'cell has' if guarded == 1 else 'cells have'} =, +, - or @ where a spreadsheet would start a "
        "formula, and got a ' in front of it. For the text unchanged, choose xlsx or the exact CSV."
    ]


def input_files(inputs: Iterable[PathName]) -> list[str]:
    """These inputs' full paths, to be kept with a run. "-" gives the file that standard input is redirected from."""
    names = (
        f"/dev/fd/{sys.stdin.fileno()}" if str(name) == "-" else name for name in inputs if _identity(name, sys.stdin)
    )
    return list(dict.fromkeys(str(_target(Path(name).expanduser())) for name in names))


def check_output(path: PathName, inputs: Iterable[PathName] = ()) -> None:
    """Refuse before a run what would fail, or do harm, after it. On either side, "-" is the standard stream."""
    if str(path) != "-":
        _format(Path(path))
        check_target(Path(path), inputs)
    elif _is_among(_identity(path, sys.stdout), inputs):
        raise InputError("Standard output is redirected to an input, and would change it. Choose another file.")


def _is_among(identity: tuple[int, int] | None, inputs: Iterable[PathName]) -> bool:
    return identity is not None and any(_identity(name, sys.stdin) == identity for name in inputs)


def _identity(name: PathName, stream: IO[str] | None) -> tuple[int, int] | None:
    """What all the names of one file share. None for anything but a file that exists."""
    try:
        found = os.fstat(stream.fileno()) if stream and str(name) == "-" else Path(name).expanduser().stat()
    except (OSError, ValueError):
        return None
    return (found.st_dev, found.st_ino) if stat.S_ISREG(found.st_mode) else None


def check_target(path: Path, inputs: Iterable[PathName]) -> None:
    path, inputs = path.expanduser(), list(inputs)
    try:
        if path.exists():
            is_input = _is_among(_identity(path, None), inputs)
        else:
            is_input = _target(path) in (_target(Path(name).expanduser()) for name in inputs)
        if is_input:
            raise InputError(f"The output {path} is also an input, and would overwrite it. Choose another name.")
        if path.exists():
            if not path.is_file():
                raise InputError(f"The output {path} is not a file. Choose another name.")
            if not os.access(path, os.W_OK):
                raise InputError(f"The output {path} is read-only. Choose another name.")
        if not path.parent.is_dir():
            raise InputError(f"The folder {path.parent} does not exist. Create it, or choose another output.")
        _probe(_target(path))
    except OSError as error:
        raise InputError(f"The output {path} cannot be written: {error.strerror}. Choose another place.") from None


def write_text(text: str, path: Path) -> None:
    _write(path.expanduser(), lambda draft: draft.write(text.encode()), [])


def _write(path: Path, fill: Callable[[IO[bytes]], T], upstream: list[OSError]) -> T:
    """`upstream` gets the errors that are not this file's."""
    target = _target(path)
    try:
        _probe(target)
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


def _probe(target: Path) -> None:
    """Fail if its folder cannot be written to. On Windows, `tempfile` would try 2**31 other names first."""
    probe = _beside(target)
    probe.touch(exist_ok=False)
    probe.unlink()


def _beside(target: Path) -> Path:
    return target.with_name(f".structgen-{secrets.token_hex(6)}.tmp")


def _publish(draft: IO[bytes], target: Path) -> None:
    copy = _beside(target)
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
