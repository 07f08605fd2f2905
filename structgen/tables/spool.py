"""A list of rows that lives in a nameless temporary file once it is large."""

import contextlib
import marshal
import tempfile
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from structgen.errors import StorageError

_CHUNK_BYTES = 1 << 20


class Spool:
    """Append rows of plain values, then read them any number of times, from any thread.

    A file is parsed once into a spool, so a run is safe from later edits to it.
    """

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder
        self.size = 0
        self._count = 0
        self._pending: list[bytes] = []
        self._flushed = 0
        self._chunks: list[int] = []
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return self._count

    def append(self, row: list[Any]) -> None:
        packed = marshal.dumps(row)
        self._pending.append(packed)
        self._count += 1
        self.size += len(packed)
        if self.size - self._flushed >= _CHUNK_BYTES:
            self._flush()

    def __iter__(self) -> Iterator[list[Any]]:
        offset = 0
        for size in self._chunks:
            assert self._file is not None
            with self._lock:
                self._file.seek(offset)
                chunk = self._file.read(size)
            offset += size
            yield from map(marshal.loads, marshal.loads(chunk))
        yield from map(marshal.loads, self._pending)

    def _flush(self) -> None:
        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
                weakref.finalize(self, _discard, self._file)
            self._chunks.append(self._file.write(marshal.dumps(self._pending)))
            self._file.flush()
        except OSError as error:
            if self._folder:
                raise
            raise StorageError(
                f"A working copy of the table cannot be written to the temporary folder: {error.strerror}. "
                "Free some space there, or set TMPDIR to another folder."
            ) from None
        self._pending, self._flushed = [], self.size


def _discard(file: IO[bytes]) -> None:
    # On a full disk, closing fails again on what is still buffered.
    with contextlib.suppress(OSError):
        file.close()
