"""One run's rows as the table shows them. Search, order and paging happen here, so the browser holds one page."""

import json
import threading
from collections.abc import Sequence
from decimal import Decimal, InvalidOperation
from typing import Any

from structgen.job import Job
from structgen.quality.scoring import Scores
from structgen.recipe import Recipe
from structgen.records import Record
from structgen.tables import Layout

PAGE_ROWS = 100
_CELL_CHARS = 240


class Results:
    """One thread adds records while others read. The list only grows, so an index names a record for good."""

    def __init__(self, recipe: Recipe, job: Job, columns: Sequence[str], total: int) -> None:
        self.recipe = recipe
        self.job = job
        self.total = total
        self.layout = Layout(columns, job.fields)
        self.records: list[Record] = []
        self.live = False
        self.rate: float | None = None
        self.error: str | None = None
        self._columns = list(columns)
        self._valid = 0
        self._scores = Scores(job.fields)
        self._last_order: tuple[Any, Sequence[int]] = (None, ())
        self._lock = threading.Lock()

    def add(self, record: Record) -> None:
        with self._lock:
            self._valid += record["status"] == "valid"
            self._scores.add(record)
            self.records.append(record)

    def summary(self) -> dict[str, Any]:
        with self._lock:
            return {
                "live": self.live,
                "total": self.total,
                "done": len(self.records),
                "valid": self._valid,
                "rate": self.rate,
                "error": self.error,
                "accuracy": [[name, *counts] for name, counts in self._scores.accuracy().items()],
                "plot": self._scores.svg(),
            }

    def page(self, search: str, sort: int | str | None, descending: bool, number: int) -> dict[str, Any]:
        """`sort` is a column's index, "doubt" for the least sure rows first, or None for input order."""
        order = self._order(search.strip().casefold(), sort, descending)
        number = min(number, max(len(order) - 1, 0) // PAGE_ROWS)
        first = number * PAGE_ROWS
        return {
            "inputs": self._columns,
            "fields": [self.layout.field_columns[field.name] for field in self.job.fields],
            "rows": [self._row(index) for index in order[first : first + PAGE_ROWS]],
            "page": number,
            "first": first,
            "matches": len(order),
        }

    def _order(self, search: str, sort: int | str | None, descending: bool) -> Sequence[int]:
        count = len(self.records)
        query, order = self._last_order
        if query == (search, sort, descending, count):
            return order
        order = range(count)
        if search:
            order = [index for index in order if search in self._text(self.records[index])]
        if sort == "doubt":
            order = sorted(order, key=lambda index: _sureness(self.records[index]))
        elif isinstance(sort, int) and sort < len(self._columns) + len(self.job.fields):
            cells = {index: as_text(self._values(self.records[index])[sort]) for index in order}
            filled = sorted(filter(cells.get, order), key=lambda index: _rank(cells[index]), reverse=descending)
            order = filled + [index for index in order if not cells[index]]
        self._last_order = ((search, sort, descending, count), order)
        return order

    def _text(self, record: Record) -> str:
        status = "" if record["status"] == "valid" else f"failed {record['status']} {record['error']}"
        return "\n".join([*map(as_text, self._values(record)), status]).casefold()

    def _values(self, record: Record) -> list[Any]:
        inputs = [record["input"].get(column) for column in self._columns]
        return inputs + [field.pick(record["output"]) for field in self.job.fields]

    def _row(self, index: int) -> dict[str, Any]:
        record = self.records[index]
        return {
            "index": index,
            "label": self.label(record),
            "cells": [_shorten(as_text(value)) for value in self._values(record)],
            "confidence": [record["confidence"].get(field.name) for field in self.job.fields],
            "status": record["status"],
            "error": _shorten(record["error"] or ""),
            "warned": bool(record["warnings"]),
        }

    def label(self, record: Record) -> str:
        """The row's number from 1, with the sample's where there are several."""
        return f"{record['row'] + 1}" + (f".{record['sample'] + 1}" if self.recipe.samples > 1 else "")


def as_text(value: Any) -> str:
    """Cells travel as text, since JavaScript would round a long integer."""
    return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)


def _shorten(text: str) -> str:
    return text if len(text) <= _CELL_CHARS else text[:_CELL_CHARS] + "…"


def _sureness(record: Record) -> float:
    """Failed rows come before the least sure, and rows with no confidence last."""
    if record["status"] != "valid":
        return -1
    return min((value for value in record["confidence"].values() if value is not None), default=2)


def _rank(text: str) -> tuple[int, Decimal | str]:
    """Numbers by value, also where a CSV file made them text, and then the rest without regard to case."""
    try:
        if (number := Decimal(text)).is_finite():
            return 0, number
    except InvalidOperation:
        pass
    return 1, text.casefold()
