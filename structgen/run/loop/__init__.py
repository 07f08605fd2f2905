"""The loop over a run's rows: those in flight, what each answer means, retries and reuse."""

from structgen.run.loop.loop import Advisor, run

__all__ = ["Advisor", "run"]
