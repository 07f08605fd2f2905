"""The marker for a field whose value must be copied from an input cell."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from structgen.errors import SchemaError

_WRAPPERS = {"nullable", "default", "function-before", "function-after", "function-wrap"}
_VALUES = {"str", "date", "time", "datetime", "decimal", "int", "float"}
_LISTS = {"list", "set", "frozenset"}


@dataclass(frozen=True)
class Quote:
    """`Annotated[str, Quote("text")]` restricts a field to a span of the row's `text` cell.

    On a date, a time or a number, the model chooses among those that the cell holds, and code converts its choice.
    """

    column: str

    def __post_init__(self) -> None:
        if not isinstance(self.column, str) or not self.column.strip():
            raise SchemaError(f'Quote needs the name of an input column, not {self.column!r}. Write Quote("text").')

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        return self._mark(handler(source))

    def _mark(self, schema: dict[str, Any]) -> dict[str, Any]:
        if schema["type"] in _VALUES:
            return {**schema, "metadata": {**schema.get("metadata", {}), "structgen_quote": self.column}}
        if schema["type"] in _WRAPPERS:
            return {**schema, "schema": self._mark(schema["schema"])}
        if schema["type"] in _LISTS and "items_schema" in schema:
            return {**schema, "items_schema": self._mark(schema["items_schema"])}
        raise SchemaError(
            f"Quote({self.column!r}) applies to str, date, time, datetime, Decimal, int and float, and to lists of "
            "them. Put it on such a field."
        )


def quoted_column(schema: Mapping[str, Any]) -> str | None:
    """The column that Quote marked on one of Pydantic's core schemas."""
    column: str | None = schema.get("metadata", {}).get("structgen_quote")
    return column
