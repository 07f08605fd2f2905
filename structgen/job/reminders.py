"""After a text of many numbers, the lines in which a field's value may stand. A small model overlooks them otherwise.

They only remind: the grammar still admits every candidate.
"""

import json
from collections.abc import Iterator

from structgen.compiler.candidates import Candidate, Candidates
from structgen.job.answers import AnswerSchema
from structgen.job.evidence import label_of
from structgen.values import stems

_MANY_NUMBERS = 10
_MOST_LINES = 6


def reminders(schema: AnswerSchema, offers: Candidates) -> Iterator[str]:
    """For a quoted number, the lines that have the field's name. For a plain date, the dates as they are written."""
    for path, slot in schema.single_slots:
        name, offered = json.dumps(path[-1], ensure_ascii=False), offers.of(slot)
        if slot.kind == "date" and not slot.column:
            dates = dict.fromkeys(one.forms[0] for one in offered)
            if len(dates) <= _MOST_LINES and any(one.forms[0] not in one.forms[2:] for one in offered):
                yield f"Dates in the text: {', '.join(json.dumps(day, ensure_ascii=False) for day in dates)}"
        elif slot.kind in ("decimal", "number", "integer") and len(offered) >= _MANY_NUMBERS:
            lines = _lines_with(set(stems(name)), offered, offers)
            if 0 < len(lines) <= _MOST_LINES:
                yield f"Lines that may hold {name}:\n" + "\n".join(lines)


def _lines_with(words: set[str], offered: list[Candidate], offers: Candidates) -> list[str]:
    """A line of several amounts is left out, since its label does not say which is meant. A rate is no amount."""
    lines: dict[tuple[str, int], list[str]] = {}
    for one in offered:
        start, label = label_of(one.place, offers.cells)
        cell, _, end = one.place
        if words and words <= set(stems(label)) and "%" not in offers.cells[cell][end : end + 2]:
            lines.setdefault((cell, start), []).append(" ".join([*label.split(), one.forms[0]]))
    return list(dict.fromkeys(found[0] for found in lines.values() if len(found) == 1))
