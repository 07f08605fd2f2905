"""The labels of a table of examples, cell by cell."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from structgen.errors import InputError
from structgen.quality.gold import Gold
from structgen.quality.outputs import unknown_keys
from structgen.quality.typed import is_free_text
from structgen.quality.wording import counted
from structgen.records import InputRow, OutputField, Row, column_key
from structgen.tables import Table
from structgen.tables.cells import is_blank
from structgen.tables.results import LABELLED, is_record
from structgen.values import Order

log = logging.getLogger(__name__)


class Solved(NamedTuple):
    number: int  # in the table, from 1
    row: InputRow
    labels: dict[str, Any]  # by field. None is a null; a field that is not labelled is not there.


def solved_rows(
    table: Table, fields: Sequence[OutputField], read: Iterable[str] = (), date_order: Order | None = None
) -> Iterator[Solved]:
    """The labelled rows of a table that `label_results` gave. `read` are the columns that the job reads."""
    # A column named as a field holds its label, unless the prompt reads that column.
    used = set(map(column_key, read))
    gold = Gold(table.columns, fields, rows=table, date_order=date_order)
    others = [name for name in table.columns if column_key(name) not in used and name not in gold.columns.values()]
    plain = Gold(others, fields, plain=True, rows=table, date_order=date_order)
    blank = total = 0
    strays: dict[str, None] = {}
    for number, row in enumerate(table.input_rows(), 1):
        if is_record(row.cells):
            labels = _record_labels(row.cells, fields, number)
            if labels and not row.cells.get("checked_fields") and len(labels) < len(fields):
                strays.update(dict.fromkeys(unknown_keys(row.cells["output"], fields)))
            row = InputRow(row.cells["input"])
        elif gold or plain:
            labels = _flat_labels(row.cells, gold, plain)
            blank += bool(labels) and all(kind.may_be_unlabelled(row.cells) for kind in (gold, plain) if kind)
            labels |= {f.name: _as_quoted(labels[f.name], f, row.cells) for f in fields if f.quote and f.name in labels}
        else:
            wanted = ", ".join(f"gold_{field.name}" for field in fields[:20])
            raise InputError(f"The examples have no answers. Add the columns {wanted}, or give the result of a run.")
        if labels:
            total += 1
            yield Solved(number, row, labels)
    if strays:
        log.warning(
            f"The examples have answers for {', '.join(strays):.200}, which the schema lacks. They are not used."
        )
    if blank * 2 > total:
        log.warning(
            f"Of {counted(total, 'example')}, {blank:,} have only blank answers, and teach null. If they are not "
            "labelled, delete them, or type null where that is the answer."
        )


def _record_labels(record: Row, fields: Sequence[OutputField], number: int) -> dict[str, Any]:
    """A record that names no checked field is solved whole, but for fields that its run did not have."""
    if record.get("status") not in ("valid", None) or record.get("skipped"):
        return {}
    checked, output = record.get("checked_fields"), record["output"]
    if not (answered := [field for field in fields if _has(output, field.path)]):
        names = ", ".join(field.name for field in fields)
        raise InputError(f"Example {number}: its output has none of the fields {names:.200}. Correct it, or remove it.")
    return {field.name: field.pick(output) for field in answered if not checked or field.name in checked}


def _has(output: Any, path: tuple[str, ...]) -> bool:
    """Whether the output says what this field is. A null object says it of all its fields."""
    for depth, key in enumerate(path):
        if not isinstance(output, dict) or key not in output:
            return output is None and depth > 0
        output = output[key]
    return True


def _flat_labels(cells: Row, gold: Gold, plain: Gold) -> dict[str, Any]:
    """Examples from several sources may have their labels in either kind of column. A row's `gold_` cells win."""
    if not is_blank(cells.get(LABELLED)):
        return gold.read(cells)
    if all(is_blank(cells.get(column)) for column in gold.columns.values()):
        return gold.read(cells) | plain.read(cells)
    return plain.read(cells) | gold.read(cells)


def _as_quoted(label: Any, field: OutputField, cells: Row) -> Any:
    """A quote as its cell has it, where that has another case, a line break or a no-break space."""
    text = next((cell for name, cell in cells.items() if column_key(name) == column_key(field.quote)), None)
    if not (is_free_text(field) and isinstance(label, str) and isinstance(text, str)) or label in text:
        return label
    found = re.search(r"\s+".join(map(re.escape, label.split())), text, re.IGNORECASE)
    return found[0] if found else label
