"""Texts to unit vectors, by a small sentence model on the CPU. Importing this loads torch."""

from functools import lru_cache

import torch
from transformers import AutoModel, AutoTokenizer
from transformers.utils import logging as transformers_logging

from structgen.engines.base import Progress
from structgen.engines.download import model_folder
from structgen.engines.fingerprint import fingerprint
from structgen.errors import EngineError

# Only the start of a longer text counts.
MAX_CHARS = 1_500
_MAX_TOKENS = 256
_BATCH = 64


class Embedder:
    """Takes the mean of the token vectors, as sentence-transformers models are trained to."""

    def __init__(self, folder: str, identity: str) -> None:
        self.identity = identity
        transformers_logging.disable_progress_bar()
        self._tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        self._network = AutoModel.from_pretrained(folder, dtype=torch.float32, trust_remote_code=False).eval()
        self.size: int = self._network.config.hidden_size

    @torch.no_grad()
    def embed(self, texts: list[str]) -> torch.Tensor:
        """In float16, as they are stored, so that a stored vector and a fresh one are alike."""
        vectors = torch.empty(len(texts), self.size, dtype=torch.float16)
        by_length = sorted(range(len(texts)), key=lambda place: len(texts[place]))
        for start in range(0, len(texts), _BATCH):
            places = by_length[start : start + _BATCH]
            batch = [texts[place][:MAX_CHARS] for place in places]
            inputs = self._tokenizer(batch, padding=True, truncation=True, max_length=_MAX_TOKENS, return_tensors="pt")
            total = (self._network(**inputs).last_hidden_state * inputs["attention_mask"][..., None]).sum(dim=1)
            vectors[places] = torch.nn.functional.normalize(total).half()
        return vectors


_opened = lru_cache(maxsize=1)(Embedder)


def load_embedder(model: str, progress: Progress) -> Embedder:
    folder = model_folder(model, progress)
    try:
        return _opened(str(folder), fingerprint(folder))
    except Exception as error:  # transformers raises many kinds for a folder that it cannot use.
        raise EngineError(
            f'The embedding model "{model}" cannot be loaded: {str(error).strip().partition(chr(10))[0]} '
            "Set STRUCTGEN_EMBEDDING_MODEL to a sentence-transformers model with safetensors weights."
        ) from error
