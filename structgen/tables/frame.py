"""From rows of cells to a pandas DataFrame."""

import datetime
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from structgen.records import Kind

if TYPE_CHECKING:
    import pandas


def to_frame(header: list[str], rows: Iterable[list[Any]], kinds: Sequence[Kind | None]) -> "pandas.DataFrame":
    import pandas

    columns = list(zip(*rows, strict=True)) or [()] * len(header)
    series = [pandas.Series(list(cells), dtype=_dtype(cells, kind)) for cells, kind in zip(columns, kinds, strict=True)]
    return pandas.DataFrame(dict(zip(header, series, strict=True)))


def _dtype(values: Sequence[Any], kind: Kind | None) -> str | None:
    """Left to itself, pandas turns integers with a gap into floats. None leaves the choice to pandas."""
    types = set(map(type, values)) - {type(None)}
    largest = max((abs(value) for value in values if type(value) is int), default=0)
    if types == {bool} or (not types and kind == "boolean"):
        return "boolean"
    if types <= {int, float} and (float in types or kind == "number"):
        return "float64" if largest <= 2**53 else "object"
    if types == {int} or (not types and kind == "integer"):
        return "Int64" if largest < 2**63 else "object"
    return None if types in ({str}, {datetime.datetime}, {datetime.timedelta}) else "object"
