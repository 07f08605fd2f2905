"""The built-in engine: torch, transformers and llguidance in this process."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from structgen.engines.base import Engine, Progress
from structgen.settings import Settings


def load(model: str | None, settings: Settings, progress: Progress, device: str = "cpu") -> Engine:
    """Open the engine on "cpu", "cuda:N" or "mps". Raises EngineError if the model cannot run there."""
    with _no_garbage_collection():
        # Imported here, so that `choice` and `machine` can be used without torch.
        from structgen.engines.local import loading

        return loading.load(model, settings, progress, device)


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """Loading makes many objects that stay, and looking for garbage among them would take over a second."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():  # This makes every object old, without a look at it.
            gc.freeze()
            gc.unfreeze()
        if was_collecting:
            gc.enable()
