"""The page's components. The first screen holds the job and its results; all else is folded away."""

from typing import Any

import gradio as gr

from structgen.job.job import MAX_RETRIES
from structgen.recipe.gallery import gallery
from structgen.run.host import EngineHost
from structgen.ui import columns, widgets
from structgen.ui.editor import Editor
from structgen.ui.feedback import Feedback
from structgen.ui.form import FIELDS, SLIDERS, Form
from structgen.ui.theme import static
from structgen.ui.viewer import Viewer

TRIAL_ROWS = 3


class Page:
    """Build it inside `gr.Blocks`. `inputs` has the components of Form; `notes` the lines under each part."""

    def __init__(self, opening: Form, host: EngineHost, viewer: Viewer, editor: Editor) -> None:
        self._opening = opening
        self.inputs: dict[str, Any] = {}
        self.notes: dict[str | None, Any] = {}
        self.token, self.reply = gr.Textbox(visible=False), gr.Textbox(visible=False)
        self._hidden("key", "run", "continuing", "title", "description")

        # A component in a closed accordion reports no change, so whatever edits the form changes this as well.
        self.revision = _html("", value="", js_on_load=static("relay.js"), elem_id="revision")

        self._header(host)
        self._recipes()
        with gr.Column(elem_id="desk"):
            with gr.Column(elem_id="job"):
                self._rows()
                self._schema(editor)
                self._prompt()
                self._actions()
            self.results = widgets.results_panel(viewer)
            with gr.Column(elem_id="more"):
                self._sampling(editor.limits.max_new_tokens)
                self._examples()
                self._texts()
                self._system()
                self._invention()
                self._inspection()

    @property
    def form(self) -> list[Any]:
        return [self.token, *(self.inputs[name] for name in FIELDS)]

    def _input(self, name: str, kind: Any, **options: Any) -> None:
        self.inputs[name] = kind(value=getattr(self._opening, name), elem_id=name, interactive=True, **options)

    def _box(self, name: str, label: str, **options: Any) -> None:
        self._input(name, gr.Textbox, label=label, container=False, autoscroll=False, **options)

    def _line(self, name: str, label: str, **options: Any) -> None:
        self._input(name, gr.Textbox, label=label, max_lines=1, min_width=120, **options)

    def _hidden(self, *names: str) -> None:
        for name in names:
            self._input(name, gr.Textbox, visible=False)

    def _note(self, part: str | None) -> None:
        self.notes[part] = _html('<div role="status">${value}</div>', value="", elem_id=f"{part or 'run'}-note")

    def _header(self, host: EngineHost) -> None:
        with gr.Row(elem_id="header"):
            _html(f"{static('icon.svg')}<h1>structgen</h1><p>Rows in, a validated table out.</p>", elem_id="brand")
            self.engine = widgets.engine_line(host)

    def _recipes(self) -> None:
        with gr.Row(elem_id="recipes"):
            with gr.Row(elem_id="gallery"):
                _html("<span>Start from</span>", elem_id="recipes-label")
                self.gallery = {name: _small(recipe.title, "chip") for name, recipe in gallery().items()}
                more = _small("More…", "chip", elem_id="more-recipes")
                more.click(None, js="() => document.body.classList.add('all-recipes')")
            self.open_recipe = _upload("Open recipe", "open-recipe")
            self.save_recipe = _small("Save recipe")
        with gr.Row(elem_id="recipe-line"):
            _notice("recipe")
            _widget("draft-list", [])

    def _rows(self) -> None:
        with gr.Column(elem_id="rows-part", elem_classes="part"):
            with gr.Row(elem_classes="heading"):
                _html("<h2>Rows</h2>")
                self.remove_file = _small("Remove file", elem_id="remove-file")
                self.upload = _upload("Upload files", "upload-rows", file_count="multiple")
            hint = "One name on each line, or cells pasted from a spreadsheet with their header"
            self._box("rows", "Rows", lines=6, max_lines=6, placeholder=hint)
            self._hidden("upload", "labels", "stored", "stored_name", "sheet")
            self.as_read = _html("${value}", value="", elem_id="as-read")
            self._note("rows")
            _notice("upload")
            with gr.Row(elem_id="reading"):
                self._line("header_row", "Header in row", placeholder="Automatic; 0 for none")
                self._line("split", "Split texts, words in a part", placeholder="Do not split")
                self.upload_labels = _upload("Attach labels", "upload-labels")

    def _schema(self, editor: Editor) -> None:
        # Gradio marks a server function with an attribute, which a partial function cannot take.
        def ask(question: Any) -> str:
            return columns.answer(editor, question)

        with gr.Column(elem_id="schema-part", elem_classes="part"):
            with gr.Row(elem_classes="heading"):
                _html("<h2>Answer</h2>")
                modes = [("Code", "schema"), ("Columns", "columns"), ("Plain text", "text")]
                self._input("mode", gr.Radio, choices=modes, label="Kind of answer", container=False)
            self._hidden("columns")
            self.columns_view = _widget("columns-view", [ask], value=columns.menus(Feedback()))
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
            self.continuation = _html('<div role="status">${value}</div>', value="", elem_id="continuation-note")

    def _examples(self) -> None:
        with gr.Accordion("Worked examples", open=False, elem_id="examples-part"):
            _hint(
                "Solved rows help a small model most. Attach a table of them, from a few to many thousands, with the "
                "answers in columns named as the fields. Or check result rows and keep those."
            )
            hint = "Cells with their header, pasted or typed with commas, or one JSON object on each line"
            self._box("examples", "Examples", lines=4, max_lines=12, placeholder=hint)
            self._hidden("examples_file")
            self.attached = _html("${value}", value="", elem_id="attached")
            self._note("examples")
            with gr.Row():
                self.upload_examples = gr.UploadButton("Attach examples", size="sm", elem_id="upload-examples")
                self.remove_examples = gr.Button("Remove attached examples", size="sm", elem_id="remove-examples")
            _notice("attach")
            info = "Left empty, every row is shown all the examples if they fit, and otherwise those most like it"
            self._line("nearest", "Nearest examples for each row", info=info, placeholder="Automatic")
            info = "The cells that you check by doubt or by hand teach the next run. The random sample never does."
            self._input("learn", gr.Checkbox, label="Learn from my checks", info=info)

    def _texts(self) -> None:
        with gr.Accordion("Dates, long texts and lists", open=False, elem_id="texts-part"):
            self._note("texts")
            info = "Automatic goes by the row's other dates, then by the table's"
            orders = [("Automatic", ""), ("9 March", "dmy"), ("September 3", "mdy")]
            self._input("date_order", gr.Radio, choices=orders, label="09/03/2025 means", info=info)
            info = "For each single value, the model reads the passages that match its description best"
            self._line("passages", "Words to read of a long text", info=info, placeholder="All that the model can")
            _hint(
                "A column of type text can take its values from a list of up to 100,000. Under a heading, the file's "
                "first column has the values, and further ones their other names."
            )
            self._hidden("choices")
            self.lists = _html("${value}", value="", elem_id="lists")
            self.upload_list = gr.UploadButton("Attach a list of choices", size="sm", elem_id="upload-list")
            _notice("list")

    def _system(self) -> None:
        with gr.Accordion("System prompt", open=False, elem_id="system-part"):
            hint = "Optional. The model reads this before the schema and every row."
            self._box("system", "System prompt", lines=3, max_lines=12, placeholder=hint)

    def _invention(self) -> None:
        with gr.Accordion("Invent rows", open=False, elem_id="invention-part"):
            self._note("invention")
            info = "The rows above are then optional. They take turns as seeds, and {{number}} counts from 1."
            self._line("count", "Rows to invent", info=info, placeholder="None: one answer for each row above")
            info = "One field on each line. A row that repeats an earlier one in all of them is asked again."
            self._input("unique", gr.Textbox, label="Fields that must not repeat", info=info, lines=2)

    def _sampling(self, max_new_tokens: int) -> None:
        self.temperature = _widget("temperature-line", [], value="")
        self._hidden("automatic")
        with gr.Accordion("Sampling", open=False, elem_id="sampling-part"):
            self._note("sampling")
            for name in dict.fromkeys(["temperature", "max_new_tokens", *SLIDERS]):
                slider = SLIDERS[name]
                if name == "max_new_tokens":
                    slider = slider._replace(maximum=min(slider.maximum, max_new_tokens))
                self._input(name, gr.Slider, buttons=[], **slider._asdict())
            info = "0 is off. Each retry doubles a token limit that was hit, and may raise the temperature to 0.7."
            self._input("retries", gr.Slider, label="Retries", info=info, maximum=MAX_RETRIES, step=1, buttons=[])
            with gr.Row():
                self._input("samples", gr.Number, label="Samples per row", minimum=1, precision=0, min_width=120)
                self._line("seed", "Seed", placeholder="Random")
            self._input("stop", gr.Textbox, label="Stop strings", info=r"One on each line; \n is a line break", lines=2)
            self._input("raw", gr.Checkbox, label="Raw mode: send the prompt alone, with no schema or chat template")
            self._input("fresh", gr.Checkbox, label="Ask the model again, reusing no stored rows")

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
            self.save_script = gr.Button("Download the script", size="sm", elem_id="save-script")
            _notice("script")


def _html(template: str, **options: Any) -> gr.HTML:
    """Gradio evaluates a template as JavaScript, so a visitor's text may only ever be a value."""
    return gr.HTML(html_template=template, **{"js_on_load": None, "apply_default_css": False} | options)


def _widget(name: str, functions: list[Any], value: str = "{}") -> gr.HTML:
    script = static(f"{name}.js")
    return _html(static(f"{name}.html"), value=value, js_on_load=script, server_functions=functions, elem_id=name)


def _notice(place: str) -> None:
    """Where static/form.js says what a click did, until the form is next edited."""
    _html(f'<div role="status" data-notice="{place}"></div>', elem_id=f"{place}-note")


def _hint(text: str) -> None:
    _html(f"<p>{text}</p>", elem_classes="hint")


def _upload(label: str, elem_id: str, **options: Any) -> gr.UploadButton:
    return gr.UploadButton(label, size="sm", elem_id=elem_id, elem_classes="quiet", **options)


def _small(label: str, style: str = "quiet", **options: Any) -> gr.Button:
    return gr.Button(label, size="sm", elem_classes=style, **options)
