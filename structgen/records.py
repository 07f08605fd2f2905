"""The shapes of data that every layer shares."""

from typing import Any, Literal, NamedTuple, TypedDict

Row = dict[str, Any]
Status = Literal["valid", "invalid", "truncated", "error"]
Kind = Literal["text", "integer", "number", "decimal", "boolean", "json"]


class Record(TypedDict):
    """One finished row: a line of `.jsonl`."""

    row: int
    sample: int
    input: Row
    status: Status
    output: Any
    confidence: dict[str, float | None]
    error: str | None
    warnings: list[str]
    raw: str


class OutputField(NamedTuple):
    """One generated column of the flat table.

    `path` leads into a record's `output`; it is empty where the output is not an object, as for plain text.
    A `decimal` is held as text such as "-1.50"; `json` is a list, a mapping or a value of mixed type.
    """

    path: tuple[str, ...]
    kind: Kind

    @property
    def name(self) -> str:
        """The dotted path, which is also the key in `confidence`."""
        return ".".join(self.path) or "output"

    def pick(self, output: Any) -> Any:
        """This field's value in an output, or None where it or a parent is null."""
        for key in self.path:
            if not isinstance(output, dict):
                return None
            output = output.get(key)
        return output


def column_key(name: object) -> str:
    """What is compared when a column is looked up: case and stray spaces do not count."""
    return " ".join(str(name).split()).casefold()
