"""Answers the questions of static/columns-view.js, in JSON. The script writes the replies into the page as text."""

import json
from collections.abc import Iterable
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from structgen.errors import InputError, LimitError
from structgen.prompt.template import cell_text
from structgen.records import Row, column_key
from structgen.schema.columns import COPIED, TYPES, read_columns
from structgen.ui.editor import PATIENCE_SECONDS, Editor
from structgen.ui.feedback import Feedback
from structgen.ui.form import Form
from structgen.ui.worker import explain

_MAX_CHOICES = 1_000


class Question(BaseModel):
    about: Literal["read", "write", "choices"]
    form: Form
    table: Literal["rows", "examples"] = "rows"
    column: str = ""


def answer(editor: Editor, data: Any) -> str:
    try:
        return json.dumps(_answer(editor, Question.model_validate(data)))
    except ValidationError:
        return json.dumps({"fault": "The server did not understand the request. Reload the page."})
    except Exception as error:
        return json.dumps({"fault": str(explain(error))})


def menus(feedback: Feedback) -> str:
    """What the view's menus list: the types, and the columns that copied values and choices can come from."""
    rows = feedback.rows.table.columns if feedback.rows else []
    examples = dict.fromkeys(name for example in feedback.examples for name in _cells(example))
    return json.dumps({"types": TYPES, "copied": COPIED, "rows": rows, "examples": list(examples)})


def _answer(editor: Editor, question: Question) -> dict[str, Any]:
    form = question.form
    if question.about == "read":
        return {"view": read_columns(form.source)}
    if question.about == "write":
        return {"source": form.schema_text()}
    if question.table == "rows":
        return {"choices": _distinct(editor.rows.read(form, PATIENCE_SECONDS).table, question.column)}
    return {"choices": _distinct(map(_cells, editor.examples(form)), question.column)}


def _cells(example: Row) -> Row:
    """An example's columns. An earlier run's record has them in two parts."""
    if isinstance(example.get("input"), dict) and isinstance(example.get("output"), dict):
        return example["input"] | example["output"]
    return example


def _distinct(rows: Iterable[Row], column: str) -> list[str]:
    choices: dict[str, str] = {}
    for row in rows:
        if text := " ".join(cell_text(row.get(column)).split()):
            choices.setdefault(column_key(text), text)
        if len(choices) > _MAX_CHOICES:
            raise LimitError(
                f'"{column}" has over {_MAX_CHOICES:,} different values. Choose a column of labels, or make this one '
                'text and attach the list under "Dates, long texts and lists".'
            )
    if not choices:
        raise InputError(f'"{column}" is empty. Choose another column, or type the choices.')
    return [choices[key] for key in sorted(choices)]
