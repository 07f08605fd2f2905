"""The two parts of the page that are plain HTML and JavaScript: the engine line and the results panel."""

from collections.abc import Callable, Sequence
from typing import Any

import gradio as gr

from structgen.run.host import EngineHost
from structgen.ui.theme import static
from structgen.ui.viewer import Viewer

_RESULTS_SCRIPTS = (
    "common",
    "clicks",
    "controls",
    "table",
    "correct",
    "row",
    "source",
    "review",
    "accuracy",
    "counts",
    "download",
    "runs",
    "start",
)


def engine_line(host: EngineHost) -> gr.HTML:
    """Fires `change` when the engine becomes ready."""

    def engine(restart: Any) -> dict[str, Any]:
        if restart == {"restart": True}:
            host.restart()
        return host.status()

    return _widget("engine", "engine.html", ["engine.js"], engine)


def results_panel(viewer: Viewer) -> gr.HTML:
    """Fires `keep` to turn checked rows into examples."""

    # Gradio marks a server function with an attribute, which a method cannot take.
    def ask(question: Any) -> str:
        return viewer.ask(question)

    return _widget("results", "results/panel.html", [f"results/{name}.js" for name in _RESULTS_SCRIPTS], ask)


def _widget(name: str, template: str, scripts: Sequence[str], function: Callable[[Any], Any]) -> gr.HTML:
    return gr.HTML(
        "{}",
        html_template=static(template),
        js_on_load="\n".join(map(static, ("connection.js", *scripts))),
        server_functions=[function],
        apply_default_css=False,
        elem_id=name,
    )
