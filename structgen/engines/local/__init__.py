"""The built-in engine: torch, transformers and llguidance in this process."""

from structgen.engines.base import Engine, Progress
from structgen.settings import Settings


def load(model: str | None, settings: Settings, progress: Progress, device: str = "cpu") -> Engine:
    """Open the engine on "cpu", "cuda:N" or "mps". Raises EngineError if the model cannot run there."""
    # Imported here, so that `choice` and `machine` can be used without torch.
    from structgen.engines.local import loading

    return loading.load(model, settings, progress, device)
