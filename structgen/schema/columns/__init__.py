"""The Columns view: a model as a list of columns, written to Pydantic source and read back from it."""

from structgen.schema.columns.read import BeyondColumns, read_columns
from structgen.schema.columns.view import COPIED, TYPES
from structgen.schema.columns.write import without_unfinished, write_columns

__all__ = ["COPIED", "TYPES", "BeyondColumns", "read_columns", "without_unfinished", "write_columns"]
