"""From rows to records."""

from structgen.run.window import run

__all__ = ["run"]
