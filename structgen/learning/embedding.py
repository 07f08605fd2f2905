"""Texts to unit vectors, by a sentence-transformers model on the CPU. Importing this loads torch."""

import json
import re
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor
from transformers import AutoModel, AutoTokenizer
from transformers.utils import logging as transformers_logging

from structgen.engines.base import Progress
from structgen.engines.download import model_folder
from structgen.engines.fingerprint import fingerprint
from structgen.errors import EngineError
from structgen.records import digest

# Only the start of a longer text counts.
MAX_CHARS = 1_500
_MAX_TOKENS = 256
_BATCH = 32

# From the token vectors and a mask of 0 and 1. Padding is on the right, and the length of the result does not matter.
_POOLINGS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "mean": lambda states, mask: (states * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True),
    "cls": lambda states, mask: states[:, 0],
    "max": lambda states, mask: states.masked_fill(mask[..., None] == 0, -torch.inf).amax(dim=1),
    "lasttoken": lambda states, mask: states[torch.arange(len(mask)), mask.sum(dim=1) - 1],
}


class Embedder:
    """Follows the model's own pooling, dense layers and prefixes. A row is a query, and a list's name a document."""

    def __init__(self, folder: Path, name: str, version: str) -> None:
        transformers_logging.disable_progress_bar()
        self._tokenizer = AutoTokenizer.from_pretrained(folder, padding_side="right", trust_remote_code=False)
        self._network = AutoModel.from_pretrained(folder, dtype=torch.float32, trust_remote_code=False).eval()
        self._max_tokens = min(_MAX_TOKENS, self._tokenizer.model_max_length)
        pooling = _read(next((folder / path / "config.json" for path in _modules(folder, "Pooling")), None))
        self._pool = _POOLINGS[mode := _pooling_mode(pooling)]
        self._layers = torch.nn.Sequential(*(_dense(folder / path) for path in _modules(folder, "Dense")))
        self._prefixes = _prefixes(folder, name)
        self.identity = digest(version, mode, len(self._layers), self._prefixes).hex()
        self.size: int = self.embed(["a"]).shape[1]

    @torch.no_grad()
    def embed(self, texts: list[str], as_documents: bool = False) -> Tensor:
        """In float16, as they are stored, so that a stored vector and a fresh one are alike."""
        prefix, vectors = self._prefixes[as_documents], []
        ids = self._tokenizer(
            [prefix + text[:MAX_CHARS] for text in texts], truncation=True, max_length=self._max_tokens
        )
        by_length = torch.tensor(list(map(len, ids["input_ids"]))).argsort(stable=True)
        for places in by_length.split(_BATCH):
            batch = {key: [values[place] for place in places.tolist()] for key, values in ids.items()}
            inputs = self._tokenizer.pad(batch, return_tensors="pt", verbose=False)
            pooled = self._pool(self._network(**inputs).last_hidden_state, inputs["attention_mask"])
            vectors.append(torch.nn.functional.normalize(self._layers(pooled)).half())
        return torch.cat(vectors)[by_length.argsort()]


_opened = lru_cache(maxsize=1)(Embedder)


def load_embedder(model: str, progress: Progress) -> Embedder:
    folder = model_folder(model, progress)
    try:
        files = [f"{path}/config.json" for kind in ("Pooling", "Dense") for path in _modules(folder, kind)]
        files += [f"{path}/model.safetensors" for path in _modules(folder, "Dense")]
        folder = model_folder(model, progress, also=files)
        return _opened(folder, model, fingerprint(folder))
    except EngineError:
        raise
    except Exception as error:  # transformers raises many kinds for a folder that it cannot use.
        raise EngineError(
            f'The embedding model "{model}" cannot be loaded: {str(error).strip().partition(chr(10))[0]} '
            "Set STRUCTGEN_EMBEDDING_MODEL to a sentence-transformers model with safetensors weights."
        ) from error


def _modules(folder: Path, kind: str) -> list[str]:
    listed = folder / "modules.json"
    return [one["path"] for one in _read(listed) if one["type"].endswith(f".{kind}")] if listed.exists() else []


def _read(file: Path | None) -> Any:
    return json.loads(file.read_bytes()) if file else {}


def _pooling_mode(config: dict[str, Any]) -> str:
    """Newer models name the mode, and older ones have a flag for each, such as `pooling_mode_cls_token`."""
    flags = [key.split("_")[2] for key, used in config.items() if key.startswith("pooling_mode_") and used]
    modes = [config["pooling_mode"]] if "pooling_mode" in config else flags or ["mean"]
    if len(modes) > 1 or str(modes[0]) not in _POOLINGS:
        raise ValueError(f"Its pooling is {modes}, and only one of {', '.join(_POOLINGS)} can be used.")
    return str(modes[0])


def _dense(folder: Path) -> torch.nn.Module:
    config = _read(folder / "config.json")
    linear = torch.nn.Linear(config["in_features"], config["out_features"], config["bias"])
    weights = load_file(folder / "model.safetensors")
    linear.load_state_dict({key.removeprefix("linear."): value for key, value in weights.items()})
    return torch.nn.Sequential(linear, getattr(torch.nn, config["activation_function"].rpartition(".")[2])())


def _prefixes(folder: Path, name: str) -> tuple[str, str]:
    """For a query, and for a document."""
    file = folder / "config_sentence_transformers.json"
    config = _read(file if file.exists() else None)
    prompts = {key: prefix for key, prefix in (config.get("prompts") or {}).items() if prefix}
    if not prompts and re.search(r"(?i)(^|[-_/])e5-(small|base|large)", name):  # These say so only in their README.
        return "query: ", "passage: "
    default = prompts.get(config.get("default_prompt_name"), "")
    return prompts.get("query", default), prompts.get("document", prompts.get("passage", default))
