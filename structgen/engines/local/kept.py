"""Quantised weights kept on disk, so that a model is quantised only at its first start."""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

# Nothing is written to a disk with less room.
_SPARE_BYTES = 5 << 30

Weights = tuple[Tensor, Tensor]  # integers and their scales


class KeptWeights:
    """A file for each layer. One that is missing, damaged or made from anything else is made again."""

    def __init__(self, folder: Path | None = None, model_version: str = "") -> None:
        self._folder, self._model_version = folder, model_version

    def get(self, name: str, method: str, make: Callable[[], Weights]) -> Weights:
        """`method` changes whenever `make` would give other weights for the same model."""
        if self._folder is None:
            return make()
        file, origin = self._folder / f"{name}.pt", f"{self._model_version} {method}"
        with suppress(Exception):  # torch raises many kinds for a damaged file.
            stamp, weights = torch.load(file, mmap=True, weights_only=True)
            if stamp == (origin, _checksums(weights)):
                return weights
        weights = make()
        with suppress(OSError, RuntimeError):  # The second is how torch says that it could not write.
            _save(((origin, _checksums(weights)), weights), file)
        return weights


def _checksums(weights: Weights) -> list[int]:
    """Sums, which take a tenth of a digest's time. They find the blocks that a power cut leaves unwritten."""
    return [int(part.numpy().reshape(-1).view(np.uint32).sum(dtype=np.uint32)) for part in weights]


def _save(content: object, file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    if shutil.disk_usage(file.parent).free < _SPARE_BYTES:
        return
    # Another process may have the old file mapped into its memory, so that is replaced and never written to.
    unfinished = file.with_suffix(f".{os.getpid()}.tmp")
    try:
        torch.save(content, unfinished)
        unfinished.replace(file)
    finally:
        unfinished.unlink(missing_ok=True)
