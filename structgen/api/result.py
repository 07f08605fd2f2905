"""A run as Python sees it."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ValidationError
from pydantic_core import to_jsonable_python

from structgen.errors import InputError
from structgen.quality.counts import Count
from structgen.quality.gold import Gold
from structgen.quality.scoring import Scores
from structgen.records import Record
from structgen.run import export
from structgen.run.opened import Run
from structgen.schema import to_object
from structgen.tables import Layout, check_output, write_records

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)


class Result:
    """The records of a run in input order, with the user's checks merged in. `run_id` is None if it is not stored.

    It holds its records, so they can still be read after the stored run has been deleted.
    """

    def __init__(self, run: Run, stored: bool, answers: list[Record] | None = None, index: Any = None) -> None:
        self._run, self._index = run, index
        self._answers, self._counts = answers or [], None if answers is None else self._stored_counts()
        self._written: dict[tuple[int, str], Any] = {}  # the lists that `check` was last given for these cells
        self.run_id = run.id if stored else None
        run.with_checks(())  # Loads the checks, in case the run is deleted.

    def records(self) -> list[Record]:
        if (counts := self._stored_counts()) not in (None, self._counts):
            self._answers, self._counts = [answer for _, answer in self._run.stored.records()], counts
        return list(self._run.with_checks(self._answers))

    def objects(self) -> list[BaseModel | None]:
        """An instance of the schema's class for each record, or None where it is not valid."""
        if not (self._run.job and (model := self._run.job.model)):
            raise InputError("This run has no schema, so it has no objects. Use records().")

        def instance(record: Record) -> BaseModel | None:
            # The model's own text also holds what a dump leaves out, such as a field with exclude=True.
            if record.get("corrected"):
                with suppress(ValidationError):  # An earlier run's check may break a rule here, which the row says.
                    return to_object(model, record["output"])
                return None
            return model.model_validate_json(record["raw"])

        return [instance(record) if record["status"] == "valid" else None for record in self.records()]

    def to_pandas(self, explode: str | None = None) -> "pd.DataFrame":
        """The flat table: the input columns, the fields, then status, error and confidence.

        `explode` names a list field, and gives a row for each of its items.
        """
        layout = self._layout(records := self.records(), explode)
        _log(layout.notes)
        return layout.frame(records, self._index)

    def save(self, path: str | os.PathLike[str], explode: str | None = None, exact: bool = False) -> None:
        """Write a .csv, .xlsx, .json, .jsonl or .parquet file. `exact` turns off the CSV guard against formulas."""
        check_output(Path(path), self._run.inputs_beside(Path(path)))
        if self._stored_counts() is None:
            _log(write_records(records := self.records(), Path(path), self._layout(records, explode), exact=exact))
        else:
            _log(export.save(self._run, Path(path), explode, exact))

    def accuracy(self) -> dict[str, float]:
        """The share of the model's answers that are right, for each field that has a `gold_<field>` column."""
        if self._stored_counts() is not None:
            scores = self._run.scores()
        else:
            run, job = self._run, self._run.job
            rows, order = (answer["input"] for answer in self._answers), job.recipe.date_order if job else None
            gold = Gold(run.columns, run.fields, rows=rows, date_order=order)
            scores = Scores(run.fields, job.is_example if job else None, gold=gold)
            for record in self._answers:
                scores.add(record)
        _log(scores.notes())
        return {name: right / total for name, (right, total) in scores.accuracy().items()}

    def to_check(self, count: int = 30, order: str = "random", fields: Sequence[str] | None = None) -> list[Record]:
        """The next records with an unchecked cell in these fields: of the sample or, by "doubt", the least sure."""
        return self._run.to_check(count, order, fields)

    def check(self, record: Record, changes: Mapping[str, Any] | None = None) -> Record:
        """Correct the named cells. A record from `to_check` also has its `fields` confirmed, and with no changes any
        other record is confirmed whole. Returns the record as it now stands."""
        position, now = self._own(record)
        picked: Any = record.get("to_check", {"picked_by": "user", "fields": []})
        # A list is merged with what another process has made of it since this record was read. Where this result
        # itself wrote what stands there, its user has merely changed their mind.
        lists = [field for field in self._run.fields if field.items and "output" in record]
        seen = {field.name: field.pick(record["output"]) for field in lists}
        for field in lists:
            if self._written.get((position, field.name), ()) == (stands := field.pick(now["output"])):
                seen[field.name] = stands
        checked = self._run.check(position, changes, picked["picked_by"], picked["fields"], seen)
        for field in lists:
            if (given := (changes or {}).get(field.name)) is not None:
                self._written[position, field.name] = to_jsonable_python(given, by_alias=True)
        return checked

    def uncheck(self, record: Record, fields: Sequence[str] | None = None) -> Record:
        """Take back the checks of these fields, or of the whole row."""
        return self._run.undo(self._own(record)[0], fields)

    def counts(self, field: str) -> dict[Any, Count]:
        """How many rows have each value, with a 95% range once there is a random sample."""
        counts = self._run.counts(field)
        if any(count["low"] is None for count in counts.by_value.values()):
            _log([counts.note])
        return counts.by_value

    def quality(self) -> dict[str, dict[str, Any]]:
        """Each field's estimated accuracy with its 95% range, and under "_row" that of whole rows."""
        return self._run.quality()

    def statement(self) -> str:
        """How right the table is, in words, as in the workbook and on the page."""
        return "\n".join(self._run.statement())

    def _own(self, record: Record) -> tuple[int, Record]:
        """The record's position, and the record that stands there now."""
        position = self._run.position(record)
        now = self._run.record(position)
        if now is None or any(record.get(key, now[key]) != now[key] for key in ("input", "raw")):
            raise InputError("This record is not from this run. Take one from its own records() or to_check().")
        return position, now

    def _stored_counts(self) -> tuple[int, ...] | None:
        """They change with the model's answers. None once the run has been deleted."""
        try:
            state = self._run.stored.state()
        except InputError:
            return None
        return state.done, state.valid, state.round

    def _layout(self, records: list[Record], explode: str | None) -> Layout:
        run = self._run
        return Layout(
            run.columns, run.fields, run.types, explode, any(one.get("checked") for one in records), run.reads, records
        )

    def __len__(self) -> int:
        counts = self._stored_counts()
        return counts[0] if counts else len(self._answers)

    def __repr__(self) -> str:
        return f"<Result: {sum(record['status'] == 'valid' for record in self.records())} of {len(self)} rows valid>"


def _log(notes: Iterable[str]) -> None:
    for note in notes:
        log.warning("%s", note)
