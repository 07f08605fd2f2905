"""A probability for each field: the product of the probabilities of its value's tokens."""

import json
import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

from structgen.engines.base import Answer
from structgen.quality.outputs import Path
from structgen.records import OutputField

_decode = json.JSONDecoder().raw_decode
_GAP = re.compile(r"[\s,:]*")


class Confidence:
    def __init__(self, fields: Sequence[OutputField], is_json: bool) -> None:
        self._fields = fields
        self._objects = _parents(fields)
        self._lists = {field.path: field for field in fields if field.items}
        self._is_json = is_json
        # For a flat object in the regex's layout: each field's name, and the text that comes before its value.
        self._leads = [
            (field.name, ("{" if place == 0 else ", ") + json.dumps(field.name) + ": ")
            for place, field in enumerate(fields)
            if self._objects == {()}
        ]

    def of(self, answer: Answer, output: Any) -> dict[str, float | None]:
        """By field name. None where the engine gave no probabilities, or the model did not write the field."""
        if answer.tokens is None:
            return {field.name: None for field in self._fields}
        if not (self._is_json and self._objects):
            return {self._fields[0].name: _probability(sum(logprob for _, logprob in answer.tokens))}
        return self._of_flat(answer.text, answer.tokens) or _Tokens(answer.text, answer.tokens).by_field(
            self._fields, _spans(answer.text, self._objects, output), output
        )

    def _of_flat(self, text: str, tokens: Sequence[tuple[int, float]]) -> dict[str, float | None] | None:
        """A quick way for most answers: ASCII, flat and with every key where the regex puts it. Else None."""
        if not (tokens and text.isascii()):
            return None
        sizes, logprobs = zip(*tokens, strict=True)
        ends, end, found = list(accumulate(sizes)), 0, {}
        for name, lead in self._leads:
            start = end + len(lead)
            if not text.startswith(lead, end) or text[start].isspace():
                return None
            end = _decode(text, start)[1]
            first, last = bisect_right(ends, start - 1), bisect_left(ends, end + text[end - 1].isdigit())
            found[name] = _probability(sum(logprobs[first : last + 1]))
        return found

    def of_items(self, answer: Answer, output: Any) -> dict[str, list[dict[str, float | None]]]:
        """For each list field, the same for the fields of each item, in the order of the output."""
        if answer.tokens is None or not self._lists:
            return {}
        text, tokens = answer.text, _Tokens(answer.text, answer.tokens)
        spans = _spans(text, self._objects, output)
        found = {}
        for path, field in self._lists.items():
            items = field.pick(output)
            if path not in spans or not isinstance(items, list):
                continue
            written = list(_items(text, spans[path].start))
            if field.format == "set":  # Validation puts a set in any order, and drops what is repeated.
                written = [next((pair for pair in written if pair[1] == item), (-1, None)) for item in items]
            # Where a validator added or dropped items, nothing says which of them is which.
            if len(written) == len(items) and all(start >= 0 for start, _ in written):
                objects = _parents(field.items)
                found[field.name] = [
                    tokens.by_field(field.items, _spans(text, objects, item, start), item)
                    for (start, _), item in zip(written, items, strict=True)
                ]
        return found


class _Tokens:
    """An answer's tokens, found by the characters that they hold."""

    def __init__(self, text: str, tokens: Sequence[tuple[int, float]]) -> None:
        self._ends = list(accumulate(size for size, _ in tokens))
        self._logprobs = [logprob for _, logprob in tokens]
        self._bytes: Sequence[int] = (
            range(len(text) + 2) if text.isascii() else [0, *accumulate(len(c.encode()) for c in text + " ")]
        )

    def by_field(self, fields: Sequence[OutputField], spans: dict[Path, range], output: Any) -> dict[str, float | None]:
        found: dict[str, float | None] = {}
        for field in fields:
            path = field.path
            own = spans.get(path)
            if own is not None and len(path) <= 1:
                tokens = self._within(own)
                found[field.name] = _probability(sum(self._logprobs[tokens.start : tokens.stop]))
                continue
            # A parent's choice between null and an object counts for each of its fields.
            parents = [path[:depth] for depth in range(1, len(path)) if path[:depth] in spans]
            if own is None and not (parents and OutputField(parents[-1], "json").pick(output) is None):
                found[field.name] = None
                continue
            places = {place for part in (*parents, path) if part in spans for place in self._within(spans[part])}
            found[field.name] = _probability(sum(self._logprobs[place] for place in places))
        return found

    def _within(self, span: range) -> range:
        # The space before a value is included: the token that holds it already chooses between null and the rest.
        start, stop = self._bytes[max(span.start - 1, 0)], self._bytes[span.stop]
        return range(bisect_right(self._ends, start), min(bisect_left(self._ends, stop) + 1, len(self._ends)))


def _parents(fields: Sequence[OutputField]) -> set[Path]:
    return {field.path[:depth] for field in fields for depth in range(len(field.path))}


def _spans(text: str, objects: set[Path], output: Any, start: int = 0) -> dict[Path, range]:
    """Where each field of the value at `start` is written. An object spread over columns has its opening brace."""
    spans: dict[Path, range] = {}

    def scan(start: int, path: Path, output: Any) -> int:
        if path not in objects or text[start] != "{":
            end = _decode(text, start)[1]
            # A number has no closing mark, so the token after it is the choice to end it.
            spans[path] = range(start, end + text[end - 1].isdigit())
            return end
        spans[path] = range(start, start + 1)
        output = output if isinstance(output, dict) else {}
        at, place = _skip(text, start + 1), 0
        while text[at] != "}":
            key, at = _decode(text, at)
            if key not in output and place < len(output):  # The field is read and written under different aliases.
                key = list(output)[place]
            at = _skip(text, scan(_skip(text, at), (*path, key), output.get(key)))
            place += 1
        return at + 1

    scan(_skip(text, start), (), output)
    return spans


def _items(text: str, start: int) -> Iterator[tuple[int, Any]]:
    """Where each item of the list at `start` begins, with its value."""
    if text[start] != "[":
        return
    at = _skip(text, start + 1)
    while text[at] != "]":
        value, end = _decode(text, at)
        yield at, value
        at = _skip(text, end)


def _skip(text: str, at: int) -> int:
    return _GAP.match(text, at).end()  # type: ignore[union-attr]


def _probability(logprob: float) -> float | None:
    return None if math.isnan(logprob) else float(f"{math.exp(min(logprob, 0)):.6g}")
