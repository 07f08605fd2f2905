import itertools
import json
import re
from typing import Literal

import pytest
from pydantic import BaseModel, Field, RootModel

from structgen.compiler import compile_schema, narrowed
from structgen.errors import SchemaError
from structgen.schema import load_schema


class Inner(BaseModel):
    mood: Literal["calm", "zornig ü"]


class Row(BaseModel):
    team: Literal["a", "b", 1] | None = Field(validation_alias="in", serialization_alias="out")
    first: Inner | None
    second: Inner


DOCUMENT = Row.model_json_schema()
MOODS = [{"mood": "calm"}, {"mood": "zornig ü"}]
ANSWERS = [
    {"in": team, "first": first, "second": second}
    for team, first, second in itertools.product(["a", "b", 1, None], [*MOODS, None], MOODS)
]


@pytest.mark.parametrize(
    ("model", "team"),
    [
        (Row, "out"),
        (load_schema(DOCUMENT), "in"),
        (load_schema(DOCUMENT | {"additionalProperties": Inner.model_json_schema()}), "in"),
    ],
)
@pytest.mark.parametrize("teams", [["b"], [1, None, "not a team"]])
@pytest.mark.parametrize("moods", [["zornig ü"], [None], ["calm", None]])
def test_exactly_the_chosen_values_are_left(model, team, teams, moods):
    regex = narrowed(model, {(team,): teams, ("first", "mood"): moods}).regex
    left = [answer for answer in ANSWERS if re.fullmatch(regex, json.dumps(answer, ensure_ascii=False))]
    assert left == [one for one in ANSWERS if one["in"] in teams and (one["first"] or {}).get("mood") in moods]
    assert "not a team" not in regex


def test_no_choices_change_nothing_and_a_root_can_be_narrowed():
    assert narrowed(Row, {}).regex == compile_schema(Row).regex
    assert narrowed(RootModel[bool], {(): [False]}).regex == "false"
    with pytest.raises(SchemaError, match="none of the values"):
        narrowed(Row, {("out",): ["z"]})


def test_a_quote_beside_a_narrowed_field_is_still_made_for_its_row():
    model = load_schema('class Row(BaseModel):\n    city: Annotated[str, Quote("text")]\n    big: bool')
    regex = narrowed(model, {("big",): [True]})._for_row({"text": "Oslo"})[0].regex
    assert regex == r'\{"city": "Oslo", "big": true\}'
