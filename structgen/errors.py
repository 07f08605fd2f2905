"""Everything a user can get wrong. Each message says what, where and the fix."""

import difflib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

_SURROGATE = re.compile("[\ud800-\udfff]")


class StructgenError(Exception):
    """The base of every error that structgen raises on purpose."""


class InputError(StructgenError):
    """Rows, a file, a prompt, a recipe or a setting that cannot be used."""

    part: str | None = None  # "schema", "prompt", "sampling", "examples" or "rows", where known


class SchemaError(InputError):
    """A schema or pattern that cannot be read or compiled."""


class LimitError(InputError):
    """A request past one of the operator's limits."""


class EngineError(StructgenError):
    """The engine cannot serve any row, so the run ends."""


class RowError(StructgenError):
    """One row cannot be answered; the run goes on."""


class EmptyRow(RowError):
    """A row that gives the model nothing to read. It is no failure, and counts in no figure."""


class TooLong(RowError):
    """A prompt that is longer than the model or a limit takes. The row may still be read by passages."""


class StorageError(StructgenError):
    """The store or an output file cannot be read or written."""


@contextmanager
def blame(part: str | None) -> Iterator[None]:
    """Name the part of the job that an InputError comes from, so that a form can show it there."""
    try:
        yield
    except InputError as error:
        error.part = error.part or part
        raise


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that proposes the nearest known name, or nothing."""
    by_case = {option.casefold(): option for option in known}
    nearest = difflib.get_close_matches(name[:200].casefold(), by_case, n=1, cutoff=0.5)
    return f' Did you mean "{by_case[nearest[0]]}"?' if nearest else ""


def check_characters(text: str, place: str) -> None:
    """Refuse a lone surrogate, which no tokenizer or file takes. Called once, where a user's text comes in."""
    if not text.isascii() and (found := _SURROGATE.search(text)):
        raise InputError(f"{place} holds {found[0]!a}, a broken character such as half of an emoji. Remove it.")
