import json
import re
import unicodedata
from datetime import date, datetime, time
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from babel.dates import format_date
from babel.numbers import format_currency
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import AfterValidator, Field

import structgen
from structgen import Quote
from structgen.compiler import compile_schema, narrowed
from structgen.job import Job
from structgen.job.answers import AnswerSchema
from structgen.recipe import Recipe
from structgen.records import InputRow
from structgen.schema import load_schema
from structgen.schema.fields import json_schema, output_fields
from structgen.tables import open_table
from structgen.values import read_date, read_number
from tests.support.copying import admits, answered, marked, row_of
from tests.support.fake import FakeEngine

TEXT = Quote("text")
Amount, Day, Name = Annotated[Decimal, TEXT], Annotated[date, TEXT], Annotated[str, TEXT]
DATED = {"type": "object", "properties": {"on": {"type": "string", "format": "date"}}, "required": ["on"]}


def last_word(text, _):
    return {"on": text.split()[-1]}


def days(texts, reply=last_word, kind=date, **options):
    return [
        record["output"] and record["output"]["on"] for record in answered(texts, row_of(on=kind), reply, **options)[0]
    ]


@pytest.mark.parametrize("schema", [row_of(on=date), load_schema(DATED)])
def test_a_plain_date_is_copied_and_converted_or_worked_out(schema):
    (record,), (request,) = answered(["  Paid 09/03/2018"], schema, {"on": "09/03/2018"}, date_order="dmy")
    assert (record["output"], record["raw"]) == ({"on": "2018-03-09"}, '{"on": "2018-03-09"}')
    assert record["evidence"] == {"on": {"column": "text", "start": 7, "end": 17, "page": None}}
    assert admits(request, {"on": "2018-04-08"})
    assert not admits(request, {"on": "0903-10-20"}) and not admits(request, {"on": "10/03/2018"})
    assert "09/03" not in compile_schema(schema).regex and not compile_schema(schema).checked_after


def test_a_row_without_dates_shares_the_schemas_grammar():
    records, requests = answered(["Hastings", "on 2020-01-02"], row_of(on=date), {"on": "1066-10-14"})
    assert requests[0].grammar is requests[1].grammar
    assert all(record["status"] == "valid" and "evidence" not in record for record in records)


@pytest.mark.parametrize("kind", [date, Day])
def test_the_order_comes_from_the_setting_then_the_row_then_the_table(kind):
    texts = ["01/02/2020", "12/25/2020 03/04/2020"]
    assert days(texts, kind=kind) == ["2020-01-02", "2020-03-04"]
    assert days(texts, kind=kind, date_order="dmy") == ["2020-02-01", "2020-04-03"]
    assert days([*texts, "25/12/2020 03/04/2020"], kind=kind) == [None, "2020-03-04", "2020-04-03"]


@pytest.mark.parametrize("written", ["09/03/2018", "2018-09-03", "2018-03-09"])
def test_the_model_does_not_choose_the_order(written):
    assert days(["on 09/03/2018"], {"on": written}, date_order="dmy") == ["2018-03-09"]
    (record,), requests = answered(["on 09/03/2018"], row_of(on=date), {"on": written})
    assert (record["status"], len(requests)) == ("invalid", 1)
    assert all(part in record["error"] for part in ('"on"', "2018-03-09", "2018-09-03", "date_order"))


def test_a_folder_of_documents_shows_its_order(tmp_path):
    for number, day in enumerate(["01/02/2020", "03/04/2020", "25/12/2020"]):
        (tmp_path / f"{number}.txt").write_text(f"Paid {day}")
    with FakeEngine(lambda request: json.dumps(last_word(request.prompt.parts[1], ()))) as engine:
        result = structgen.generate(open_table(tmp_path, split=50), row_of(on=date), "{{text}}", engine=engine)
    assert [record["output"]["on"] for record in result.records()] == ["2020-02-01", "2020-04-03", "2020-12-25"]


def test_a_stored_answer_is_not_reused_under_another_order():
    assert days(["01/02/2020", "25/12/2020"], store=True)[0] == "2020-02-01"
    assert days(["01/02/2020", "12/25/2020"], store=True)[0] == "2020-01-02"


