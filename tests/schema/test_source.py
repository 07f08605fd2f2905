import gc
import textwrap
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from pydantic import ValidationError

from structgen.errors import SchemaError
from structgen.schema import load_schema
from structgen.schema.quote import Quote
from tests.schema.python import PRELUDE, describe, run_in_python

ROW = "class Row(BaseModel):\n    "
SOURCES = {
    "typing names": ROW + "a: List[Dict[str, Tuple[int, ...]]]\n    b: Optional[Set[int]]\n    c: Tuple[()]",
    "modules": "class Row(pydantic.BaseModel):\n    a: typing.List[dt.date] = pydantic.Field([dt.date(2020, 1, 2)])",
    "renamed imports": "from pydantic import BaseModel as B, Field as F\nimport typing as t\n"
    "class Row(B):\n    a: t.Any = F(1)",
    "aliases": "Name: TypeAlias = Annotated[str, Field(max_length=5)]\nNames = list[Name]\nId = NewType('Id', int)\n"
    + ROW
    + "a: Names | None\n    b: Id",
    "constants": "LOW, HIGH = -5, 2 * 10**3\nWORD = '[a-z]'\nKINDS = ('a', 'b')\nRULES = {'ge': 1}\n"
    + ROW
    + "a: int = Field(ge=LOW, le=HIGH - 1, description=f'to {HIGH}')\n    b: str = Field(pattern='^' + WORD * 2)\n"
    "    c: Literal[KINDS]\n    d: Literal[*KINDS, 'c']\n    e: int = Field(**RULES)",
    "docstrings": ROW + '"""One.\n\n    ```\n    two\n    ```\n    """\n    a: int\n    "not a description"',
    "forward references": "class A(BaseModel):\n    b: 'list[B]'\n    k: 'Literal[K.X]'\n"
    "class K(Enum):\n    X = 1\nclass B(BaseModel):\n    a: Optional['A']\n    me: List['B']\nA.model_rebuild()",
    "self": ROW + "next: Self | None",
    "inheriting from an unfinished model": "class A(BaseModel):\n    c: 'C | None'\nclass B(A):\n    n: int\n"
    "class C(B):\n    m: int",
    "enums": "class A(StrEnum):\n    X = auto()\n@unique\nclass B(IntEnum):\n    'Doc'\n    X = auto()\n    Y = X + 5\n"
    "class C(Flag):\n    X = auto()\n    Y = auto()\n    Z = X | Y\nD = Enum('D', 'p q')\n"
    + ROW
    + "a: A = A.X\n    b: B = B(6)\n    c: C\n    d: D\n    e: str = A.X.value",
    "factories": ROW + "a: list[int] = Field(default_factory=list)\n    b: date = Field(default_factory=date.today)",
    "values": ROW + "a: Decimal = Field(Decimal('1.5'), le=Decimal(9))\n    b: timedelta = timedelta(days=1)\n"
    "    c: datetime = Field(gt=datetime(2020, 1, 1, tzinfo=timezone.utc))\n    d: float = Field(lt=float('1e3'))",
    "constrained types": ROW
    + "a: conlist(conint(ge=1), max_length=2)\n    b: Annotated[list[int], Len(1, 2), Strict()]",
    "settings": ROW + "model_config = ConfigDict(alias_generator=to_camel, extra='forbid')\n    first_name: str",
    "old settings": ROW + "a: str\n    class Config:\n        str_max_length = 3",
    "class keywords": "class Row(BaseModel, extra='forbid', frozen=True):\n    a: int",
    "nested classes": ROW + "class K(Enum):\n        X = 1\n    N: ClassVar[int] = 3\n    _hidden: int = 0\n"
    "    k: K = K.X\n    n: int = Field(le=N)",
    "root models": "class Tree(RootModel[list['Tree']]):\n    pass\nclass Row(RootModel):\n    root: dict[str, Tree]",
    "typed dicts": "class T(TypedDict, total=False):\n    a: Required[int]\n    t: 'list[T]'\n" + ROW + "t: T",
    "a model as a default": "class A(BaseModel):\n    n: int\n" + ROW + "a: A = A(n=1)",
    "names that Pydantic has too": ROW + "json: str\n    model_name: str\n    copy: int = 1",
    "a long union": ROW + "a: " + " | ".join(f"Literal[{n}]" for n in range(150)),
}


@pytest.mark.parametrize("name", SOURCES)
def test_builds_what_python_builds(name):
    source = PRELUDE + SOURCES[name]
    assert describe(load_schema(source)) == describe(run_in_python(source))


