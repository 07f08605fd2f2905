"""The listeners that join the form to the runs: Generate, the trial, and checked rows as examples.

Generate lasts only until its run has begun or been refused. The run is the service's, and the results panel watches it.
"""

import asyncio
import json
import secrets
from collections.abc import AsyncIterator, Callable
from typing import Any

import gradio as gr

from structgen.errors import InputError, StructgenError
from structgen.job import Job
from structgen.run.service import Service
from structgen.run.tickets import Ticket
from structgen.settings import Limits
from structgen.ui import notes
from structgen.ui.editor import PATIENCE_SECONDS, Editor
from structgen.ui.events import PRIVATE, Edit, FormEvents, Updates
from structgen.ui.form import Form
from structgen.ui.layout import TRIAL_ROWS, Page
from structgen.ui.viewer import Viewer, read_question
from structgen.ui.wording import placed


class RunEvents:
    def __init__(self, page: Page, editor: Editor, service: Service, limits: Limits) -> None:
        self._page = page
        self._editor = editor
        self._service = service
        self._limits = limits

    def connect(self, form_events: FormEvents, viewer: Viewer) -> None:
        page = self._page
        outputs = [page.results, *page.notes.values()]
        for button, trial in ((page.generate, False), (page.trial, True)):
            button.click(self._starter(trial), page.form, outputs, concurrency_limit=None, **PRIVATE)

        options = PRIVATE | {"trigger_mode": "always_last", "concurrency_limit": 4}
        page.revision.foresee(self._foresee, page.form, page.continuation, **options)

        def keep(event: gr.EventData, *values: Any) -> Updates:
            try:
                question = read_question(event._data)
                form = Form.of(values)
                if form.run != question.run:
                    raise InputError("The form holds another job than this run's. Open the run again first.")
                merged = viewer.open(question).examples(self._editor.examples(form))
                changes = self._editor.place_examples(merged.rows, form) if merged.added or merged.replaced else {}
                return self._report(kept=merged.note) | {page.reply: Edit(changes).dumps()}
            except Exception as error:
                return self._report(fault=placed(error)[1])

        kept = page.results.keep(keep, page.form, [page.results, page.reply], concurrency_limit=4, **PRIVATE)
        form_events.apply_reply(kept)

    def _starter(self, trial: bool) -> Callable[..., AsyncIterator[Updates]]:
        page = self._page

        async def start(*values: Any) -> AsyncIterator[Updates]:
            form = Form()
            try:
                form = Form.of(values)
                ticket = await asyncio.to_thread(self._submit, form, trial)
                yield self._report(ticket=ticket.id) | {page.notes[None]: ""}
                while not (ticket.run_id or ticket.ended.is_set()):
                    await asyncio.sleep(0.1)
                if ticket.error and not ticket.run_id:
                    raise ticket.error
            except Exception as error:
                part, message = placed(error)
                shown = notes.for_error(part, message, form)
                shown.setdefault(None, notes.line(f"Nothing was run. Fix the {part} above.", "error"))
                yield {page.notes[part]: note for part, note in shown.items()}

        return start

    def _submit(self, form: Form, trial: bool) -> Ticket:
        """This waits for files that are still being read."""
        recipe = self._editor.recipe(form)
        if trial and recipe.count:
            recipe = recipe.amended(count=min(recipe.count, TRIAL_ROWS))
        job = Job(recipe, limits=self._limits)
        table = self._editor.rows.read(form).table
        options = self._editor.runs.options(form, job, table, trial)
        return self._service.submit(job, table.head(TRIAL_ROWS) if trial else table, options)

    def _foresee(self, *values: Any) -> str:
        """What Generate would keep of the run on show. What is wrong with the form is said beside its cause."""
        try:
            form = Form.of(values)
            job = Job(self._editor.recipe(form), limits=self._limits)
            table = self._editor.rows.read(form, PATIENCE_SECONDS).table
            going_on = self._editor.runs.continuation(form, job, table)
        except StructgenError:
            return ""
        return notes.continuation(going_on, [field.name for field in job.fields]) if going_on else ""

    def _report(self, **news: str) -> Updates:
        """For static/results/start.js, which hears only of a value that differs from the last."""
        return {self._page.results: json.dumps(news | {"event": secrets.token_hex(4)})}
