"""Each row's sampling settings: the job's, then the row's entry in a list, then columns such as `sampling.top_p`."""

import json
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import Any

from structgen.compiler import compile_pattern
from structgen.errors import InputError, LimitError
from structgen.recipe import Recipe
from structgen.records import Row, column_key, digest
from structgen.sampling import SEEDS, SETTINGS, Sampling, check_key, check_sampling
from structgen.settings import Limits

_COLUMN_PREFIX = "sampling."
# Whoever sets one of these means to sample.
_FILTERS = ("top_p", "top_k", "min_p", "sampling_seed")


class JobSampling:
    """The recipe has one dict for all rows, or a list with one for each."""

    def __init__(self, recipe: Recipe, has_schema: bool, limits: Limits) -> None:
        self._samples, self._has_schema, self._limits = recipe.samples, has_schema, limits
        given: Any = recipe.sampling
        self.per_row = isinstance(given, list | tuple)
        entries = given if self.per_row else [{} if given is None else given]
        self._has_right_answers = has_schema and recipe.samples == 1 and recipe.count is None
        self.entries = [
            self._checked(entry, {}, f"Sampling settings {number} of the list: " * self.per_row)
            for number, entry in enumerate(entries, 1)
        ]
        self._given = [_as_given(entry, checked) for entry, checked in zip(entries, self.entries, strict=True)]
        self.regex = None if self.per_row else self.entries[0].regex  # what a plain text from the user must match

    def as_given(self) -> Any:
        """The settings as plain values, for a recipe."""
        return self._given if self.per_row else self._given[0]

    def check_columns(self, columns: Iterable[str]) -> None:
        """With no sampling columns, the entries are final and can be checked against the number of samples."""
        if not sampling_columns(tuple(columns)):
            for entry in self.entries:
                self._check_samples(entry, "")

    def check_length(self, rows: int) -> None:
        if self.per_row and rows != len(self.entries):
            raise InputError(
                f"The sampling list has {len(self.entries)} entries for {rows} rows. "
                "Give one for each row, or one dict for all."
            )

    def of(self, row: Row, index: int, sample: int) -> Sampling:
        sampling = self.entries[index if self.per_row else 0]
        own_seed = self.per_row
        if columns := sampling_columns(tuple(row)):
            given = {key: _read_cell(key, row.get(column)) for key, column in columns.items()}
            place = f"Row {index + 1}, sampling columns: "
            sampling = self._checked(given, self._given[index if self.per_row else 0], place)
            self._check_samples(sampling, place)
            own_seed = own_seed or given.get("sampling_seed") is not None
        if (seed := sampling.sampling_seed) is None or sampling.greedy:
            return sampling
        # One seed for the whole job would give equal prompts equal answers, so each later row derives its own.
        if index and not own_seed:
            seed = int.from_bytes(digest(seed, index)[:7])
        return replace(sampling, sampling_seed=(seed + sample) % SEEDS if sample else seed)

    def _checked(self, given: Any, base: dict[str, Any], place: str) -> Sampling:
        """Sampling costs accuracy, so a job with right answers is greedy until its user asks for something else."""
        try:
            sampling = check_sampling(given, check_sampling(base))
            asked = (
                "temperature" in base or given.get("temperature") is not None or sampling.changed().keys() & _FILTERS
            )
            if self._has_right_answers and not asked:
                sampling = replace(sampling, temperature=0.0)
            if sampling.max_new_tokens > self._limits.max_new_tokens:
                raise LimitError(
                    f"max_new_tokens is {sampling.max_new_tokens:,}, past the limit of "
                    f"{self._limits.max_new_tokens:,}. Lower it, or raise STRUCTGEN_MAX_NEW_TOKENS."
                )
            if sampling.regex and self._has_schema:
                raise InputError("regex cannot go with a schema, which makes its own. Remove one of the two.")
            if sampling.regex:
                compile_pattern(sampling.regex)
        except InputError as error:
            raise type(error)(f"{place}{error}") from None
        return sampling

    def _check_samples(self, sampling: Sampling, place: str) -> None:
        if self._samples > 1 and sampling.greedy:
            raise InputError(
                f"{place}{self._samples} samples of a row would all be the same at temperature 0 or top_k 1. "
                "Raise the temperature, or ask for one sample."
            )


def _as_given(given: Any, checked: Sampling) -> dict[str, Any]:
    """What the user set, as plain values. Only the temperature means something at its default."""
    plain = {key: list(value) if key == "stop" else value for key, value in checked.changed().items()}
    plain.pop("temperature", None)
    return plain if given.get("temperature") is None else {"temperature": checked.temperature} | plain


@lru_cache(maxsize=16)
def sampling_columns(columns: tuple[str, ...]) -> dict[str, str]:
    """The column that holds each setting, from headers such as `sampling.temperature`."""
    found = {}
    for column in columns:
        if (key := column_key(column)).startswith(_COLUMN_PREFIX):
            key = key.removeprefix(_COLUMN_PREFIX).strip()
            check_key(key, f'Column "{column}": ')
            found[key] = column
    return found


def _read_cell(key: str, cell: Any) -> Any:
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
