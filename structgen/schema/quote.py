"""The marker for a field whose value must be copied from an input cell."""

from dataclasses import dataclass
from typing import Any

from structgen.errors import SchemaError

_WRAPPERS = {"nullable", "default", "function-before", "function-after", "function-wrap"}


@dataclass(frozen=True)
class Quote:
    """`Annotated[str, Quote("text")]` restricts a field to a span of the row's `text` cell."""

    column: str

    def __post_init__(self) -> None:
        if not isinstance(self.column, str) or not self.column.strip():
            raise SchemaError(f'Quote needs the name of an input column, not {self.column!r}. Write Quote("text").')

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        return self._mark(handler(source))

    def _mark(self, schema: dict[str, Any]) -> dict[str, Any]:
        if schema["type"] == "str":
            return {**schema, "metadata": {**schema.get("metadata", {}), "structgen_quote": self.column}}
        if schema["type"] in _WRAPPERS:
            return {**schema, "schema": self._mark(schema["schema"])}
        marked = f"Annotated[str, Quote({self.column!r})]"
        raise SchemaError(f"Quote({self.column!r}) applies to str only. Write {marked}, or list[{marked}] for several.")
