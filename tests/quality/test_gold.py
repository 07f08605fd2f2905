from datetime import date, datetime, time
from decimal import Decimal
from typing import Any, Literal

import pytest
from pydantic import BaseModel, create_model

from structgen.quality.equality import same
from structgen.quality.gold import Gold, gold_columns, one_label_note
from structgen.quality.outputs import readings
from structgen.quality.typed import misfit, read_value
from structgen.records import OutputField
from structgen.schema.fields import output_fields


class Item(BaseModel):
    n: int
    at: time | None = None


def field_of(annotation):
    return output_fields(create_model("Row", x=(annotation, ...)))[0]


@pytest.mark.parametrize(
    ("annotation", "answer", "cell", "right"),
    [
        (str, "The Mill", "  the MILL ", True),
        (str, "Zürich", "Zu\u0308rich", True),
        (str, "Harbour\nMarine\u00a0Ltd", "Harbour Marine Ltd", True),
        (str, "O’Brien", "O'Brien", True),
        (str | None, None, "NULL", True),
        (str, "null", "null", True),
        (dict[str, str], {"postcode": "2134"}, '{"postcode": "02134"}', False),
        (dict[str, str], {"postcode": "02134"}, '{"postcode": 2134}', False),
        (dict[str, str], {"version": "1.1"}, '{"version": "1.10"}', False),
        (dict[str, Decimal], {"tea": "1.50"}, '{"tea": 1.5}', True),
        (dict[str, int], {"n": 1}, "{'n': '1'}", True),
        (int | str, "2134", "02134", False),
        (str, "007", "7", False),
        (str, "1.50", 1.5, True),
        (str, "true", True, True),
        (str | None, None, " ", True),
        (str | None, "a", "", False),
        (str | None, "", "", False),
        (str | None, None, "None", False),
        (int, 12, "12.0", True),
        (int, 1200, "1,200", True),
        (int, 12, "1,2", False),
        (int | None, 0, "", False),
        (int, 2**60 + 1, str(2**60), False),
        (int | None, None, "null", True),
        (float, 0.1, "1e-1", True),
        (float, 1.0, "sNaN", False),
        (float, 1.0, "1e999999999", False),
        (Decimal, "1200.50", "1,200.5", True),
        (bool, True, "TRUE", True),
        (bool, False, "no", True),
        (bool, False, 0, True),
        (bool | None, False, "", False),
        (bool, True, "false", False),
        (time, "14:30:00", "14:30", True),
        (time, "09:05:00", "9:05", True),
        (time, "14:30:00", "14:31", False),
        (date, "2024-01-05", "2024-01-05 00:00:00", True),
        (datetime, "2024-01-05T10:00:00Z", "2024-01-05T10:00:00+00:00", True),
        (datetime, "2024-01-05T10:00:00Z", "2024-01-05 11:00+01:00", True),
        (datetime, "2024-01-05T10:00:00Z", "2024-01-05 10:00+01:00", False),
        (Literal["a", "A"], "a", "A", False),
        (Literal[1, 2], 2, "2.0", True),
        (Literal["1", "2"], "2", 2, True),
        (list[str], ["A", "b"], '["a","B"]', True),
        (list[str], ["a", "b"], "['a', 'b']", True),
        (list[str], ["a", "b"], ["b", "a"], False),
        (list[str], ["a", "b"], "a", False),
        (list[str], [], "[]", True),
        (list[str] | None, [], "", True),
        (list[int], [1200, 2], "1,200; 2", True),
        (list[int], [7], "7", True),
        (list[int], [7], 7, True),
        (set[str], ["a", "b"], "b, a", True),
        (list[Item], [{"n": 1, "at": "14:30:00"}, {"n": 2, "at": None}], '[{"AT": "14:30", "n": 1.0}, {"n": 2}]', True),
        (list[Item], [{"n": 1, "at": None}], '[{"n": 2}]', False),
        (tuple[int, str], [1, "a"], "1; a", True),
        (dict[str, int], {"n": 1}, '{"n": 2}', False),
        (Any, {"n": 1, "k": None}, '{"N": 1.0}', True),
        (int | str, "red, green", "Red, green", True),
    ],
)
def test_comparison(annotation, answer, cell, right):
    field = field_of(annotation)
    assert same(answer, read_value(cell, field), field) is right


