"""What a valid answer is. Every answer passes through here, whatever the regex promised."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import Any

from pydantic import BaseModel, ValidationError

from structgen.compiler import compile_schema
from structgen.compiler.candidates import Candidates
from structgen.compiler.conversion import NotInText, Taken, taken_values, with_values
from structgen.compiler.matching import matches
from structgen.compiler.part import Path
from structgen.compiler.strings import plain_text
from structgen.job.choices import Entry, as_listed, long_lists
from structgen.job.subset import computed_keys, with_keys
from structgen.quality.confidence import Confidence
from structgen.schema import answer_json
from structgen.schema.answers import output_path, write_json
from structgen.schema.fields import json_schema, output_fields, wording
from structgen.tables.spelling import has_spelling, spelled
from structgen.values import AmbiguousDate, Order, stems

# How much a word counts in finding a field's value, by where the schema has it.
_WEIGHTS = {"choices": 0.5, "descriptions": 1.0, "names": 1.5}
_pattern = lru_cache(maxsize=64)(plain_text)


class Invalid(Exception):
    """Why an answer is not valid."""


class Unsettled(Invalid):
    """A date that may be read both ways. Asking again could only give another date."""


class AnswerSchema:
    """JSON that follows a model class or, with no class, plain text. `names` are the fields that are asked for.

    `model` is the class as the language model sees it, without the long lists of choices in `lists`.
    """

    def __init__(self, model: type[BaseModel] | None, choices: Mapping[str, list[Entry]] | None = None) -> None:
        self._whole = model
        model, self.lists = long_lists(model, choices or {})
        self.model = model
        self.constraint = None if model is None else compile_schema(model)
        self.fields = output_fields(model)
        self.by_name = {field.name: field for field in self.fields}
        computed = computed_keys(model) if model else set()
        self.names = tuple(field.name for field in self.fields if not computed.intersection(field.path[:1]))
        self.confidence = Confidence(self.fields, is_json=model is not None)
        self._spelt = list(filter(has_spelling, self.fields))
        self._notes = self.constraint._from_row if self.constraint else []
        self.slots = list(dict.fromkeys(note.slot for note in self._notes if note.slot))
        singles = (note for note in self._notes if note.path and all(isinstance(step, str) for step in note.path))
        self.single_slots = [(note.path, note.slot) for note in singles if note.slot]  # those outside lists
        self.quoted_columns = list(dict.fromkeys(slot.column for slot in self.slots if slot.column))
        self.quoted_text = {slot.column for slot in self.slots if slot.kind == "text"}
        self._parts: dict[tuple[tuple[str, ...], bool], AnswerSchema] = {(self.names, False): self}
        self.words = lru_cache(maxsize=1_000)(self._words)
        self.output_path = lru_cache(maxsize=10_000)(lambda path: output_path(model, path) if model else path)

    def only(self, names: tuple[str, ...], may_be_empty: bool = False) -> "AnswerSchema":
        """The least part of this schema that has these fields. An object is never split."""
        if (names, may_be_empty) not in self._parts:
            keys = {key for name in names for key in self.by_name[name].path[:1]}
            is_all = not may_be_empty and keys == {key for name in self.names for key in self.by_name[name].path[:1]}
            model = self.model if is_all or self.model is None else with_keys(self.model, keys, may_be_empty)
            self._parts[names, may_be_empty] = self if model is self.model else AnswerSchema(model)
        return self._parts[names, may_be_empty]

    def grouped(self, names: tuple[str, ...]) -> list[tuple[str, ...]]:
        """Each list on its own, and the other fields by the key of the output that holds them."""
        groups: dict[tuple[str, ...], list[str]] = {}
        for field in map(self.by_name.__getitem__, names):
            groups.setdefault(field.path if field.items else field.path[:1], []).append(field.name)
        return [tuple(group) for group in groups.values()]

    def is_list(self, names: tuple[str, ...]) -> bool:
        return len(names) == 1 and bool(self.by_name[names[0]].items)

    def convert(self, text: str, offers: Candidates, order: Order | None) -> tuple[str, Any, list[Taken]]:
        """An answer with its candidates converted, as text and as a value, and what it took. Raises Invalid."""
        try:
            answer = json.loads(text, parse_float=Decimal)
        except (ValueError, RecursionError):
            return text, None, []  # Validation says what is wrong with it.
        try:
            taken = taken_values(answer, self._notes, offers, order)
        except (NotInText, AmbiguousDate) as error:
            raise (Invalid if isinstance(error, NotInText) else Unsettled)(str(error)) from None
        if changed := [(one.path, one.value) for one in taken if one.value != one.given]:
            answer = with_values(answer, changed)
            text = write_json(answer)
        return text, answer, taken

    def as_copied(self, text: str, cells: Mapping[str, str]) -> str:
        """An example's answer with its dates and quoted values as its cells write them, which the model should copy."""
        with suppress(Invalid):  # A user's check may give a value that the cell does not hold.
            _, answer, taken = self.convert(text, Candidates(cells), "dmy") if self.slots else (text, None, [])
            return write_json(with_values(answer, ((one.path, one.written) for one in taken))) if taken else text
        return text

    def written(self, output: Any) -> str:
        """The text that the model would write for an output, or for some of its keys."""
        return answer_json(self.model, output) if self.model else output

    def output(self, text: str, cells: Mapping[str, str] | None = None, regex: str | None = None) -> Any:
        """The answer as plain JSON values. Its quotes are checked if cells are given. Raises Invalid."""
        if self.model is None or self.constraint is None:
            if regex is not None and not matches(_pattern(regex), text):
                raise Invalid("The answer does not match the regex.")
            return text
        if self.lists:
            try:
                text = as_listed(text, self.model, {self.by_name[name]: one for name, one in self.lists.items()})
            except ValueError as error:
                raise Invalid(str(error)) from None
        try:
            output = (self._whole or self.model).model_validate_json(text).model_dump(mode="json", by_alias=True)
        except ValidationError as error:
            raise Invalid(_describe(error)) from None
        except Exception as error:  # A user's validator may raise anything; it fails this row alone.
            raise Invalid(f"A validator raised {type(error).__name__}: {error}") from None
        if cells and self.constraint._quotes and (problem := self.constraint._check_quotes(json.loads(text), cells)):
            raise Invalid(problem)
        return (
            spelled(_with_digits(output, json.loads(text, parse_float=Decimal)), self._spelt) if self._spelt else output
        )

    def warnings(self, text: str) -> list[str]:
        """The signs in a valid answer that the model looped: a cap of ours was reached, or an item is repeated."""
        if not self.constraint:
            return []
        answer = json.loads(text)
        return [*self.constraint._cap_warnings(answer), *_repeats(answer)]

    def _words(self, path: Path) -> dict[str, float]:
        """The words that describe the value at this path of the output, each with its weight."""
        found = wording(json_schema(self.model, "serialization"), path) if self.model else {}
        return {stem: weight for kind, weight in _WEIGHTS.items() for stem in stems(" ".join(found.get(kind, ())))}


def _with_digits(output: Any, answer: Any) -> Any:
    """With each decimal as the answer writes it. Pydantic reads 19.90 through a float, as 19.9."""
    if isinstance(output, dict) and isinstance(answer, dict):
        return {key: _with_digits(value, answer.get(key)) for key, value in output.items()}
    if isinstance(output, list) and isinstance(answer, list) and len(output) == len(answer):
        return list(map(_with_digits, output, answer))
    if isinstance(output, str) and isinstance(answer, Decimal):
        with suppress(ArithmeticError):
            return str(answer) if Decimal(output) == answer else output
    return output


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
