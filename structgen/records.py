"""The shapes of data that every layer shares."""

import hashlib
import math
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict

Row = dict[str, Any]
Status = Literal["valid", "invalid", "truncated", "error"]
Kind = Literal["text", "integer", "number", "decimal", "boolean", "json"]


class Evidence(TypedDict):
    """A stretch of an input cell. Offsets count the cell's characters."""

    column: str
    start: int
    end: int
    page: int | None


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
    model: NotRequired[str]  # which model answered
    # For each list field, the confidence of each item's fields.
    item_confidence: NotRequired[dict[str, list[dict[str, float | None]]]]
    # For each field, "model" or "classifier". Present where solved rows were learnt from.
    settled_by: NotRequired[dict[str, str]]
    # Where each quoted or converted value of the model's stands, by its path, such as "total" or "items.0.price".
    evidence: NotRequired[dict[str, Evidence]]
    passages: NotRequired[dict[str, list[Evidence]]]  # what was read, for each field that saw only part of a cell
    likeliest: NotRequired[dict[str, list[Any]]]  # for a field with a long list of choices, the best first
    skipped: NotRequired[bool]  # the cells that the prompt reads are empty, so the row counts in no figure
    # These four are present once the user has checked a cell of the row.
    checked: NotRequired[bool]
    checked_fields: NotRequired[list[str]]
    corrected: NotRequired[list[str]]  # the fields whose value in `output` is the user's
    model_output: NotRequired[Any]  # `output` as the model gave it; None if the row had failed
    to_check: NotRequired[dict[str, Any]]  # from `to_check`: who picked the row ("picked_by"), and for which "fields"


class Origin(TypedDict):
    """The document that a row's text was read from. It is stored with the row; offsets count characters of the cell."""

    column: str  # the one that holds the text
    digest: str  # of the file's bytes
    reader: int  # the version of the readers, which rises when the same file could give another text
    whole: bool  # False for one part of a split text
    path: str  # where the file was, to show the original
    member: NotRequired[str]  # its name inside the zip file at `path`
    pages: list[tuple[int, int]]  # each page's start and number; empty for a format without pages
    uncertain: list[tuple[int, int, float]]  # the start, end and certainty of text that was hard to recognise
    notes: list[str]  # what was recognised or could not be read; they become the row's warnings


class InputRow(NamedTuple):
    """A row as it was read."""

    cells: Row
    shown: dict[str, str] | None = None  # what a prompt gets for cells that a sheet formats, such as "15%" for 0.15
    fault: str | None = None  # why this row cannot be answered, such as a document with no text
    origin: Origin | None = None


class OutputField(NamedTuple):
    """One generated column of the flat table.

    `path` leads into a record's `output`; it is empty where the output is not an object, as for plain text.
    A `decimal` is held as text such as "-1.50"; `json` is a list, a mapping or a value of mixed type.
    """

    path: tuple[str, ...]
    kind: Kind
    nullable: bool = False  # whether it, or an object that it lies in, may be null
    choices: tuple[Any, ...] = ()  # the values other than null, where the schema lists them
    format: str = ""  # JSON Schema's, such as "date", "time" or "date-time"; "set" for a list whose order is free
    items: tuple["OutputField", ...] = ()  # for a list, the fields of one item
    quote: str = ""  # the input column that the value is copied from
    places: int | None = None  # a decimal's `decimal_places`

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


SKIPPED = -2  # the `sureness` of a row with nothing to read


def sureness(record: Record) -> float:
    """The product of a record's confidences. Failed rows rank below all others, and rows with none above."""
    if record["status"] != "valid":
        return SKIPPED if record.get("skipped") else -1
    known = [value for value in record["confidence"].values() if value is not None]
    return math.prod(known) if known else 2


def column_key(name: object) -> str:
    """What is compared when a column is looked up: case and stray spaces do not count."""
    return " ".join(str(name).split()).casefold()


def digest(*values: Any) -> bytes:
    """A short hash of plain values. Stored runs hold these, so it must never change."""
    return hashlib.blake2b(ascii(values).encode(), digest_size=16).digest()
