"""The Python interface."""

import os
import weakref
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import closing
from functools import partial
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
from structgen.tables.write import input_files

__all__ = ["Result", "generate", "open_run", "stream"]


def generate(
    rows: Any = None,
    schema: type[BaseModel] | Recipe | None = None,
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
    base: str | None = None,
    redo: str | Sequence[str] | None = None,
) -> Result:
    """Answer every row. `schema` is a model class, None for plain text, or a recipe that the other arguments amend.

    `engine` is an open engine, or whatever `open_engine` takes. With `store=True` the same call resumes after a crash.
    `base` is the id of a stored run to continue, which gives whatever the call leaves out.
    """
    settings, job, table, options = _prepared(dict(locals()), whole=True)
    # A run that is not to be stored goes into a store in memory, so that it can be checked like any other.
    with closing(OwnEngine(settings, engine)) as host:
        service = Service(settings, host, in_memory=not store)
        try:
            with service.start(job, table, options._replace(store=True)) as work:
                records = list(work)
        except BaseException:
            service.close()
            raise
    result = Result(service.open(str(work.id), "", job), store, records, table.index)
    weakref.finalize(result, service.close)
    return result


def stream(
    rows: Iterable[Any] | None = None,
    schema: type[BaseModel] | Recipe | None = None,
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
    base: str | None = None,
    redo: str | Sequence[str] | None = None,
) -> Generator[Record, None, None]:
    """Like `generate`, but reads rows as needed and yields each record. Closing it aborts the rows in flight.

    The job is checked at once. No engine is opened until the first record is asked for.
    """
    settings, job, table, options = _prepared(dict(locals()), whole=store)
    job.check_early(table)
    return _records(settings, job, table, engine, options)


def open_run(run_id: str) -> Result:
    """A stored run of Python, the command line or the page, with its checks."""
    settings = load_settings()
    service = Service(settings, OwnEngine(settings))
    result = Result(service.open(run_id, None), stored=True)
    weakref.finalize(result, service.close)
    return result


def _prepared(given: dict[str, Any], whole: bool) -> tuple[Settings, Job, Table, Options]:
    """`given` holds the arguments of `generate`. With `whole`, rows that can be read only once are read now."""
    settings, options, rows, schema = load_settings(), _options(given), given["rows"], given["schema"]
    with closing(Service(settings, OwnEngine(settings))) as service:
        base = service.open(options.base, None) if options.base is not None else None
        recipe = schema if isinstance(schema, Recipe) else base.as_base() if base else Recipe(None, "")
        job = _job(recipe, given, settings.limits)
        if rows is None and base:
            rows = base.table()
            rows = rows.with_rows(rows.columns, list(rows.input_rows()).__iter__)
        elif rows is None and job.count:
            rows = recipe.rows
        if isinstance(rows, os.PathLike):
            known = partial(service.document, "") if options.store else None
            table = open_table(Path(rows), job.limits, split=recipe.split, known=known)
        else:
            table = as_table(rows, job.limits)
    if table.one_shot and (whole or job.count or job.sampling.per_row):
        table = as_table(list(table), job.limits)
    named = [given["examples"], *(given["choices"].values() if isinstance(given["choices"], Mapping) else ())]
    files = [*table.files, *(Path(one) for one in named if isinstance(one, str | os.PathLike))]
    return settings, job, table, options._replace(files=[*input_files(files), *(base.files if base else ())])


def _options(given: dict[str, Any]) -> Options:
    store, redo = given["store"], given["redo"]
    if not isinstance(store, bool):
        raise InputError(f"store is {store!r:.60}. Use True or False; STRUCTGEN_HOME sets the folder.")
    for name in ("retry_failed", "base"):
        if given[name] and not store:
            raise InputError(f"{name} goes on with a stored run. Add store=True, here and in the first call.")
    return Options(
        label="Python",
        store=store,
        fresh=bool(given["fresh"]),
        retry_failed=bool(given["retry_failed"]),
        base=given["base"],
        redo=[redo] if isinstance(redo, str) else redo,
    )


def _job(recipe: Recipe, given: dict[str, Any], limits: Limits) -> Job:
    schema, examples = given["schema"], given["examples"]
    if isinstance(examples, str | os.PathLike):
        examples = open_table(Path(examples), limits)
    elif examples is not None:
        examples = as_table(examples, limits)
    options = {key: given[key] for key in ("prompt", "chat", *OPTIONS)}
    recipe = recipe.amended(given["sampling"], examples=examples, **options)
    return Job(recipe, None if isinstance(schema, Recipe) else schema, limits)


def _records(
    settings: Settings, job: Job, table: Table, engine: Any, options: Options
) -> Generator[Record, None, None]:
    with (
        closing(OwnEngine(settings, engine)) as host,
        closing(Service(settings, host)) as service,
        service.start(job, table, options) as work,
    ):
        yield from service.open(work.id, "", job).with_checks(work) if work.id else work
