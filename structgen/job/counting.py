"""Rows for invented data, which needs no input table."""

from collections.abc import Iterator
from itertools import cycle, islice

from structgen.records import InputRow, column_key
from structgen.tables import Table
from structgen.tables.hidden import follow_rows

NUMBER = "number"


def counted(count: int, seeds: Table | None) -> Table:
    """`count` rows, numbered from 1, that take the seed rows in turn. A seed column called `number` is kept."""
    rows = list(islice(seeds.input_rows(), count)) if seeds else []
    columns = seeds.columns if seeds and rows else []
    numbered = NUMBER not in map(column_key, columns)

    def generate() -> Iterator[InputRow]:
        for number, seed in enumerate(islice(cycle(rows or [InputRow({})]), count), 1):
            yield seed._replace(cells={NUMBER: number} | seed.cells) if numbered else seed

    table = Table([NUMBER] * numbered + columns, generate)
    table.types = follow_rows(seeds.types, (number % len(rows) for number in range(count))) if seeds and rows else {}
    return table
