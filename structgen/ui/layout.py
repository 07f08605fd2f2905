"""The page's components. The first screen holds the job and its results; all else is folded away."""

from typing import Any

import gradio as gr

from structgen.recipe.gallery import gallery
from structgen.run.host import EngineHost
from structgen.settings import Limits
from structgen.ui import widgets
from structgen.ui.form import FIELDS, SLIDERS, Form
from structgen.ui.theme import static
from structgen.ui.viewer import Viewer

TRIAL_ROWS = 3


class Page:
    """Build it inside `gr.Blocks`. `inputs` has the components of Form; `notes` the lines under each part."""

    def __init__(self, opening: Form, host: EngineHost, viewer: Viewer, limits: Limits) -> None:
        self._opening = opening
        self.inputs: dict[str, Any] = {}
        self.notes: dict[str | None, Any] = {}
        self.token, self.before_recipe, self.link = (gr.Textbox(visible=False) for _ in range(3))

        # A component in a closed accordion reports no change, so whatever edits the form changes this as well.
        self.revision = _html("", value="", elem_id="revision")

        self._header(host)
        self._recipes()
        with gr.Column(elem_id="desk"):
            with gr.Column(elem_id="job"):
                self._rows()
                self._schema()
                self._prompt()
                self._actions()
            self.results = widgets.results_panel(viewer)
            with gr.Column(elem_id="more"):
                self._sampling(limits)
                self._examples()
                self._inspection()

    @property
    def form(self) -> list[Any]:
        return [self.inputs[name] for name in FIELDS]

    def _input(self, name: str, kind: Any, **options: Any) -> None:
        self.inputs[name] = kind(value=getattr(self._opening, name), elem_id=name, interactive=True, **options)

    def _box(self, name: str, label: str, **options: Any) -> None:
        self._input(name, gr.Textbox, label=label, container=False, autoscroll=False, **options)

    def _note(self, part: str | None) -> None:
        self.notes[part] = _html('<div role="status">${value}</div>', value="", elem_id=f"{part or 'run'}-note")

    def _header(self, host: EngineHost) -> None:
        with gr.Row(elem_id="header"):
            _html(f"{static('icon.svg')}<h1>structgen</h1><p>Rows in, a validated table out.</p>", elem_id="brand")
            self.engine = widgets.engine_line(host)

    def _recipes(self) -> None:
        with gr.Row(elem_id="recipes"):
            _html("<span>Start from</span>", elem_id="recipes-label")
            self.gallery = {name: _small(recipe.title, "chip") for name, recipe in gallery().items()}
            self.open_recipe = gr.UploadButton("Open recipe", size="sm", elem_id="open-recipe", elem_classes="quiet")
            self.save_recipe = _small("Save recipe")
        with gr.Row(elem_id="recipe-line"):
            self._note("recipe")
            self.undo = _small("Bring back my edits", elem_id="undo", visible=False)

    def _rows(self) -> None:
        with gr.Column(elem_id="rows-part", elem_classes="part"):
            with gr.Row(elem_classes="heading"):
                _html("<h2>Rows</h2>")
                self.remove_file = _small("Remove file", elem_id="remove-file")
                self.upload = gr.UploadButton("Upload a file", size="sm", elem_id="upload-rows", elem_classes="quiet")
            hint = "One name on each line, or cells pasted from a spreadsheet with their header"
            self._box("rows", "Rows", lines=6, max_lines=6, placeholder=hint)
            self._input("upload", gr.Textbox, visible=False)
            self._note("rows")

    def _schema(self) -> None:
        with gr.Column(elem_id="schema-part", elem_classes="part"):
            with gr.Row(elem_classes="heading"):
                _html("<h2>Answer</h2>")
                modes = [("Schema", "schema"), ("Plain text", "text")]
                self._input("mode", gr.Radio, choices=modes, label="Kind of answer", container=False)
            self._input(
                "source",
                gr.Code,
                language="python",
                label="Schema",
                show_label=False,
                lines=6,
                max_lines=16,
                wrap_lines=True,
                buttons=[],
            )
            self._box("regex", "Regex", max_lines=1, placeholder=r"Optional regex, such as \d{4}-\d{2}-\d{2}")
            self._note("schema")

    def _prompt(self) -> None:
        with gr.Column(elem_id="prompt-part", elem_classes="part"):
            with gr.Row(elem_classes="heading"):
                _html("<h2>Prompt</h2>")
            self._box("prompt", "Prompt", lines=2, max_lines=10, placeholder="Describe {{name}}.")
            self._note("prompt")

    def _actions(self) -> None:
        with gr.Column(elem_id="actions"):
            self._note(None)
            with gr.Row():
                self.generate = gr.Button("Generate", variant="primary", elem_id="generate", scale=2, min_width=120)
                self.trial = gr.Button(f"Try {TRIAL_ROWS} rows", elem_id="trial", min_width=120)
                self.stop = gr.Button("Stop", elem_id="stop-run", min_width=120)

    def _sampling(self, limits: Limits) -> None:
        with gr.Accordion("Sampling", open=False):
            self._note("sampling")
            for name, slider in SLIDERS.items():
                if name == "max_new_tokens":
                    slider = slider._replace(maximum=min(slider.maximum, limits.max_new_tokens))
                self._input(name, gr.Slider, buttons=[], **slider._asdict())
            with gr.Row():
                self._input("samples", gr.Number, label="Samples per row", minimum=1, precision=0, min_width=120)
                self._input("seed", gr.Textbox, label="Seed", placeholder="Random", max_lines=1, min_width=120)
            self._input("stop", gr.Textbox, label="Stop strings", info=r"One on each line; \n is a line break", lines=2)
            self._input("raw", gr.Checkbox, label="Raw mode: send the prompt alone, with no schema or chat template")

    def _examples(self) -> None:
        with gr.Accordion("Worked examples", open=False):
            _html(
                "<p>A few solved rows help a small model most. Attach a table with <code>gold_&lt;field&gt;</code> "
                "columns or an earlier run's <code>.jsonl</code>, or click a result row and correct it.</p>",
                elem_classes="hint",
            )
            hint = '{"name": "Cho Chang", "gold_house": "Ravenclaw"}'
            self._box("examples", "Examples", lines=4, max_lines=12, placeholder=hint)
            self._note("examples")
            self.upload_examples = gr.UploadButton("Attach examples", size="sm", elem_id="upload-examples")

    def _inspection(self) -> None:
        shown: dict[str, Any] = {"interactive": False, "show_label": False, "show_line_numbers": False}
        shown |= {"wrap_lines": True, "lines": 2, "max_lines": 24, "buttons": ["copy"]}
        with gr.Accordion("Compiled regex", open=False):
            self.compiled = gr.Code(label="Compiled regex", elem_id="compiled", **shown)
        with gr.Accordion("Exact prompt", open=False):
            self.row_number = gr.Number(1, label="Row", minimum=1, precision=0, elem_id="row-number")
            self.preview = gr.Code(label="Exact prompt", elem_id="preview", **shown)
        with gr.Accordion("Use this recipe via API", open=False):
            self.code = gr.Code(label="Client code", language="python", elem_id="client-code", **shown)


def _html(template: str, **options: Any) -> gr.HTML:
    """Gradio evaluates a template as JavaScript, so a visitor's text may only ever be a value."""
    return gr.HTML(html_template=template, **{"js_on_load": None, "apply_default_css": False} | options)


def _small(label: str, style: str = "quiet", **options: Any) -> gr.Button:
    return gr.Button(label, size="sm", elem_classes=style, **options)
