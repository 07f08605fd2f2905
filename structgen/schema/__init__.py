"""Schema text in, a Pydantic model class out. The text is parsed and never run."""

from pydantic import BaseModel

from structgen.errors import SchemaError
from structgen.schema.source import read_source
from structgen.schema.text import unwrap

__all__ = ["load_schema"]


def load_schema(text: str) -> type[BaseModel]:
    """Read Pydantic source, whose last model is the root."""
    if not isinstance(text, str):
        raise SchemaError(f"A schema is Pydantic source or JSON Schema as text, not {type(text).__name__}.")
    return read_source(unwrap(text))
