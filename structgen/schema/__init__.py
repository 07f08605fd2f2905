"""Schema text in, a Pydantic model class out. The text is parsed and never run."""

from typing import Any

from pydantic import BaseModel

from structgen.errors import SchemaError
from structgen.schema.answers import answer_json, to_object
from structgen.schema.notes import schema_notes, unenforced_rules
from structgen.schema.source import read_source
from structgen.schema.text import unwrap

__all__ = ["answer_json", "load_schema", "schema_notes", "to_object", "unenforced_rules"]


def load_schema(text: str | dict[str, Any]) -> type[BaseModel]:
    """Read Pydantic source, or a whole script that holds a model, or a JSON Schema as text or as a dict."""
    if not isinstance(text, str | dict | bool):
        raise SchemaError(f"A schema is Pydantic source or JSON Schema, not {type(text).__name__}. Pass its text.")
    if isinstance(text, str):
        text = unwrap(text)
        if not text.lstrip().startswith(("{", "[")) and text.strip() not in ("true", "false"):
            return read_source(text)
    from structgen.schema.json_model import read_json_schema  # jsonschema is slow to import

    return read_json_schema(text)
