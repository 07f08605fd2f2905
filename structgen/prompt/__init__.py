"""What the model reads: the template, the instructions and the examples."""

from structgen.prompt.template import Template

__all__ = ["Template"]
