"""The lines under each part of the form. This is the only place where a visitor's text goes into HTML."""

import json
from collections.abc import Mapping
from html import escape
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from structgen.compiler import Constraint
from structgen.errors import SchemaError
from structgen.prompt.template import cell_text
from structgen.recipe.offer import prompt_columns
from structgen.schema import schema_notes, unenforced_rules
from structgen.schema.columns import without_unfinished, write_columns
from structgen.schema.fields import output_fields
from structgen.tables import Table
from structgen.ui.continuing import Continuation
from structgen.ui.editor import CHECKED_ROWS
from structgen.ui.feedback import Feedback
from structgen.ui.form import Form
from structgen.ui.lists import listable
from structgen.ui.rows import no_files, placeholders

_PARTS = ("rows", "schema", "prompt", "sampling", "examples", "texts", "invention", None)
# Parts that may be folded away, so their errors are repeated above Generate.
_FOLDED = {
    "sampling": "Sampling",
    "examples": "Worked examples",
    "texts": "Dates, long texts and lists",
    "invention": "Invent rows",
}
_MAX_CHARS = 4_000
_LISTED = 12
_PREVIEW_ROWS = 3
_PREVIEW_CHARS = 120
# Pasted text of this length may be worth splitting.
_LONG_TEXT = 1_000

Notes = dict[str | None, str]


def line(text: str, style: str = "") -> str:
    return f'<p class="{style}">{_text(text, _MAX_CHARS)}</p>'


def printable(text: str) -> str:
    """An error may quote a lone surrogate, which would break Gradio's response stream."""
    return text.encode(errors="backslashreplace").decode()


def offer(text: str, label: str, changes: Mapping[str, Any]) -> str:
    """A line with a button that changes the form, and leaves its present state among the drafts."""
    return f'<div class="offer">{line(text)}{_button(label, changes, "data-keep-draft")}</div>'


def for_error(part: str | None, message: str, form: Form) -> Notes:
    if part == "sampling" and form.mode == "text" and form.regex and "regex" in message.lower():
        part = "schema"
    notes = {part: line(message, "error")}
    if part in _FOLDED:
        notes[None] = line(f"{_FOLDED[part]}: {message}", "error")
    return notes


def for_feedback(feedback: Feedback, form: Form) -> Notes:
    notes: Notes = dict.fromkeys(_PARTS, "")
    if feedback.rows:
        table, size = feedback.rows
        notes["rows"] = _rows(table, size, feedback.recipe.count if feedback.recipe else None)
        notes["rows"] += _header_question(feedback, form) if len(table.columns) == 1 and not form.label() else ""
        marks = ["{{" + name + "}}" for name in prompt_columns(table.columns)]
        notes["prompt"] = line(f"{_some(marks, 'or')} stands for a row's cell.") if marks else ""
        notes["examples"] = _example_columns(feedback, form)
    elif feedback.reading:
        notes["rows"] = _reading(feedback.reading.done, feedback.reading.total)
        notes[None] = line("Generate waits until the files are read.")
    if feedback.model and feedback.constraint:
        notes["schema"] = _rules(feedback.model, feedback.constraint)
    elif form.mode == "text":
        notes["schema"] = line(
            "The whole answer matches this regex." if form.regex else "With no regex, any text goes."
        )
    for part, text in feedback.warnings:
        notes[part] += line(text, "warning")
        notes[None] += line(f"{_FOLDED[part]}: {text}", "warning") if part in _FOLDED else ""
    for place, message in feedback.errors.items():
        notes |= for_error(place, message, form)
    if feedback.offer:
        notes["prompt"] += offer(feedback.offer, "Use this prompt", {"prompt": feedback.offer})
    if feedback.rows_gone and form.run and form.run != form.stored:
        stored = no_files() | {"stored": form.run, "stored_name": form.label()}
        notes["rows"] += offer("The run on show has a copy of its rows.", "Use those rows", stored)
    if form.mode == "schema" and "schema" in feedback.errors and (view := form.unwritten_columns()):
        notes["schema"] += _unfinished(view)
    return notes


