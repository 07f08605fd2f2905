"""Finding the documents in folders and zip files."""

import os
import zipfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from structgen.documents import DocumentFile
from structgen.documents.files import is_hidden, member_name
from structgen.documents.kinds import READERS, REFUSED, ending
from structgen.errors import InputError
from structgen.tables.table import Source

_MOST_NAMED = 10


class _Entry(NamedTuple):
    file: DocumentFile
    size: int
    root: Path  # what the user named
    is_document: bool


def list_documents(paths: list[Path], source: Source) -> list[DocumentFile]:
    """In name order. A name is the path below the given folder, with higher folders if that is not unique."""
    found: dict[tuple[str, str | None], _Entry] = {}
    others, size, unpacked = [], 0, 0
    for path in paths:
        path.stat()  # a path that the user named has to exist
        for entry in _entries(path.absolute(), alone=len(paths) == 1):
            if not entry.is_document:
                others.append(entry.file.name)
            elif found.setdefault(entry.file[1:], entry) is entry:
                size += entry.size * (entry.file.member is None)
                unpacked += entry.size * (entry.file.member is not None)
                source.check_rows(len(found))
                source.check_size(size)
                source.check_unpacked(unpacked)
    listed = name_some(sorted(others))
    if not found:
        endings = ", ".join(f".{name}" for name in READERS)
        only = f", only {listed}" if others else ""
        raise InputError(f"{source.name} has no documents{only}. Give files that end in {endings}, or one table.")
    if others:
        source.notes.append(f"Left out, since they are not documents: {listed}.")
    return sorted(_tell_apart(list(found.values())), key=lambda file: (file.name.casefold(), file.name))


def name_some(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def _tell_apart(entries: list[_Entry]) -> list[DocumentFile]:
    """Put the names of their folders before names that repeat."""
    files = [entry.file for entry in entries]
    for level in range(1, max(len(root.parts) for root in {entry.root for entry in entries})):
        counts = Counter(file.name for file in files)
        if len(counts) == len(files):
            break
        for place, (file, entry) in enumerate(zip(files, entries, strict=True)):
            folders = (entry.root if entry.root.is_dir() else entry.root.parent).parts[1:]
            if counts[file.name] > 1 and level <= len(folders):
                files[place] = file._replace(name=f"{_printable(folders[-level])}/{file.name}")
    return files


def _entries(root: Path, alone: bool) -> Iterator[_Entry]:
    for name, path in _walk(root, "", {root.resolve()}) if root.is_dir() else [(root.name, root)]:
        name = _printable(name)
        if ending(name) == "zip" and path.is_file():
            try:
                yield from _members(path, "" if alone and path == root else f"{name}/", root)
                continue
            except (zipfile.BadZipFile, OSError, NotImplementedError, UnicodeError) as error:
                if alone and path == root:
                    raise InputError(
                        f"{name} is damaged or is not a zip file ({error!s:.80}). Pack it again."
                    ) from None
        is_file = path.is_file()
        # A link that leads nowhere gets a row that says so. A pipe would never end.
        is_document = ending(name) in (*READERS, *REFUSED, "zip") and (is_file or not path.exists())
        yield _Entry(DocumentFile(name, str(path)), path.stat().st_size if is_file else 0, root, is_document)


def _walk(folder: Path, prefix: str, above: set[Path]) -> Iterator[tuple[str, Path]]:
    for path in folder.iterdir():
        if is_hidden(path.name):
            continue
        if not path.is_dir():
            yield prefix + path.name, path
        elif not os.access(path, os.R_OK | os.X_OK):
            yield f"{prefix}{path.name}/ (no permission)", path
        elif (target := path.resolve()) not in above:  # a link can lead back up
            yield from _walk(path, f"{prefix}{path.name}/", above | {target})


def _members(path: Path, prefix: str, root: Path) -> Iterator[_Entry]:
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
    for member in members:
        name = member_name(member)
        if not (name.endswith("/") or is_hidden(name)):
            file = DocumentFile(prefix + name, str(path), member.filename)
            yield _Entry(file, member.file_size, root, ending(name) in (*READERS, *REFUSED, "zip"))


def _printable(file_name: str) -> str:
    """A file's name may hold bytes that are not UTF-8."""
    return os.fsencode(file_name).decode(errors="replace")