PLAIN = "from pydantic import BaseModel\n\nclass Row(BaseModel):\n    a: int\n"


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (PLAIN, 4),
        (f"```python\n{PLAIN}```", 5),
        (f"Here it is:\n```bash\npip install pydantic\n```\n~~~\n{PLAIN}~~~\nUse it well.", 9),
        (f"```py\n{PLAIN}", 5),
        (textwrap.indent(f"```\n{PLAIN}```", "   "), 5),
        ("# note\n" + textwrap.indent(PLAIN, "\t"), 5),
        (textwrap.indent(PLAIN, "    ").strip(), 4),
        ("\ufeff" + PLAIN.replace("\n", "\r\n"), 4),
        (PLAIN.replace("    ", "\xa0" * 4), 4),
        (
            "from __future__ import annotations\nfrom pydantic import *\nfrom typing import Callable\n"
            + ROW
            + "a: int",
            5,
        ),
    ],
)
def test_pasted_text_keeps_its_line_numbers(text, line):
    assert load_schema(text).__structgen_lines__ == {"a": line}


def test_inherited_fields_keep_their_lines():
    model = load_schema("class A(BaseModel):\n    a: int\n    b: int\nclass B(A):\n    b: str\n    c: int")
    assert model.__structgen_lines__ == {"a": 2, "b": 5, "c": 6}
    assert model(a=1, b="x", c=2).model_dump() == {"a": 1, "b": "x", "c": 2}


@pytest.mark.parametrize(
    ("head", "quote"),
    [("", "Quote"), ("from structgen import Quote\n", "Quote"), ("import structgen\n", "structgen.Quote")],
)
def test_quote(head, quote):
    model = load_schema(f"{head}{ROW}near: Annotated[str, {quote}('text')]")
    assert model.model_fields["near"].metadata == [Quote("text")]


@pytest.mark.parametrize(
    ("source", "good", "bad"),
    [
        (ROW + "date: date | None = None\n    end: date = date(2020, 1, 1)", '{"date": "2020-01-02"}', '{"date": "x"}'),
        (ROW + "a: datetime.date\n    b: datetime", '{"a": "2020-01-02", "b": 0}', '{"a": "x", "b": 0}'),
        (ROW + "next: Row | None", '{"next": {"next": null}}', '{"next": {}}'),
        ("type Tree = int | list[Tree]\n" + ROW + "type: Tree", '{"type": [1, [2]]}', '{"type": [[null]]}'),
        ("class A(BaseModel):\n    n: int\nRows = RootModel[list[A]]", '[{"n": 1}]', '{"n": 1}'),
        ("class A(BaseModel):\n    n: int\nclass K(Enum):\n    X = 1", '{"n": 1}', "1"),
    ],
)
def test_reads_what_was_meant(source, good, bad):
    model = load_schema(source)
    model.model_validate_json(good)
    with pytest.raises(ValidationError):
        model.model_validate_json(bad)


def test_the_example_in_the_manual():
    manual = (Path(__file__).parents[2] / "docs" / "schema-text.md").read_text(encoding="utf-8")
    assert list(load_schema(manual).model_fields) == ["name", "house", "born", "tags"]


def test_attribute_docstrings():
    model = load_schema(ROW + "model_config = ConfigDict(use_attribute_docstrings=True)\n    a: int\n    'The age.'")
    assert model.model_json_schema()["properties"]["a"]["description"] == "The age."


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("", "empty"),
        ("N = 1", "no model"),
        ("name: str", "Line 1: .*outside a class"),
        (ROW + "a: int\n  b: int", "Line 3: .*not valid Python"),
        (ROW + "a = 1", 'Line 2, field "a": .*colon'),
        (ROW + "a: int\n    b: Optinal[int]", 'Line 3, field "b": .*Did you mean Optional'),
        (ROW + "a: 'list[Missing]'", 'Line 2, field "a": Missing is not defined'),
        (ROW + "a: 5", "Line 2.*not a type"),
        (ROW + "a: str = Field(max_lenght=3)", "Line 2.*Did you mean max_length"),
        (ROW + "a: int\n    b: str = Field(pattern='(')\n    c: int", 'Line 3, field "b": .*unclosed group'),
        (ROW + "a: 'Row'\n    b: str = Field(pattern='(?=a)')", 'Line 3, field "b": .*look-around'),
        (ROW + "a: date = date(2020, 13, 1)", "Line 2.*month"),
        (ROW + "a: int\0", "Line 2.*U.0000"),
        ("class Row:\n    a: int", r"Line 1.*Row\(BaseModel\)"),
    ],
)
def test_errors_name_the_place(source, message):
    with pytest.raises(SchemaError, match=message):
        load_schema(source)


