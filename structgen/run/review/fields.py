"""The fields of a stored run whose job cannot be made again."""

from typing import Any

from structgen.records import Kind, OutputField, Record

_KINDS: dict[type, Kind] = {str: "text", bool: "boolean", int: "number", float: "number"}


def stored_field(stored: list[Any]) -> OutputField:
    path, kind, nullable, choices, spelling, items, *others = stored
    return OutputField(tuple(path), kind, nullable, tuple(choices), spelling, tuple(map(stored_field, items)), *others)


def fields_of(records: list[Record]) -> list[OutputField]:
    """The fields of a run that has no schema to tell them. A valid record's confidence names each one."""
    if not records:
        return [OutputField((), "text")]
    fields = []
    for name in records[0]["confidence"]:
        output = records[0]["output"]
        if not isinstance(output, dict) or (name == "output" and name not in output):
            path: tuple[str, ...] = ()
        else:
            path = (name,) if name in output else tuple(name.split("."))
        values = [OutputField(path, "json").pick(record["output"]) for record in records]
        kinds = {_KINDS.get(type(value), "json") for value in values if value is not None}
        fields.append(OutputField(path, kinds.pop() if len(kinds) == 1 else "json", nullable=True))
    return fields