@pytest.mark.parametrize(
    ("annotation", "cell", "value", "fault"),
    [
        (Literal["Pub", "Café"], " pub", "Pub", None),
        (time, "14:30", "14:30:00", None),
        (Decimal, "1,200.50", "1200.50", None),
        (date, "05/01/2024", "05/01/2024", "is 2024-01-05 with the day first and 2024-05-01 with the month"),
        (date, "25/01/2024", "2024-01-25", None),
        (date, "3rd May 2021", "2021-05-03", None),
        (time, "2:30 pm", "14:30:00", None),
        (Decimal, "1.234,50 €", "1234.50", None),
        (Decimal, "0.00000025", "0.00000025", None),
        (list[Literal["Food, drink", "Home"]], "food, drink", ["Food, drink"], None),
        (list[Literal["Food, drink", "Home"]], "Home, Food, drink", ["Home", "Food, drink"], None),
        (list[Literal["Food, drink", "Home"]], '"Food, drink"; Home', ["Food, drink", "Home"], None),
        (list[Literal["a; b", "c"]], "c; a; b", ["c", "a; b"], None),
        (list[str], str(["Children's books", "Home"]), ["Children's books", "Home"], None),
        (list[str], "['a' 'b']", ["a", "b"], None),
        (list[str], "[“a, b”, “c”]", ["a, b", "c"], None),
        (list[str], "Tom's, Ann's", ["Tom's", "Ann's"], None),
        (list[str], "a, b\nc", ["a, b", "c"], None),
        (
            list[Item],
            "[{'n': 1, 'at': None}, {'n': 2, 'at': null}]",
            [{"n": 1, "at": None}, {"n": 2, "at": None}],
            None,
        ),
        (date, "86400", "86400", "is not a date"),
        (float, "1,5", 1.5, None),
        (float, "１２３４．５", 1234.5, None),
        (float, "some", "some", "is not a number"),
        (int, "1.5", 1.5, "is not a whole number"),
        (bool, "maybe", "maybe", "is not true or false"),
        (list[Literal["a", "b"]], "A; c", ["a", "c"], 'has "c", which is not one of the choices'),
    ],
)
def test_a_cell_is_read_as_an_output_holds_it_or_its_fault_is_named(annotation, cell, value, fault):
    field = field_of(annotation)
    assert read_value(cell, field) == value
    assert misfit(value, field) is None if fault is None else misfit(value, field).startswith(fault)


def test_which_blanks_are_labels():
    name, near = OutputField(("name",), "text"), OutputField(("near",), "text", nullable=True)
    both = Gold(["gold_name", "gold_near"], [name, near])
    assert both.read({"gold_name": "a", "gold_near": ""}) == {"name": "a", "near": None}
    assert both.read({"gold_name": "", "gold_near": "b"}) == {"near": "b"}
    assert both.read({"gold_name": "", "gold_near": None}) == {}
    assert Gold(["gold_near"], [name, near]).read({"gold_near": ""}) == {"near": None}


def test_columns_take_dotted_paths_in_any_case_and_strays_are_named():
    x, city = OutputField(("x",), "text"), OutputField(("address", "city"), "text")
    columns = ["X", "address.city", "Gold_Address.City", "gold_adress.city"]
    assert gold_columns(columns, [x, city]) == {city: "Gold_Address.City"}
    assert gold_columns(columns, [x, city], plain=True) == {x: "X", city: "Gold_Address.City"}
    (note,) = Gold(columns, [x, city]).notes()
    assert '"gold_adress.city" matches no field' in note and note.endswith('mean "gold_address.city"?')
    assert Gold(["Gold X", "Gold bar"], [x]).notes() == [
        'The column "Gold X" matches no field, so it is not used as right answers. Did you mean "gold_x"?'
    ]


def test_an_object_of_nulls_has_a_second_reading():
    fields = [OutputField(("a",), "text"), OutputField(("b", "c"), "text", nullable=True)]
    assert readings({"a": None, "b.c": None}, fields) == [{"a": None, "b": {"c": None}}, {"a": None, "b": None}]
    assert readings({"b.c": "y"}, fields, {"a": "x", "b": None}) == [{"a": "x", "b": {"c": "y"}}]


def test_examples_of_one_label_get_a_warning():
    fields = [field_of(Literal["a", "b"])]
    assert 'x = "a"' in one_label_note([{"x": "a"}], fields)
    assert one_label_note([{"x": "a"}, {"x": "b"}], fields) is None
    assert one_label_note([], fields) is None
    assert one_label_note([{"x": "a"}], [field_of(str)]) is None


def test_a_typed_null_makes_its_columns_blanks_unlabelled():
    rows = [{"gold_x": cell} for cell in ("Oslo", "", "null")]
    gold = Gold(["gold_x"], [field_of(str | None)], rows=rows)
    assert list(map(gold.read, rows)) == [{"x": "Oslo"}, {}, {"x": None}]


@pytest.mark.parametrize(
    ("setting", "own_text", "other_text", "other_gold", "value"),
    [
        ("mdy", "25/12/2024", "", "25/12/2024", "2024-03-04"),
        (None, "12/25/2024", "", "25/12/2024", "2024-04-03"),
        (None, "Paid 12/25/2024", "25/12/2024", "", "2024-03-04"),
        (None, "", "Paid 25/12/2024", "", "2024-04-03"),
        (None, "", "", "", "03/04/2024"),
    ],
)
def test_what_settles_day_and_month(setting, own_text, other_text, other_gold, value):
    rows = [{"text": own_text, "gold_x": "03/04/2024"}, {"text": other_text, "gold_x": other_gold}]
    assert Gold(rows[0], [field_of(date)], rows=rows, date_order=setting).read(rows[0]) == {"x": value}


@pytest.mark.parametrize(("other", "value"), [("3,50", 1200), ("3.50", 1.2), ("3", 1.2)])
def test_a_column_shows_its_decimal_mark(other, value):
    rows = [{"gold_x": "1.200"}, {"gold_x": other}]
    assert Gold(["gold_x"], [field_of(float)], rows=rows).read(rows[0]) == {"x": value}


def test_a_typed_number_is_not_read_by_the_marks_of_a_text_that_lacks_it():
    assert read_value("1.200", field_of(float), context="Netto 3,50 und 1.200") == 1200
    assert read_value("1.200", field_of(float), context="Netto 3,50") == 1.2
