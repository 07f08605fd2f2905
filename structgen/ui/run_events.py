"""Generate, the trial, Resume and Stop. A run lasts as long as its listener, so closing the tab stops it."""

import json
import secrets
import threading
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing
from pathlib import Path
from typing import Any

import gradio as gr

from structgen.errors import InputError
from structgen.ui import notes
from structgen.ui.editor import Editor
from structgen.ui.events import PRIVATE, Updates
from structgen.ui.form import Form
from structgen.ui.host import EngineHost
from structgen.ui.layout import Page
from structgen.ui.runs import Runs, Ticket, owner_of
from structgen.ui.worker import Worker

_TICK_SECONDS = 0.25


class RunEvents:
    def __init__(self, page: Page, editor: Editor, runs: Runs, host: EngineHost) -> None:
        self._page = page
        self._editor = editor
        self._runs = runs
        self._host = host
        self._workers: dict[str, Worker] = {}  # by tab; touched on the event loop only

    def connect(self) -> None:
        page = self._page
        options = {"outputs": [page.results, *page.notes.values()], "concurrency_limit": None, **PRIVATE}
        for started in (
            page.generate.click(self._starter(trial=False), [page.token, *page.form], **options),
            page.trial.click(self._starter(trial=True), [page.token, *page.form], **options),
            page.results.resume(self._resume, [page.token], **options),
        ):
            started.failure(None, js="() => structgen.disconnected()")
        page.stop.click(self._stop, queue=False, **PRIVATE)

    def _starter(self, trial: bool) -> Callable[..., AsyncIterator[Updates]]:
        async def start(request: gr.Request, token: Any, *values: Any) -> AsyncIterator[Updates]:
            def work(ticket: Ticket) -> None:
                form = Form.of(values)
                label = Path(form.upload).name if form.upload else " ".join(form.prompt.split())
                self._runs.start(
                    ticket,
                    form.recipe(),
                    self._editor.rows(form).table,
                    label if len(label) <= 80 else label[:79] + "…",
                    trial,
                )

            async with aclosing(self._watch(request, token, work, values)) as updates:
                async for update in updates:
                    yield update

        return start

    async def _resume(self, request: gr.Request, event: gr.EventData, token: Any) -> AsyncIterator[Updates]:
        def work(ticket: Ticket) -> None:
            match event._data:
                case {"run": str(run_id), "retry": bool(retry)}:
                    self._runs.resume(ticket, run_id, retry)
                case _:
                    raise InputError("Choose a run under Stored runs to resume it.")

        async with aclosing(self._watch(request, token, work)) as updates:
            async for update in updates:
                yield update

    async def _stop(self, request: gr.Request) -> None:
        if worker := self._workers.get(request.session_hash):
            worker.cancel.set()

    async def _watch(
        self, request: gr.Request, token: Any, work: Callable[[Ticket], None], values: Any = None
    ) -> AsyncGenerator[Updates, None]:
        """Do the work, and keep telling results.js which run to ask about."""
        page, tab = self._page, request.session_hash
        if tab in self._workers:
            yield {page.notes[None]: notes.line("A run is still going in this tab. Stop it first.", "error")}
            return
        state: dict[str, Any] = {"attempt": secrets.token_hex(4), "run": None, "busy": True, "tick": 0}

        def admitted(cancel: threading.Event) -> None:
            with self._host.place():
                work(Ticket(owner_of(token), cancel, lambda run_id: state.update(run=run_id)))

        worker = self._workers[tab] = Worker(admitted)
        try:
            yield {page.results: json.dumps(state), page.notes[None]: ""}
            async with aclosing(worker.ticks(_TICK_SECONDS)) as ticks:
                async for _ in ticks:
                    state.update(tick=state["tick"] + 1, loading=self._host.engine is None)
                    yield {page.results: json.dumps(state)}
        finally:
            del self._workers[tab]
        shown: dict[str | None, str] = {}
        if error := worker.error:
            part = getattr(error, "part", None)
            if values is None:
                state["fault"] = str(error)
            else:
                shown = notes.for_error(part, str(error), _readable(values))
                shown.setdefault(None, notes.line(f"Nothing was run. Fix the {part} above.", "error"))
        last = {page.results: json.dumps(state | {"busy": False})}
        yield last | {page.notes[part]: note for part, note in shown.items()}


def _readable(values: Any) -> Form:
    try:
        return Form.of(values)
    except InputError:
        return Form()
