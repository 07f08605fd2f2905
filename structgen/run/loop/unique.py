"""Keeping the values of a job's unique fields distinct.

Of two rows with the same value the earlier one keeps it, whichever was answered first. So a seeded run gives the same
table however its rows were batched.
"""

import json
from collections.abc import Iterable
from typing import Any

from structgen.records import OutputField, Record, column_key, digest
from structgen.run.loop.flights import OpenRow


class Unique:
    def __init__(self, fields: list[OutputField], stored: Iterable[tuple[int, Record]]) -> None:
        self._fields = fields
        self._holders: dict[bytes, int] = {}
        # The finished rows that have not been yielded, and so can still lose their value to an earlier row.
        self._open: dict[int, OpenRow] = {}
        for position, record in stored:
            if record["status"] == "valid":
                self._holders.setdefault(self._key(record["output"]), position)

    def claim(self, row: OpenRow, output: Any) -> OpenRow | None:
        """Give the value to this row if it can have it. Returns the row that must be asked again, if any."""
        position, key = row.plan.position, self._key(output)
        holder = self._holders.get(key, position)
        if holder != position and (holder < position or holder not in self._open):
            return row
        loser = self._open.pop(holder, None)
        self._holders[key], self._open[position] = position, row
        return loser

    def release(self, position: int) -> None:
        self._open.pop(position, None)

    def error(self, output: Any, tries: int) -> str:
        values = ", ".join(
            f"{field.name} {json.dumps(field.pick(output), ensure_ascii=False):.80}" for field in self._fields
        )
        return (
            f"Another row already has {values}, and {tries} tries gave nothing new. "
            "Raise the temperature, or vary the prompt with seed columns."
        )

    def _key(self, output: Any) -> bytes:
        """Case and spacing do not make a value new."""
        return digest([column_key(field.pick(output)) for field in self._fields])
