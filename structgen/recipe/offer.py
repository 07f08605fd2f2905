"""A first prompt for a table whose columns the present prompt does not name."""

from collections.abc import Sequence

from structgen.prompt.template import Template
from structgen.records import OutputField, column_key

_PASSED_OVER = ("gold_", "sampling.", "_")
# These say which row it is, not what it holds.
_PLACES = {"id", "file", "part", "page"}
_MAX_COLUMNS = 20


def prompt_columns(columns: Sequence[str]) -> list[str]:
    """The columns that hold input, as opposed to right answers, settings or an earlier run's status."""
    return [column for column in columns if not column_key(column).startswith(_PASSED_OVER)]


def offered_prompt(prompt: str, columns: Sequence[str], fields: Sequence[OutputField]) -> str | None:
    """A prompt that shows the model a row, or None if `prompt` does so already."""
    named = {column_key(name) for name in Template(prompt).names} if prompt.strip() else set()
    if named & set(map(column_key, columns)):
        return None
    labels = {column_key(field.name) for field in fields if field.choices}
    usable = [name for name in prompt_columns(columns) if column_key(name) not in labels and _fits_braces(name)]
    usable = [name for name in usable if column_key(name) not in _PLACES] or usable
    if not usable:
        return None
    # A prompt with placeholders was written for other rows. One without any is the user's question.
    question = prompt.strip() if prompt.strip() and not named else "Give the answer that fits this input."
    return "\n".join([question, "", *(f"{name}: {{{{{name}}}}}" for name in usable[:_MAX_COLUMNS])])


def _fits_braces(column: str) -> bool:
    return Template(f"{{{{{column}}}}}").names == [column]
