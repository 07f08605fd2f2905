"""What the visitor has typed, and its translation to a recipe and back."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, Self

from pydantic import BaseModel, ValidationError

from structgen.errors import InputError, blame
from structgen.recipe import Recipe
from structgen.records import Row
from structgen.sampling import DEFAULTS
from structgen.tables import parse_pasted


class Slider(NamedTuple):
    label: str
    minimum: float
    maximum: float
    step: float
    info: str


SLIDERS = {
    "temperature": Slider("Temperature", 0, 2, 0.05, "0 always takes the likeliest token"),
    "max_new_tokens": Slider("Max new tokens", 1, 8_192, 1, "A longer answer is cut off"),
    "top_p": Slider("Top p", 0.01, 1, 0.01, "1 is off"),
    # SGLang's "off" is -1 and it refuses 0, which a slider from -1 would have to pass.
    "top_k": Slider("Top k", 0, 200, 1, "0 is off"),
    "min_p": Slider("Min p", 0, 1, 0.01, "0 is off"),
    "frequency_penalty": Slider("Frequency penalty", -2, 2, 0.05, "Grows with each repeat"),
    "presence_penalty": Slider("Presence penalty", -2, 2, 0.05, "Once for any token seen"),
}
_ESCAPES = {"\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t"}
_UNESCAPES = {escape: character for character, escape in _ESCAPES.items()}


class Form(BaseModel):
    """The page's inputs by name. Anyone can post these, so only their types are known."""

    rows: str = ""
    upload: str = ""
    mode: Literal["schema", "text"] = "schema"
    source: str = ""
    regex: str = ""
    prompt: str = ""
    temperature: float | None = None
    max_new_tokens: int | None = None
    top_p: float | None = None
    top_k: int | None = None
    min_p: float | None = None
    frequency_penalty: float | None = None
    presence_penalty: float | None = None
    stop: str = ""
    seed: str = ""
    samples: int = 1
    raw: bool = False
    examples: str = ""

    @classmethod
    def of(cls, values: Sequence[Any]) -> Self:
        """From the components' values, in the order of FIELDS. An emptied box gives None."""
        try:
            return cls(**{name: value for name, value in zip(FIELDS, values, strict=False) if value is not None})
        except ValidationError as error:
            fault = error.errors()[0]
            name = str(fault["loc"][0])
            with blame("sampling" if name in (*SLIDERS, "samples") else None):
                raise InputError(f"{name}: {fault['msg']}.") from None

    @classmethod
    def from_recipe(cls, recipe: Recipe) -> Self:
        """The recipe must have passed Job's checks. Its rows are left out."""
        sampling = DEFAULTS | {key: value for key, value in recipe.sampling.items() if value is not None}
        stop, seed = sampling.get("stop") or [], sampling.get("sampling_seed")
        stops = [stop] if isinstance(stop, str) else stop
        sliders: dict[str, Any] = {name: sampling[name] for name in SLIDERS} | {"top_k": max(sampling["top_k"], 0)}
        return cls(
            mode="text" if recipe.schema is None else "schema",
            source=(recipe.schema or "").rstrip("\n"),
            regex=sampling.get("regex") or "",
            prompt=recipe.prompt,
            stop="\n".join(text.translate(str.maketrans(_ESCAPES)) for text in stops),
            seed="" if seed is None else str(seed),
            samples=recipe.samples,
            raw=not recipe.chat,
            examples=json_lines(recipe.examples),
            **sliders,
        )

    fresh: ClassVar[bool] = False

    def label(self) -> str:
        return Path(self.upload).name

    def values(self) -> list[Any]:
        return [getattr(self, name) for name in FIELDS]

    def same_job(self, other: "Form") -> bool:
        """The schema stays in its editor in plain text mode, and does not count there."""
        unused = {"source"} if self.mode == "text" else {"regex"}
        return self.model_dump(exclude=unused) == other.model_dump(exclude=unused)

    def recipe(self) -> Recipe:
        schema = self.source if self.mode == "schema" else None
        if schema is not None and not schema.strip():
            with blame("schema"):
                raise InputError("The schema is empty. Write a Pydantic model or a JSON Schema, or choose Plain text.")
        with blame("sampling"):
            sampling = self._sampling()
        with blame("examples"):
            examples = parse_examples(self.examples)
        return Recipe(schema, self.prompt, sampling, examples, chat=not self.raw, samples=self.samples)

    def _sampling(self) -> dict[str, Any]:
        sampling = {name: getattr(self, name) for name in SLIDERS} | {"top_k": self.top_k or -1}
        sampling = {name: value for name, value in sampling.items() if value not in (None, DEFAULTS[name])}
        if stops := [line for line in self.stop.split("\n") if line]:
            sampling["stop"] = [re.sub(r"\\[\\nrt]", lambda match: _UNESCAPES[match[0]], line) for line in stops]
        if seed := self.seed.strip():
            if not re.fullmatch(r"-?[0-9]{1,30}", seed):
                raise InputError(f"The seed is {seed!r:.40}. Type a whole number, or leave it empty.")
            sampling["sampling_seed"] = int(seed)
        if self.mode == "text" and self.regex:
            sampling["regex"] = self.regex
        return sampling


FIELDS = tuple(Form.model_fields)


def json_lines(rows: Sequence[Row]) -> str:
    return "\n".join(json.dumps(row, ensure_ascii=False) for row in rows)


def parse_examples(text: str) -> list[Row]:
    """One JSON object a line, or cells pasted from a spreadsheet."""
    if not text.lstrip().startswith("{"):
        return list(parse_pasted(text)) if text.strip() else []
    examples = []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            example = json.loads(line) if line.strip() else {}
        except (ValueError, RecursionError):
            example = None
        if not isinstance(example, dict):
            raise InputError(f"Line {number} of the examples is not a JSON object. Write one object on each line.")
        examples += [example] if example else []
    return examples
