"""From documents to a table with the columns `file` and `text`."""

import os
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path

from structgen.errors import InputError
from structgen.records import InputRow
from structgen.settings import Limits
from structgen.tables.document_text import READERS
from structgen.tables.spool import Spool
from structgen.tables.table import Source, Table

DOCUMENT_FORMATS = tuple(READERS)
_PAGE_BREAK = "\n\n"
_MOST_NAMED = 10


def ending(path: Path) -> str:
    return path.suffix.lower().removeprefix(".")


def read_documents(paths: list[Path], limits: Limits) -> Table:
    """One row for each file, in name order. A file that cannot be read has a row too, with its fault."""
    source = Source("The set of files" if len(paths) > 1 else paths[0].resolve().name, limits, packed=True)
    files = _list_documents(paths, source)
    repeated = {name for name, count in Counter(file.name for file in files).items() if count > 1}
    spool, page_starts = Spool(), {}
    remarks: list[str] = []
    for row, file in enumerate(files):
        name = _printable(f"{file.parent.name}/{file.name}" if file.name in repeated else file.name)
        pages, fault = _read(file, Source(name, limits, remarks, packed=True))
        if pages and ending(file) == "pdf":
            page_starts[row] = [0, *accumulate(len(page) + len(_PAGE_BREAK) for page in pages[:-1])]
        spool.append([name, _PAGE_BREAK.join(pages), fault])
        source.check_unpacked(spool.size)
        if fault:
            remarks.append(fault)
    source.notes += remarks[:_MOST_NAMED]
    if len(remarks) > _MOST_NAMED:
        source.notes.append(f"There are {len(remarks) - _MOST_NAMED:,} more such notes on other files.")

    def rows() -> Iterator[InputRow]:
        return (InputRow({"file": name, "text": text}, fault=fault) for name, text, fault in spool)

    table = Table(["file", "text"], rows, source.notes)
    table.files, table.page_starts = files, page_starts
    return table


def _list_documents(paths: list[Path], source: Source) -> list[Path]:
    files, others, size = [], [], 0
    for path in dict.fromkeys(paths):
        path.stat()  # a path that the user named has to exist
        # Hidden files, and the lock files that Word keeps beside an open document, are not the user's.
        entries = (e for e in path.iterdir() if not e.name.startswith((".", "~$"))) if path.is_dir() else [path]
        for entry in entries:
            if ending(entry) in READERS and entry.is_file():
                files.append(entry)
                size += entry.stat().st_size
                source.check_rows(len(files))
                source.check_size(size)
            else:
                others.append(_printable(entry.name) + ("/" if entry.is_dir() else ""))
    listed = ", ".join(sorted(others)[:_MOST_NAMED])
    if len(others) > _MOST_NAMED:
        listed += f" and {len(others) - _MOST_NAMED:,} more"
    if not files:
        endings = ", ".join(f".{name}" for name in READERS)
        only = f", only {listed}" if others else ""
        raise InputError(f"{source.name} has no documents{only}. Give files that end in {endings}, or one table.")
    if others:
        source.notes.append(f"Left out, since they are not documents: {listed}.")
    return sorted(files, key=lambda file: (file.name.casefold(), str(file)))


def _read(file: Path, source: Source) -> tuple[list[str], str | None]:
    """The text of each page, or why there is none."""
    try:
        pages = READERS[ending(file)](file, source)
    except InputError as error:
        return [], str(error)
    except OSError as error:
        return [], f"{source.name} cannot be read: {error.strerror or error}. Check the file."
    # A damaged document raises whatever its library's parser does.
    except Exception as error:
        return [], f"{source.name} is damaged or is not a .{ending(file)} file ({error!s:.80}). Save it again."
    pages = [page.replace("\r\n", "\n").strip().encode(errors="replace").decode() for page in pages]
    if not any(pages):
        return [], f"{source.name} has no text. If it is a scan or a picture, run text recognition (OCR) on it first."
    if blank := ", ".join(str(number) for number, page in enumerate(pages, 1) if not page):
        source.notes.append(f"{source.name} has no text on page {blank:.80}. A scanned page needs text recognition.")
    return pages, None


def _printable(file_name: str) -> str:
    """A file's name may hold bytes that are not UTF-8."""
    return os.fsencode(file_name).decode(errors="replace")
