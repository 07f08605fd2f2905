"""A checked job: its schema, prompt, sampling settings and examples."""

from structgen.job.job import Job

__all__ = ["Job"]
