"""Values that a row's text may supply: the quoted ones, and plain dates and times."""

from datetime import date, datetime

from structgen.compiler import temporal
from structgen.compiler.part import Note, Part
from structgen.compiler.tree import Node, Slot


def quoted_value(
    part: Part, kind: str, column: str, least: int = 0, most: int | None = None, ruled: bool = False
) -> Part:
    slot = Slot(part.node.size, part.node.depth, part.node, kind, column, least, most, ruled)
    return Part(slot, (*part.notes, Note("quote", column, slot=slot)))


def written_or_worked_out(part: Part, kind: str, ruled: bool) -> Part:
    """The model may give a date or time as any cell writes it, or work one out."""
    slot = Slot(part.node.size, part.node.depth, part.node, kind, ruled=ruled)
    return Part(slot, (*part.notes, Note("written", "", slot=slot)))


def near(slot: Slot, years: list[int]) -> Node:
    """The slot's values in our centuries and those around these years. It keeps 09/03/2018 from becoming 0903-10-20."""
    if slot.ruled:
        return slot.default
    first, last = min(min(years) // 100 * 100 - 100, 1900), max(max(years) // 100 * 100 + 99, 2099)
    if slot.kind == "date":
        return temporal.date_string(ge=date(first, 1, 1), le=date(last, 12, 31)).node
    return temporal.datetime_string(ge=datetime(first, 1, 1), lt=datetime(last + 1, 1, 1)).node