@pytest.mark.parametrize(
    ("kind", "text", "answer", "value", "span"),
    [
        (time, "at 2:30 pm", "2:30 pm", "14:30:00", "2:30 pm"),
        (datetime, "Sold 19/08/2017 14:05", "19/08/2017 14:05", "2017-08-19T14:05:00", "19/08/2017 14:05"),
        (datetime, "19/08/2017\nTill 4\n2:05 pm", "19/08/2017 14:05:00", "2017-08-19T14:05:00", "19/08/2017"),
        (Day, "this 3rd day of\nMay, 2021.", "3rd day of May, 2021", "2021-05-03", "3rd day of\nMay, 2021"),
        (Amount, "Summe 1.234,50 €", "1.234,50", "1234.50", "1.234,50 €"),
        (Amount, "Refund (45.00)", "45.00", "-45.00", "(45.00)"),
        (Amount, "Paid 45.00, back (45.00)", "45.00", "45.00", "45.00"),
        (Annotated[float | None, TEXT], "RM12.50", "RM12.50", 12.5, "RM12.50"),
        (Annotated[int, TEXT], "1 200 seats", "1 200", 1200, "1 200"),
        (Annotated[int, TEXT], "1.200 Plätze", "1.200", 1200, "1.200"),
        (Name, "Miller's Mill", "Mill", "Mill", "Mill"),
        (Name, "يسكن بالقاهرة", "القاهرة", "القاهرة", "القاهرة"),
    ],
)
def test_a_value_is_converted_and_marked(kind, text, answer, value, span):
    (record,), _ = answered([text], row_of(v=kind), {"v": answer})
    assert (record["output"], marked(record, "v")) == ({"v": value}, span)


def test_only_numbers_that_fit_the_field_are_offered():
    schema = row_of(n=Annotated[int, TEXT, Field(le=50)])
    _, (request,) = answered(["3 for 7.50 or 99 on 4 May 2020"], schema, {"n": "3"})
    assert request.grammar.schema()["properties"]["n"]["enum"] == ["3"]
    assert not any(admits(request, {"n": other}) for other in ("7.50", "99", "4", "2020", 8))


def test_with_no_candidate_a_field_is_null_or_says_why():
    (record,), (request,) = answered(["none"], row_of(a=Amount | None, b=list[Day]), {"a": None, "b": []})
    assert record["status"] == "valid" and request.grammar.regex == r'\{"a": null, "b": \[\]\}'
    (record,), requests = answered(["3.50"], row_of(a=Day | None, b=Annotated[int, TEXT]), {})
    assert not requests
    assert '"b" must be copied from the column "text", which holds no whole number' in record["error"]


def test_a_server_that_ignores_the_candidates_is_checked():
    replies = iter(['{"total": 9}', '{"total": 12.5}'])
    with FakeEngine(lambda _: next(replies)) as engine:
        result = structgen.generate([{"text": "Total 12.50"}], row_of(total=Amount), "{{text}}", engine=engine)
    assert result.records()[0]["output"] == {"total": "12.50"}
    assert "9 does not occur" in engine.requests[1].prompt.text


def test_the_model_is_reminded_of_likely_lines_and_may_choose_another():
    text = (
        "".join(f"Item {count}.10\n" for count in range(10))
        + "Subtotal 46.00\nTOTAL   RM 48.76\nTotal 46.00 2.76\n24-01-18"
    )
    schema, answer = row_of(total=Amount, on=date), {"total": "46.00", "on": "24-01-18"}
    (record,), (request,) = answered([text], schema, answer)
    assert (
        request.prompt.text
        == f'{text}\n\nLines that may hold "total":\nTOTAL RM 48.76\n\nDates in the text: "24-01-18"'
    )
    assert record["output"] == {"total": "46.00", "on": "2018-01-24"}
    _, (raw,) = answered([text], schema, answer, chat=False)
    assert raw.prompt.text == text


def test_a_value_that_is_written_twice_is_marked_at_its_label():
    text = "Tea 12.50\nSubtotal 12.50\nTotal RM 12.50\nCash\n12.50"
    schema = row_of(total=Amount, subtotal=Amount, paid=(Amount, Field(description="The cash handed over")))
    (record,), _ = answered([text], schema, dict.fromkeys(schema.model_fields, "12.50"))
    before = {name: text[: one["start"]].split()[-1] for name, one in record["evidence"].items()}
    assert before == {"total": "Total", "subtotal": "Subtotal", "paid": "Cash"}


def test_each_item_is_marked_on_its_own_line():
    text = "Deposit 4.00\nTea 1 4.00\nBun 1 4.00\nTea 1 4.00"
    item = row_of(what=str, count=Annotated[int, TEXT], price=(Amount, Field(serialization_alias="cost")))
    items = [{"what": what, "count": "1", "price": "4.00"} for what in ("Tea", "Bun", "Tea")]
    (record,), _ = answered([text], row_of(items=list[item]), {"items": items})
    lines = {key: text.count("\n", 0, one["start"]) for key, one in record["evidence"].items()}
    assert lines == {f"items.{at}.{key}": at + 1 for at in range(3) for key in ("count", "cost")}


@pytest.mark.parametrize("kind", [Annotated[set[int], TEXT], Annotated[list[int], TEXT, AfterValidator(sorted)]])
def test_evidence_follows_the_items_that_validation_moves(kind):
    (record,), _ = answered(["3 then 1 then 2"], row_of(v=kind), {"v": ["3", "1", "2"]})
    assert [int(marked(record, f"v.{at}")) for at in range(3)] == record["output"]["v"] == [1, 2, 3]


