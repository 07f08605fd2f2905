"""Finding out which kind of server a URL leads to."""

import shlex

from structgen.engines.sglang import connect
from structgen.errors import InputError

__all__ = ["connect", "refuse_gguf"]


def refuse_gguf(name: str) -> None:
    if name.strip().lower().endswith(".gguf"):
        raise InputError(
            f"structgen does not load GGUF files itself. Serve this one with llama.cpp: "
            f"llama-server -m {shlex.quote(name.strip())} --port 8080. "
            "Then use the engine http://localhost:8080, and leave the model out."
        )
