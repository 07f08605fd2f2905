"""What the form's controls do. Every listener can be posted to directly, so none trusts its input."""

import json
import secrets
from collections.abc import Callable, Mapping
from typing import Any

import gradio as gr

from structgen.recipe import Recipe
from structgen.recipe.gallery import gallery
from structgen.records import Row
from structgen.run.host import EngineHost
from structgen.tables import Table
from structgen.ui import columns, notes
from structgen.ui.editor import CHECKED_ROWS, Editor
from structgen.ui.feedback import Feedback, check_form
from structgen.ui.form import FIELDS, Form
from structgen.ui.layout import Page
from structgen.ui.snippet import client_code
from structgen.ui.worker import explain

Updates = dict[Any, Any]
# Takes the form, the value of the control that was used, and the request.
Action = Callable[[Form, Any, gr.Request], Updates]

# Values arrive as plain JSON and are checked by Form; Gradio's own checks would raise toasts, which render HTML.
PRIVATE: dict[str, Any] = {"api_visibility": "private", "preprocess": False, "show_progress": "hidden"}
_SHOWN_CHARS = 200_000


class FormEvents:
    def __init__(self, page: Page, editor: Editor, host: EngineHost) -> None:
        self._page = page
        self._editor = editor
        self._host = host

    @property
    def outputs(self) -> list[Any]:
        """The components that an edit of the form may update."""
        page = self._page
        return [*page.form, page.revision, page.opened, page.link, *page.notes.values()]

    def with_examples(self, form: Form, examples: list[Row]) -> Updates:
        return self._fill(self._editor.place_examples(examples, form))

    def connect(self, blocks: gr.Blocks) -> None:
        page, form = self._page, self._page.form
        changes = [component.change for component in (*form, page.revision)]
        self._connect_browser(blocks, changes)

        for name, recipe in gallery().items():
            self._edit(page.gallery[name].click, "recipe", self._opener(recipe))
        self._edit(page.open_recipe.upload, "recipe", self._open_file, page.open_recipe)
        self._edit(page.save_recipe.click, "recipe", self._save_recipe)
        self._edit(page.save_script.click, None, self._save_script)
        self._edit(page.upload.upload, "rows", self._upload, page.upload)
        self._edit(page.remove_file.click, "rows", lambda *_: self._fill(self._editor.upload([])))
        self._edit(page.upload_examples.upload, "attach", self._attach, page.upload_examples)
        self._edit(page.remove_examples.click, "examples", lambda *_: self._fill({"examples_file": ""}))

        shown = [page.as_read, page.attached, page.columns_view, page.compiled, page.preview, page.code]
        gr.on(
            [*changes, page.row_number.change, page.engine.change],
            self._check,
            [page.row_number, *form],
            [*page.notes.values(), *shown],
            trigger_mode="always_last",
            concurrency_limit=4,
            **PRIVATE,
        )

    def _connect_browser(self, blocks: gr.Blocks, changes: list[Any]) -> None:
        """The listeners of static/form.js, which run without the server."""
        page, form = self._page, self._page.form
        restore = f"(...values) => structgen.form.restore({json.dumps(FIELDS)}, values)"
        blocks.load(None, form, [page.token, page.revision, *form], js=restore)
        gr.on(changes, None, form, js="(...values) => structgen.form.changed(values)", trigger_mode="multiple")
        apply = "(...values) => structgen.form.apply(values)"
        page.revision.fill(None, form, [page.revision, *form], js=apply, trigger_mode="multiple")

    def _edit(self, trigger: Any, part: str | None, action: Action, source: Any = None) -> None:
        page = self._page

        def edit(request: gr.Request, value: Any, *values: Any) -> Updates:
            form = Form()
            try:
                form = Form.of(values)
                return action(form, value, request)
            except Exception as error:
                return {page.notes[part]: notes.for_error(part, str(explain(error)), form)[part]}

        inputs = [source or page.link, *page.form]
        edited = trigger(edit, inputs, self.outputs, concurrency_id="edit", concurrency_limit=4, **PRIVATE)
        # The browser opens a recipe itself, so that it can keep what was typed while the reply was on its way.
        replies = [page.opened, page.link]
        edited.then(None, replies, replies, js="(opened, link) => structgen.form.received(opened, link)")

    def _check(self, request: gr.Request, row_number: Any, *values: Any) -> Updates:
        page, form, feedback = self._page, Form(), Feedback()
        code = ""
        with feedback.noting(None):
            form = Form.of(values)
            feedback = check_form(form, self._editor, self._host, row_number if type(row_number) is int else 1)
            code = _first_rows_code(feedback, request)
        regex = feedback.constraint.regex if feedback.constraint else form.regex if form.mode == "text" else ""
        unready = "Fix the problem above first." if feedback.errors else ""
        return {page.notes[part]: note for part, note in notes.for_feedback(feedback, form).items()} | {
            page.as_read: notes.as_read(feedback, form),
            page.attached: notes.attached(feedback, form),
            page.columns_view: columns.menus(feedback),
            page.compiled: _shown(regex or unready),
            page.preview: _shown(feedback.prompt or unready),
            page.code: _shown(code or f"# {unready}"),
        }

    def _opener(self, recipe: Recipe) -> Action:
        return lambda form, *_: self._open(recipe, form)

    def _open_file(self, form: Form, file: Any, _: gr.Request) -> Updates:
        return self._open(self._editor.read_recipe(_path(file)), form)

    def _open(self, recipe: Recipe, current: Form) -> Updates:
        form = self._editor.open_recipe(recipe, current)
        no_rows = "" if recipe.rows or recipe.count else "This recipe has no rows of its own."
        note = f"{recipe.description} {no_rows}".strip()
        return {self._page.opened: json.dumps(form.model_dump()), self._page.notes["recipe"]: note and notes.line(note)}

    def _save_recipe(self, form: Form, *_: Any) -> Updates:
        link, recipe = self._editor.save_recipe(form)
        note = notes.line(f"Saved without the rows of {form.label()}.") if form.upload and not recipe.rows else ""
        return {self._page.link: link, self._page.notes["recipe"]: note}

    def _save_script(self, form: Form, _: Any, request: gr.Request) -> Updates:
        code = _code(self._editor.recipe(form), self._editor.rows(form).table, request)
        return {self._page.link: self._editor.publish("structgen_client.py", code)}

    def _upload(self, form: Form, files: Any, _: gr.Request) -> Updates:
        return self._fill(self._editor.upload(list(map(_path, files if isinstance(files, list) else [files]))))

    def _attach(self, form: Form, file: Any, _: gr.Request) -> Updates:
        changes, remarks = self._editor.attach_examples(form, _path(file))
        return self._fill(changes) | {
            self._page.notes["attach"]: "".join(notes.line(text, "warning") for text in remarks)
        }

    def _fill(self, changes: Mapping[str, str]) -> Updates:
        updates = {self._page.inputs[name]: notes.printable(value) for name, value in changes.items()}
        return updates | {self._page.revision: secrets.token_hex(4)}


