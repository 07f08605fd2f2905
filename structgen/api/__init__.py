"""The Python interface."""

import os
import weakref
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from structgen.api.result import Result
from structgen.errors import InputError
from structgen.job import Job
from structgen.recipe import OPTIONS, Recipe
from structgen.records import Record
from structgen.run.host import OwnEngine
from structgen.run.service import Options, Service
from structgen.settings import Limits, Settings, load_settings
from structgen.tables import Table, as_table, open_table

__all__ = ["Result", "generate", "open_run", "stream"]


def generate(
    rows: Any,
    schema: type[BaseModel] | Recipe | None,
    prompt: str | None = None,
    *,
    sampling: dict[str, Any] | list[dict[str, Any]] | None = None,
    examples: Any = None,
    chat: bool | None = None,
    samples: int | None = None,
    retries: int | None = None,
    system: str | None = None,
    count: int | None = None,
    unique: str | Sequence[str] | None = None,
    nearest: int | None = None,
    learn: bool | None = None,
    date_order: str | None = None,
    passages: int | None = None,
    choices: Mapping[str, Any] | None = None,
    engine: Any = None,
    store: bool = False,
    fresh: bool = False,
    retry_failed: bool = False,
) -> Result:
    """Answer every row. `schema` is a model class, None for plain text, or a recipe that the other arguments amend.

    `engine` is an open engine, or whatever `open_engine` takes. With `store=True` the same call resumes after a crash.
    """
    given = dict(locals())
    settings, options = load_settings(), _options(store, fresh, retry_failed)
    job = _job(given, settings.limits)
    table = _table(rows, schema, job, whole=True)
    # A run that is not to be stored goes into a store in memory, so that it can be checked like any other.
    with closing(OwnEngine(settings, engine)) as host:
        service = Service(settings, host, in_memory=not store)
        try:
            with service.start(job, table, options._replace(store=True)) as work:
                records = list(work)
        except BaseException:
            service.close()
            raise
    inputs = [*table.files, *([Path(examples)] if isinstance(examples, str | os.PathLike) else [])]
    result = Result(service.open(str(work.id), "", job), store, records, inputs, table.index)
    weakref.finalize(result, service.close)
    return result


def stream(
    rows: Iterable[Any] | None,
    schema: type[BaseModel] | Recipe | None,
    prompt: str | None = None,
    *,
    sampling: dict[str, Any] | list[dict[str, Any]] | None = None,
    examples: Any = None,
    chat: bool | None = None,
    samples: int | None = None,
    retries: int | None = None,
    system: str | None = None,
    count: int | None = None,
    unique: str | Sequence[str] | None = None,
    nearest: int | None = None,
    learn: bool | None = None,
    date_order: str | None = None,
    passages: int | None = None,
    choices: Mapping[str, Any] | None = None,
    engine: Any = None,
    store: bool = False,
    fresh: bool = False,
    retry_failed: bool = False,
) -> Generator[Record, None, None]:
    """Like `generate`, but reads rows as needed and yields each record. Closing it aborts the rows in flight.

    The job is checked at once. No engine is opened until the first record is asked for.
    """
    given = dict(locals())
    settings, options = load_settings(), _options(store, fresh, retry_failed)
    job = _job(given, settings.limits)
    table = _table(rows, schema, job, whole=store or job.sampling.per_row)
    job.check_early(table)
    return _records(settings, job, table, engine, options)


def open_run(run_id: str) -> Result:
    """A stored run of Python, the command line or the page, with its checks."""
    settings = load_settings()
    service = Service(settings, OwnEngine(settings))
    result = Result(service.open(run_id, None), stored=True)
    weakref.finalize(result, service.close)
    return result


def _options(store: Any, fresh: Any, retry_failed: Any) -> Options:
    if not isinstance(store, bool):
        raise InputError(f"store is {store!r:.60}. Use True or False; STRUCTGEN_HOME sets the folder.")
    if retry_failed and not store:
        raise InputError("retry_failed goes on with a stored run. Add store=True, here and in the first call.")
    return Options(label="Python", store=store, fresh=bool(fresh), retry_failed=bool(retry_failed))


def _job(given: dict[str, Any], limits: Limits) -> Job:
    """`given` holds the arguments of `generate`."""
    schema, examples = given["schema"], given["examples"]
    recipe, model = (schema, None) if isinstance(schema, Recipe) else (Recipe(None, ""), schema)
    if isinstance(examples, str | os.PathLike):
        examples = open_table(Path(examples), limits)
    elif examples is not None:
        examples = as_table(examples, limits)
    options = {key: given[key] for key in ("prompt", "chat", *OPTIONS)}
    return Job(recipe.amended(given["sampling"], examples=examples, **options), model, limits)


def _table(rows: Any, schema: Any, job: Job, whole: bool) -> Table:
    if rows is None and job.count:
        rows = schema.rows if isinstance(schema, Recipe) else []
    if isinstance(rows, os.PathLike):
        return open_table(Path(rows), job.limits)
    table = as_table(rows, job.limits)
    return as_table(list(table), job.limits) if table.one_shot and (whole or job.count) else table


def _records(
    settings: Settings, job: Job, table: Table, engine: Any, options: Options
) -> Generator[Record, None, None]:
    with (
        closing(OwnEngine(settings, engine)) as host,
        closing(Service(settings, host)) as service,
        service.start(job, table, options) as work,
    ):
        yield from work
