"""From documents to a table with the columns `file` and `text`."""

import threading
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from structgen.documents import Known, read_files
from structgen.documents.kinds import READERS, REFUSED
from structgen.records import InputRow
from structgen.settings import Limits
from structgen.tables.folders import list_documents
from structgen.tables.spool import Spool
from structgen.tables.table import Source, Table

DOCUMENT_FORMATS = (*READERS, *REFUSED, "zip")
_MOST_NAMED = 10

Progress = Callable[[int, int], None]


def read_documents(
    paths: list[Path],
    limits: Limits,
    progress: Progress | None = None,
    cancel: threading.Event | None = None,
    known: Known | None = None,
    check: Callable[[list[str]], object] | None = None,
) -> Table:
    """One row for each file, in name order. A file that cannot be read has a row too, with its fault.

    `check` gets the files' names before the slow part begins.
    """
    source = Source("The set of files" if len(paths) > 1 else paths[0].resolve().name, limits, packed=True)
    files = list_documents(paths, source)
    if check:
        check([file.name for file in files])
    spool, failed = Spool(), 0
    if progress:
        progress(0, len(files))
    with closing(read_files(files, limits, cancel, known)) as readings:
        for file, (text, origin, fault) in zip(files, readings, strict=True):
            spool.append([file.name, text, fault, origin])
            source.check_unpacked(spool.size)
            failed += fault is not None
            if fault and failed <= _MOST_NAMED:
                source.notes.append(fault)
            if progress:
                progress(len(spool), len(files))
    if failed > _MOST_NAMED:
        source.notes.append(f"{failed - _MOST_NAMED:,} more files could not be read. Their rows say why.")

    def rows() -> Iterator[InputRow]:
        return (InputRow({"file": name, "text": text}, None, fault, origin) for name, text, fault, origin in spool)

    table = Table(["file", "text"], rows, source.notes)
    table.files = [Path(path) for path in dict.fromkeys(file.path for file in files)]
    return table
