"""Where a document is: a file, or a member of a zip file."""

import hashlib
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from structgen.documents.document import LOCKED, Unreadable


class DocumentFile(NamedTuple):
    name: str  # for the user
    path: str
    member: str | None = None


def is_hidden(relative_path: str) -> bool:
    """Hidden files, a Mac's additions to a zip file, and Word's lock beside an open document are not the user's."""
    parts = [part for part in relative_path.replace("\\", "/").split("/") if part not in (".", "..")]
    return any(part.startswith((".", "~$")) or part in ("__MACOSX", "Thumbs.db", "desktop.ini") for part in parts)


def member_name(member: zipfile.ZipInfo) -> str:
    """Macs and Linux write a name in UTF-8 without saying so, and old Windows programs part it with backslashes."""
    name = member.filename
    if not member.flag_bits & 0x800:
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return name.replace("\\", "/").removeprefix("./")


class Opener:
    """Keeps the last zip file open, since reading its index for each member would take quadratic time."""

    def __init__(self) -> None:
        self._archive: zipfile.ZipFile | None = None

    def read(self, file: DocumentFile) -> bytes:
        with self._open(file) as stream:
            return stream.read()

    def digest(self, file: DocumentFile) -> str:
        digest = hashlib.sha256()
        with self._open(file) as stream:
            while block := stream.read(1 << 20):
                digest.update(block)
        return digest.hexdigest()

    def close(self) -> None:
        if self._archive:
            self._archive.close()
        self._archive = None

    @contextmanager
    def _open(self, file: DocumentFile) -> Iterator[IO[bytes]]:
        try:
            with Path(file.path).open("rb") if file.member is None else self._member(file.path, file.member) as stream:
                yield stream
        except (Unreadable, MemoryError):
            raise
        except OSError as error:
            raise Unreadable(f"cannot be read: {error.strerror or error}. Check the file.") from None
        # Each method of compression has errors of its own.
        except Exception as error:
            raise Unreadable(f"cannot be unpacked ({error!s:.80}). Unpack the zip file, and give its folder.") from None

    def _member(self, path: str, name: str) -> IO[bytes]:
        if self._archive is None or self._archive.filename != path:
            self.close()
            self._archive = zipfile.ZipFile(path)
        if self._archive.getinfo(name).flag_bits & 1:
            raise Unreadable(LOCKED)
        return self._archive.open(name)
