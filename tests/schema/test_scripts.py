"""Whole scripts, as they are written for other libraries."""

import json
import re
from pathlib import Path

import pytest

from structgen.compiler import compile_schema
from structgen.errors import SchemaError
from structgen.schema import load_schema, schema_notes, unenforced_rules
from structgen.schema.fields import json_schema, output_fields

ROW = "class Row(BaseModel):\n    "
TEXT = Path(__file__).with_name("scripts.txt").read_text(encoding="utf-8")
SCRIPTS = re.findall(r"^=== (\w+): (.*?) === (.*?)\n(.*?)(?=^===|\Z)", TEXT, re.MULTILINE | re.DOTALL)


def admits(source, value):
    return bool(re.fullmatch(compile_schema(load_schema(source)).regex, json.dumps(value)))


def test_there_are_thirty_scripts():
    assert len(SCRIPTS) >= 30


@pytest.mark.parametrize(("name", "fields", "style", "source"), SCRIPTS, ids=[script[2] for script in SCRIPTS])
def test_a_script_loads_unchanged(name, fields, style, source):
    model = load_schema(source)
    assert (model.__name__, [field.name for field in output_fields(model)]) == (name, fields.split())
    assert compile_schema(model).checked_after == unenforced_rules(model) == []


@pytest.mark.parametrize(
    ("source", "notes"),
    [
        ("from pydantic import BaseModel, ValidationError\n'Text.'\n" + ROW + "a: int\nRow.model_rebuild()", []),
        ("import json\n\n" + ROW + "a: int\n    def f(self):\n        pass\n\nask(Row)", ["lines 1, 5-6 and 8,"]),
        ("class A(BaseModel):\n    n: int\n" + ROW + "a: int", ["is Row, on line 3. It does not use A.", "lines 1-2"]),
        (ROW + "a: int\nask(response_model=list[Row])", ["asks for list[Row], but the schema is one Row", "line 3"]),
        (ROW + "a: list[int] = Field(default_factory=lambda: [])", ["Line 2: passed over the code in default_factory"]),
        (ROW + "a: int = None\n    b: int | None = None\n    c: Any = None", ['field "a": None is its default']),
        (ROW + "a: int\n    'In years.'", ['Line 2, field "a": the model does not see the text under it']),
        (ROW + "a: str = Field('The name in full')", ['Line 2, field "a": the text in Field() is a default']),
    ],
)
def test_what_is_passed_over_is_named(source, notes):
    model = load_schema(source)
    assert all(part in note for part, note in zip(notes, schema_notes(model), strict=True))
    assert unenforced_rules(model) == []


def test_what_is_passed_over_is_not_run(tmp_path):
    canary = tmp_path / "canary"
    code = f"open({str(canary)!r}, 'w')"
    method = f"@wrap({code})\n    def f(self, x={code}): pass"
    model = load_schema(
        f"{code}\nclass A({code}): pass\n{ROW}a: int = Field(default_factory=lambda: {code})\n    {method}"
    )
    assert model(a=1).a == 1
    assert not canary.exists()


@pytest.mark.parametrize(
    ("source", "line"),
    [
        (ROW + "a: int\n    @model_validator(mode='after')\n    def f(self): pass", 3),
        ("from pydantic import validator as v\n" + ROW + "a: int\n    @v('a')\n    def f(cls, a): pass", 4),
        ("def rule(f): pass\n" + ROW + "a: int\n    @rule\n    def f(cls, a): pass", 4),
        (ROW + "a: int\n@field_validator('a')\ndef f(cls, a): pass", 3),
        (ROW + "a: int\n    _f = validator('a')(check)", 3),
        (ROW + "a: int\n    def model_post_init(self, context): pass", 3),
        (ROW + "a: int\n    @computed_field\n    @property\n    def b(self): pass", 3),
        ("@dataclass\nclass Row:\n    a: int\n    def __post_init__(self): pass", 4),
        ("class A(BaseModel):\n    @root_validator\n    def f(cls, v): pass\nclass Row(A):\n    a: int", 2),
        ("KINDS = ['a']\nKINDS.append('b')\n" + ROW + "a: Literal[tuple(KINDS)]", 2),
        ("N = 1\nif big:\n    N = 9\n" + ROW + "a: int = Field(le=N)", 2),
        (ROW + "a: str\nRow.model_config['str_max_length'] = 3", 3),
    ],
)
def test_code_that_bears_on_the_model_is_refused(source, line):
    with pytest.raises(SchemaError, match=f"^Line {line}[,:].*define the class in Python"):
        load_schema(source)


@pytest.mark.parametrize(
    ("fields", "good", "bad"),
    [
        ("a: str = Field(enum=['x', 'y'])", "y", "z"),
        ("a: Optional[int] = Field(None, choices=(1, 2))", None, 3),
        ("a: List[str] = Field(enum=['x'], max_length=2)", ["x", "x"], ["y"]),
        ("a: Annotated[str, Field(json_schema_extra={'enum': ['x']})]", "x", "y"),
        ("class K(Enum):\n        X = 'x'\n    a: str = Field(enum=[k.value for k in K])", "x", "y"),
        ("a: str = Field(enum=['x'], json_schema_extra={'example': 'x'})", "x", "y"),
        ("a: str = Field('x', const=True)", "x", "y"),
        ("a: constr(regex='b|c')", "cd", "ab"),
        ("a: conlist(int, max_items=1)", [1], [1, 2]),
        ("a: str\n    class Config:\n        max_anystr_length = 1", "x", "xy"),
    ],
)
def test_other_spellings_of_a_rule_are_enforced(fields, good, bad):
    assert admits(ROW + fields, {"a": good})
    assert not admits(ROW + fields, {"a": bad})
    assert schema_notes(load_schema(ROW + fields)) == []


@pytest.mark.parametrize("head", [ROW, "class Row(TypedDict):\n    ", "@dataclass\nclass Row:\n    "])
@pytest.mark.parametrize("annotation", ["Annotated[int, 'Area']", "Annotated[int, ..., 'Area']"])
def test_text_in_annotated_is_the_description(head, annotation):
    model = load_schema(f"{head}size: {annotation}")
    assert json_schema(model)["properties"]["size"] == {"type": "integer", "description": "Area"}


def test_all_errors_come_at_once_and_none_follows_from_another():
    source = (
        "N = load()\nclass K(Enum):\n    X = f()\n"
        + ROW
        + "a: Strr\n    b: int = Field(gte=1)\n    c: int = Field(le=N)\n"
        "    d: K\n    e: constr(pattern='(')\n    f: constr(pattern='[')\ng: int"
    )
    with pytest.raises(SchemaError) as caught:
        load_schema(source)
    assert re.findall(r"^Line (\d+)", str(caught.value), re.MULTILINE) == ["1", "3", "5", "6", "9", "10", "11"]
