"""The lines under each part of the form. This is the only place where a visitor's text goes into HTML."""

from html import escape
from pathlib import Path

from structgen.compiler import Constraint
from structgen.records import column_key
from structgen.ui.editor import Review
from structgen.ui.form import Form

# Parts that may be folded away, so their errors are repeated above Generate.
_FOLDED = {"sampling": "Sampling", "examples": "Worked examples"}
_SPECIAL = ("gold_", "sampling.")
_MAX_CHARS = 2_000
_LISTED = 12


def line(text: str, style: str = "") -> str:
    text = text if len(text) <= _MAX_CHARS else text[:_MAX_CHARS] + "…"
    return f'<p class="{style}">{escape(printable(text))}</p>'


def printable(text: str) -> str:
    """A lone surrogate would break Gradio's response stream."""
    return text.encode(errors="backslashreplace").decode()


def for_error(part: str | None, message: str, form: Form) -> dict[str | None, str]:
    if part == "sampling" and form.mode == "text" and form.regex and "regex" in message.lower():
        part = "schema"
    notes = {part: line(message, "error")}
    if part == "rows" and form.upload:
        notes[part] = line(Path(form.upload).name, "file") + notes[part]
    if part in _FOLDED:
        notes[None] = line(f"{_FOLDED[part]}: {message}", "error")
    return notes


def for_review(review: Review, form: Form) -> dict[str | None, str]:
    notes: dict[str | None, str] = dict.fromkeys(("rows", "schema", "prompt", "sampling", "examples", None), "")
    if review.rows:
        table, size, _ = review.rows
        facts = f"{_count(size, 'row')} · {_count(len(table.columns), 'column')}: {_some(table.columns)}"
        notes["rows"] = line(Path(form.upload).name, "file") if form.upload else ""
        notes["rows"] += line(facts) + "".join(line(note, "warning") for note in table.notes)
        placeholders = ["{{" + name + "}}" for name in table.columns if not column_key(name).startswith(_SPECIAL)]
        notes["prompt"] = line(f"{_some(placeholders, 'or')} stands for a row's cell.") if placeholders else ""
    if review.constraint:
        notes["schema"] = _rules(review.constraint)
    elif form.mode == "text":
        notes["schema"] = line(
            "The whole answer matches this regex." if form.regex else "With no regex, any text goes."
        )
    for part, message in review.errors.items():
        notes |= for_error(part, message, form)
    return notes


def _rules(constraint: Constraint) -> str:
    # The shared regex cannot hold a quote to its cell, but each row's own regex does.
    quoted = [field for field, _ in constraint._quotes]
    rules = [
        f"{rule['field']}: {rule['rule']}"
        for rule in constraint.checked_after
        if not (rule["field"] in quoted and rule["rule"].startswith("quotes "))
    ]
    note = line(f"{_some(quoted)} must be copied from the row.", "good") if quoted else ""
    if not rules:
        return note + line(f"The regex enforces every {'other ' if quoted else ''}rule of this schema.", "good")
    note += line("The regex cannot enforce these rules, so they are checked afterwards:", "warning")
    return note + "".join(line(rule, "item") for rule in rules)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _some(names: list[str], last: str = "and") -> str:
    if len(names) > _LISTED:
        names = [*names[:_LISTED], f"{len(names) - _LISTED:,} more"]
    return f"{', '.join(names[:-1])} {last} {names[-1]}" if len(names) > 1 else "".join(names)
