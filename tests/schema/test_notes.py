"""Whatever was meant as a rule is enforced, or named in an error or a note."""

import json
import re

import pytest

from structgen.compiler import compile_schema
from structgen.errors import SchemaError
from structgen.schema import load_schema, schema_notes, unenforced_rules
from tests.schema.python import PRELUDE, run_in_python

ROW = "class Row(BaseModel):\n    "
PLACE = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOL = {"name": "place", "parameters": PLACE}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (ROW + "a: int = Field(gte=1, lte=5)", "no gte or lte. Did you mean ge and le?"),
        (ROW + "a: list[Annotated[int, Field(min=1)]]", "Did you mean ge?"),
        (ROW + "a: str = Field(maxLength=1)", "Did you mean max_length?"),
        (ROW + "a: int = Field(ge=1),", "Remove the comma"),
        (ROW + "a: str = Quote('text')", "Put it in the type"),
        (ROW + "a: str = StringConstraints(max_length=1)", "Put it in the type"),
        (ROW + "a: str\nage: int = Field(ge=11)\nprint(age)", 'Line 3: the field "age" is outside'),
        (ROW + "a: str\nage: int\nprint(age)", '"age" is outside'),
        (ROW + "a: date\ndate: date | None = None", '"date" is outside'),
        (ROW + "a: str\nAge: int = Field(ge=11)", '"Age" is outside'),
        (ROW + "a: str\nage = Field(ge=11)", '"age" is outside'),
        (ROW + "a: str\nmodel_config = ConfigDict(str_max_length=1)", "model_config is outside"),
        (ROW + "a: str\nclass Config:\n    str_max_length = 1", "Config is outside"),
        (ROW + "a: str\n    class config:\n        extra = 'forbid'", "capital C"),
        (ROW + "a: str\nclass Outer:\n    row: Row", "Write class Outer(BaseModel)"),
        (ROW + "a: str\nclass Other(Basemodel):\n    b: str", "Did you mean BaseModel?"),
    ],
)
def test_a_mistake_in_text_is_an_error(source, message):
    with pytest.raises(SchemaError, match=re.escape(message)):
        load_schema(source)


UNENFORCED = [
    ("a: int = Field(json_schema_extra={'minimum': 1})", "minimum=1 is not enforced. Write Field(ge=…)"),
    ("a: list[Annotated[str, Field(format='email')]]", "format='email' is not enforced"),
    ("a: int = Field(between=(1, 5))", "between=(1, 5) is not enforced"),
    ("a: str = Field(nullable=True)", "| None"),
    ("a: Literal['x', 'y'] = Field(enum=['x'])", "Literal"),
    ("a: Annotated[int, (1, 5)]", "(1, 5) in Annotated is not enforced"),
    ("a: str = ['calm', 'angry']", "only a default value"),
    ("a: str\n    model_config = ConfigDict(str_max_lenght=3)", "Did you mean str_max_length?"),
    ("a: str\n    model_config = {'json_schema_extra': {'minProperties': 2}}", "minProperties=2"),
    ("class K(Enum):\n        X = 'x',\n        Y = 'y'\n    a: K", "Remove the comma"),
    ("class T(TypedDict):\n        n: Annotated[int, Field(step=2)]\n    a: T | None", "step=2"),
]
IN_PYTHON = [
    ("a: int = Field(gte=1)", 'Field "a" of Row: gte=1 is not enforced. Write Field(ge=…)'),
    ("a: str = Field(enum=['x'])", "Literal"),
    ("a: int = Field(ge=1),", "Remove the comma"),
    ("a: str = Literal['x', 'y']", "only a default value"),
    ("a: Annotated[int, lambda n: n > 0]", "in Annotated is not enforced"),
    ("a: Annotated[str, pydantic.WithJsonSchema({'type': 'string', 'enum': ['x']})]", "enum="),
    ("a: str\n    class Config:\n        max_anystr_length = 1", "Did you mean str_max_length?"),
]
IN_TEXT = [
    ("a: Literal['x' 'y', 'z', 'it\\'s', '']", "Line 2: 'xy' is read as one choice"),
    ("a: Literal[\n'x',\n'y'\n'z']", "Line 4: 'yz' is read as one choice"),
    ("a: str = Field(format='x', json_schema_extra={'example': 'y'})", "format='x'"),
    ("a: int\n    def f(self):\n        pass\n        b: int = Field(ge=1)", "Line 5: this field is inside f"),
    ("a: int\n    _id: str", "_id starts with an underscore"),
    ("a: int = Field(ge=1)\n    a: int", 'Line 2: field "a" is not enforced, because line 3'),
    ("a: int\n    def check_a(cls, a):\n        assert a > 0", "Line 3: check_a is never called"),
]


@pytest.mark.parametrize(
    ("load", "fields", "message"),
    [(load_schema, *case) for case in UNENFORCED + IN_TEXT]
    + [(lambda source: run_in_python(PRELUDE + source), *case) for case in UNENFORCED + IN_PYTHON],
)
def test_a_rule_that_is_not_enforced_is_named(load, fields, message):
    model = load(ROW + fields)
    (note,) = unenforced_rules(model)
    assert message in note
    assert schema_notes(model)[0] == note


