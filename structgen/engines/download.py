"""Fetch a model's files, reporting progress."""

import io
from pathlib import Path
from typing import Any

from structgen.engines.base import Progress
from structgen.errors import EngineError

_TOKENIZER_FILES = ["*.json", "*.txt", "*.model", "*.jinja", "*.tiktoken"]


def model_folder(
    model: str, progress: Progress, *, weights: bool = True, revision: str | None = None, code: bool = False
) -> Path:
    """The folder that holds `model`, a Hugging Face id or a path. Works offline once it is cached.

    `code` fetches the model's own Python files too, for an operator who trusts them.
    """
    if Path(model).expanduser().is_dir():
        return Path(model).expanduser().resolve()

    from huggingface_hub import snapshot_download
    from tqdm import tqdm

    class Reporter(tqdm):  # type: ignore[type-arg,unused-ignore]
        def __init__(self, *args: Any, **options: Any) -> None:
            options.pop("name", None)
            super().__init__(*args, **options | {"file": io.StringIO(), "disable": False, "mininterval": 1})

        def display(self, *args: Any, **options: Any) -> None:
            if self.unit == "B" and self.total and self.total > 1e7:
                progress(f"Downloading {model}: {self.n / 1e6:,.0f} of {self.total / 1e6:,.0f} MB", self.n / self.total)

    patterns = _TOKENIZER_FILES + ["*.safetensors"] * weights + ["*.py"] * code
    try:
        return Path(
            snapshot_download(
                model, revision=revision, allow_patterns=patterns, ignore_patterns=["*/*"], tqdm_class=Reporter
            )
        )
    except Exception as error:  # The hub client raises its own, its HTTP library's and the system's errors.
        raise EngineError(
            f'The model "{model}" cannot be fetched: {str(error).strip().partition(chr(10))[0]} '
            "Check the name and the network, set HF_TOKEN for a gated model, or give the path of a model folder."
        ) from error
