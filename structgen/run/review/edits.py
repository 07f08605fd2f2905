"""A user's edit of a row, checked against the schema."""

import copy
import json
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic_core import to_jsonable_python

from structgen.errors import InputError, LimitError, check_characters, suggestion
from structgen.job import Job
from structgen.job.answers import Invalid
from structgen.quality.gold import is_free_text, misfit, read_value
from structgen.quality.outputs import MAX_DEPTH, deeper_than, dropped_keys, put, readings, unknown_keys
from structgen.quality.wording import shown
from structgen.records import InputRow, OutputField
from structgen.schema import answer_json


def with_changes(output: Any, changes: Mapping[str, Any], job: Job, row: InputRow) -> Any:
    """The valid output that these changes, by the name of a field or of an object that holds some, make of `output`."""
    fields = {field.name: field for field in job.fields}
    objects = {
        ".".join(field.path[:depth]): field.path[:depth] for field in job.fields for depth in range(1, len(field.path))
    }
    output, values = copy.deepcopy(output), {}
    for name, value in _plain(dict(changes), job).items():
        if name in fields:
            values[name] = _typed(value, fields[name])
        elif name in objects:
            output = put(output, objects[name], value)
        else:
            raise _no_such_field(name, job.fields)
    # Setting a field to null must not turn its null parent into an object of nulls.
    values = {
        name: value for name, value in values.items() if value is not None or fields[name].pick(output) is not None
    }
    faults = []
    for reading in readings(values, job.fields, output):
        for candidate in (reading, _with_nulls(reading, job.fields)):
            try:
                return valid_output(candidate, job, row)
            except InputError as error:
                faults.append(error)
    raise faults[1]  # of the likeliest reading, with nothing called missing that may be null


def valid_output(output: Any, job: Job, row: InputRow) -> Any:
    output = _plain(output, job)
    if job.model is None and not isinstance(output, str):
        raise InputError(f"The answer is {shown(output)}. This run's answers are plain text, so give text.")
    for key in unknown_keys(output, job.fields):
        raise _no_such_field(key, job.fields)
    try:
        if job.model is None:
            regex = None if job.sampling.per_row else job.sampling.entries[0].regex
            return job.schema.output(output, {}, regex)
        valid = job.schema.output(answer_json(job.model, output), job.cells(row))
    except Invalid as error:
        raise InputError(f"{error} The row is unchanged.") from None
    for key in dropped_keys(output, valid):
        raise _no_such_field(key, job.fields)
    return valid


def _with_nulls(output: Any, fields: Sequence[OutputField]) -> Any:
    """With null for the optional keys that it lacks, as a failed row does, or an object that was null."""
    output = {} if output is None and fields[0].path else copy.deepcopy(output)
    for field in fields:
        holder = output
        for key in field.path if field.nullable else ():
            holder = holder.setdefault(key, None) if isinstance(holder, dict) else None
    return output


def _typed(value: Any, field: OutputField) -> Any:
    """Text is read through the field's type, as a gold cell is. A field of open type takes its value as given."""
    is_open = field.kind == "json" and not (field.items or field.choices)
    if not isinstance(value, str) or is_open or is_free_text(field):
        return value
    value = read_value(value, field)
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
