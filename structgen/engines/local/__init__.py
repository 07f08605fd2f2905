"""The built-in engine: torch, transformers and llguidance in this process."""

from structgen.engines.local.loading import load

__all__ = ["load"]
