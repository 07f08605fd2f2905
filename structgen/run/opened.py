"""A stored run, with what is needed to read, review and export it."""

from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any

from structgen.errors import InputError
from structgen.job import Job
from structgen.recipe import Recipe, parse_recipe
from structgen.records import Kind, OutputField, Record
from structgen.settings import Limits
from structgen.store import StoredRun
from structgen.tables import Table

if TYPE_CHECKING:
    from structgen.run.review import Review

_KINDS: dict[type, Kind] = {str: "text", bool: "boolean", int: "number", float: "number"}
_SAMPLED_RECORDS = 200


class OpenRun:
    """`job` may be given where the caller has it: a class from Python cannot be made again from the store."""

    def __init__(self, stored: StoredRun, limits: Limits, job: Job | None = None) -> None:
        self.stored, self._limits, self._job = stored, limits, job
        self.id = stored.id
        self.samples: int = stored.get("samples")
        self._details = stored.details()
        self.types: dict[str, Any] = self._details.get("types", {})

    @cached_property
    def recipe(self) -> Recipe | None:
        """None for a command's run from store version 1, which kept no recipe."""
        if self._job:
            return self._job.recipe
        text = self.stored.recipe_text()
        return None if text is None else parse_recipe(text)

    @cached_property
    def job(self) -> Job | None:
        """None also where today's checks or limits refuse the recipe. The run's rows can still be read."""
        if self._job is None and self.recipe:
            with suppress(InputError):
                return Job.from_recipe(self.recipe, self._limits)
        return self._job

    @cached_property
    def fields(self) -> list[OutputField]:
        if "fields" in self._details:
            return [_field(one) for one in self._details["fields"]]
        if self.job:
            return self.job.fields
        valid = (record for _, record in self.stored.records() if record["status"] == "valid")
        return _fields_of(list(islice(valid, _SAMPLED_RECORDS)))

    @cached_property
    def columns(self) -> list[str]:
        if "columns" in self._details:
            return self._details["columns"]
        return next((list(row.cells) for row in self.stored.input_rows()), [])

    @property
    def notes(self) -> list[str]:
        """What the engine and the learning from examples had to say about this run."""
        return self.stored.details().get("notes", [])

    @cached_property
    def review(self) -> "Review":
        from structgen.run.review import Review

        return Review(self)

    def table(self) -> Table:
        table = Table(self.columns, self.stored.input_rows)
        table.types = self.types
        return table


def _field(stored: list[Any]) -> OutputField:
    path, kind, nullable, choices, spelling, items = stored
    return OutputField(tuple(path), kind, nullable, tuple(choices), spelling, tuple(map(_field, items)))


def _fields_of(records: list[Record]) -> list[OutputField]:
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
