"""A run as Python sees it."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from structgen.errors import InputError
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

    def __init__(
        self,
        run: Run,
        stored: bool,
        records: list[Record] | None = None,
        inputs: Sequence[Path] = (),
        index: Any = None,
    ) -> None:
        self._run, self._inputs, self._index = run, inputs, index
        info = run.stored.info()
        self._records, self._revision = records or [], None if records is None or info.checked else info.revision
        self.run_id = run.id if stored else None

    def records(self) -> list[Record]:
        if (revision := self._stored_revision()) not in (None, self._revision):
            self._records, self._revision = list(self._run.records()), revision
        return list(self._records)

    def objects(self) -> list[BaseModel | None]:
        """An instance of the schema's class for each record, or None where it is not valid."""
        if not (self._run.job and (model := self._run.job.model)):
            raise InputError("This run has no schema, so it has no objects. Use records().")

        def instance(record: Record) -> BaseModel:
            # The model's own text also holds what a dump leaves out, such as a field with exclude=True.
            if record.get("checked") and record.get("model_output") != record["output"]:
                return to_object(model, record["output"])
            return model.model_validate_json(record["raw"])

        return [instance(record) if record["status"] == "valid" else None for record in self.records()]

    def to_pandas(self, explode: str | None = None) -> "pd.DataFrame":
        """The flat table: the input columns, the fields, then status, error and confidence.

        `explode` names a list field, and gives a row for each of its items.
        """
        return self._layout(explode).frame(self.records(), self._index)

    def save(self, path: str | os.PathLike[str], explode: str | None = None, exact: bool = False) -> None:
        """Write a .csv, .xlsx, .json, .jsonl or .parquet file. `exact` turns off the CSV guard against formulas."""
        check_output(Path(path), self._inputs)
        if self._stored_revision() is None:
            notes = write_records(self._records, Path(path), self._layout(explode), exact=exact)
        else:
            notes = export.save(self._run, Path(path), explode, exact)
        for note in notes:
            log.warning("%s", note)

    def accuracy(self) -> dict[str, float]:
        """The share of the model's answers that are right, for each field that has a `gold_<field>` column."""
        if self._stored_revision() is not None:
            scores = self._run.scores()
        else:
            scores = Scores(self._run.fields, self._run.job.is_example if self._run.job else None)
            for record in self._records:
                scores.add(record)
        return {name: right / total for name, (right, total) in scores.accuracy().items()}

    def to_check(self, count: int = 30, order: str = "random") -> list[Record]:
        """The next unchecked records: of the run's fixed random sample, or with "doubt" the least sure."""
        return self._run.to_check(count, order)

    def check(self, record: Record, changes: Mapping[str, Any] | None = None) -> Record:
        """Correct the named fields of a record, and confirm its others. Returns the record as it now stands."""
        return self._run.check(self._run.position(record), changes)

    def uncheck(self, record: Record) -> Record:
        return self._run.undo(self._run.position(record))

    def quality(self) -> dict[str, dict[str, Any]]:
        """Each field's estimated accuracy with its 95% range, and under "_row" that of whole rows."""
        return self._run.quality()

    def statement(self) -> str:
        """How right the table is, in words, as in the workbook and on the page."""
        return "\n".join(self._run.statement())

    def _stored_revision(self) -> int | None:
        """None once the run has been deleted."""
        try:
            return self._run.stored.state().revision
        except InputError:
            return None

    def _layout(self, explode: str | None) -> Layout:
        checked = any(record.get("checked") for record in self.records())
        return Layout(self._run.columns, self._run.fields, self._run.types, explode, checked)

    def __len__(self) -> int:
        return len(self.records())

    def __repr__(self) -> str:
        return f"<Result: {sum(record['status'] == 'valid' for record in self.records())} of {len(self)} rows valid>"
