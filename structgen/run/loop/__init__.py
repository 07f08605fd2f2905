"""The loop over a run's rows: those in flight, retries and reuse."""

from structgen.run.loop.loop import run

__all__ = ["run"]
