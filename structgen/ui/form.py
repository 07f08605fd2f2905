"""What the visitor has typed, and its translation to a recipe and back."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ValidationError

from structgen.errors import InputError, blame
from structgen.job.job import DEFAULT_RETRIES
from structgen.recipe import Recipe
from structgen.records import Row
from structgen.sampling import DEFAULTS, SETTINGS, check_sampling
from structgen.schema.columns import write_columns
from structgen.settings import Limits
from structgen.tables import parse_pasted

SLIDERS = {name: setting.slider for name, setting in SETTINGS.items() if setting.slider}
# The fields that say which rows there are and how they are read.
ROW_FIELDS = ("rows", "upload", "labels", "stored", "stored_name", "sheet", "header_row", "split")
_ESCAPES = {"\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t"}
_UNESCAPES = {escape: character for character, escape in _ESCAPES.items()}


class Form(BaseModel):
    """The page's inputs by name. Anyone can post these, so only their types are known.

    A number that may be left out is text, since a number box cannot tell empty from 0.
    """

    token: str = ""  # the browser's, which owns its runs
    key: str = ""  # to the run of `structgen review`
    run: str = ""  # the one on show
    continuing: str = ""  # as JSON, what the user has said about continuing a run
    title: str = ""
    description: str = ""
    rows: str = ""
    upload: str = ""  # one path on each line
    labels: str = ""  # a table whose columns join the uploaded documents
    stored: str = ""  # the run whose rows these are, where nothing was uploaded
    stored_name: str = ""
    sheet: str = ""
    header_row: str = ""
    split: str = ""
    mode: Literal["schema", "columns", "text"] = "schema"
    source: str = ""
    columns: str = ""  # the Columns view as JSON, for as long as it is ahead of `source`
    regex: str = ""
    system: str = ""
    prompt: str = ""
    temperature: float | None = None
    automatic: str = ""  # the temperature that the page put on the slider; any other there is the user's
    max_new_tokens: int | None = None
    top_p: float | None = None
    top_k: int | None = None
    min_p: float | None = None
    frequency_penalty: float | None = None
    presence_penalty: float | None = None
    retries: int = DEFAULT_RETRIES
    stop: str = ""
    seed: str = ""
    samples: int = 1
    raw: bool = False
    fresh: bool = False
    count: str = ""
    unique: str = ""
    examples: str = ""
    examples_file: str = ""
    nearest: str = ""
    learn: bool = False
    date_order: Literal["", "dmy", "mdy"] = ""
    passages: str = ""
    choices: str = ""  # as JSON, the path of each field's long list

    @classmethod
    def of(cls, values: Sequence[Any]) -> Self:
        """From the components' values, the token and then FIELDS. An emptied box gives None."""
        try:
            given = zip(cls.model_fields, values, strict=False)
            return cls(**{name: value for name, value in given if value is not None})
        except ValidationError as error:
            fault = error.errors()[0]
            name = str(fault["loc"][0])
            with blame("sampling" if name in (*SLIDERS, "samples", "retries") else None):
                raise InputError(f"{name}: {fault['msg']}.") from None

    @classmethod
    def from_recipe(cls, recipe: Recipe, temperature: float) -> Self:
        """All of the recipe but its rows, examples and lists, which may need a file. `temperature` is its job's."""
        sampling = check_sampling(recipe.sampling)
        sliders: dict[str, Any] = {name: getattr(sampling, name) for name in SLIDERS}
        sliders |= {"top_k": max(sampling.top_k, 0), "temperature": temperature}
        return cls(
            title=recipe.title,
            description=recipe.description,
            automatic=str(temperature) if recipe.sampling.get("temperature") is None else "",
            mode="text" if recipe.schema is None else "schema",
            source=(recipe.schema or recipe.unused_schema).rstrip("\n"),
            regex=sampling.regex or "",
            system=recipe.system,
            prompt=recipe.prompt,
            retries=DEFAULT_RETRIES if recipe.retries is None else recipe.retries,
            stop="\n".join(text.translate(str.maketrans(_ESCAPES)) for text in sampling.stop),
            seed=_as_text(sampling.sampling_seed),
            samples=recipe.samples,
            raw=not recipe.chat,
            count=_as_text(recipe.count),
            unique="".join(f"{name}\n" for name in recipe.unique),
            nearest=_as_text(recipe.nearest),
            split=_as_text(recipe.split),
            learn=recipe.learn,
            date_order=recipe.date_order or "",
            passages=_as_text(recipe.passages),
            **sliders,
        )

    def values(self) -> list[Any]:
        return list(self.model_dump().values())

    def changed(self, changes: Mapping[str, Any]) -> Self:
        return self.model_copy(update=changes)

    def uploads(self) -> list[str]:
        return self.upload.split("\n") if self.upload else []

    def label(self) -> str:
        """The name of the rows, unless they are typed."""
        first, *others = sorted(Path(path).name for path in self.uploads()) or [self.stored_name]
        return f"{first} and {len(others):,} more" if others else first

    def wishes(self, base: str) -> tuple[bool, list[Any]]:
        """Whether the user declined to continue this run, and the fields that they chose to ask again."""
        match _json(self.continuing):
            case {"base": said_of, "declined": bool(declined), "redo": list(redo)} if said_of == base:
                return declined, redo
        return False, []

    def lists(self) -> dict[str, Any]:
        return lists if isinstance(lists := _json(self.choices), dict) else {}

    def schema_text(self) -> str | None:
        if self.mode == "text":
            return None
        with blame("schema"):
            if view := self.unwritten_columns():
                return write_columns(view)
            if not self.source.strip():
                raise InputError("The schema is empty. Add a column, write a model in Code, or choose Plain text.")
        return self.source

    def recipe(self, examples: list[Row], lists: Mapping[str, Any]) -> Recipe:
        schema = self.schema_text()
        with blame("sampling"):
            sampling = self._sampling()
        with blame("invention"):
            count = whole_number(self.count, "The number of rows to invent")
        with blame("examples"):
            nearest = whole_number(self.nearest, "The number of nearest examples")
        with blame("rows"):
            split = whole_number(self.split, "The number of words in a part")
        with blame("texts"):
            passages = whole_number(self.passages, "The number of words to read")
        separator = "\n" if "\n" in self.unique else ","
        return Recipe(
            schema,
            self.prompt,
            sampling,
            examples,
            chat=not self.raw,
            samples=self.samples,
            system=self.system,
            retries=None if self.retries == DEFAULT_RETRIES else self.retries,
            count=count,
            unique=[name.strip() for name in re.split(separator, self.unique) if name.strip()],
            title=self.title,
            description=self.description,
            nearest=nearest,
            split=split,
            learn=self.learn,
            date_order=self.date_order or None,
            passages=passages,
            choices=dict(lists),
            unused_schema=self.source if schema is None else "",
        )

    def unwritten_columns(self) -> dict[str, Any] | None:
        """The Columns view, for as long as the source lacks its latest edits. The source cannot be edited meanwhile."""
        match _json(self.columns):
            case {"source": self.source, "view": dict(view)}:
                return view
        return None

    def sets_temperature(self) -> bool:
        return self.temperature is not None and self.temperature != _json(self.automatic)

    def _sampling(self) -> dict[str, Any]:
        sampling = {name: getattr(self, name) for name in SLIDERS} | {"top_k": self.top_k or -1}
        sampling = {name: value for name, value in sampling.items() if value not in (None, DEFAULTS[name])}
        sampling.pop("temperature", None)
        if self.sets_temperature():
            sampling["temperature"] = self.temperature
        if stops := [line for line in self.stop.split("\n") if line]:
            sampling["stop"] = [re.sub(r"\\[\\nrt]", lambda match: _UNESCAPES[match[0]], line) for line in stops]
        if (seed := whole_number(self.seed, "The seed")) is not None:
            sampling["sampling_seed"] = seed
        if self.mode == "text" and self.regex:
            sampling["regex"] = self.regex
        return sampling


FIELDS = tuple(Form.model_fields)[1:]


def whole_number(text: str, subject: str) -> int | None:
    """The number in a box that may be left empty."""
    if not (text := text.strip()):
        return None
    if not re.fullmatch(r"-?([0-9]{1,30}|[0-9]{1,3}(,[0-9]{3}){1,9})", text):
        raise InputError(f"{subject} is {text!r:.40}. Type a whole number, or leave it empty.")
    return int(text.replace(",", ""))


def json_lines(rows: Sequence[Row]) -> str:
    return "\n".join(json.dumps(row, ensure_ascii=False) for row in rows)


def parse_examples(text: str, limits: Limits) -> list[Row]:
    """One JSON object a line, or cells under a header, with tabs or commas between them."""
    if not text.lstrip().startswith("{"):
        return list(parse_pasted(text.lstrip("\r\n"), limits, header_row=1)) if text.strip() else []
    examples = []
    for number, line in enumerate(text.split("\n"), 1):
        example = _json(line) if line.strip() else {}
        if not isinstance(example, dict):
            raise InputError(f"Line {number} of the examples is not a JSON object. Write one object on each line.")
        examples += [example] if example else []
    return examples


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _as_text(number: int | None) -> str:
    return "" if number is None else str(number)
