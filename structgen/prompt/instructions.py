"""The messages before a row's own. `benchmarks.accuracy` shows what a change here does to a small model.

Examples are chat turns, since inside one message they get far fewer rows right. None is made up from the schema's
choices: that helps extraction, but makes the model forget what it knows.
"""

import json
from typing import Any

from pydantic import BaseModel

from structgen.engines.base import Turn
from structgen.schema.fields import alternatives, json_schema

# Small models tend to copy the first choice in a schema that comes just before the row, and less so after a reply.
_REPLY = "Understood. I will read the input carefully, give the values that fit it, and use null for what is unknown."
_REPEATED_CHARS = 3_000
_PLAIN_KEYS = {"type", "enum", "const", "title", "description", "default"}
_WORDS = {"string": "text", "boolean": "true or false", "integer": "a whole number", "number": "a number"}


def opening_turns(model: type[BaseModel] | None, examples: list[tuple[str, str]], system: str = "") -> list[Turn]:
    """The user's system prompt, the schema, then each example's (prompt, answer)."""
    return _with_system(system, _schema_and_examples(model, examples))


def opening_before_nearest(model: type[BaseModel] | None, examples: list[tuple[str, str]], system: str) -> list[Turn]:
    """The shared messages where each row brings examples of its own."""
    if model is None:
        return _with_system(system, example_turns(examples))
    schema = json_schema(model)
    return _with_system(system, [("system", _as_list(schema, []) or _as_json(schema)), *example_turns(examples[::-1])])


def _with_system(system: str, turns: list[Turn]) -> list[Turn]:
    """Most chat templates take one system message, so the user's text joins ours."""
    if not system.strip():
        return turns
    if turns and turns[0][0] == "system":
        return [("system", f"{system}\n\n{turns[0][1]}"), *turns[1:]]
    return [("system", system), *turns]


def _schema_and_examples(model: type[BaseModel] | None, examples: list[tuple[str, str]]) -> list[Turn]:
    if model is None:
        return example_turns(examples)
    schema = json_schema(model)
    if not examples:
        return [("user", _as_json(schema)), ("assistant", _REPLY)]
    # Small models use null too seldom and lean on the last examples, so those with the most nulls go last.
    examples = sorted(examples, key=lambda example: _count_nulls(json.loads(example[1])))
    answers = [json.loads(answer) for _, answer in examples]
    # With one field, the last example's answer draws the most. Showing each twice, first in reverse, evens that out.
    short = sum(len(prompt) + len(answer) for prompt, answer in examples) <= _REPEATED_CHARS
    if len(schema.get("properties", ())) == 1 and len(examples) > 1 and short:
        examples = examples[::-1] + examples
    return [("system", _as_list(schema, answers) or _as_json(schema)), *example_turns(examples)]


def example_turns(examples: list[tuple[str, str]]) -> list[Turn]:
    return [turn for prompt, answer in examples for turn in (("user", prompt), ("assistant", answer))]


def _as_json(schema: dict[str, Any]) -> str:
    return f"Answer with one JSON value that follows this JSON Schema:\n{_json(schema)}"


def _as_list(schema: dict[str, Any], answers: list[Any]) -> str | None:
    """A line for each field, or None if the schema says more than such lines can."""
    known = {"type", "title", "description", "properties", "required", "additionalProperties", "$defs", "$schema"}
    if "properties" not in schema or schema.keys() - known or not all(isinstance(one, dict) for one in answers):
        return None
    lines = [schema["description"]] if "description" in schema else []
    lines.append("Answer with one JSON object with these fields:")
    for name, field in schema["properties"].items():
        words = _words(field, schema, [answer.get(name) for answer in answers])
        if words is None:
            return None
        lines.append(f"- {name}: {words}" if words else f"- {name}")
    return "\n".join(lines)


def _words(field: Any, root: dict[str, Any], shown: list[Any]) -> str | None:
    options = list(alternatives(field, root))
    values = [option for option in options if option.get("type") != "null"]
    if len(values) != 1 or not isinstance(field, dict) or field.keys() - _PLAIN_KEYS - {"$ref", "anyOf"}:
        return None
    (value,) = values
    choices = value.get("enum", [value["const"]] if "const" in value else None)
    if value.keys() - _PLAIN_KEYS or not (choices or str(value.get("type")) in _WORDS):
        return None
    nullable = len(options) > 1
    if choices is None:
        words = _WORDS[value["type"]]
    elif nullable or any(choice not in shown for choice in choices):
        words = "one of " + ", ".join(map(_json, choices))
    else:
        words = ""  # The examples show every choice, and a list would draw answers to some of them.
    # Null is named first, since small models use it too seldom.
    notes = [f"null if not mentioned, else {words}" if nullable else words, field.get("description")]
    return ". ".join(dict.fromkeys(filter(None, [*notes, value.get("description")])))


def _count_nulls(value: Any) -> int:
    return sum(map(_count_nulls, value.values())) if isinstance(value, dict) else int(value is None)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
