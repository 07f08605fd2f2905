"""The folder of uploads and exports: the only files that a visitor can name."""

import contextlib
import secrets
import shutil
import tempfile
import threading
import time
from pathlib import Path
from urllib.parse import quote

from structgen.errors import InputError
from structgen.settings import Settings

_SWEEP_SECONDS = 60


class Scratch:
    """Each file lies in a subfolder with an unguessable name, as Gradio's uploads do."""

    def __init__(self, settings: Settings) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="structgen-")).resolve()
        self._max_age = 3_600 if settings.on_space else 24 * 3_600
        self._max_bytes = settings.limits.max_store_mb << 20
        self._closed = threading.Event()
        threading.Thread(target=self._keep_tidy, name="structgen-sweep", daemon=True).start()

    def new_file(self, name: str) -> Path:
        folder = self.folder / secrets.token_hex(20)
        folder.mkdir(parents=True)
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
        """Delete what has been unused for too long, and the oldest files past the size limit."""
        entries = []
        for entry in self.folder.glob("*"):
            with contextlib.suppress(OSError):
                size = sum(file.stat().st_size for file in entry.iterdir())
                entries.append((entry.stat().st_mtime, size, entry))
        kept = 0
        for used, size, entry in sorted(entries, reverse=True):
            kept += size
            if kept > self._max_bytes or time.time() - used > self._max_age:
                shutil.rmtree(entry, ignore_errors=True)

    def close(self) -> None:
        self._closed.set()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _keep_tidy(self) -> None:
        while not self._closed.wait(_SWEEP_SECONDS):
            self.sweep()
