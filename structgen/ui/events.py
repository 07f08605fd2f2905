"""What the form's controls do. Every listener can be posted to directly, so none trusts its input."""

import json
import secrets
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

import gradio as gr

from structgen.errors import InputError
from structgen.recipe import Recipe
from structgen.recipe.gallery import gallery
from structgen.run.host import EngineHost
from structgen.tables import Table
from structgen.ui import columns, notes
from structgen.ui.editor import CHECKED_ROWS, PATIENCE_SECONDS, Editor
from structgen.ui.feedback import Feedback, check_form
from structgen.ui.form import FIELDS, ROW_FIELDS, Form
from structgen.ui.layout import Page
from structgen.ui.rows import no_files
from structgen.ui.snippet import client_code
from structgen.ui.wording import placed

Updates = dict[Any, Any]

# Values arrive as plain JSON and are checked by Form; Gradio's own checks would raise toasts, which render HTML.
PRIVATE: dict[str, Any] = {"api_visibility": "private", "preprocess": False, "show_progress": "hidden"}
_SHOWN_CHARS = 200_000


class Edit(NamedTuple):
    """What a click does to the form. The browser applies it, and so can keep what was typed while it was on its way.

    A fill changes the present draft. A branch leaves that as it is and begins another, and so does opening a job.
    """

    changes: Mapping[str, Any] = {}
    kind: Literal["fill", "branch", "open"] = "fill"
    notice: str = ""
    link: str = ""  # a file to download

    def dumps(self, place: str = "") -> str:
        # Gradio reports only a value that differs from the last.
        return json.dumps(self._asdict() | {"place": place, "event": secrets.token_hex(4)})


# Takes the form, the value of the control that was used, and the request.
Action = Callable[[Form, Any, gr.Request], Edit]


