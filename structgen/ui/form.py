"""What the visitor has typed, and its translation to a recipe and back."""

import json
import re
from collections.abc import Sequence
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
ROW_FIELDS = ("rows", "upload", "sheet", "header_row", "split")
_ESCAPES = {"\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t"}
_UNESCAPES = {escape: character for character, escape in _ESCAPES.items()}


class Form(BaseModel):
    """The page's inputs by name. Anyone can post these, so only their types are known.

    A number that may be left out is text, since a number box cannot tell empty from 0.
    """

    rows: str = ""
    upload: str = ""  # one path on each line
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

    @classmethod
    def of(cls, values: Sequence[Any]) -> Self:
        """From the components' values, in the order of FIELDS. An emptied box gives None."""
        try:
            return cls(**{name: value for name, value in zip(FIELDS, values, strict=False) if value is not None})
        except ValidationError as error:
            fault = error.errors()[0]
            name = str(fault["loc"][0])
            with blame("sampling" if name in (*SLIDERS, "samples", "retries") else None):
                raise InputError(f"{name}: {fault['msg']}.") from None

    @classmethod
    def from_recipe(cls, recipe: Recipe) -> Self:
        """All of the recipe but its rows and examples, which may need a file."""
        if isinstance(recipe.sampling, list):
            raise InputError(
                "This recipe has sampling settings for each row, which the page cannot show. "
                "Move them into columns such as sampling.temperature, or run it with structgen run."
            )
        sampling = check_sampling(recipe.sampling)
        sliders: dict[str, Any] = {name: getattr(sampling, name) for name in SLIDERS}
        sliders["top_k"] = max(sampling.top_k, 0)
        return cls(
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
            unique="\n".join(recipe.unique),
            nearest=_as_text(recipe.nearest),
            **sliders,
        )

    def values(self) -> list[Any]:
        return [getattr(self, name) for name in FIELDS]

    def uploads(self) -> list[str]:
        return self.upload.split("\n") if self.upload else []

    def label(self) -> str:
        """What was uploaded, if anything."""
        first, *others = sorted(Path(path).name for path in self.uploads()) or [""]
        return f"{first} and {len(others):,} more" if others else first

    def schema_text(self) -> str | None:
        if self.mode == "text":
            return None
        with blame("schema"):
            if view := self._unwritten_columns():
                return write_columns(view)
            if not self.source.strip():
                raise InputError("The schema is empty. Add a column, write a model in Code, or choose Plain text.")
        return self.source

    def recipe(self, examples: list[Row]) -> Recipe:
        schema = self.schema_text()
        with blame("sampling"):
            sampling = self._sampling()
        with blame("rows"):
            count = whole_number(self.count, "The number of rows to invent")
        with blame("examples"):
            nearest = whole_number(self.nearest, "The number of nearest examples")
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
            unique=[name.strip() for name in self.unique.split("\n") if name.strip()],
            nearest=nearest,
            unused_schema=self.source if schema is None else "",
        )

    def _unwritten_columns(self) -> dict[str, Any] | None:
        """The Columns view, if it was edited after the source that it shows. An edit to the source outranks it."""
        match _json(self.columns):
            case {"source": self.source, "view": dict(view)} if self.mode == "columns":
                return view
        return None

    def _sampling(self) -> dict[str, Any]:
        sampling = {name: getattr(self, name) for name in SLIDERS} | {"top_k": self.top_k or -1}
        sampling = {name: value for name, value in sampling.items() if value not in (None, DEFAULTS[name])}
        if stops := [line for line in self.stop.split("\n") if line]:
            sampling["stop"] = [re.sub(r"\\[\\nrt]", lambda match: _UNESCAPES[match[0]], line) for line in stops]
        if (seed := whole_number(self.seed, "The seed")) is not None:
            sampling["sampling_seed"] = seed
        if self.mode == "text" and self.regex:
            sampling["regex"] = self.regex
        return sampling


FIELDS = tuple(Form.model_fields)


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
    """One JSON object a line, or cells pasted from a spreadsheet."""
    if not text.lstrip().startswith("{"):
        return list(parse_pasted(text, limits)) if text.strip() else []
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
