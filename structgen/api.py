"""The Python interface."""

import os
from collections.abc import Generator, Iterable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from structgen.errors import InputError
from structgen.job import Job
from structgen.quality.scoring import Scores
from structgen.recipe import Recipe
from structgen.records import Record
from structgen.run.host import OwnEngine
from structgen.run.service import Options, Service
from structgen.settings import load_settings
from structgen.tables import Layout, Table, as_table, check_output, open_table, write_records

if TYPE_CHECKING:
    import pandas as pd


class Result:
    """The records of a finished run, in input order."""

    def __init__(self, records: list[Record], layout: Layout, scores: Scores, inputs: list[Path]) -> None:
        self._records, self._layout, self._scores, self._inputs = records, layout, scores, inputs

    def records(self) -> list[Record]:
        return list(self._records)

    def to_pandas(self) -> "pd.DataFrame":
        """The flat table: the input columns, the fields, then status, error and confidence."""
        return self._layout.frame(self._records)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a .csv, .xlsx, .json, .jsonl or .parquet file."""
        check_output(Path(path), self._inputs)
        write_records(self._records, Path(path), self._layout)

    def accuracy(self) -> dict[str, float]:
        """The share of right answers for each field that has a `gold_<field>` column."""
        return {name: right / total for name, (right, total) in self._scores.accuracy().items()}

    def __len__(self) -> int:
        return len(self._records)

    def __repr__(self) -> str:
        return f"<Result: {sum(record['status'] == 'valid' for record in self._records)} of {len(self)} rows valid>"


def generate(
    rows: Any,
    schema: type[BaseModel] | Recipe | None,
    prompt: str | None = None,
    *,
    sampling: dict[str, Any] | list[dict[str, Any]] | None = None,
    examples: Any = None,
    chat: bool | None = None,
    samples: int | None = None,
    retries: int = 2,
    engine: Any = None,
    store: bool = False,
) -> Result:
    """Answer every row. `schema` is a model class, None for plain text, or a recipe that the other arguments amend.

    `engine` is an open engine, or whatever `open_engine` takes. With `store=True` the same call resumes after a crash.
    """
    job = _job(schema, prompt, sampling, examples, chat, samples, retries)
    table = _table(rows, job, whole=True)
    records, scores = list(_records(job, table, engine, store)), Scores(job.fields)
    for record in records:
        scores.add(record)
    inputs = [Path(source) for source in (rows, examples) if isinstance(source, os.PathLike)]
    return Result(records, Layout(table.columns, job.fields), scores, inputs)


def stream(
    rows: Iterable[Any],
    schema: type[BaseModel] | Recipe | None,
    prompt: str | None = None,
    *,
    sampling: dict[str, Any] | list[dict[str, Any]] | None = None,
    examples: Any = None,
    chat: bool | None = None,
    samples: int | None = None,
    retries: int = 2,
    engine: Any = None,
    store: bool = False,
) -> Generator[Record, None, None]:
    """Like `generate`, but reads rows as needed and yields each record. Closing it aborts the rows in flight."""
    job = _job(schema, prompt, sampling, examples, chat, samples, retries)
    return _records(job, _table(rows, job, whole=store or isinstance(sampling, list | tuple)), engine, store)


def _job(schema: Any, prompt: Any, sampling: Any, examples: Any, chat: Any, samples: Any, retries: int) -> Job:
    if isinstance(examples, str | os.PathLike):
        examples = open_table(Path(examples))
    if not isinstance(schema, Recipe):
        chat, samples = True if chat is None else chat, 1 if samples is None else samples
        return Job(schema, prompt, sampling, examples, chat, samples, retries)
    changes = {"prompt": prompt, "chat": chat, "samples": samples}
    changes["examples"] = None if examples is None else list(as_table(examples))
    return Job.from_recipe(schema.amended(sampling, **changes), retries=retries)


def _table(rows: Any, job: Job, whole: bool) -> Table:
    if isinstance(rows, os.PathLike):
        table = open_table(Path(rows), job.limits)
    else:
        table = as_table(rows, job.limits)
        if table.one_shot and whole:
            table = as_table(list(table), job.limits)
    if not table.one_shot:
        job.check(table)
    elif table.columns:
        job.planner(table.columns)
    return table


def _records(job: Job, table: Table, engine: Any, store: bool) -> Generator[Record, None, None]:
    if not isinstance(store, bool):
        raise InputError(f"store is {store!r:.60}. Use True or False; STRUCTGEN_HOME sets the folder.")
    settings = load_settings()
    with (
        closing(OwnEngine(settings, engine)) as host,
        closing(Service(settings, host)) as service,
        service.start(job, table, Options(label="Python", store=store)) as work,
    ):
        yield from work
