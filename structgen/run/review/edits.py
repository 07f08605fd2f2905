"""A user's edit of a row, checked against the schema."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic_core import to_jsonable_python

from structgen.errors import InputError, LimitError, check_characters, suggestion
from structgen.job import Job
from structgen.job.answers import Invalid
from structgen.job.date_order import DateOrder
from structgen.quality.outputs import MAX_DEPTH, deeper_than, dropped_keys, put, readings, unknown_keys, with_nulls
from structgen.quality.typed import is_free_text, misfit, read_value
from structgen.quality.wording import shown
from structgen.records import OutputField
from structgen.run.review.merging import Conflict, merged_edit


def fields_named(names: Sequence[Any], fields: Sequence[OutputField]) -> list[str]:
    """The fields that have these names, or lie in an object that does."""
    for name in names:
        if not any(_is_within(field, name) for field in fields):
            raise _no_such_field(str(name), fields)
    return [field.name for field in fields if any(_is_within(field, name) for name in names)]


def with_changes(
    output: Any,
    changes: Mapping[str, Any],
    seen: Mapping[str, Any],
    job: Job,
    cells: Mapping[str, str],
    dates: DateOrder,
) -> Any:
    """The valid output that these changes, by the name of a field or of an object that holds some, make of `output`.

    `seen` has the values that the user was editing. Typed dates and numbers are read as the row's `cells` write them.
    """
    fields = job.schema.by_name
    objects = {
        ".".join(field.path[:depth]): field.path[:depth] for field in job.fields for depth in range(1, len(field.path))
    }
    output, values = _plain(output, job), {}
    for name, value in _plain(dict(changes), job).items():
        if name in fields:
            values[name] = _typed(value, fields[name], cells, dates)
        else:
            output = put(output, objects[name], value)
    for name in values.keys() & seen.keys():
        try:
            values[name] = merged_edit(seen[name], now := fields[name].pick(output), values[name])
        except Conflict:
            raise InputError(
                f'"{name}" was changed elsewhere to {shown(now)} while you were editing it. Look at it again.'
            ) from None
    # Setting a field to null must not turn its null parent into an object of nulls.
    values = {
        name: value for name, value in values.items() if value is not None or fields[name].pick(output) is not None
    }
    faults = []
    for reading in readings(values, job.fields, output):
        for candidate in (reading, with_nulls(reading, job.fields)):
            try:
                return _valid(candidate, job)
            except InputError as error:
                faults.append(error)
    raise faults[1]  # of the likeliest reading, with nothing called missing that may be null


def _valid(output: Any, job: Job) -> Any:
    """Quotes are not checked: the text may misspell the right value."""
    if job.model is None and not isinstance(output, str):
        raise InputError(f"The answer is {shown(output)}. This run's answers are plain text, so give text.")
    for key in unknown_keys(output, job.fields):
        raise _no_such_field(key, job.fields)
    try:
        valid = job.schema.output(job.schema.written(output), None, job.sampling.regex)
    except Invalid as error:
        raise InputError(f"{error} The row is unchanged.") from None
    for key in dropped_keys(output, valid):
        raise _no_such_field(key, job.fields)
    return valid


def _is_within(field: OutputField, name: Any) -> bool:
    return name == field.name or any(name == ".".join(field.path[:depth]) for depth in range(1, len(field.path)))


def _typed(value: Any, field: OutputField, cells: Mapping[str, str], dates: DateOrder) -> Any:
    """Text is read through the field's type, as a gold cell is. A field of open type takes its value as given."""
    is_open = field.kind == "json" and not (field.items or field.choices)
    if not isinstance(value, str) or is_open or is_free_text(field):
        return value
    has_dates = any(one.format.startswith("date") for one in (field, *field.items))
    value = read_value(value, field, dates.of(cells) if has_dates else None, "\n".join(cells.values()))
    if why := misfit(value, field):
        raise InputError(f'"{field.name}": {shown(value)} {why} The row is unchanged.')
    return value


def _plain(value: Any, job: Job) -> Any:
    """Python's values, such as dates and models, as JSON's."""
    try:
        value = to_jsonable_python(value, by_alias=True)
        text = json.dumps(value, ensure_ascii=False, allow_nan=False)
    except (ValueError, RecursionError) as error:
        raise InputError(f"The edit is not a JSON value ({error!s:.200}). The row is unchanged.") from None
    check_characters(text, "The edit")
    if len(text) > job.limits.max_prompt_chars or deeper_than(value, MAX_DEPTH):
        raise LimitError(
            f"The edit has more than {job.limits.max_prompt_chars:,} characters or {MAX_DEPTH} levels. Make it smaller."
        )
    return value


def _no_such_field(name: str, fields: Sequence[OutputField]) -> InputError:
    names = [field.name for field in fields]
    near = suggestion(name, names) if name.partition(".")[0] not in names else ""
    return InputError(f"The schema has no field {shown(name)}.{near} The row is unchanged.")