@pytest.mark.parametrize(
    "fields",
    [
        "a: int = Field(example=1, unit='kg', required=True)",
        "a: int = Field(ge=1, json_schema_extra={'minimum': 1, 'x-order': 1})",
        "a: Literal['x'] | None = Field(enum=['x'], nullable=True)",
        "a: Annotated[EmailStr, Strict()]\n    b: UUID4\n    c: JsonValue\n    d: PastDate\n    e: HttpUrl",
    ],
)
def test_what_is_harmless_gets_no_note(fields):
    assert schema_notes(load_schema(ROW + fields)) == []


@pytest.mark.parametrize(
    "wrapper",
    [
        {"name": "place", "strict": True, "schema": PLACE},
        {"type": "json_schema", "json_schema": {"name": "place", "schema": PLACE}},
        {"model": "m", "messages": [], "response_format": {"type": "json_schema", "json_schema": {"schema": PLACE}}},
        {"text": {"format": {"type": "json_schema", "name": "place", "schema": PLACE}}},
        {"output_config": {"format": {"type": "json_schema", "schema": PLACE}}},
        {"type": "function", "function": TOOL},
        {"type": "function", **TOOL},
        [{"type": "function", "function": TOOL}],
        {"tools": [{"name": "place", "input_schema": PLACE}]},
        {"toolSpec": {"name": "place", "inputSchema": {"json": PLACE}}},
        {"responseSchema": json.loads(json.dumps(PLACE).replace("object", "OBJECT").replace("string", "STRING"))},
    ],
)
@pytest.mark.parametrize("write", [json.dumps, repr])
def test_a_wrapper_gives_its_schema(wrapper, write):
    model = load_schema(write(wrapper))
    assert (model.model_json_schema(), schema_notes(model)) == (PLACE, [])


def test_a_tool_keeps_its_description():
    assert load_schema(TOOL | {"description": "Where"}).model_json_schema()["description"] == "Where"


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"vendor": "string", "total": "number"}, 'not a JSON Schema.*"properties": {"vendor"'),
        ({"title": "Dune", "description": "A novel"}, "sample row"),
        ({"name": "string", "type": "string"}, "sample row"),
        ({"type": "invoice", "total": 3}, "sample row"),
        ({"vendor": "Acme", "items": [{"name": "tea"}]}, "sample row"),
        ({"items": [{"name": "tea"}]}, "sample row"),
        ({"title": {"type": "string"}, "text": {"type": "string"}}, "Put these fields inside"),
        ({"text": {"type": "string"}}, "Put these fields inside"),
        ({"$schema": "https://json-schema.org/draft/2020-12/schema", "$defs": {"Place": PLACE}}, r'Add a "\$ref"'),
        ({"type": "json_object"}, "any JSON"),
        ({"tools": [TOOL, TOOL | {"name": "other"}]}, r"2 tools \(place, other\)"),
        ('{"properties": {"a": {"type": "string"}, "a": {"type": "null"}}}', '"a" twice'),
        ({"properties": {"a": {"type": "str"}, "b": {"type": "int"}}}, "properties/a/type.*\n.*properties/b/type"),
    ],
)
def test_json_that_is_no_schema_is_refused_with_the_way_forward(value, message):
    with pytest.raises(SchemaError, match=message):
        load_schema(value)


@pytest.mark.parametrize("rules", [{"type": "string"}, {"type": "string", "enum": ["x"]}, {"$ref": "#/parts/a"}])
def test_nullable_allows_null(rules):
    properties = {"a": rules | {"nullable": True}, "b": {"$ref": "#/parts/a"}}
    model = load_schema({"properties": properties, "parts": {"a": {"const": "x"}}})
    admitted = [re.fullmatch(compile_schema(model).regex, json.dumps({"a": a, "b": "x"})) for a in ("x", None, 1)]
    assert list(map(bool, admitted)) == [True, True, False]
    assert model.model_validate_json('{"a": null}').root == {"a": None}
    assert schema_notes(model) == []


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"type": "integer", "min": 1}, 'Did you mean "minimum"?'),
        ({"type": "string", "max_length": 1}, 'Did you mean "maxLength"?'),
        ({"type": "string", "choices": ["x"]}, 'Did you mean "enum"?'),
        ({"type": "array", "maxLength": 1}, "only to the type string"),
        ({"type": "string", "format": "datetime"}, 'Did you mean "date-time"?'),
        ({"name": "string"}, '"name" is not enforced'),
        ({"type": "object", "name": {"type": "string"}}, 'Put it under "properties"'),
        ({"type": ["string", "null"], "enum": ["x"]}, "null is never written"),
    ],
)
def test_a_keyword_that_does_nothing_is_named(schema, message):
    (note,) = unenforced_rules(load_schema({"properties": {"a": schema}}))
    assert note.startswith("At #/properties/a: ")
    assert message in note