def as_read(feedback: Feedback, form: Form) -> str:
    """The upload, its sheets and its first rows. Nothing for typed rows that leave no doubt."""
    table = feedback.rows.table if feedback.rows else None
    long_text = any(len(text) > _LONG_TEXT for text in form.rows.split("\n"))
    if not (form.label() or form.header_row or form.split or long_text or (table and table.notes)):
        return ""
    html = line(form.label(), "file" if form.upload else "file stored") if form.label() else ""
    if form.labels:
        remove = _button("Remove them", {"labels": ""}, 'class="quiet"')
        html += f'<div class="attachment">{line(f"Labels from {Path(form.labels).name}")}{remove}</div>'
    if len(feedback.sheets) > 1:
        chosen = table.sheet if table else form.sheet
        tabs = [
            _button(name, {"sheet": name, "header_row": ""}, f'aria-pressed="{json.dumps(name == chosen)}"')
            for name in feedback.sheets
        ]
        html += f'<div class="tabs" role="group" aria-label="Sheet">{"".join(tabs)}</div>'
    documents = form.upload and table and any(row.origin for row in islice(table.input_rows(), 1))
    return f'<div class="as-read{" documents" if documents else ""}">{html}{_first_rows(table) if table else ""}</div>'


def attached(feedback: Feedback, form: Form) -> str:
    if not feedback.attached:
        return line("The attached examples cannot be read.", "file") if form.examples_file else ""
    table, size = feedback.attached
    facts = f"Columns: {_some(table.columns)}. The first {CHECKED_ROWS} are checked as you type, and all on Generate."
    return line(f"{_count(size, 'example')} attached", "file") + line(facts)


def lists(feedback: Feedback, form: Form) -> str:
    """Each attached list, with a button for each field that it could belong to."""
    html, paths = "", form.lists()
    for field, path in paths.items():
        others = {name: one for name, one in paths.items() if name != field}
        entries = feedback.lists.get(field, [])
        first = [entry if isinstance(entry, str) else entry[0] for entry in entries[:_PREVIEW_ROWS]]
        about = f"{_count(len(entries), 'choice')}, starting with: {'; '.join(first)}" if first else "A lost list"
        remove = _button("Remove", {"choices": json.dumps(others)}, 'class="quiet"')
        tabs = [
            _button(name, {"choices": json.dumps(others | {name: path})}, f'aria-pressed="{json.dumps(name == field)}"')
            for name in listable(output_fields(feedback.model))
            if name not in others
        ]
        html += f'<div class="attachment">{line(about)}{remove}</div>'
        html += f'<div class="tabs"><span>For the column</span>{"".join(tabs)}</div>'
    return html


def continuation(going_on: Continuation, fields: list[str]) -> str:
    def wish(label: str, attributes: str, declined: bool, redo: list[str]) -> str:
        said = json.dumps({"base": going_on.base, "declined": declined, "redo": redo})
        return _button(label, {"continuing": said}, attributes)

    declined, redo = going_on.declined, going_on.redo
    words = "Starts anew, apart from the run on show." if declined else going_on.words
    switch = wish("Continue it" if declined else "Start anew", 'class="quiet"', not declined, [])
    html = f'<div class="attachment">{line(words)}{switch}</div>'
    if declined or len(fields) < 2:
        return html
    tabs = [
        wish(name, f'aria-pressed="{json.dumps(name in redo)}"', False, sorted(set(redo) ^ {name})) for name in fields
    ]
    return f'{html}<div class="tabs"><span>Ask again only</span>{"".join(tabs)}</div>'


def _rows(table: Table, size: int, count: int | None) -> str:
    facts = f"{_count(size, 'row')} · {_count(len(table.columns), 'column')}: {_some(table.columns)}"
    html = line(facts + (f" · header in row {table.header_row}" if (table.header_row or 0) > 1 else "")) if size else ""
    if count:
        html += line(f"{_count(count, 'row')} will be invented" + (", with these in turn as seeds." if size else "."))
    return html + "".join(line(note, "warning") for note in table.notes)


