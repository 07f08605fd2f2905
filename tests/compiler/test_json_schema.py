import json
import random
import re
from functools import cache
from re import _constants as ops
from re import _parser as parser

import pytest
from jsonschema import Draft202012Validator
from pydantic import ValidationError

from structgen.compiler import compile_schema
from structgen.errors import SchemaError
from structgen.schema import load_schema

STRING, INTEGER, NULL = {"type": "string"}, {"type": "integer"}, {"type": "null"}


def obj(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def array(items, **rules):
    return {"type": "array", "items": items, **rules}


def draft(number):
    return {"$schema": f"http://json-schema.org/draft-0{number}/schema#"}


@cache
def parsed(regex):
    return parser.parse(regex)


def walk(items, rng):
    """A random text that the parsed regex matches."""
    out = []
    for op, argument in items:
        if op is ops.LITERAL:
            out.append(chr(argument))
        elif op in (ops.IN, ops.NOT_LITERAL):
            out.append(member(argument if op is ops.IN else [(ops.NEGATE, None), (ops.LITERAL, argument)], rng))
        elif op is ops.BRANCH:
            out.append(walk(rng.choice(argument[1]), rng))
        elif op is ops.SUBPATTERN:
            out.append(walk(argument[3], rng))
        else:
            least, most, inner = argument
            times = min(most, least + rng.choice([0, 0, 1, 1, 2, 3, 12 if len(inner) == 1 else 0]))
            out += [walk(inner, rng) for _ in range(times)]
    return "".join(out)


def member(parts, rng):
    ranges = [(part, part) if op is ops.LITERAL else part for op, part in parts if op is not ops.NEGATE]
    if parts[0][0] is ops.NEGATE:
        outside = [code for code in (*range(128), 0xE9, 0x1F600) if not any(a <= code <= b for a, b in ranges)]
        return chr(rng.choice(outside))
    low, high = rng.choice(ranges)
    return chr(rng.choice([low, high, rng.randint(low, high)]))


def is_valid(model, text):
    try:
        model.model_validate_json(text)
    except ValidationError:
        return False
    return True


def samples(constraint, count):
    rng = random.Random(0)
    return [walk(parsed(constraint.regex), rng) for _ in range(count)]


def dumps(value):
    return json.dumps(value, ensure_ascii=False)


CAT = obj(["kind"], kind={"const": "cat"}, lives=INTEGER)
DOG = obj(["kind"], kind={"const": "dog"}, good={"type": "boolean"})
# name: the schema, values that the regex admits, values that it does not
ENFORCED = {
    "true": (True, [1, "a", None, [1], {"a": 1}], []),
    "no type": ({"minimum": 3}, [3, 3.5], [2]),
    "no type, but properties": ({"properties": {"a": INTEGER}}, [{"a": 1}], [1, {}]),
    "every key in order": (obj(b=STRING, a=NULL), [{"b": 'x"\n', "a": None}], [{"b": ""}, {"a": None, "b": ""}]),
    "required alone": ({"type": "object", "required": ["a"], "additionalProperties": INTEGER}, [{"a": 1}], [{}]),
    "a forbidden key": (obj(a=INTEGER, b=False), [{"a": 1}], [{"a": 1, "b": 1}]),
    "type list": ({"type": ["integer", "string", "null"], "maximum": 5, "maxLength": 1}, [5, "é", None], [6, "ab"]),
    "bounds": ({"type": "number", "exclusiveMinimum": 0, "maximum": 1.5}, [0.1, 1.5, 1], [0, 1.6]),
    "integer in fractional bounds": (INTEGER | {"minimum": 0.5, "exclusiveMaximum": 3.0}, [1, 2], [0, 3]),
    "multiples": (INTEGER | {"allOf": [{"multipleOf": 2}, {"multipleOf": 2.5}]}, [10, -20], [5, 4]),
    "cents": ({"type": "number", "multipleOf": 0.01, "minimum": 0}, [19.99, 3], [0.001]),
    "pattern and length": (STRING | {"pattern": "^[a-z]+$", "minLength": 2, "maxLength": 3}, ["ab"], ["a", "abcd"]),
    "enum under rules": ({"enum": ["a", "bb", 1, {"k": [1]}], "minLength": 2}, ["bb", 1, {"k": [1]}], ["a"]),
    "allOf": ({"allOf": [obj(a=INTEGER), obj(a={"minimum": 1}, b=NULL)]}, [{"a": 1, "b": None}], [{"a": 0, "b": None}]),
    "allOf, closed": ({"allOf": [obj(a=NULL) | {"additionalProperties": False}, obj(b=NULL)]}, [{"a": None}], []),
    "oneOf, tagged": ({"oneOf": [CAT, DOG]}, [{"kind": "cat", "lives": 9}], [{"kind": "dog", "lives": 9}]),
    "oneOf, optional tags": (
        {"oneOf": [CAT | {"required": []}, DOG | {"required": []}]},
        [{"kind": "dog", "good": True}],
        [{"good": True}],
    ),
    "a string but some": (STRING | {"not": {"enum": ["", "n/a"]}}, ["n", "n/ab", "é"], ["", "n/a"]),
    "declared and other keys": (obj(a=NULL) | {"additionalProperties": INTEGER}, [{"a": None, "ab": 1}], [{"a": 1}]),
    "recursion by many keys": (obj(**{key: {"$ref": "#"} for key in "abcde"}), [{}, {"b": {"a": {}}}], [{"b": 1}]),
    "oneOf, overlapping": (INTEGER | {"oneOf": [{"minimum": 3}, {"maximum": 5}]}, [2, 6], [3, 5]),
    "oneOf, constants": ({"oneOf": [{"const": n, "title": str(n)} for n in [*range(60), 0]]}, [1, 59], [0]),
    "either key": (
        obj(a=NULL, b=NULL) | {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
        [{"a": None}, {"b": None}],
        [{"a": None, "b": None}],
    ),
    "not a type": ({"not": {"type": ["string", "object", "array"]}}, [1, None], ["a"]),
    "not a number": (INTEGER | {"not": {"enum": [0, 5]}}, [-1, 1, 6], [0, 5]),
    "if": (
        obj(["c"], c={"enum": ["US", "CA"]}, zip=STRING)
        | {"if": obj(c={"const": "US"}), "then": obj(zip={"pattern": "^[0-9]{5}$"}), "else": obj(zip={"maxLength": 2})},
        [{"c": "US", "zip": "12345"}, {"c": "CA", "zip": "ab"}],
        [{"c": "US", "zip": "ab"}, {"c": "CA", "zip": "12345"}],
    ),
    "many ifs": (
        obj(["k"], k={"enum": list(range(12))}, v=INTEGER)
        | {"allOf": [{"if": obj(k={"const": n}), "then": obj(v={"maximum": n})} for n in range(12)]},
        [{"k": 7, "v": 7}],
        [{"k": 7, "v": 8}],
    ),
    "dependentRequired": (obj(a=NULL) | {"dependentRequired": {"a": ["b"]}}, [{"a": None, "b": 1}], [{"a": None}]),
    "dependentSchemas": (obj(["a"], a=INTEGER) | {"dependentSchemas": {"a": obj(a={"minimum": 1})}}, [{"a": 1}], []),
    "maxProperties": (obj(["b"], a=NULL, b=NULL) | {"maxProperties": 1}, [{"b": None}], [{"a": None, "b": None}]),
    "a map": ({"type": "object", "additionalProperties": INTEGER, "maxProperties": 2}, [{}, {"a": 1, "b": 2}], []),
    "keys by pattern": (
        {"type": "object", "patternProperties": {"^x_[a-z]$": INTEGER}, "additionalProperties": False},
        [{"x_a": 1}],
        [{"y": 1}, {"x_a": "a"}],
    ),
    "propertyNames": ({"type": "object", "propertyNames": {"enum": ["a", "b"]}}, [{"a": 1}], [{"c": 1}]),
    "unevaluatedProperties": (
        {"allOf": [{"allOf": [obj(a=NULL)], "unevaluatedProperties": False}, obj(b=NULL)]},
        [{"a": None}],
        [{"a": None, "b": None}],
    ),
    "array": (array(INTEGER, minItems=1, maxItems=2), [[1], [1, 2]], [[], [1, 2, 3]]),
    "prefixItems": (array(NULL, prefixItems=[INTEGER, STRING]), [[1, "a"], [1, "a", None]], [["a"], [1, "a", 1]]),
    "a tuple": ({"type": "array", "prefixItems": [INTEGER], "unevaluatedItems": False}, [[1]], [[1, 1]]),
    "contains": (array(INTEGER, contains={"const": 7}), [[7], [7, 1]], [[], [1]]),
    "unique choices": (array({"enum": ["a", "b", "c"]}, uniqueItems=True), [["a", "c"]], [["a", "a"]]),
    "recursion": (obj(["k"], k=array({"$ref": "#"})), [{"k": [{"k": [{"k": []}]}]}], [{"k": [{}]}]),
    "recursion by an optional key": (obj(n=NULL, k={"$ref": "#"}), [{"n": None}, {"n": None, "k": {"n": None}}], []),
    "one definition used at several levels": (
        obj(a={"$ref": "#/$defs/n"}, b=obj(c={"$ref": "#/$defs/n", "maximum": 1})) | {"$defs": {"n": INTEGER}},
        [{"a": 5, "b": {"c": 1}}],
        [{"a": 5, "b": {"c": 5}}],
    ),
    "draft 3": (draft(3) | {"type": ["null", INTEGER | {"divisibleBy": 2}], "disallow": "null"}, [2], [1, None]),
    "draft 4": (draft(4) | INTEGER | {"minimum": 1, "exclusiveMinimum": True}, [2], [1]),
    "draft 7": (draft(7) | {"type": "array", "items": [NULL], "additionalItems": False}, [[None]], [[None, None]]),
    **{
        name: (STRING | {"format": name}, [good], ["?"])
        for name, good in {
            "date": "2024-02-29",
            "time": "12:00:00Z",
            "date-time": "2024-02-29T12:00:00+01:00",
            "duration": "P1DT2H",
            "email": "a.b@example.org",
            "hostname": "example.org",
            "ipv4": "10.0.0.1",
            "ipv6": "2001:db8::1",
            "uri": "https://example.org/a",
            "uuid": "123e4567-e89b-12d3-a456-426614174000",
            "json-pointer": "/a/0",
        }.items()
    },
}


@pytest.mark.parametrize("name", ENFORCED)
def test_enforced(name):
    schema, admitted, refused = ENFORCED[name]
    model = load_schema(dumps(schema))
    constraint = compile_schema(model)
    assert constraint.checked_after == []
    assert [value for value in admitted if not re.fullmatch(constraint.regex, dumps(value))] == []
    assert [value for value in refused if re.fullmatch(constraint.regex, dumps(value))] == []
    assert [text for text in samples(constraint, 60) if not is_valid(model, text)] == []


@pytest.mark.parametrize(
    ("schema", "keyword", "good"),
    [
        (array(INTEGER, uniqueItems=True), "uniqueItems", [2, 1]),
        (STRING | {"pattern": "^(?=.*a).+b$"}, "pattern", "ab"),
        (STRING | {"format": "regex"}, "format", "a+"),
        (INTEGER | {"not": {"multipleOf": 7}}, "multipleOf", 8),
        ({"type": "object", "minProperties": 2}, "minProperties", {"a": 1, "b": 2}),
        (array(INTEGER, **{"not": {"items": {"minimum": 0}}}), "items", [1, -1]),
    ],
)
def test_checked_afterwards(schema, keyword, good):
    constraint = compile_schema(load_schema(obj(outer=obj(inner=schema))))
    assert [(entry["field"], keyword in entry["rule"]) for entry in constraint.checked_after] == [("outer.inner", True)]
    assert re.fullmatch(constraint.regex, dumps({"outer": {"inner": good}}))


@pytest.mark.parametrize(
    "schema",
    [
        False,
        INTEGER | {"minimum": 5, "maximum": 1},
        INTEGER | {"minimum": 0.1, "maximum": 0.9},
        {"allOf": [STRING, INTEGER]},
        {"enum": [1], "type": "string"},
        {"oneOf": [STRING, STRING]},
        array(False, minItems=1),
        {"$ref": "#"},
    ],
)
def test_a_schema_that_nothing_satisfies_names_the_field(schema):
    with pytest.raises(SchemaError, match=r'^Field "stars'):
        compile_schema(load_schema(obj(["stars"], stars=schema)))


def test_a_value_at_the_cap_of_recursion_is_flagged():
    constraint = compile_schema(load_schema(obj(["next"], next={"anyOf": [{"$ref": "#"}, NULL]})))
    values = [{"next": None}]
    while re.fullmatch(constraint.regex, dumps(deeper := {"next": values[-1]})):
        values.append(deeper)
    assert [bool(constraint._cap_warnings(value)) for value in values] == [False] * 4 + [True]


def test_too_much_logic_is_checked_afterwards():
    keys = [f"k{n}" for n in range(24)]
    rules = [{"if": obj(**{key: {"const": True}}), "then": obj(n={"minimum": 0})} for key in keys]
    schema = obj(keys, n=INTEGER, **{key: {"type": "boolean"} for key in keys}) | {"allOf": rules}
    constraint = compile_schema(load_schema(schema))
    assert constraint.checked_after
    assert re.fullmatch(constraint.regex, dumps({"n": 1} | dict.fromkeys(keys, True)))


VALUES = [None, True, False, 0, 1, 2, -3, 1.5, "", "a", "ab", "b", [], [1], [1, 1], ["a", 2], {}, {"a": 1}, {"b": "a"}]
VALUES += [{"a": "a", "b": 2}, {"a": None, "c": []}]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]


def generate(rng, depth):
    if rng.random() < 0.08:
        return rng.random() < 0.7

    def inner():
        return generate(rng, depth - 1)

    def several():
        return [inner() for _ in range(rng.randint(1, 3))]

    def keys():
        return rng.sample("abc", rng.randint(1, 2))

    makers = {
        "type": lambda: rng.sample(TYPES, rng.randint(1, 3)),
        "enum": lambda: rng.sample(VALUES, 4),
        "const": lambda: rng.choice(VALUES),
        "pattern": lambda: rng.choice(["^a", "b$", "^[ab]*$"]),
        "multipleOf": lambda: rng.choice([2, 3, 0.5]),
        "uniqueItems": lambda: True,
        "required": keys,
        "dependentRequired": lambda: {rng.choice("abc"): keys()},
    }
    makers |= dict.fromkeys(
        ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"], lambda: rng.randint(-4, 4) / 2
    )
    counts = [side + what for side in ("min", "max") for what in ("Length", "Items", "Properties", "Contains")]
    makers |= dict.fromkeys(counts, lambda: rng.randint(0, 2))
    if depth:
        makers |= dict.fromkeys(["allOf", "anyOf", "oneOf", "prefixItems"], several)
        makers |= dict.fromkeys(["not", "if", "items", "contains", "propertyNames", "additionalProperties"], inner)
        makers |= dict.fromkeys(["unevaluatedItems", "unevaluatedProperties"], inner)
        makers |= dict.fromkeys(["properties", "dependentSchemas"], lambda: {key: inner() for key in keys()})
        makers["patternProperties"] = lambda: {rng.choice(["^a", "^[bc]$"]): inner()}
    schema = {name: makers[name]() for name in rng.sample(list(makers), rng.randint(1, 4))}
    if "if" in schema:
        schema |= {name: inner() for name in rng.sample(["then", "else"], rng.randint(1, 2))}
    if rng.random() < 0.5:
        schema["type"] = rng.choice(TYPES[2:])
    if depth == 1 and rng.random() < 0.1:
        schema["properties"] = {"a": {"$ref": "#"}}
    return schema


def check_generated(seed, depth=2):
    """Whether the schema compiled with nothing left to check. jsonschema's own validator is the judge."""
    schema = generate(random.Random(seed), depth)
    judge, model = Draft202012Validator(schema), load_schema(dumps(schema))
    assert [is_valid(model, dumps(value)) for value in VALUES] == [judge.is_valid(value) for value in VALUES], schema
    try:
        constraint = compile_schema(model)
    except SchemaError:
        assert not any(map(judge.is_valid, VALUES)), schema
        return False
    for text in samples(constraint, 25):
        value = json.loads(text)
        assert constraint.checked_after or judge.is_valid(value), (schema, text)
    return not constraint.checked_after


def test_generated_schemas_compile_and_are_sound():
    assert sum(map(check_generated, range(100))) > 55
