"""What a new run is known by, and what it stores before its first row."""

import hashlib
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from structgen.job import Job
from structgen.job.keys import key_columns, row_keys, shares_checks
from structgen.prompt.template import cell_text
from structgen.records import digest
from structgen.store import NewRun, StoredJournal, StoredRun
from structgen.tables import Table

_PREVIEW_ROWS, _PREVIEW_CHARS = 3, 80


class Options(NamedTuple):
    owner: str = ""  # the operator, or a visitor
    label: str = ""
    store: bool = True
    fresh: bool = False  # use no stored row
    retry_failed: bool = False  # keep the last run's valid rows, and ask again for the others
    base: str | None = None  # the id of the run to continue
    redo: Sequence[str] | None = None  # the fields to ask again, if all of the base's others are to be kept
    files: Sequence[str] = ()  # the inputs, as `input_files` gives them


def new_run(job: Job, table: Table, count: int, options: Options, base: StoredRun | None) -> NewRun:
    """To continue an unfinished run with its own job and rows is to resume it."""
    rows, base_id = _digest(table), options.base
    asked = _asked(job, base_id, options.redo)
    if base and options.redo is None and not options.fresh:
        state = base.state()
        same = (options.owner, _asked(job, state.base, base.details().get("redo")), rows)
        if (options.retry_failed or not state.finished) and (state.owner, state.job, state.input) == same:
            asked, base_id = state.job, state.base
    label = options.label.encode(errors="replace").decode()  # A file's name need not be text.
    size = (job.samples, count * job.samples)
    return NewRun(options.owner, asked, rows, label, _preview(job, table), *size, not options.fresh, base=base_id)


def store_inputs(journal: StoredJournal, job: Job, table: Table, options: Options) -> None:
    """Keep all that is needed to read, export and resume the run without its input file."""
    run = journal.run
    with run.transaction():
        if "fields" not in run.details():
            redo = None if options.redo is None else list(options.redo)
            run.add_details(
                columns=table.columns, types=table.types, fields=job.fields, from_class=job.from_class, redo=redo
            )
        if options.files or run.state().began_in > 2:
            run.add_details(files=list(dict.fromkeys([*run.details().get("files", ()), *options.files])))
    if not run.state().has_rows:
        columns, shares = key_columns(job, table.columns), shares_checks(job)
        run.add_details(reads=list(columns), shares=shares)
        run.set_recipe(job.recipe.dumps(), job.recipe.prompt)
        journal.add_documents(table.unsplit.input_rows() if table.unsplit else ())
        journal.add_rows(table.input_rows(), row_keys(columns, shares))


def _asked(job: Job, base: str | None, redo: Sequence[str] | None) -> bytes:
    return job.fingerprint if base is None else digest(job.fingerprint, base, None if redo is None else sorted(redo))


def _digest(table: Table) -> bytes:
    rows = hashlib.blake2b(digest_size=16)
    for row in table.input_rows():
        rows.update(ascii(row[:3] if row.shown or row.fault else row.cells).encode())
    return rows.digest()


def _preview(job: Job, table: Table) -> str:
    """The first cell that the prompt uses, from each of the first rows."""
    rows = islice(table.input_rows(), _PREVIEW_ROWS)
    texts = (cell_text(next(iter((job.cells(row) or row.cells).values()), None))[:_PREVIEW_CHARS] for row in rows)
    text = " ".join(", ".join(texts).split())
    return text if len(text) <= _PREVIEW_CHARS else text[: _PREVIEW_CHARS - 1] + "…"
