"""What the form's controls do. Every listener can be posted to directly, so none trusts its input."""

import json
import secrets
from collections.abc import Callable
from typing import Any

import gradio as gr

from structgen.errors import InputError
from structgen.recipe import Recipe
from structgen.recipe.gallery import gallery
from structgen.records import Row
from structgen.ui import notes
from structgen.ui.editor import Editor, Review
from structgen.ui.form import FIELDS, Form, json_lines
from structgen.ui.layout import Page
from structgen.ui.worker import explain

Updates = dict[Any, Any]

# Values arrive as plain JSON and are checked by Form; Gradio's own checks would raise toasts, which render HTML.
PRIVATE: dict[str, Any] = {"api_visibility": "private", "preprocess": False, "show_progress": "hidden"}
_SHOWN_CHARS = 200_000


class FormEvents:
    def __init__(self, page: Page, editor: Editor) -> None:
        self._page = page
        self._editor = editor
        self.outputs = [*page.form, page.revision, page.before_recipe, page.undo, page.link, *page.notes.values()]
        self._ready_forms = [editor.open_recipe(recipe, Form()) for recipe in gallery().values()]

    def connect(self, blocks: gr.Blocks) -> None:
        page, form = self._page, self._page.form
        names = json.dumps(FIELDS)
        blocks.load(None, form, [page.token, page.revision, *form], js=f"(...all) => structgen.restore({names}, all)")

        for name, recipe in gallery().items():
            self._edit(page.gallery[name].click, "recipe", self._opener(recipe))
        self._edit(page.open_recipe.upload, "recipe", self._open_file, page.open_recipe)
        self._edit(page.undo.click, "recipe", self._undo, page.before_recipe)
        self._edit(page.upload.upload, "rows", self._upload, page.upload)
        self._edit(page.remove_file.click, "rows", lambda form, _: {page.inputs["upload"]: ""})
        self._edit(page.upload_examples.upload, "examples", self._attach, page.upload_examples)
        saved = self._edit(page.save_recipe.click, "recipe", self._save)
        saved.then(None, page.link, page.link, js="(link) => structgen.download(link)")

        changes = [component.change for component in (*form, page.revision)]
        gr.on(changes, None, form, js=f"(...all) => structgen.remember({names}, all)", trigger_mode="multiple")
        gr.on(
            [*changes, page.row_number.change, page.engine.change],
            self._check,
            [page.row_number, *form],
            [*page.notes.values(), page.compiled, page.preview, page.code],
            trigger_mode="always_last",
            concurrency_limit=4,
            **PRIVATE,
        )

    def _edit(self, trigger: Any, part: str, action: Callable[[Form, Any], Updates], source: Any = None) -> Any:
        """Connect `action(form, value)`, where the value is that of `source` or else the event's own."""
        page = self._page

        def edit(event: gr.EventData, value: Any, *values: Any) -> Updates:
            form = Form()
            try:
                form = Form.of(values)
                return action(form, value if source else event._data) | {page.revision: secrets.token_hex(4)}
            except Exception as error:
                return {page.notes[part]: notes.for_error(part, str(explain(error)), form)[part]}

        inputs = [source or page.link, *page.form]
        return trigger(edit, inputs, self.outputs, concurrency_id="edit", concurrency_limit=4, **PRIVATE)

    def _check(self, request: gr.Request, row_number: Any, *values: Any) -> Updates:
        page, form = self._page, Form()
        review = Review()
        with review.noting(None):
            form = Form.of(values)
            review = self._editor.review(form, row_number if type(row_number) is int else 1, _address(request))
        regex = review.constraint.regex if review.constraint else form.regex if form.mode == "text" else ""
        unready = "Fix the problem above first." if review.errors else ""
        return {page.notes[part]: note for part, note in notes.for_review(review, form).items()} | {
            page.compiled: _shown(regex or unready),
            page.preview: _shown(review.prompt or unready),
            page.code: _shown(review.code or f"# {unready}"),
        }

    def _opener(self, recipe: Recipe) -> Callable[[Form, Any], Updates]:
        return lambda form, _: self._open(recipe, form)

    def _open_file(self, form: Form, file: Any) -> Updates:
        return self._open(self._editor.read_recipe(_path(file)), form)

    def _open(self, recipe: Recipe, form: Form) -> Updates:
        page = self._page
        updates = self._fill(self._editor.open_recipe(recipe, form))
        updates[page.notes["recipe"]] = notes.line(recipe.description) if recipe.description else ""
        if not any(form.same_job(ready) for ready in self._ready_forms):
            updates |= {page.before_recipe: json.dumps(form.values()), page.undo: gr.update(visible=True)}
        return updates

    def _undo(self, form: Form, before: Any) -> Updates:
        page = self._page
        try:
            earlier = Form.of(list(json.loads(before)))
        except (TypeError, ValueError):
            raise InputError("There are no earlier edits to bring back.") from None
        return self._fill(earlier) | {page.notes["recipe"]: "", page.undo: gr.update(visible=False)}

    def _save(self, form: Form, _: Any) -> Updates:
        return {self._page.link: self._editor.save_recipe(form), self._page.notes["recipe"]: ""}

    def _upload(self, form: Form, file: Any) -> Updates:
        return {self._page.inputs["upload"]: self._editor.upload(_path(file))}

    def _attach(self, form: Form, file: Any) -> Updates:
        return {self._page.inputs["examples"]: notes.printable(self._editor.add_examples(form.examples, _path(file)))}

    def with_examples(self, rows: list[Row]) -> Updates:
        return {self._page.inputs["examples"]: json_lines(rows), self._page.revision: secrets.token_hex(4)}

    def _fill(self, form: Form) -> Updates:
        values = [notes.printable(value) if isinstance(value, str) else value for value in form.values()]
        return dict(zip(self._page.form, values, strict=True))


def _path(file: Any) -> Any:
    return file.get("path") if isinstance(file, dict) else None


def _address(request: gr.Request) -> str:
    """The page's address as the browser sees it, which a proxy in between does not change."""
    return (request.headers.get("referer") or str(request.base_url)).partition("?")[0]


def _shown(text: str) -> str:
    more = f"\n… and {len(text) - _SHOWN_CHARS:,} more characters" if len(text) > _SHOWN_CHARS else ""
    return notes.printable(text[:_SHOWN_CHARS]) + more