def _header_question(feedback: Feedback, form: Form) -> str:
    """One typed column may or may not have a header, so the other reading is a click away."""
    if feedback.found_header:
        return _button("The first line is a row, not a header", {"header_row": "0"}, 'class="quiet"')
    lines = form.rows.split("\n")
    filled = [number for number, text in enumerate(lines, 1) if text.strip()]
    if form.header_row.strip() or len(filled) < 2:
        return ""
    return _button("First line is a header?", {"header_row": str(filled[0])}, 'class="quiet if-typing"')


def _reading(done: int, total: int) -> str:
    share = f' value="{done}" max="{total}"' if done else ""
    text = line(f"Reading: {done:,} of {_count(total, 'file')} done")
    stop = '<button type="button" class="quiet" data-ask="stop">Stop reading</button>'
    return f'<div class="reading">{text}<progress aria-label="Files read"{share}></progress>{stop}</div>'


def _example_columns(feedback: Feedback, form: Form) -> str:
    inputs = list(dict.fromkeys(placeholders(form.prompt)))
    answers = [field.name for field in output_fields(feedback.model) if field.name not in inputs]
    return line(f"For this job, a table of examples has the columns {_some(inputs + answers)}.") if inputs else ""


def _unfinished(view: dict[str, Any]) -> str:
    try:
        source = write_columns(without_unfinished(view))
    except SchemaError:
        source = ""
    text = "Finish that under Columns to see the code, or go on without it."
    return offer(text, "Leave it out", {"source": source, "columns": ""})


def _first_rows(table: Table) -> str:
    columns = table.columns[:_LISTED]
    head = "".join(f'<th scope="col">{_text(name, _PREVIEW_CHARS)}</th>' for name in columns)
    body = ""
    for cells, shown, fault, _ in islice(table.input_rows(), _PREVIEW_ROWS):
        row = cells | (shown or {})
        texts = [cell_text(row[name]) or fault or "" for name in columns]
        body += "<tr>" + "".join(f"<td>{_text(text, _PREVIEW_CHARS)}</td>" for text in texts) + "</tr>"
    return (
        f'<div class="first-rows" tabindex="0"><table aria-label="The first rows"><tr>{head}</tr>{body}</table></div>'
    )


def _rules(model: type[BaseModel], constraint: Constraint) -> str:
    # The shared regex cannot hold a quote to its cell, but each row's own regex does.
    quoted = [field for field, _ in constraint._quotes]
    checked_after = [
        f"{rule['field']}: {rule['rule']}"
        for rule in constraint.checked_after
        if not (rule["field"] in quoted and rule["rule"].startswith("quotes "))
    ]
    dropped = unenforced_rules(model)
    html = "".join(line(note, "warning") for note in schema_notes(model))
    if fixed := [field.name for field in output_fields(model) if len(field.choices) == 1 and not field.nullable]:
        html += line(f"Every row gets the same {_some(fixed)}, since there is only one choice.", "warning")
    if quoted:
        html += line(f"{_some(quoted)} must be copied from the row.", "" if dropped else "good")
    if checked_after:
        html += line("The regex cannot enforce these rules, so they are checked afterwards:", "warning")
        return html + "".join(line(rule, "item") for rule in checked_after)
    if dropped:
        return html
    return html + line(f"The regex enforces every {'other ' if quoted else ''}rule of this schema.", "good")


def _button(label: str, changes: Mapping[str, Any], attributes: str) -> str:
    """A button that form.js makes fill in these fields."""
    fill = escape(json.dumps(changes))
    return f'<button type="button" data-fill="{fill}" {attributes}>{_text(label, _PREVIEW_CHARS)}</button>'


def _text(text: str, most: int) -> str:
    return escape(printable(text if len(text) <= most else text[:most] + "…"))


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _some(names: list[str], last: str = "and") -> str:
    if len(names) > _LISTED:
        names = [*names[:_LISTED], f"{len(names) - _LISTED:,} more"]
    return f"{', '.join(names[:-1])} {last} {names[-1]}" if len(names) > 1 else "".join(names)
