import json
import subprocess
import sys
from pathlib import Path

import pytest

from structgen.schema import load_schema

ROW = "class Row(BaseModel):\n    "


def doubling(template, order):
    return "\n".join(template.format(n=n, next=n + 1) for n in order)


def using(*names):
    """A last model that needs these names. What a model does not need is never read."""
    return "\n" + ROW + f"a: Annotated[int, {', '.join(names)}]"


def holding(count):
    return "\n" + ROW + "a: " + " | ".join(f"M{n}" for n in range(count))


TWICE = "class M{n}(BaseModel):\n    a: M{next}\n    b: M{next}"
LAST = "\nclass M40(BaseModel):\n    a: int\n"
JSON_TWICE = {str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(40)} | {"40": {}}
HOSTILE = {
    "long text": "#" * 10_000_000,
    "brackets": ROW + "a: " + "list[" * 10_000 + "int" + "]" * 10_000,
    "fewer brackets": ROW + "a: " + "list[" * 150 + "int" + "]" * 150,
    "brackets in a string": ROW + "a: '" + "list[" * 10_000 + "int" + "]" * 10_000 + "'",
    "signs": "N = " + "-" * 100_000 + "1",
    "sums": "N = " + "1+" * 90_000 + "1",
    "attributes": ROW + "a: a" + ".a" * 90_000,
    "a repeat": ROW + "a: str = Field(pattern='a{1000000}')",
    "nested repeats": ROW + "a: str = Field(pattern='((a{100}){100}){100}')",
    "many patterns": ROW + "\n    ".join(f"a{n}: constr(pattern=r'\\w{{150}}{n}')" for n in range(2_000)),
    "patterns in many models": "".join(
        f"class M{n}(BaseModel):\n    a: constr(pattern=r'\\w{{150}}{n}')\n" for n in range(290)
    )
    + holding(290),
    "folding case": ROW + "a: constr(pattern=r'(?i)" + r"[\x00-\x{10ffff}]" * 5_000 + "')",
    "JSON verbose repeat": '{"pattern": "(?x)(?=a)((a{999}) {999}) {999}"}',
    "models used twice": LAST + doubling(TWICE, range(39, -1, -1)),
    "models used twice, forwards": doubling(TWICE, range(40)) + LAST + ROW + "a: M0",
    "models that all use each other": "\n".join(
        f"class M{n}(BaseModel):\n" + "".join(f"    a{m}: 'M{m}'\n" for m in range(20)) for n in range(20)
    ),
    "a chain of models": doubling("class M{n}(BaseModel):\n    a: 'M{next}'", range(250))
    + LAST.replace("40", "250")
    + holding(1),
    "aliases used twice": "T0 = int\n" + doubling("T{next} = tuple[T{n}, T{n}]", range(40)) + "\n" + ROW + "a: T40",
    "strings as types": "T0 = 'int'\n" + doubling("T{next} = 'tuple[T{n}, T{n}]'", range(40)) + "\n" + ROW + "a: T40",
    "a string that names itself": "T = 'T'\n" + ROW + "a: T",
    "lists used twice": "L0 = [1]\n" + doubling("L{next} = [L{n}, L{n}]", range(40)) + using("L40"),
    "strings used twice": "S0 = 'a'\n" + doubling("S{next} = S{n} + S{n}", range(60)) + using("S60"),
    "many heirs": ROW
    + "\n    ".join(f"a{n}: int" for n in range(1_000))
    + "".join(f"\nclass M{n}(Row): pass" for n in range(290))
    + holding(290),
    "many classes": "".join(f"class M{n}(BaseModel): pass\n" for n in range(400)) + holding(400),
    "a long join": "S = ('a' * 90_000).join('a' * 90_000)" + using("S"),
    "a power": "N = 10**10**10" + using("N"),
    "a shift": "N = 1 << 10**12" + using("N"),
    "squares": "N0 = 10**300\n" + doubling("N{next} = N{n} * N{n}", range(40)) + using("N40"),
    "a long string": "S = 'a' * 10**12" + using("S"),
    "a decimal": "N = Decimal('1e999999999')" + using("N"),
    "a bound as text": ROW + "a: Decimal = Field(le='1e999999999')",
    "JSON brackets": '{"enum": ' + "[" * 10_000 + "]" * 10_000 + "}",
    "JSON nesting": '{"items": ' * 100 + "{}" + "}" * 100,
    "JSON repeat": '{"pattern": "(?=a)a{1000000}"}',
    "JSON number": '{"maximum": 1' + "0" * 100_000 + "}",
    "JSON used twice": json.dumps({"$ref": "#/$defs/0", "$defs": JSON_TWICE}),
}
# The limit on processor time ends a reader that hangs; it is far above what one needs.
CHILD = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
from structgen.errors import SchemaError
from structgen.schema import load_schema
import psutil
answers = {}
for name, text in json.load(sys.stdin).items():
    try:
        answers[name] = repr(load_schema(text))
    except SchemaError as error:
        answers[name] = str(error)
status = open("/proc/self/status").read() if sys.platform == "linux" else ""
peak = int(status.split("VmHWM:")[1].split()[0]) * 1024 if status else psutil.Process().memory_info().rss
json.dump([answers, peak], sys.stdout)
"""


@pytest.fixture(scope="module")
def outcome():
    root = Path(__file__).parents[2]
    child = subprocess.run(
        [sys.executable, "-c", CHILD], input=json.dumps(HOSTILE), cwd=root, capture_output=True, text=True, check=True
    )
    return json.loads(child.stdout)


@pytest.mark.parametrize("name", HOSTILE)
def test_refusal_names_a_limit(outcome, name):
    answer = outcome[0][name]
    assert any(words in answer for words in ("limit", "levels deep", "too large")), answer
    assert len(answer) < 400


def test_refusals_take_little_memory(outcome):
    assert outcome[1] < 500 * 2**20


def test_the_limits_are_above_what_people_bring():
    fields = "\n    ".join(f"a{n}: str | None = Field(None, max_length=9, description='Field {n}')" for n in range(500))
    assert len(load_schema(ROW + fields).model_fields) == 500
    members = "".join(f"    A{n} = 'label {n}'\n" for n in range(3_000))
    assert len(load_schema(f"class K(Enum):\n{members}{ROW}k: K").model_fields["k"].annotation) == 3_000
    chain = doubling("class M{n}(BaseModel):\n    a: M{next} | None", range(39, 14, -1))
    assert len(load_schema(LAST + chain).model_json_schema()["$defs"]) == 25
    assert load_schema(ROW + "a: " + "list[" * 40 + "int" + "]" * 40).model_validate_json('{"a": [[]]}').a == [[]]