@pytest.mark.parametrize(
    ("source", "line"),
    [
        ("import os\n" + ROW + "a: os.PathLike", 3),
        ("from . import models\n" + ROW + "a: models.Place", 3),
        ("import re\n" + ROW + "a: str = Field(pattern=re.compile('a'))", 3),
        ("def f(): pass\n" + ROW + "a: int = f()", 1),
        (ROW + "a: int\n    @field_validator('a')\n    def f(cls, a): return a", 3),
        ("from pydantic import AfterValidator\n" + ROW + "a: Annotated[int, AfterValidator(int)]", 3),
        (ROW + "a: int = Field(ge=(lambda: 1)())", 2),
        (ROW + "a: ImportString", 2),
        (ROW + "a: pydantic.FilePath", 2),
        (ROW + "a: Pattern", 2),
        (ROW + "a: int = len('a')", 2),
        (ROW + "a: int = BaseModel.__subclasses__()", 2),
        (ROW + "a: str = '{0.__class__}'.format(1)", 2),
        (ROW + "a: list = [n for n in (1, 2)]", 2),
        (ROW + "model_config = ConfigDict(regex_engine='python-re')", 2),
        (ROW + "model_config = {'regex_' + 'engine': 'python-re'}", 2),
        (ROW + "class Config:\n        regex_engine = 'python-re'", 2),
        ("class Row(BaseModel, regex_engine='python-re'): pass", 1),
        ("class Row(BaseModel, metaclass=dict): pass", 1),
        (ROW + "a: Annotated[int, Discriminator(bytes)]", 2),
        ("class E(bytes, Enum):\n    A = 10**12\n" + ROW + "a: E", 1),
        (ROW + "a: 'Row' = Field({}, validate_default=True)\n    b: 'Row' = Field({}, validate_default=True)", 1),
    ],
)
def test_code_is_refused_with_the_way_round(source, line):
    with pytest.raises(SchemaError, match=f"^Line {line}[,:].*define the class in Python"):
        load_schema(source)


@pytest.mark.parametrize(
    "template",
    [
        *("a: CODE", "a: list[CODE]", "a: List[CODE]", "a: Optional[CODE]", "a: int | CODE", "a: list[[CODE]]"),
        *("a: Annotated[CODE, 1]", "a: conlist(CODE)", "a: conset(item_type=CODE)", "a: RootModel[CODE]"),
        *("a: NewType('N', CODE)", "a: TypeAliasType('N', CODE)", "a: 'CODE'", "a: dict[*(CODE, CODE)]"),
        *("a: ClassVar[CODE]", "a: list[E.X]", "a: list[E.X.value]", "a: ForwardRef(CODE)", "a: Type[CODE]"),
        *("__annotations__ = {'a': CODE}", "__pydantic_extra__: CODE", "a: TypedDict('T', {'a': CODE})"),
    ],
)
def test_no_string_is_evaluated(template, tmp_path):
    canary = tmp_path / "canary"
    code = f"open({str(canary)!r}, 'w').close() or int"
    with pytest.raises(SchemaError):
        load_schema(f"CODE = {code!r}\nclass E(str, Enum):\n    X = CODE\n{ROW}{template}")
    assert not canary.exists()


@pytest.mark.parametrize("line", ["model_validate_json: ClassVar = 1", "class model_dump(BaseModel): pass"])
def test_methods_cannot_be_replaced(line):
    with pytest.raises(SchemaError, match="keeps this name"):
        load_schema(ROW + line)


def test_an_earlier_text_does_not_change_a_later_one():
    for options in (["a", "b"], ["b", "a"]):
        schema = load_schema(f"{ROW}a: List[Literal{options}]").model_json_schema()
        assert schema["properties"]["a"]["items"]["enum"] == options


@pytest.mark.parametrize(
    "source",
    [
        "class K(Enum):\n    X = 1\nclass A(BaseModel):\n    k: Optional[K]\n    r: List['Row']\n" + ROW + "a: List[A]",
        "class A(BaseModel):\n    n: int\nRow = RootModel[list[A]]",
        '{"properties": {"a": {"pattern": "a"}}}',
    ],
)
def test_classes_are_freed(source):
    references = [weakref.ref(load_schema(source)) for _ in range(5)]
    for _ in range(3):
        gc.collect()
    assert [reference() for reference in references[:-1]] == [None] * 4


def test_threads_do_not_mix_their_names():
    def load(n):
        model = load_schema(f"class A(BaseModel):\n    b: List['B']\nclass B(BaseModel):\n    n{n}: int\n{ROW}a: A")
        return list(model.model_json_schema()["$defs"]["B"]["properties"])

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(load, range(24))) == [[f"n{n}"] for n in range(24)]
