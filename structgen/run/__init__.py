"""From rows to records. Adapters call `service.Service`; `run` alone serves a caller that brings its own engine."""

from structgen.run.loop import run

__all__ = ["run"]
