"""Embeddings through a cache, so that a text is embedded once."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from structgen.engines.base import Progress
from structgen.learning.embedding import Embedder
from structgen.records import digest

_AT_ONCE = 512


class Cache(Protocol):
    def cached(self, key: bytes) -> bytes | None: ...

    def cache(self, values: dict[bytes, bytes]) -> None: ...


class Vectors:
    def __init__(self, embedder: Embedder, cache: Cache, check_stop: Callable[[], None], progress: Progress) -> None:
        self.embedder, self._cache, self._check_stop, self._progress = embedder, cache, check_stop, progress

    def of_rows(self, texts: list[str], doing: str = "") -> Tensor:
        """Each is cached alone, since the next run may have other rows."""
        vectors = np.empty((len(texts), self.embedder.size), dtype=np.float16)
        keys = [digest(self.embedder.identity, text) for text in texts]
        missing = []
        for place, key in enumerate(keys):
            if stored := self._cache.cached(key):
                vectors[place] = np.frombuffer(stored, dtype=np.float16)
            else:
                missing.append(place)
        missing.sort(key=lambda place: len(texts[place]) // 16)  # Texts of like length need little padding.
        for start in range(0, len(missing), _AT_ONCE):
            self._report(doing, start, len(missing))
            places = missing[start : start + _AT_ONCE]
            vectors[places] = self.embedder.embed([texts[place] for place in places]).numpy()
            self._cache.cache({keys[place]: vectors[place].tobytes() for place in places})
        return torch.from_numpy(vectors)

    def of_names(self, texts: list[str]) -> Tensor:
        """Cached in blocks, since a list may have a million names."""
        vectors = np.empty((len(texts), self.embedder.size), dtype=np.float16)
        for start in range(0, len(texts), _AT_ONCE):
            block, own = texts[start : start + _AT_ONCE], vectors[start : start + _AT_ONCE]
            if stored := self._cache.cached(key := digest(self.embedder.identity, block)):
                own[:] = np.frombuffer(stored, dtype=np.float16).reshape(own.shape)
            else:
                self._report("Reading the choices", start, len(texts))
                own[:] = self.embedder.embed(block, as_documents=True).numpy()
                self._cache.cache({key: own.tobytes()})
        return torch.from_numpy(vectors)

    def _report(self, doing: str, done: int, total: int) -> None:
        if doing:
            self._check_stop()
            self._progress(f"{doing}: {done:,} of {total:,}", done / total)
