"""What a job reads from a row: the columns behind its placeholders and its quotes."""

from collections.abc import Iterable
from functools import lru_cache

from structgen.errors import InputError, blame
from structgen.job.answers import AnswerSchema
from structgen.prompt.template import Template, find_column, read_cells
from structgen.quality.gold import gold_columns
from structgen.records import InputRow, Row


class Inputs:
    def __init__(self, template: Template, schema: AnswerSchema) -> None:
        self.template, self._schema = template, schema
        self.names = list(dict.fromkeys([*template.names, *schema.quoted_columns]))
        self._bound = lru_cache(maxsize=16)(self._bind)

    def bind(self, columns: Iterable[str]) -> dict[str, str]:
        """The column behind each of `names`."""
        return self._bound(tuple(columns))

    def cells(self, row: Row | InputRow) -> dict[str, str]:
        """The text that each of `names` gets from a row."""
        row = row if isinstance(row, InputRow) else InputRow(row)
        return read_cells(row, self.bind(row.cells))

    def _bind(self, columns: tuple[str, ...]) -> dict[str, str]:
        gold = set(gold_columns(columns, self._schema.fields).values())
        uses = [("prompt", name, f"The prompt has {{{{{name}}}}}") for name in self.template.names]
        uses += [("schema", name, f'The schema has Quote("{name}")') for name in self._schema.quoted_columns]
        with blame("prompt"):
            self.template.check(list(columns))
        bound = {}
        for part, name, user in uses:
            with blame(part):
                bound[name] = find_column(name, columns, user)
                if bound[name] in gold:
                    raise InputError(f"{user}, which holds the right answers. Remove it, or rename the column.")
        return bound