class FormEvents:
    def __init__(self, page: Page, editor: Editor, host: EngineHost) -> None:
        self._page = page
        self._editor = editor
        self._host = host

    def connect(self, blocks: gr.Blocks) -> None:
        page, form = self._page, self._page.form
        changes = [component.change for component in (*form, page.revision)]
        self._connect_browser(blocks, changes)

        for name, recipe in gallery().items():
            self._edit(page.gallery[name].click, "recipe", self._opener(recipe))
        self._edit(page.open_recipe.upload, "recipe", self._open_file, page.open_recipe)
        self._edit(page.revision.reopen, "recipe", self._open_run)
        self._edit(page.save_recipe.click, "recipe", self._save_recipe)
        self._edit(page.save_script.click, "script", self._save_script)
        self._edit(page.upload.upload, "upload", self._upload, page.upload)
        self._edit(page.remove_file.click, "upload", self._remove_files)
        self._edit(page.revision.halt, "upload", self._remove_files)
        self._edit(page.upload_labels.upload, "upload", self._attach_labels, page.upload_labels)
        self._edit(page.upload_list.upload, "list", self._attach_list, page.upload_list)
        self._edit(page.upload_examples.upload, "attach", self._attach, page.upload_examples)
        self._edit(page.remove_examples.click, "attach", lambda *_: Edit({"examples_file": ""}))

        shown = [page.as_read, page.attached, page.lists, page.columns_view, page.temperature]
        gr.on(
            [*changes, page.row_number.change, page.engine.change],
            self._check,
            [page.row_number, *form],
            [*page.notes.values(), *shown, page.compiled, page.preview, page.code],
            trigger_mode="always_last",
            concurrency_limit=8,
            **PRIVATE,
        )

    def apply_reply(self, listener: Any) -> None:
        """Have the browser apply the Edit that a listener leaves in `page.reply`."""
        reply = self._page.reply
        listener.then(None, reply, reply, js="(reply) => structgen.form.received(reply)", trigger_mode="multiple")

    def _connect_browser(self, blocks: gr.Blocks, changes: list[Any]) -> None:
        """The listeners of static/form.js, which run without the server."""
        page, form = self._page, self._page.form
        restore = f"(...values) => structgen.form.restore({json.dumps(['token', *FIELDS])}, values)"
        blocks.load(None, form, [page.revision, *form], js=restore)
        gr.on(changes, None, form, js="(...values) => structgen.form.changed(values)", trigger_mode="multiple")
        apply = "(...values) => structgen.form.apply(values)"
        page.revision.fill(None, form, [page.revision, *form], js=apply, trigger_mode="multiple")

    def _edit(self, trigger: Any, place: str, action: Action, source: Any = None) -> None:
        """The action gets the value of `source`, or else the data of the event."""
        page = self._page

        def edit(request: gr.Request, event: gr.EventData, value: Any, *values: Any) -> str:
            try:
                return action(Form.of(values), value if source else event._data, request).dumps(place)
            except Exception as error:
                return Edit(notice=notes.line(placed(error)[1], "error")).dumps(place)

        options = PRIVATE | {"concurrency_id": "edit", "concurrency_limit": 4, "trigger_mode": "always_last"}
        self.apply_reply(trigger(edit, [source or page.reply, *page.form], page.reply, **options))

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
            page.lists: notes.lists(feedback, form),
            page.columns_view: columns.menus(feedback),
            page.temperature: json.dumps({"used": feedback.temperature, "own": form.sets_temperature()}),
            page.compiled: _shown(regex or unready),
            page.preview: _shown(feedback.prompt or unready),
            page.code: _shown(code or f"# {unready}"),
        }

    def _opener(self, recipe: Recipe) -> Action:
        return lambda form, *_: self._open(recipe, form)

    def _open_file(self, form: Form, file: Any, _: gr.Request) -> Edit:
        return self._open(self._editor.read_recipe(_path(file)), form)

    def _open(self, recipe: Recipe, current: Form) -> Edit:
        """Files of the user's stay if they fit the recipe. Either way, the other rows are a click away."""
        form = self._editor.open_recipe(recipe, current)
        if not (recipe.rows or recipe.count):
            notice = notes.line(f"{recipe.description} This recipe has no rows of its own.".strip())
        elif not self._editor.rows.are_files(current):
            notice = recipe.description and notes.line(recipe.description)
        elif self._editor.rows.are_files(form):
            own = self._editor.open_recipe(recipe, current, own_rows=True)
            notice = notes.offer(f"The rows are still {form.label()}.", "Use the recipe's rows", _rows_of(own))
        else:
            text = f"These are the recipe's rows, since it does not fit {current.label()}."
            notice = notes.offer(text, "Use my rows anyway", _rows_of(current))
        return Edit(form.model_dump(), "open", notice)

    def _open_run(self, form: Form, event: Any, _: gr.Request) -> Edit:
        run_id = event.get("run") if isinstance(event, dict) else None
        try:
            return Edit(self._editor.open_run(str(run_id), form).model_dump(), "open")
        except InputError as error:
            raise InputError(f"The form could not be filled in from that run, and holds another job. {error}") from None

    def _save_recipe(self, form: Form, *_: Any) -> Edit:
        link, recipe = self._editor.save_recipe(form)
        left_out = form.label() and not recipe.rows
        return Edit(link=link, notice=notes.line(f"Saved without the rows of {form.label()}.") if left_out else "")

    def _save_script(self, form: Form, _: Any, request: gr.Request) -> Edit:
        code = _code(self._editor.recipe(form), self._editor.rows.read(form, PATIENCE_SECONDS).table, request)
        return Edit(link=self._editor.publish("structgen_client.py", code))

    def _upload(self, form: Form, files: Any, _: gr.Request) -> Edit:
        paths = list(map(_path, files if isinstance(files, list) else [files]))
        changes = self._editor.rows.upload(paths, form)
        if not self._editor.rows.are_files(form):
            return Edit(changes)
        if len(form.changed(changes).uploads()) > len(paths):
            alone = self._editor.rows.upload(paths, Form())
            return Edit(changes, notice=notes.offer(f"Added to {form.label()}.", "Use only the new files", alone))
        return Edit(changes, notice=notes.offer(f"This took the place of {form.label()}.", "Undo", _rows_of(form)))

    def _remove_files(self, form: Form, *_: Any) -> Edit:
        self._editor.rows.stop_reading(form)
        return Edit(no_files(), notice=notes.offer(f"Removed {form.label()}.", "Undo", _rows_of(form)))

    def _attach_labels(self, form: Form, file: Any, _: gr.Request) -> Edit:
        return Edit(self._editor.rows.attach_labels(_path(file)))

    def _attach_list(self, form: Form, file: Any, _: gr.Request) -> Edit:
        return Edit(self._editor.attach_list(form, _path(file)))

    def _attach(self, form: Form, file: Any, _: gr.Request) -> Edit:
        changes, remarks = self._editor.attach_examples(form, _path(file))
        return Edit(changes, notice="".join(notes.line(text, "warning") for text in remarks))


def _rows_of(form: Form) -> dict[str, Any]:
    return form.model_dump(include=set(ROW_FIELDS))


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
