"""A run as it is delivered: its rows with their checks and, in a workbook, how it was made and how right it is."""

import json
import os
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache
from typing import IO, TYPE_CHECKING, Any

from structgen.records import Record
from structgen.tables import Layout, write_records

if TYPE_CHECKING:
    import pandas

    from structgen.run.opened import OpenRun


def save(
    run: "OpenRun",
    target: str | os.PathLike[str] | IO[bytes],
    explode: str | None = None,
    exact: bool = False,
    format: str | None = None,
) -> list[str]:
    """Write the run to a file. Returns notes for the user."""

    # Only a workbook asks for these, so other formats do not wait for them.
    doubt = cache(run.review.doubt)

    def doubtful(record: Record) -> list[str]:
        return doubt().cells(record)

    return write_records(
        run.review.records(), target, layout(run, explode), lambda: about(run), doubtful, exact, format
    )


def frame(run: "OpenRun", explode: str | None = None, index: Any = None) -> "pandas.DataFrame":
    return layout(run, explode).frame(run.review.records(), index)


def layout(run: "OpenRun", explode: str | None = None) -> Layout:
    return Layout(run.columns, run.fields, run.types, explode, checked=run.stored.info().checked > 0)


def about(run: "OpenRun") -> list[tuple[str, str]]:
    """The workbook's second sheet: a label and a text on each line."""
    info, review, recipe = run.stored.info(), run.review, run.recipe
    lines = [
        *_section("Accuracy", review.statement()),
        *_section("Against the gold columns", review.scores().lines()),
        ("Marks", f"Corrected cells are marked, and named in the column _corrected. {review.doubt().legend}"),
        (
            "Rows",
            f"{info.done:,} of {info.total:,} finished, {info.valid:,} valid from the model, {info.checked:,} checked",
        ),
        ("Model", info.model or "Not recorded"),
        ("Run", info.id),
        ("Started", _date(info.created)),
        ("Exported", _date(time.time())),
    ]
    if recipe is None:
        return lines
    settings = {
        "sampling": recipe.sampling,
        "chat": recipe.chat,
        "samples": recipe.samples,
        "examples": len(recipe.examples),
        **{
            name: value
            for name in ("retries", "count", "unique", "nearest")
            if (value := getattr(recipe, name)) not in (None, [])
        },
    }
    return [
        *lines,
        *_section("System prompt", [recipe.system] if recipe.system else []),
        ("Prompt", recipe.prompt),
        ("Schema", recipe.schema or "None: the answers are plain text"),
        *_section("Settings", [f"{name}: {json.dumps(value, ensure_ascii=False)}" for name, value in settings.items()]),
    ]


def _section(label: str, texts: Sequence[str]) -> list[tuple[str, str]]:
    return [("" if place else label, text) for place, text in enumerate(texts)]


def _date(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC"
