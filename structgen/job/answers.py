"""What a valid answer is. Every answer passes through here, whatever the regex promised."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from pydantic import BaseModel, ValidationError

from structgen.compiler import compile_schema
from structgen.compiler.matching import matches
from structgen.compiler.strings import plain_text
from structgen.job.subset import computed_keys, with_keys
from structgen.quality.confidence import Confidence
from structgen.schema import answer_json
from structgen.schema.fields import output_fields

_pattern = lru_cache(maxsize=64)(plain_text)


class Invalid(Exception):
    """Why an answer is not valid."""


class AnswerSchema:
    """JSON that follows a model class or, with no class, plain text. `names` are the fields that are asked for."""

    def __init__(self, model: type[BaseModel] | None) -> None:
        self.model = model
        self.constraint = None if model is None else compile_schema(model)
        self.fields = output_fields(model)
        self.by_name = {field.name: field for field in self.fields}
        computed = computed_keys(model) if model else set()
        self.names = tuple(field.name for field in self.fields if not computed.intersection(field.path[:1]))
        self.confidence = Confidence(self.fields, is_json=model is not None)
        self.quoted_columns = [column for _, column in self.constraint._quotes] if self.constraint else []
        self._parts: dict[tuple[str, ...], AnswerSchema] = {self.names: self}

    def only(self, names: tuple[str, ...]) -> "AnswerSchema":
        """The least part of this schema that has these fields. An object is never split."""
        if names not in self._parts:
            keys = {key for name in names for key in self.by_name[name].path[:1]}
            is_all = keys == {key for name in self.names for key in self.by_name[name].path[:1]}
            model = self.model if is_all or self.model is None else with_keys(self.model, keys)
            self._parts[names] = self if model is self.model else AnswerSchema(model)
        return self._parts[names]

    def written(self, output: Any) -> str:
        """The text that the model would write for an output, or for some of its keys."""
        return answer_json(self.model, output) if self.model else output

    def output(self, text: str, cells: Mapping[str, str] | None = None, regex: str | None = None) -> Any:
        """The answer as plain JSON values. Its quotes are checked if cells are given. Raises Invalid."""
        if self.model is None or self.constraint is None:
            if regex is not None and not matches(_pattern(regex), text):
                raise Invalid("The answer does not match the regex.")
            return text
        try:
            output = self.model.model_validate_json(text).model_dump(mode="json", by_alias=True)
        except ValidationError as error:
            raise Invalid(_describe(error)) from None
        except Exception as error:  # A user's validator may raise anything; it fails this row alone.
            raise Invalid(f"A validator raised {type(error).__name__}: {error}") from None
        if cells and self.constraint._quotes and (problem := self.constraint._check_quotes(json.loads(text), cells)):
            raise Invalid(problem)
        return output

    def warnings(self, text: str) -> list[str]:
        """The signs in a valid answer that the model looped: a cap of ours was reached, or an item is repeated."""
        if not self.constraint:
            return []
        answer = json.loads(text)
        return [*self.constraint._cap_warnings(answer), *_repeats(answer)]


def _repeats(value: Any, path: str = "") -> Iterator[str]:
    """Only objects count, since a list of numbers or labels often holds one twice."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _repeats(inner, f"{path}.{key}" if path else key)
    elif isinstance(value, list):
        times = max(Counter(json.dumps(item) for item in value if isinstance(item, dict)).values(), default=0)
        if times > 1:
            name = f'"{path}"' if path else "The answer"
            yield f"{name} holds the same item {times} times. Check that the model did not repeat itself."


def _describe(error: ValidationError) -> str:
    faults = error.errors(include_url=False, include_context=False, include_input=False)
    lines = [
        (f'"{".".join(map(str, fault["loc"]))}": ' if fault["loc"] else "") + fault["msg"].rstrip(".") + "."
        for fault in faults[:5]
    ]
    return " ".join(lines) + (f" And {len(faults) - 5} more." if len(faults) > 5 else "")
