"""The reader against Python on generated source, and against mangled source."""

import json
import re
from contextlib import suppress

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from structgen.errors import SchemaError
from structgen.schema import load_schema
from tests.schema.python import PRELUDE, describe, run_in_python
from tests.schema.test_source import SOURCES

seeded = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
HEAD = (
    "LIMIT = 3 * 4\nclass Kind(str, Enum):\n    A = 'a'\n    B = 'b'\nShort = Annotated[str, Field(max_length=LIMIT)]\n"
)


def written(template, *parts):
    return st.builds(template.format, *parts)


texts = st.text(max_size=6).map(repr)
leaves = st.one_of(
    st.sampled_from(["str", "int", "float", "bool", "Any", "date", "dt.time", "Decimal", "UUID", "Kind", "Short"]),
    st.sampled_from(["PositiveInt", "typing.List", "Optional['M0']", "List['M1']", "Literal[Kind.A]"]),
    written("Literal[{}, {}]", texts, st.integers() | st.booleans() | st.none()),
    written("conint(ge={}, multiple_of={})", st.integers(), st.integers(1, 9)),
    written("Annotated[float, Ge({!r})]", st.floats(allow_nan=False, allow_infinity=False)),
    written("Annotated[str, StringConstraints(min_length={}, pattern=r'^\\d+')]", st.integers(0, 9)),
)
WRAPPERS = ["list[{}]", "List[{}]", "Optional[{}]", "{} | None", "dict[str, {}]", "tuple[{}, ...]", "Sequence[{}]"]
types = st.recursive(
    leaves,
    lambda inner: st.one_of(
        st.builds(str.format, st.sampled_from([*WRAPPERS, "conlist({}, max_length=LIMIT)"]), inner),
        st.builds(str.format, st.sampled_from(["Union[{}, {}]", "Tuple[{}, {}]", "{} | {}"]), inner, inner),
    ),
    max_leaves=4,
)
defaults = st.one_of(
    st.sampled_from(["", " = None", " = -LIMIT", " = Field(...)", " = Field(default_factory=list)", " = Kind.B"]),
    written(" = Field({}, description={}, title={})", st.integers(), texts, texts),
    written(" = [{}, date(2020, 2, 29)]", texts),
)


@st.composite
def sources(draw):
    lines = [draw(st.sampled_from(["", "from __future__ import annotations"])), PRELUDE, HEAD]
    for number in range(draw(st.integers(2, 3))):
        lines.append(f"class M{number}({draw(st.sampled_from(['BaseModel', *(f'M{n}' for n in range(number))]))}):")
        lines.append("    " + draw(texts | st.sampled_from(["pass", "model_config = ConfigDict(extra='forbid')"])))
        for name in draw(st.lists(st.sampled_from(["a", "b_c", "größe", "名前"]), unique=True, max_size=3)):
            annotation = draw(types | types.map(repr))
            lines.append(f"    {name}: {annotation}{draw(defaults)}")
    return "\n".join(lines)


@settings(seeded, max_examples=120)
@given(sources())
def test_the_reader_agrees_with_python(source):
    expected = describe(run_in_python(source))
    assert describe(load_schema(source)) == expected


JSON_SCHEMA = {
    "$id": "urn:row",
    "type": "object",
    "properties": {"a": {"$ref": "#/$defs/a"}, "b": {"type": ["string", "null"], "pattern": "^a+", "format": "date"}},
    "patternProperties": {"^x": {"enum": [1, "a"]}},
    "required": ["a"],
    "$defs": {"a": {"anyOf": [{"items": {"$ref": "#"}, "minItems": 1}, {"multipleOf": 2, "not": {"const": 4}}]}},
}
ORIGINALS = [re.findall(r"\w+|\W", text) for text in [*SOURCES.values(), *[json.dumps(JSON_SCHEMA)] * 8]]
PIECES = sorted(
    {piece for pieces in ORIGINALS for piece in pieces} | {"```", "\0", "\ud800", "\\", "1e999", "1j", "..."}
)


@st.composite
def mangled(draw):
    pieces = list(draw(st.sampled_from(ORIGINALS)))
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(pieces) - 1))
        # A word for a word mostly still parses, and so gets past the parser to the reader.
        alike = [piece for piece in PIECES if piece.isalnum() == pieces[at].isalnum()]
        pieces[at] = draw(st.sampled_from(alike) | st.sampled_from(["", pieces[at] * 2]))
    return "".join(pieces)


@settings(seeded, max_examples=800)
@given(mangled() | st.text())
def test_mangled_text_raises_only_our_error(text):
    with suppress(SchemaError):
        assert isinstance(load_schema(text).model_fields, dict)