def _path(file: Any) -> Any:
    return file.get("path") if isinstance(file, dict) else None


def _first_rows_code(feedback: Feedback, request: gr.Request) -> str:
    """The script for what a keystroke checks, with a first line that says so where there is more."""
    if not (feedback.recipe and feedback.rows):
        return ""
    cut = [
        f"{CHECKED_ROWS} of {counted.size:,} {noun}"
        for counted, noun in ((feedback.rows, "rows"), (feedback.attached, "attached examples"))
        if counted and counted.size > CHECKED_ROWS
    ]
    comment = f"# Shown with the first {' and '.join(cut)}. Download the script for all of them.\n" if cut else ""
    return comment + _code(feedback.recipe, feedback.rows.table.head(CHECKED_ROWS), request)


def _code(recipe: Recipe, table: Table, request: gr.Request) -> str:
    # The referer is the page's address as the browser sees it, which a proxy in between does not change.
    url = (request.headers.get("referer") or str(request.base_url)).partition("?")[0]
    return client_code(recipe, table, url, login=request.username is not None)


def _shown(text: str) -> str:
    more = f"\n… and {len(text) - _SHOWN_CHARS:,} more characters" if len(text) > _SHOWN_CHARS else ""
    return notes.printable(text[:_SHOWN_CHARS]) + more
