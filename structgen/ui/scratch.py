"""The folder of uploads and exports: the only files that a visitor can name."""

import contextlib
import secrets
import shutil
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock, Timeout

from structgen.errors import InputError, StructgenError
from structgen.settings import Settings

_SWEEP_SECONDS = 60
_PREFIX = "structgen-page-"
# A server holds this lock in its folder for as long as it lives.
_LOCK = "server.lock"


class Scratch:
    """Each file lies in a subfolder with an unguessable name, as Gradio's uploads do."""

    def __init__(self, settings: Settings) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix=_PREFIX)).resolve()
        self._lock = FileLock(self.folder / _LOCK, thread_local=False)
        self._lock.acquire()
        self._sources: dict[Path, Callable[[], object]] = {}
        self._max_age = 3_600 if settings.on_space else 24 * 3_600
        self._max_bytes = settings.limits.max_store_mb << 20
        self._closed = threading.Event()
        self._remove_abandoned()
        threading.Thread(target=self._keep_tidy, name="structgen-sweep", daemon=True).start()

    def new_file(self, name: str, source: Callable[[], object] | None = None) -> Path:
        """`source` looks up what the file was made from. Once that raises InputError, the file is swept."""
        folder = self.folder / secrets.token_hex(20)
        folder.mkdir(parents=True)
        if source:
            self._sources[folder] = source
        return folder / name

    def find(self, path: object) -> Path:
        """The file that the browser names, if it is one of ours. Using a file keeps it from being swept."""
        with contextlib.suppress(OSError, ValueError, RuntimeError):
            file = Path(path).resolve() if isinstance(path, str) else self.folder
            if file.parent.parent == self.folder and file.is_file():
                file.parent.touch()
                return file
        raise InputError("The uploaded file is no longer on the server. Upload it again.")

    def link(self, file: Path) -> str:
        """The file's address, relative to the page."""
        return f"gradio_api/file={quote(file.as_posix())}"

    def sweep(self) -> None:
        """Delete what has lost its source or been unused for too long, and the oldest files past the size limit."""
        entries = []
        for entry in self.folder.glob("*"):
            with contextlib.suppress(OSError):
                size = sum(file.stat().st_size for file in entry.iterdir())
                entries.append((entry.stat().st_mtime, size, entry))
        kept = 0
        for used, size, entry in sorted(entries, reverse=True):
            kept += size
            if kept > self._max_bytes or time.time() - used > self._max_age or self._lost_source(entry):
                shutil.rmtree(entry, ignore_errors=True)
                self._sources.pop(entry, None)

    def close(self) -> None:
        self._closed.set()
        self._lock.release()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _lost_source(self, entry: Path) -> bool:
        try:
            self._sources.get(entry, lambda: None)()
        except StructgenError as error:
            return isinstance(error, InputError)
        return False

    def _remove_abandoned(self) -> None:
        """Delete the folders of servers that were killed."""
        for lock in self.folder.parent.glob(f"{_PREFIX}*/{_LOCK}"):
            with contextlib.suppress(Timeout, OSError):
                with FileLock(lock, blocking=False):
                    pass
                shutil.rmtree(lock.parent, ignore_errors=True)

    def _keep_tidy(self) -> None:
        while not self._closed.wait(_SWEEP_SECONDS):
            self.sweep()
