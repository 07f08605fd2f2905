"""Columns such as `sampling.temperature`, which set a sampling setting for each row."""

import json
from collections.abc import Iterable
from typing import Any

from structgen.records import column_key
from structgen.sampling import SETTINGS, check_key

_COLUMN_PREFIX = "sampling."


def sampling_columns(columns: Iterable[str]) -> dict[str, str]:
    """The column that holds each setting, from headers such as `sampling.temperature`."""
    found = {}
    for column in columns:
        if (key := column_key(column)).startswith(_COLUMN_PREFIX):
            key = key.removeprefix(_COLUMN_PREFIX).strip()
            check_key(key, f'Column "{column}": ')
            found[key] = column
    return found


def read_cell(key: str, cell: Any) -> Any:
    """A cell as the value of a setting. What cannot be read is returned as it is, for `check_sampling` to refuse."""
    if not isinstance(cell, str):
        return cell
    if not (cell.strip() if SETTINGS[key].range else cell):
        return None
    try:
        if key == "stop":
            return json.loads(cell) if cell.startswith('["') else cell
        if key == "regex":
            return cell
        return int(cell) if cell.strip().lstrip("+-").isdigit() else float(cell)
    except ValueError:
        return cell
