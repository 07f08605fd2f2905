import json
import re
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from pydantic import AliasPath, BaseModel, ConfigDict, Field, Json, RootModel, ValidationError, computed_field

from structgen.compiler import compile_schema
from structgen.schema import answer_json, load_schema, to_object


class Cat(BaseModel):
    kind: Literal["cat"]
    name: str = Field(validation_alias="cat_name")


class Dog(BaseModel):
    kind: Literal["dog"]
    name: str = Field(validation_alias="dog_name")


@dataclass
class Fee:
    amount: Decimal


class Home(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)
    town: str = Field(validation_alias="in", serialization_alias="out")
    second: date = Field(validation_alias=AliasPath("days", 1))
    pets: list[Cat | Dog]
    fees: dict[str, tuple[int, Fee]]
    data: Json[list[int]]
    next: "Home | None"

    @computed_field
    def count(self) -> int:
        return len(self.pets)


INNER = {"in": "Zoë", "days": [None, "2020-01-02"], "pets": [], "fees": {}, "data": "[1]", "next": None}
PETS = [{"kind": "dog", "dog_name": "Rex"}, {"kind": "cat", "cat_name": "Tom"}]


@pytest.mark.parametrize(
    ("model", "answer"),
    [
        (Home, INNER | {"pets": PETS, "fees": {"a": [1, {"amount": 1.5}]}, "next": INNER}),
        (RootModel[list[Decimal | None]], [2, None, -0.25]),
        (load_schema({"properties": {"a b": {"type": "string"}}}), {"a b": "1.5"}),
    ],
)
def test_an_output_leads_back_to_the_answer(model, answer):
    text = json.dumps(answer, ensure_ascii=False)
    assert re.fullmatch(compile_schema(model).regex, text)
    instance = model.model_validate_json(text)
    output = instance.model_dump(mode="json", by_alias=True)
    assert answer_json(model, output) == text
    assert to_object(model, output) == instance


@pytest.mark.parametrize("output", [None, [], {"out": {"a": 1}, "pets": "x", "fees": {"a": [1, {"amount": "x"}, 2]}}])
def test_a_wrong_output_is_left_to_validation(output):
    with pytest.raises(ValidationError):
        to_object(Home, output)


@pytest.mark.parametrize(
    ("kind", "value", "written"),
    [
        (float, 0.00005, "0.00005"),
        (float, 1e16, "10000000000000000"),
        (float, 1e-30, "1e-30"),
        (Decimal, "0.00005", "0.00005"),
        (Decimal, "2.5E-7", "0.00000025"),
        (Decimal, "1E+3", "1000"),
        (Decimal, "1.50", "1.50"),
        (Annotated[Decimal, Field(decimal_places=2)], "19.9", "19.90"),
        (Annotated[Decimal, Field(decimal_places=2)], 20, "20.00"),
        (Annotated[Decimal, Field(decimal_places=2)], "19.900", "19.90"),
        (Annotated[Decimal, Field(max_digits=3)], "12.50", "12.5"),
        (Annotated[Decimal, Field(max_digits=22)], "1234567890.1234567891", '"1234567890.1234567891"'),
    ],
)
def test_a_number_is_written_as_the_regex_admits_it(kind, value, written):
    model = RootModel[list[kind]]
    assert answer_json(model, [value]) == f"[{written}]"
    assert re.fullmatch(compile_schema(model).regex, f"[{written}]")
