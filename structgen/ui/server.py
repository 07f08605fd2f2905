"""Put the page and the API together and serve them."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace

import gradio as gr
from starlette.middleware import Middleware

from structgen.engines.network import bypass_proxy
from structgen.errors import InputError
from structgen.recipe.gallery import DEFAULT, gallery
from structgen.run.host import EngineHost, Opener, settings_of_run
from structgen.run.service import Service
from structgen.settings import Settings, is_loopback
from structgen.store import Store
from structgen.ui import api, theme
from structgen.ui.continuing import FormRuns
from structgen.ui.editor import Editor
from structgen.ui.events import FormEvents
from structgen.ui.form import Form
from structgen.ui.guard import Guard
from structgen.ui.layout import Page
from structgen.ui.run_events import RunEvents
from structgen.ui.scratch import Scratch
from structgen.ui.viewer import Viewer
from structgen.ui.visitor import Invitation

# Gradio's workers beyond one per run, so that edits and Stop are answered while the queue of runs is full.
_SPARE_WORKERS = 40


@contextmanager
def serve(settings: Settings, opener: Opener | None = None, review: str | None = None) -> Iterator[str]:
    """Run the server in the background and give its URL. With `review`, the URL opens that run, on loopback only."""
    limits, invitation = settings.limits, None
    if review is not None:
        with closing(Store(settings.home)) as store:
            run = store.open(review, None)
            invitation, settings = Invitation(run.id), settings_of_run(settings, run)
        settings = replace(settings, host="127.0.0.1")
    if settings.zero_gpu:
        from structgen.engines import zerogpu

        opener = zerogpu.prepare(settings)
    with ExitStack() as stack:
        scratch = stack.enter_context(closing(Scratch(settings)))
        host = stack.enter_context(closing(EngineHost(settings, opener, idle=review is not None)))
        service = stack.enter_context(closing(Service(settings, host, shared=True)))
        viewer = Viewer(service, host, scratch, invitation, settings)
        editor = Editor(scratch, limits, FormRuns(service, viewer))

        # Gradio has no argument for its upload folder.
        os.environ["GRADIO_TEMP_DIR"] = str(scratch.folder)
        with api.Blocks(title="structgen", analytics_enabled=False, fill_width=True) as blocks:
            page = Page(editor.open_recipe(gallery()[DEFAULT], Form()), host, viewer, editor)
            form_events = FormEvents(page, editor, host)
            form_events.connect(blocks)
            RunEvents(page, editor, service, limits).connect(form_events, viewer)
            api.add_routes(blocks, service, limits)
        blocks.queue(api_open=False, max_size=limits.max_queue + _SPARE_WORKERS)
        url = _launch(blocks, settings)
        stack.callback(blocks.close, verbose=False)
        yield invitation.address(url) if invitation else url


def _launch(blocks: gr.Blocks, settings: Settings) -> str:
    limits = settings.limits
    hosts = settings.allowed_hosts or (() if is_loopback(settings.host) else ("*",))
    bypass_proxy("localhost" if settings.host == "0.0.0.0" else settings.host.strip("[]"))  # Gradio calls itself.
    try:
        _, url, _ = blocks.launch(
            server_name=settings.host,
            server_port=settings.port,
            auth=settings.login,
            share=False,
            prevent_thread_lock=True,
            quiet=True,
            ssr_mode=False,
            pwa=False,
            mcp_server=False,
            run_history=False,
            enable_monitoring=False,
            footer_links=["api"],
            max_threads=limits.max_queue + _SPARE_WORKERS,
            max_file_size=limits.max_upload_mb << 20,
            # Gradio keeps each session's last inputs and outputs. No handler reads them.
            state_session_capacity=limits.max_queue + _SPARE_WORKERS,
            blocked_paths=[str(settings.home)],
            app_kwargs={"middleware": [Middleware(Guard, megabytes=limits.max_upload_mb, hosts=hosts)]},
            **theme.launch_options(),
        )
    except (OSError, OverflowError) as error:
        raise InputError(
            f"The page cannot listen on {settings.host}, port {settings.port or '7860 and up'}. "
            "Stop what uses the port, or set STRUCTGEN_HOST and STRUCTGEN_PORT."
        ) from error
    return url
