"""The listeners that join the form to the runs: Generate, the trial, and checked rows as examples.

Generate lasts only until its run has begun or been refused. The run is the service's, and the results panel watches it.
"""

import asyncio
import json
import secrets
from collections.abc import AsyncIterator, Callable
from typing import Any

import gradio as gr

from structgen.job import Job
from structgen.run.service import Options, Service
from structgen.run.tickets import Ticket
from structgen.settings import Limits
from structgen.ui import notes
from structgen.ui.editor import Editor
from structgen.ui.events import PRIVATE, FormEvents, Updates
from structgen.ui.form import Form
from structgen.ui.layout import TRIAL_ROWS, Page
from structgen.ui.viewer import Viewer, read_question
from structgen.ui.visitor import owner_of
from structgen.ui.worker import explain


class RunEvents:
    def __init__(self, page: Page, editor: Editor, service: Service, limits: Limits) -> None:
        self._page = page
        self._editor = editor
        self._service = service
        self._limits = limits

    def connect(self, form_events: FormEvents, viewer: Viewer) -> None:
        page = self._page
        inputs = [page.token, *page.form]
        outputs = [page.results, *page.notes.values()]
        for button, trial in ((page.generate, False), (page.trial, True)):
            button.click(self._starter(trial), inputs, outputs, concurrency_limit=None, **PRIVATE)

        def keep(event: gr.EventData, *values: Any) -> Updates:
            try:
                question = read_question(event._data)
                form = Form.of(values)
                merged = viewer.open(question).examples(self._editor.examples(form), question.positions)
                updates = form_events.with_examples(form, merged.rows) if merged.added or merged.replaced else {}
                return updates | self._report(kept=merged.note)
            except Exception as error:
                return self._report(fault=str(explain(error)))

        page.results.keep(keep, page.form, [page.results, *form_events.outputs], concurrency_limit=4, **PRIVATE)

    def _starter(self, trial: bool) -> Callable[..., AsyncIterator[Updates]]:
        page = self._page

        async def start(token: Any, *values: Any) -> AsyncIterator[Updates]:
            form = Form()
            try:
                form = Form.of(values)
                ticket = await asyncio.to_thread(self._submit, owner_of(token), form, trial)
                yield self._report(ticket=ticket.id) | {page.notes[None]: ""}
                while not (ticket.run_id or ticket.ended.is_set()):
                    await asyncio.sleep(0.1)
                if ticket.error and not ticket.run_id:
                    raise ticket.error
            except Exception as error:
                part = getattr(error, "part", None)
                shown = notes.for_error(part, str(explain(error)), form)
                shown.setdefault(None, notes.line(f"Nothing was run. Fix the {part} above.", "error"))
                yield {page.notes[part]: note for part, note in shown.items()}

        return start

    def _submit(self, owner: str, form: Form, trial: bool) -> Ticket:
        recipe = self._editor.recipe(form)
        if trial and recipe.count:
            recipe = recipe.amended(count=min(recipe.count, TRIAL_ROWS))
        job = Job.from_recipe(recipe, self._limits)
        table = self._editor.rows(form).table
        label = " ".join(filter(None, ("Trial" if trial else "", form.label())))
        options = Options(owner, label, fresh=form.fresh)
        return self._service.submit(job, table.head(TRIAL_ROWS) if trial else table, options)

    def _report(self, **news: str) -> Updates:
        """For static/results/start.js, which hears only of a value that differs from the last."""
        return {self._page.results: json.dumps(news | {"event": secrets.token_hex(4)})}
