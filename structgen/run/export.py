"""A run as it is delivered: its rows with their checks and, in a workbook, how it was made and how right it is."""

import json
import os
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache
from typing import IO, Any

from structgen.job import Job
from structgen.quality.counts import can_count
from structgen.recipe import Recipe
from structgen.records import Record
from structgen.run.opened import Run
from structgen.tables import Layout, write_records


def save(
    run: Run,
    target: str | os.PathLike[str] | IO[bytes],
    explode: str | None = None,
    exact: bool = False,
    format: str | None = None,
    bom: bool = False,
) -> list[str]:
    """Write the run to a file. Returns notes for the user."""

    # Only a workbook asks for these, so other formats do not wait for them.
    doubt = cache(run.doubt)

    def doubtful(record: Record) -> list[str]:
        return doubt().cells(record)

    def counts() -> list[list[Any]]:
        return [row for field in run.fields if can_count(field) for row in run.counts(field.name).rows()]

    checked = run.stored.info().checked > 0
    layout = Layout(run.columns, run.fields, run.types, explode, checked, run.reads, run.records())
    return write_records(run.records(), target, layout, lambda: about(run), doubtful, exact, format, bom, counts)


def about(run: Run) -> list[tuple[str, str]]:
    """The workbook's sheet `About`: a label and a text on each line."""
    info, comparison = run.stored.info(), run.comparison()
    lines = [
        *_section("Accuracy", run.statement()),
        *_section("The model's own answers, against the gold columns", run.scores().lines()),
        *_section("Beside the earlier run", comparison.lines() if comparison else []),
        ("Rows", f"{info.done:,} of {info.total:,} finished, and {info.valid:,} valid as the model gave them"),
        ("Model", info.model or "Not recorded"),
        *_section("Notes", run.notes),
        ("Run", info.id),
        ("Started", _date(info.created)),
        ("Exported", _date(time.time())),
    ]
    if recipe := run.recipe:
        lines += [
            *_section("System prompt", [recipe.system] if recipe.system else []),
            ("Prompt", recipe.prompt),
            ("Schema", recipe.schema or "None: the answers are plain text"),
            *_section("Settings", _settings(recipe, run.job)),
        ]
    return [*lines, ("Doubt", run.doubt().legend)]


def _settings(recipe: Recipe, job: Job | None) -> list[str]:
    """Defaults are written out, since the sheet's reader cannot know them."""
    if isinstance(recipe.sampling, list):
        sampling: dict[str, Any] = {"sampling": "given for each row"}
    else:
        sampling = job.sampling.entries[0].as_dict() if job else recipe.sampling
    settings = {
        **sampling,
        "examples": len(recipe.examples),
        **{name: getattr(recipe, name) for name in ("chat", "samples", "retries", "count", "unique", "nearest")},
        **{name: f"a list for {', '.join(value)}" if name == "choices" else value for name, value in recipe.methods()},
    }
    return [
        f"{name}: {json.dumps(value, ensure_ascii=False)}"
        for name, value in settings.items()
        if value not in (None, [], ())
    ]


def _section(label: str, texts: Sequence[str]) -> list[tuple[str, str]]:
    return [("" if place else label, text) for place, text in enumerate(texts)]


def _date(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC"
