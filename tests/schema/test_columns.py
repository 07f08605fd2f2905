"""The Columns view against the source that it writes."""

import inspect
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from structgen.compiler import compile_schema
from structgen.errors import SchemaError
from structgen.recipe.gallery import gallery
from structgen.records import column_key
from structgen.schema import load_schema, schema_notes
from structgen.schema.columns import COPIED, TYPES, BeyondColumns, read_columns, without_unfinished, write_columns
from structgen.schema.fields import output_fields
from tests.schema.python import run_in_python
from tests.schema.test_properties import seeded

ROW = "class Row(BaseModel):\n    "
NAMES = "First name,first_name,first-name,Größe,名前,class,None,2nd,_id,date,datetime,str,list,Field,json,model_config"
NAMES += ",model_dump_x,Config,%,#,ﬁt,a.b,type,__root__,column,Price (€),Decimal,x²,Row"
texts = st.text(st.characters(codec="utf-8"), max_size=8) | st.sampled_from(['"', "a\\", "\ntype x = 1", "```", "# a"])
words = texts.filter(str.strip)


@st.composite
def columns(draw, nested):
    kind = draw(st.sampled_from([kind for kind in TYPES if not (nested and kind == "group")]))
    many, optional = draw(st.booleans()), draw(st.booleans())
    rules = {"text": {"max_length": 9, "pattern": r"^\d"}, "integer": {"ge": -1}, "amount": {"decimal_places": 2}}
    own_rules = {"min_length": 1} if many else rules.get(kind, {})
    return {
        "name": draw(st.sampled_from(NAMES.split(",")) | words.map(lambda name: " ".join(name.split()))),
        "type": kind,
        "many": many,
        "optional": optional,
        "description": draw(texts),
        "choices": draw(st.lists(texts, min_size=1, max_size=12, unique=True)) if kind == "choice" else [],
        "source": draw(st.just("") | words) if kind in COPIED else "",
        "parts": draw(views(nested=True)) if kind == "group" else None,
        "rules": draw(st.sampled_from([{}, own_rules, {"default": None} if optional else {}])),
    }


@st.composite
def views(draw, nested=False):
    own = draw(st.lists(columns(nested), min_size=1, max_size=4, unique_by=lambda column: column_key(column["name"])))
    for number, column in enumerate(own):
        if column["parts"]:
            column["parts"]["name"] = f"Part{number}"
    description = inspect.cleandoc("\n".join(draw(st.lists(texts, max_size=3))).strip())
    return {"name": draw(st.sampled_from(["Row", "Café"])), "description": description, "columns": own}


@settings(seeded, max_examples=120)
@given(views())
def test_columns_to_source_to_columns_changes_nothing(view):
    source = write_columns(json.loads(json.dumps(view)))
    assert read_columns(source) == view
    assert [field.alias or name for name, field in load_schema(source).model_fields.items()] == [
        column["name"] for column in view["columns"]
    ]


@pytest.mark.parametrize("name", [name for name, recipe in gallery().items() if recipe.schema])
def test_a_ready_recipe_can_be_edited_as_columns(name):
    source = gallery()[name].schema
    written = load_schema(write_columns(read_columns(source)))
    assert written.model_json_schema() == load_schema(source).model_json_schema()
    assert compile_schema(written).regex == compile_schema(load_schema(source)).regex


def test_new_groups_get_class_names_that_hide_nothing():
    group = {"type": "group", "many": True, "parts": {"columns": [{"name": "Items"}]}}
    source = write_columns({"columns": [{"name": name, **group} for name in ("items", "field", "row")]})
    fields = output_fields(run_in_python(source))
    assert [[part.name for part in field.items] for field in fields] == [["Items"]] * 3


def test_the_source_is_python_too():
    names = NAMES.split(",")
    kinds = [kind for _ in names for kind in TYPES]
    shared = {"description": "d", "choices": ["a"], "source": "text", "parts": {"columns": [{"name": "a"}]}}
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
        ("class A(BaseModel):\n    n: int\n" + ROW + "a: A\n    b: A", "Line 5 has the type A"),
        ("Use this:\n```\n" + ROW + "a: int\n```", "text around"),
        ('{"type": "string"}', "JSON Schema"),
        (ROW + "a: Strr", "has an error. Line 2"),
    ],
)
def test_what_would_be_lost_stays_code(source, reason):
    with pytest.raises(BeyondColumns, match=reason):
        read_columns(source)


def test_every_faulty_column_is_named_and_can_be_left_out():
    items = {"name": "items", "type": "group", "parts": {"columns": [{"name": "what"}, {}]}}
    faulty = [{"name": " "}, {"name": "a", "type": "choice"}, {"name": "name"}, {"name": "Name "}, items]
    with pytest.raises(SchemaError) as caught:
        write_columns({"columns": faulty})
    assert re.findall(r"(?m)^Column ([\d.]+)", str(caught.value)) == ["1", "2", "4", "5.2"]
    source = write_columns(without_unfinished({"columns": faulty}))
    assert [field.name for field in output_fields(load_schema(source))] == ["name", "items.what"]
