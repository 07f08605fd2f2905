"""A probability for each field: the product of the probabilities of its value's tokens."""

import json
import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from structgen.engines.base import Answer
from structgen.records import OutputField

Path = tuple[str, ...]
_decode = json.JSONDecoder().raw_decode
_GAP = re.compile(r"[\s,:]*")


class Confidence:
    def __init__(self, fields: Sequence[OutputField], is_json: bool) -> None:
        self._fields = [(field.name, field.path) for field in fields]
        self._objects = {field.path[:depth] for field in fields for depth in range(len(field.path))}
        self._is_json = is_json

    def of(self, answer: Answer, output: Any) -> dict[str, float | None]:
        """By field name. None where the engine gave no probabilities, or the model did not write the field."""
        if answer.tokens is None:
            return {name: None for name, _ in self._fields}
        if not (self._is_json and self._objects):
            return {self._fields[0][0]: _probability(sum(logprob for _, logprob in answer.tokens))}
        text = answer.text
        spans: dict[Path, tuple[int, int]] = {}
        self._scan(text, len(text) - len(text.lstrip()), (), output, spans)
        if not text.isascii():
            spans = {path: (len(text[:a].encode()), len(text[:b].encode())) for path, (a, b) in spans.items()}
        ends = list(accumulate(size for size, _ in answer.tokens))
        logprobs = [logprob for _, logprob in answer.tokens]
        tokens = {path: range(bisect_right(ends, a), bisect_left(ends, b) + 1) for path, (a, b) in spans.items()}

        found: dict[str, float | None] = {}
        for name, path in self._fields:
            own = tokens.get(path)
            if own is not None and len(path) == 1:
                found[name] = _probability(sum(logprobs[own.start : own.stop]))
                continue
            # A parent's choice between null and an object counts for each of its fields.
            parents = [path[:depth] for depth in range(1, len(path)) if path[:depth] in tokens]
            if own is None and not (parents and OutputField(parents[-1], "json").pick(output) is None):
                found[name] = None
                continue
            places = {place for parent in parents for place in tokens[parent]}.union(own or ())
            found[name] = _probability(sum(logprobs[place] for place in places if place < len(logprobs)))
        return found

    def _scan(self, text: str, start: int, path: Path, output: Any, spans: dict[Path, tuple[int, int]]) -> int:
        """Note the span of the value at `start`, or of its opening brace if it is spread, and return its end."""
        # The space before a value is included: the token that holds it already chooses between null and the rest.
        before = max(start - 1, 0)
        if path not in self._objects or text[start] != "{":
            end = _decode(text, start)[1]
            # A number has no closing mark, so the token after it is the choice to end it.
            spans[path] = (before, end + text[end - 1].isdigit())
            return end
        spans[path] = (before, start + 1)
        output = output if isinstance(output, dict) else {}
        at, place = _skip(text, start + 1), 0
        while text[at] != "}":
            key, at = _decode(text, at)
            if key not in output and place < len(output):  # The field is read and written under different aliases.
                key = list(output)[place]
            at = _skip(text, self._scan(text, _skip(text, at), (*path, key), output.get(key), spans))
            place += 1
        return at + 1


def _skip(text: str, at: int) -> int:
    return _GAP.match(text, at).end()  # type: ignore[union-attr]


def _probability(logprob: float) -> float | None:
    return None if math.isnan(logprob) else float(f"{math.exp(min(logprob, 0)):.6g}")
