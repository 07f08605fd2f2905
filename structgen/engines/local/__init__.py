"""The built-in engine: torch, transformers and llguidance in this process."""

import gc

from structgen.engines.base import Engine, Progress
from structgen.settings import Settings


def load(model: str | None, settings: Settings, progress: Progress, device: str = "cpu") -> Engine:
    """Open the engine on "cpu", "cuda:N" or "mps". Raises EngineError if the model cannot run there."""
    # The imports make millions of objects that stay, and looking for garbage among them takes a fifth of their time.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        # Imported here, so that `choice` and `machine` can be used without torch.
        from structgen.engines.local import loading
    finally:
        if was_collecting:
            gc.enable()
    return loading.load(model, settings, progress, device)
