"""Fetch a model's files, reporting progress. A model that is all here contacts nobody."""

import io
import json
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from structgen.engines.base import Progress
from structgen.errors import EngineError

# "*" also matches "/", so these are kept to the top folder by `_wanted`.
_TOKENIZER_FILES = ["*.json", "*.txt", "*.model", "*.jinja", "*.tiktoken"]
_WEIGHTS = "*.safetensors"


def model_folder(
    model: str,
    progress: Progress,
    *,
    weights: bool = True,
    revision: str | None = None,
    code: bool = False,
    also: Sequence[str] = (),
) -> Path:
    """The folder that holds `model`, a Hugging Face id or a path.

    `code` fetches the model's own Python files too, for an operator who trusts them. `also` names further files, which
    are fetched if the model has them.
    """
    if Path(model).expanduser().is_dir():
        return Path(model).expanduser().resolve()
    patterns = _TOKENIZER_FILES + [_WEIGHTS] * weights + ["*.py"] * code
    try:
        return _cached(model, revision, patterns, also) or _download(model, revision, patterns, also, progress)
    except Exception as error:  # The hub client raises its own, its HTTP library's and the system's errors.
        cause = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        raise EngineError(
            f'The model "{model}" cannot be fetched: {cause}. Check the name, the network and HTTPS_PROXY, '
            "set HF_TOKEN for a gated model, or give the path of a model folder."
        ) from error


def is_cached(model: str) -> bool:
    """Whether the model with this Hugging Face id would start without a download."""
    return _cached(model, None, [*_TOKENIZER_FILES, _WEIGHTS], ()) is not None


def _wanted(files: Sequence[str], patterns: list[str], also: Sequence[str]) -> list[str]:
    top = [name for name in files if "/" not in name and any(fnmatch(name, pattern) for pattern in patterns)]
    # Mistral's models hold the same weights once more, in a format of its own.
    if any(fnmatch(name, f"model{_WEIGHTS}") for name in top):
        top = [name for name in top if not name.startswith("consolidated")]
    return top + [name for name in also if name in files]


def _cached(model: str, revision: str | None, patterns: list[str], also: Sequence[str]) -> Path | None:
    from huggingface_hub import get_cached_repo_tree, snapshot_download
    from huggingface_hub.errors import CachedRepoTreeNotFoundError, LocalEntryNotFoundError

    try:
        folder = Path(snapshot_download(model, revision=revision, ignore_patterns="*", local_files_only=True))
        needed = _wanted([file.path for file in get_cached_repo_tree(model, revision=revision)], patterns, also)
    except LocalEntryNotFoundError:
        return None
    except CachedRepoTreeNotFoundError:  # transformers and older hub clients fetch files without listing them.
        tokenizer = "tokenizer.model" if (folder / "tokenizer.model").exists() else "tokenizer.json"
        needed = ["config.json", "tokenizer_config.json", tokenizer, *also]
        needed += _shards(folder) if _WEIGHTS in patterns else []
    return folder if all((folder / name).is_file() for name in needed) else None


def _shards(folder: Path) -> list[str]:
    with suppress(FileNotFoundError):
        return list(json.loads((folder / "model.safetensors.index.json").read_bytes())["weight_map"].values())
    return ["model.safetensors"]


def _download(model: str, revision: str | None, patterns: list[str], also: Sequence[str], progress: Progress) -> Path:
    from huggingface_hub import constants, model_info, snapshot_download
    from tqdm import tqdm

    class Reporter(tqdm):  # type: ignore[type-arg,unused-ignore]
        def __init__(self, *args: Any, **options: Any) -> None:
            options.pop("name", None)
            super().__init__(*args, **options | {"file": io.StringIO(), "disable": False, "mininterval": 1})

        def display(self, *args: Any, **options: Any) -> None:
            if self.unit == "B" and self.total and self.total > 1e7:
                progress(f"Downloading {model}: {self.n / 1e6:,.0f} of {self.total / 1e6:,.0f} MB", self.n / self.total)

    # The download's own first request has no time-out, and would wait for ever on a stalled proxy.
    listed = model_info(model, revision=revision, timeout=constants.HF_HUB_ETAG_TIMEOUT).siblings or ()
    files = _wanted([file.rfilename for file in listed], patterns, also)
    return Path(snapshot_download(model, revision=revision, allow_patterns=files, tqdm_class=Reporter))
