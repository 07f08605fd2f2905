import itertools
import json
import math
import random

import pytest
from pydantic import BaseModel, Field

from structgen.engines.base import Answer
from structgen.quality.confidence import Confidence
from structgen.records import OutputField
from structgen.schema.fields import output_fields


class Address(BaseModel):
    city: str
    floor: int


class Home(BaseModel):
    name: str | None
    address: Address | None


def answered(model, *tokens):
    """A token is its text or bytes, alone if it is certain and else with its probability."""
    pairs = [token if isinstance(token, tuple) else (token, 1) for token in tokens]
    pieces = [piece if isinstance(piece, bytes) else piece.encode() for piece, _ in pairs]
    text = b"".join(pieces).decode()
    answer = Answer(text, "end", [(len(piece), math.log(p)) for piece, (_, p) in zip(pieces, pairs, strict=True)])
    output = model and model.model_validate_json(text).model_dump(mode="json", by_alias=True)
    return Confidence(output_fields(model), model is not None), answer, output


def confidence(model, *tokens):
    reader, answer, output = answered(model, *tokens)
    return pytest.approx(reader.of(answer, output))


def test_keys_do_not_count_and_the_choice_of_null_does():
    tokens = ('{"', ("name", 0.1), '":', (" null", 0.6), ', "', ("address", 0.1), '":', (" ", 0.5), "null", "}")
    assert confidence(Home, *tokens) == {"name": 0.6, "address.city": 0.5, "address.floor": 0.5}


def test_split_characters_stay_with_their_field():
    smile = "😀".encode()
    name = ('{"name":', (' "', 0.9), "日本語", (smile[:1], 0.5), (smile[1:], 0.5), ('",', 0.8))
    city = (' "address":', (' {"', 0.5), 'city": "', (b"\xc3", 0.2), b"\xa9", '",')
    floor = (' "floor": ', ("4", 0.7), ("}}", 0.9))
    assert confidence(Home, *name, *city, *floor) == {"name": 0.18, "address.city": 0.1, "address.floor": 0.315}


def test_aliases_lists_and_text_that_looks_like_json():
    class Odd(BaseModel):
        first: str = Field(validation_alias="1st", serialization_alias="one")
        tags: list[int]

    tokens = ('{"1st": "', ('\\", \\"tags\\": }', 0.5), '", "tags":', (" [", 0.9), ("1", 0.5), "]}")
    assert confidence(Odd, *tokens) == {"one": 0.5, "tags": 0.45}


def test_plain_text_counts_every_token():
    assert confidence(None, ("a", 0.5), ("b", 0.5), ("", 0.8)) == {"output": 0.2}


def test_each_item_of_a_list_has_its_own_confidence():
    class Town(BaseModel):
        homes: list[Address]
        codes: set[int]
        unused: list[str] | None

    first = ('{"homes": [{"city":', (' "Zürich"', 0.5), ', "floor":', (" 1", 0.9), "},")
    second = (' {"city":', (' "]"', 0.2), ', "floor":', (" 2", 0.3), "}],")
    codes = (' "codes": [', ("2", 0.4), ",", (" 1", 0.6), ",", (" 2", 0.1), '], "unused": null}')
    reader, answer, output = answered(Town, *first, *second, *codes)
    assert output["codes"] == [1, 2]
    assert reader.of_items(answer, output) == {
        "homes": [{"city": 0.5, "floor": 0.9}, {"city": 0.2, "floor": 0.3}],
        "codes": [{"output": 0.6}, {"output": 0.4}],
    }
    assert reader.of_items(Answer(answer.text, "end", None), output) == {}


def test_the_quick_way_for_flat_answers_agrees_with_the_general_one():
    fields = [OutputField((name,), "json") for name in "abc"]
    quick, general, chance = Confidence(fields, True), Confidence(fields, True), random.Random(0)
    general._leads = []
    for _ in range(200):
        output = {name: chance.choice([None, 12, -0.5, "x, y", "", True, [1, 2], {"a": 1}]) for name in "abc"}
        text = json.dumps(output)
        cuts = [0, *sorted(chance.sample(range(1, len(text)), 8)), len(text)]
        answer = Answer(text, "end", [(end - start, -chance.random()) for start, end in itertools.pairwise(cuts)])
        assert quick._of_flat(text, answer.tokens) == general.of(answer, output)
