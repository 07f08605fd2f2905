"""Jobs whose fake model copies from its prompt, and may write only what its grammar admits."""

import json

import jsonschema
from pydantic import create_model

import structgen
from structgen.compiler.matching import matches
from structgen.records import InputRow
from structgen.tables import Table
from tests.support.fake import FakeEngine


def row_of(**fields):
    return create_model(
        "Row", **{name: kind if isinstance(kind, tuple) else (kind, ...) for name, kind in fields.items()}
    )


def admits(request, answer):
    """Whether the regex and the JSON Schema for servers both take the answer."""
    by_regex = matches(request.grammar.tree(), json.dumps(answer, ensure_ascii=False))
    checker = jsonschema.Draft202012Validator(
        request.grammar.schema(), format_checker=jsonschema.FormatChecker(["date"])
    )
    return by_regex and checker.is_valid(answer)


def answered(texts, schema, reply, **options):
    """The records and the requests. `reply` is the answer, or gives it for the text and the keys that are asked for."""

    def checked(request):
        keys = list(request.grammar.schema().get("properties", ()))
        answer = reply(request.prompt.parts[1], keys) if callable(reply) else reply
        assert admits(request, answer), answer
        return json.dumps(answer, ensure_ascii=False)

    rows = [text if isinstance(text, InputRow) else InputRow({"text": text}) for text in texts]
    with FakeEngine(checked) as engine:
        result = structgen.generate(Table(["text"], lambda: iter(rows)), schema, "{{text}}", engine=engine, **options)
        return result.records(), engine.requests


def marked(record, key):
    one = record["evidence"][key]
    return record["input"][one["column"]][one["start"] : one["end"]]
