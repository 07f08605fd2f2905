"""Writing records to a file: all of them, or the path is left as it was."""

import codecs
import contextlib
import csv
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from structgen.errors import InputError, StorageError
from structgen.records import Record
from structgen.tables.cells import as_text, to_json
from structgen.tables.layout import Layout
from structgen.tables.parquet import write_parquet
from structgen.tables.xlsx_write import write_xlsx

_FORMULA = re.compile(r"[\t\r]|\s*[-=+@]")
_NEGATIVE = re.compile(r"-([0-9]+([.,][0-9]+)*|\.[0-9]+)([eE][-+]?[0-9]+)?")

Writer = Callable[[Iterable[Record], IO[bytes], Layout], None]


def _write_jsonl(records: Iterable[Record], file: IO[bytes], layout: Layout) -> None:
    for record in records:
        file.write(_json(record) + b"\n")


def _write_json(records: Iterable[Record], file: IO[bytes], layout: Layout) -> None:
    file.write(b"[")
    for number, record in enumerate(records):
        file.write((b",\n" if number else b"\n") + _json(record))
    file.write(b"\n]\n")


def _json(record: Record) -> bytes:
    # Many readers split lines at these three. A lone surrogate comes out as its JSON escape.
    text = to_json(record).replace("\x85", "\\u0085").replace("\u2028", "\\u2028").replace("\u2029", "\\u2029")
    return text.encode(errors="backslashreplace")


def _write_csv(records: Iterable[Record], file: IO[bytes], layout: Layout) -> None:
    writer = csv.writer(codecs.getwriter("utf-8")(file, "backslashreplace"))
    writer.writerow(map(_csv_cell, layout.header))
    writer.writerows(map(_csv_cell, layout.flatten(record)) for record in records)


def _csv_cell(value: Any) -> Any:
    if isinstance(value, str):
        return "'" + value if _FORMULA.match(value) and not _NEGATIVE.fullmatch(value) else value
    return value if type(value) in (int, float) else as_text(value)


_WRITERS: dict[str, Writer] = {
    "csv": _write_csv,
    "xlsx": write_xlsx,
    "json": _write_json,
    "jsonl": _write_jsonl,
    "parquet": write_parquet,
}
FORMATS = tuple(_WRITERS)


def check_output(path: str | os.PathLike[str], inputs: Iterable[str | os.PathLike[str]] = ()) -> None:
    """Refuse before a run what would fail, or do harm, after it."""
    _writer(Path(path))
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


def write_records(records: Iterable[Record], path: str | os.PathLike[str], layout: Layout) -> None:
    path = Path(path).expanduser()
    write = _writer(path)
    upstream: list[OSError] = []

    def watched() -> Iterator[Record]:
        try:
            yield from records
        except OSError as error:
            upstream.append(error)
            raise

    _write(path, lambda draft: write(watched(), draft, layout), upstream)


def write_text(text: str, path: Path) -> None:
    _write(path.expanduser(), lambda draft: draft.write(text.encode()), [])


def _write(path: Path, fill: Callable[[IO[bytes]], object], upstream: list[OSError]) -> None:
    """`upstream` gets the errors that are not this file's."""
    target = _target(path)
    try:
        # The draft has no name while the records arrive, which can take hours, so even a kill leaves nothing behind.
        with tempfile.TemporaryFile(dir=target.parent) as draft:
            fill(draft)
            _publish(draft, target)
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


def _writer(path: Path) -> Writer:
    writer = _WRITERS.get(path.suffix.lower().removeprefix("."))
    if writer is None:
        endings = ", ".join(f".{ending}" for ending in FORMATS)
        raise InputError(f"The output {path.name} has no ending that names a format. End it in one of {endings}.")
    return writer
