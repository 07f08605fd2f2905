import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from pydantic import ValidationError

from structgen.errors import SchemaError
from structgen.schema import load_schema

PERSON = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "title": "Person",
    "type": "object",
    "properties": {"first name": {"type": "string"}, "age": {"minimum": 0}, "kids": {"items": {"$ref": "#"}}},
    "required": ["first name"],
}


def valid(schema, value):
    try:
        load_schema(schema).model_validate_json(json.dumps(value))
    except ValidationError:
        return False
    return True


@pytest.mark.parametrize("source", [PERSON, json.dumps(PERSON), f"Here:\n```json\n{json.dumps(PERSON, indent=2)}\n```"])
def test_the_model_stands_for_the_schema(source):
    model = load_schema(source)
    value = {"first name": "Zoë", "age": 1.5, "kids": [{"first name": ""}], "other": None}
    assert model.model_validate_json(json.dumps(value)).model_dump(mode="json") == value
    model.model_json_schema().clear()
    assert model.model_json_schema() == model.__structgen_json_schema__ == PERSON
    assert model.__name__ == "Person"


def test_errors_have_locations():
    with pytest.raises(ValidationError) as caught:
        load_schema(PERSON).model_validate_json('{"first name": 1, "kids": [{"first name": "a", "age": -1}]}')
    assert [error["loc"] for error in caught.value.errors()] == [("first name",), ("kids", 0, "age")]


@pytest.mark.parametrize("text", ["NaN", "[Infinity]", "1e999", "{", "[" * 150 + "]" * 150])
def test_only_json_is_valid(text):
    with pytest.raises(ValidationError):
        load_schema("true").model_validate_json(text)


def draft(number):
    return {"$schema": f"http://json-schema.org/draft-0{number}/schema#"}


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"multipleOf": 0.01}, 19.99, 19.999),
        ({"uniqueItems": True}, [1, True, [0], [False]], [{"a": 1}, {"a": 1.0}]),
        ({"minimum": 1, "exclusiveMinimum": True}, 2, 1),
        ({"items": [{"type": "null"}], "additionalItems": False}, [None], [None, 1]),
        ({"dependencies": {"a": ["b"]}}, {"a": 1, "b": 1}, {"a": 1}),
        (draft(3) | {"properties": {"a": {"required": True, "divisibleBy": 2}}}, {"a": 2}, {}),
        (draft(7) | {"definitions": {"a": {"type": "null"}}, "items": {"$ref": "#/definitions/a"}}, [None], [1]),
        ({"$id": "urn:a", "$defs": {"b": {"$id": "urn:b", "type": "null"}}, "$ref": "urn:b"}, None, 1),
        ({"$ref": "#/parts/a", "parts": {"a": {"pattern": "^a"}}}, "ab", "ba"),
        ({"pattern": r"^(?=.*\d)(?<x>.)\k<x>[^]$"}, "aa1", "aa1\n"),
        ({"pattern": r"^\p{L}+$"}, "Zoë", "a1"),
        (
            {"patternProperties": {"^a": {"type": "null"}, "b": {}}, "additionalProperties": False},
            {"ab": None},
            {"": 1},
        ),
        ({"allOf": [{"patternProperties": {"^a": {}}}], "unevaluatedProperties": False}, {"a.": 1}, {"ba": 1}),
    ],
)
def test_keywords(schema, good, bad):
    assert valid(schema, good)
    assert not valid(schema, bad)


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("date", "2024-02-29", "2023-02-29"),
        ("time", "23:59:59.5+01:00", "23:59:59"),
        ("date-time", "2024-02-29T00:00:00Z", "2024-02-30T00:00:00Z"),
        ("duration", "P1DT2H", "PT"),
        ("email", "a.b+c@example.org", "a..b@example.org"),
        ("idn-email", "é@例.jp", "é"),
        ("hostname", "a-b.example", "-a.example"),
        ("idn-hostname", "例.jp", "a b"),
        ("ipv4", "10.0.0.1", "10.0.0.256"),
        ("ipv6", "::1", ":::1"),
        ("uuid", "123e4567-e89b-12d3-a456-426614174000", "123e4567"),
        ("uri", "https://example.org/a?b=%20#c", "/a"),
        ("uri-reference", "../a", "a b"),
        ("iri", "https://例.jp/é", "é"),
        ("iri-reference", "é", "\\"),
        ("uri-template", "/a{?b,c}", "/a{"),
        ("json-pointer", "/a~0", "/a~"),
        ("relative-json-pointer", "1/a", "/a"),
        ("regex", "a+", "("),
    ],
)
def test_formats(name, good, bad):
    assert valid({"format": name}, good)
    assert valid({"format": name}, 1)
    assert not valid({"format": name}, bad)


SLOW, BAIT = "^(a|a?)+$", "a" * 80 + "!"
BRANCH = {"items": {"$ref": "#"}, "type": "array"}


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"pattern": SLOW}, BAIT),
        ({"pattern": "(?=a)" + SLOW}, BAIT),
        (draft(7) | {"items": {"$ref": "#"}, "pattern": SLOW}, [BAIT]),
        ({"items": draft(7) | {"pattern": SLOW}}, [BAIT]),
        ({"propertyNames": {"pattern": SLOW}}, {BAIT: 1}),
        ({"patternProperties": {SLOW: {}}, "additionalProperties": False}, {BAIT: 1}),
        ({"allOf": [{"patternProperties": {SLOW: {}}}], "unevaluatedProperties": False}, {BAIT: 1}),
        ({"anyOf": [BRANCH, BRANCH]}, json.loads("[" * 50 + "1" + "]" * 50)),
    ],
)
def test_validation_cannot_hang(schema, value):
    assert not valid(schema, value)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ('{\n"type": "object",\n}', "Line [23], column .*not valid JSON"),
        ("[1]", "is an object"),
        ('{"maximum": NaN}', "not a JSON number"),
        ({"const": {1, 2}}, "set"),
        ({"properties": {"a": {"type": "text"}}}, "#/properties/a/type: .*'text'"),
        ({"properties": {"a": {"pattern": "("}}}, "#/properties/a: .*not a regular expression"),
        ({"$ref": "#/$defs/a"}, "points to nothing"),
        ({"$ref": "#/title", "title": "a"}, "not a schema"),
        ({"$ref": "#/parts/a", "parts": {"a": {"minimum": "1"}}}, "#/parts/a/minimum"),
        ({"anyOf": [{"$ref": "#"}]}, "back to itself"),
        ({"$ref": "other.json"}, "outside the schema"),
        (5, "not int"),
    ],
)
def test_errors_name_the_place(source, message):
    with pytest.raises(SchemaError, match=message):
        load_schema(source)


def test_nothing_is_fetched(tmp_path):
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    (tmp_path / "a.json").write_text("{}")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/a.json"
        try:
            for schema in ({"$ref": url}, {"$dynamicRef": url}, {"$ref": (tmp_path / "a.json").as_uri()}):
                with pytest.raises(SchemaError, match="outside the schema"):
                    load_schema(schema)
            assert valid({"$schema": url, "$id": url, "items": {"$ref": url}}, [[]])
        finally:
            server.shutdown()
    assert asked == []
