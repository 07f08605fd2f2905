"""The Columns view against the source that it writes."""

import inspect
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from structgen.compiler import compile_schema
from structgen.errors import SchemaError
from structgen.schema import load_schema, schema_notes
from structgen.schema.columns import TYPES, BeyondColumns, read_columns, write_columns
from structgen.schema.fields import output_fields
from tests.schema.python import run_in_python
from tests.schema.test_properties import seeded

ROW = "class Row(BaseModel):\n    "
NAMES = "First name,first_name,first-name,Größe,名前,class,None,2nd,_id,date,datetime,str,list,Field,json,model_config"
NAMES += ",model_dump_x,Config,%,#,ﬁt,fit,a.b,type,__root__,column,Price (€), padded ,x²,Row"
texts = st.text(st.characters(codec="utf-8"), max_size=8) | st.sampled_from(['"', "a\\", "\ntype x = 1", "```", "# a"])
words = texts.filter(str.strip)


@st.composite
def columns(draw):
    kind, optional = draw(st.sampled_from(list(TYPES))), draw(st.booleans())
    rules = {"text": {"max_length": 9, "pattern": r"^\d"}, "integer": {"ge": -1}, "list": {"min_length": 1}}
    choices = st.lists(texts, min_size=kind == "choice", max_size=12, unique=True)
    return {
        "name": draw(st.sampled_from(NAMES.split(",")) | words),
        "type": kind,
        "optional": optional,
        "description": draw(texts),
        "choices": draw(choices) if kind in ("choice", "list") else [],
        "source": draw(words) if kind == "quote" else "",
        "rules": draw(st.sampled_from([{}, rules.get(kind, {}), {"default": None} if optional else {}])),
    }


views = st.fixed_dictionaries(
    {
        "name": st.sampled_from(["Row", "Café"]),
        "description": st.lists(texts, max_size=3).map(lambda lines: inspect.cleandoc("\n".join(lines).strip())),
        "columns": st.lists(columns(), min_size=1, max_size=5, unique_by=lambda column: column["name"]),
    }
)


@settings(seeded, max_examples=150)
@given(views)
def test_columns_to_source_to_columns_changes_nothing(view):
    source = write_columns(json.loads(json.dumps(view)))
    assert read_columns(source) == view
    fields = output_fields(load_schema(source))
    assert [(field.path, field.nullable) for field in fields] == [
        ((c["name"],), c["optional"]) for c in view["columns"]
    ]


def test_the_source_is_python_too():
    names = NAMES.split(",")
    kinds = [kind for _ in names for kind in TYPES]
    shared = {"description": "d", "choices": ["a"], "source": "text"}
    source = write_columns({"columns": [{"name": n, "type": k, **shared} for n, k in zip(names, kinds, strict=False)]})
    assert compile_schema(run_in_python(source)).regex == compile_schema(load_schema(source)).regex
    assert schema_notes(load_schema(source)) == []


def test_other_spellings_are_read():
    source = (
        'class Pet(BaseModel):\n    """A pet.\n\n    Not a toy.\n    """\n    date: Optional[date] = None\n'
        "    tags: List[str] = Field(..., max_length=3)\n    legs: int = Field(4, ge=0)"
    )
    view = read_columns(source)
    assert (view["name"], view["description"]) == ("Pet", "A pet.\n\nNot a toy.")
    assert load_schema(write_columns(view)).model_json_schema() == load_schema(source).model_json_schema()


def test_a_rule_goes_with_its_type():
    view = read_columns(ROW + "a: int = Field(ge=1)")
    view["columns"][0]["type"] = "text"
    assert write_columns(view).endswith("a: str\n")


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (ROW + "a: int  # years", "Line 2 has a comment"),
        (ROW + "a: int\n    'Years.'", "Line 3"),
        (ROW + "a: int\n    def f(self): pass", "Line 3"),
        (ROW + "a: int\n    a: str", "Line 3"),
        (ROW + "_a: int", "Line 2"),
        (ROW + "a: dict[str, int]", "the type dict"),
        (ROW + "a: Literal[1, 2]", "the type Literal"),
        (ROW + "a: int = Field(examples=[1])", "examples="),
        (ROW + "a: int = Field(le=10**30)", "10 \\*\\* 30"),
        (ROW + "a: int = Field(alias='b')", "field name a"),
        ("N = 1\n" + ROW + "a: int", "Line 1"),
        ("class A(BaseModel):\n    n: int\n" + ROW + "a: int", "second class"),
        ("Use this:\n```\n" + ROW + "a: int\n```", "text around"),
        ('{"type": "string"}', "JSON Schema"),
        (ROW + "a: Strr", "has an error. Line 2"),
    ],
)
def test_what_would_be_lost_stays_code(source, reason):
    with pytest.raises(BeyondColumns, match=reason):
        read_columns(source)


def test_every_faulty_column_is_named():
    faulty = [{"name": " "}, {"name": "a", "type": "choice"}, {"name": "a"}, {"name": "b", "type": "quote"}]
    with pytest.raises(SchemaError) as caught:
        write_columns({"columns": faulty})
    assert [line[:8] for line in str(caught.value).split("\n")] == [f"Column {n}" for n in (1, 2, 3, 4)]
