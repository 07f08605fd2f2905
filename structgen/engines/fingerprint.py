"""Telling whether a model's folder still holds the same model, without reading its weights. Needs no torch."""

import hashlib
from pathlib import Path

_WEIGHTS = {".safetensors", ".bin", ".pt", ".gguf"}
# The settings, the tokenizer, the chat template and the model's own code.
_SMALL_FILES = {".json", ".txt", ".model", ".tiktoken", ".jinja", ".py"}


def fingerprint(folder: Path) -> str:
    """A digest that changes with the weights, the settings, the tokenizer or the chat template."""
    digest = hashlib.sha256()
    for file in sorted([*folder.iterdir(), *folder.glob("additional_chat_templates/*")]):
        if file.suffix in _WEIGHTS | _SMALL_FILES and file.is_file() and not file.name.startswith("."):
            version = _weights_version(file) if file.suffix in _WEIGHTS else hashlib.sha256(file.read_bytes()).digest()
            digest.update(repr((file.name, version)).encode())
    return digest.hexdigest()[:16]


def _weights_version(file: Path) -> tuple[int, str | int]:
    # Only the first link counts: a file that came by Xet has a second one, to a store that all models share.
    status, target = file.stat(), file.readlink() if file.is_symlink() else file
    # The hub's cache names a file for its content and then links to it. Unless the file was written after the link,
    # that name holds, and unlike the file's time it is the same after a new download.
    if file.is_symlink() and target.parent.name == "blobs" and status.st_mtime_ns <= file.lstat().st_mtime_ns:
        return status.st_size, target.name
    return status.st_size, status.st_mtime_ns