def test_a_scans_page_and_doubt_reach_the_record():
    origin = {"column": "text", "notes": [], "pages": [(0, 1), (9, 2)], "uncertain": [(14, 18, 0.25)]}
    origin |= {"whole": True, "digest": "0", "reader": 1, "path": "scan.pdf"}
    row = InputRow({"text": "Tip 1.00\nPaid 8.00"}, origin=origin)
    (record,), _ = answered([row], row_of(tip=Amount, paid=Amount), {"tip": "1.00", "paid": "8.00"})
    assert [one["page"] for one in record["evidence"].values()] == [1, 2]
    assert record["confidence"] == {"tip": None, "paid": 0.25}
    assert 'hard to recognise at "paid"' in record["warnings"][0]


def test_an_example_may_spell_its_quote_another_way():
    cell = unicodedata.normalize("NFD", "At the Café\nRouge on 3 May 2021: 1,200.00")
    schema = row_of(name=Name, on=date, total=Amount)
    example = {"text": cell, "gold_name": "Café Rouge", "gold_on": "2021-05-03", "gold_total": "1200"}
    job = Job(Recipe(None, "{{text}}", examples=[example]), schema)
    shown = job.schema.as_copied(job.examples.solved[0].answer, {"text": cell})
    assert json.loads(shown) == {"name": cell[7:18], "on": "3 May 2021", "total": "1,200.00"}


def test_a_stored_class_keeps_its_quotes_and_the_model_sees_none():
    price = Annotated[Decimal, TEXT, Field(decimal_places=2)]
    schema = row_of(name=Name | None, days=Annotated[list[date], TEXT], price=price)
    stored = load_schema(Job(Recipe(None, "{{text}}"), schema).recipe.schema)
    assert compile_schema(stored).checked_after == compile_schema(schema).checked_after
    name, listed, price = output_fields(stored)
    assert (name.quote, listed.items[0].quote, price.quote, price.places) == ("text", "text", "text", 2)
    assert "x-" not in json.dumps([json_schema(schema), json_schema(stored)])
    assert json_schema(row_of(name=Name | None)) == json_schema(row_of(name=str | None))
    answer = {"name": "Ann", "days": ["3 May 2021"], "price": "2,50"}
    (record,), _ = answered(["Ann, 3 May 2021: 2,50"], stored, answer)
    assert record["output"] == {"name": "Ann", "days": ["2021-05-03"], "price": "2.50"}


def test_a_stored_class_takes_its_own_outputs():
    schema = row_of(items=list[row_of(price=Decimal | None)], at=Annotated[time, TEXT], on=datetime)
    stored = Job(Job(Recipe(None, "{{text}}"), schema).recipe).schema
    output = {"items": [{"price": "12.50"}, {"price": None}], "at": "10:30:00", "on": "2020-01-01T10:00:00"}
    for one in (stored, AnswerSchema(schema)):
        assert re.fullmatch(one.constraint.regex, one.written(output))
        assert one.output(one.written(output), {"text": "10:30"}) == output


def test_narrowed_choices_reach_the_json_schema():
    inner = row_of(tag=Literal["a", "b", "c"])
    schema = narrowed(row_of(one=inner, two=inner), {("one", "tag"): ["a", "b"]})._grammar.schema()
    assert schema["properties"]["one"]["properties"]["tag"]["enum"] == ["a", "b"]
    assert schema["$defs"][schema["properties"]["two"]["$ref"].split("/")[-1]]["properties"]["tag"]["enum"] == [*"abc"]


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    st.lists(
        st.tuples(st.dates(date(1950, 1, 1), date(2049, 1, 1)), st.integers(-(10**8), 10**8)), min_size=1, max_size=4
    ),
    st.sampled_from(["en_GB", "de_DE", "fr_FR", "es_ES", "pl_PL", "ja_JP", "de_CH"]),
    st.sampled_from(["short", "long"]),
    st.text(" \n", max_size=3),
    st.randoms(use_true_random=False),
)
def test_the_text_at_a_values_evidence_converts_to_that_value(entries, locale, style, lead, random):
    lines = (
        f"{format_date(day, style, locale)}; {format_currency(n / 100, 'EUR', locale=locale)}" for day, n in entries
    )
    text, schema = lead + ";\n".join(lines), row_of(days=list[Day], amounts=list[Amount])
    offered = compile_schema(schema)._for_row({"text": text.strip()})[0].schema()["properties"]
    answer = {key: random.choices(offered[key]["items"]["enum"], k=3) for key in offered}
    (record,), _ = answered([text], schema, answer, date_order="dmy")
    for at in range(3):
        assert str(read_date(marked(record, f"days.{at}"), "dmy")) == record["output"]["days"][at]
        assert read_number(marked(record, f"amounts.{at}"), text) == Decimal(record["output"]["amounts"][at])
        assert record["output"]["days"][at] in {str(day) for day, _ in entries}
