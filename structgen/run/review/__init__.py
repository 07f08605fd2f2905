"""A stored run's checks: edits, the figures that follow from them, scores, and checked rows as examples."""

from structgen.run.review.review import Review

__all__ = ["Review"]
