"""The values of some of a schema's fields, as an example or the user's checks give them."""

from collections.abc import Mapping
from typing import Any

from structgen.job.answers import AnswerSchema, Invalid
from structgen.quality.outputs import MAX_DEPTH, deeper_than, readings
from structgen.quality.typed import misfit
from structgen.quality.wording import shown


def valid_part(
    schema: AnswerSchema, values: Mapping[str, Any], cells: Mapping[str, str] | None = None, regex: str | None = None
) -> Any:
    """The output that has these fields and no others. Its quotes are checked if cells are given. Raises Invalid."""
    candidates = readings(values, schema.fields)
    if deeper_than(candidates[0], MAX_DEPTH):
        raise Invalid(f"The answer is nested more than {MAX_DEPTH} levels deep.")
    part = schema.only(tuple(name for name in schema.names if name in values))
    if not values.keys() >= set(part.names):  # Only a whole object can be validated, so test each value's type.
        for name, value in values.items():
            field = schema.by_name[name]
            if why := "may not be null." if value is None and not field.nullable else misfit(value, field):
                raise Invalid(f'"{name}": {shown(value)} {why}')
        return candidates[-1]
    for candidate in candidates[:-1]:
        try:
            return part.output(part.written(candidate), cells, regex)
        except Invalid:
            continue
    return part.output(part.written(candidates[-1]), cells, regex)
