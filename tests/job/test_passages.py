import json
import random
import re
from dataclasses import replace
from datetime import date
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from pydantic import Field

import structgen
from structgen import Quote
from structgen.errors import RowError, TooLong
from structgen.job import Job
from structgen.job.passages import Passages
from structgen.job.planner import Planner
from structgen.recipe import Recipe
from structgen.records import InputRow
from structgen.settings import load_settings
from tests.support.copying import admits, answered, marked, row_of
from tests.support.fake import FakeEngine

TEXT = Quote("text")
Name = Annotated[str, TEXT]
LAW = "This agreement is governed by the laws of Ohio."
Contract = row_of(
    signed=Annotated[date, TEXT], state=(Name | None, Field(description="The state whose law governs the agreement"))
)


def filler(sentences, seed=0):
    draw = random.Random(seed)
    words = ["party", "shall", "keep", "secret", "all", "papers", "under", "this", "agreement", "and", "return", "them"]
    return " ".join(" ".join(draw.choices(words, k=draw.randint(5, 30))).capitalize() + "." for _ in range(sentences))


def contract(sentences=100):
    return f"Acme of Texas. {filler(sentences)} Signed on 3 May 2021. {filler(sentences, 1)} {LAW} {filler(20, 2)}"


def reader(text, keys):
    values = {"signed": "3 May 2021", "state": "Ohio" if LAW in text else None}
    return {key: values[key] for key in keys}


def test_each_single_value_is_read_from_its_own_passages():
    (record,), requests = answered([contract()], Contract, reader, passages=300)
    assert record["output"] == {"signed": "2021-05-03", "state": "Ohio"}
    assert (marked(record, "signed"), marked(record, "state")) == ("3 May 2021", "Ohio")
    assert len(requests) == 2 and sum(len(request.prompt.text.split()) for request in requests) <= 300
    assert not record["warnings"] and "settled_by" not in record
    for name, request in zip(("signed", "state"), requests, strict=True):
        read = [record["input"]["text"][one["start"] : one["end"]] for one in record["passages"][name]]
        assert "\n[…]\n".join(read) == request.prompt.text
    assert not admits(requests[1], {"state": "3 May 2021"})


def test_a_letters_own_date_is_read_though_no_word_names_it():
    text = f"3 May 2021. Dear Sir, {filler(50)} The lease was signed, and signed again, on 1 June 2019. {filler(50)}"
    (record,), requests = answered([text], Contract, reader, passages=300)
    assert record["output"]["signed"] == "2021-05-03" and admits(requests[0], {"signed": "1 June 2019"})


def test_a_short_text_is_read_whole():
    (record,), (request,) = answered([f"3 May 2021. {LAW}"], Contract, reader, passages=300)
    assert "passages" not in record and request.prompt.text == record["input"]["text"]


def test_a_null_from_part_of_a_text_is_doubtful():
    (record,), _ = answered([contract().replace(LAW, "")], Contract, reader, passages=300)
    assert record["confidence"]["signed"] is None and record["confidence"]["state"] < 0.1
    assert record["warnings"] == ['"state" is null, but only part of the text was read for it.']


@pytest.mark.parametrize("error", [TooLong, RowError])
def test_a_text_that_does_not_fit_is_read_by_passages(error):
    def reply(request):
        if len(request.prompt.text.split()) > 50:
            raise error("No room.")
        return json.dumps(reader(request.prompt.text, request.grammar.schema()["properties"]))

    with FakeEngine(reply) as engine:
        if error is RowError:
            engine.tokens_left = lambda prompt: 50 - len(prompt.text.split())
        rows = [{"text": contract(30)}] * 2
        first, second = structgen.generate(rows, Contract, "{{text}}", engine=engine).records()
        (plain,) = structgen.generate(rows[:1], None, "Shorten {{text}}", engine=engine).records()
    assert first["output"] == second["output"] == {"signed": "2021-05-03", "state": "Ohio"}
    assert first["warnings"] == ["The text is too long for the model, so it was read by passages."]
    assert plain["status"] == "error" and "--split" in plain["error"]


def test_a_quote_holds_in_a_text_of_any_length():
    (record,), requests = answered([contract(500)], Contract, reader)
    assert record["output"] == {"signed": "2021-05-03", "state": "Ohio"}
    assert not any("checked afterwards" in warning for warning in record["warnings"])
    assert not admits(requests[-1], {"state": "Utah"})


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kinds", [(Name, Annotated[Decimal, TEXT]), (str, Decimal)])
def test_a_list_is_gathered_with_nothing_doubled_or_lost(kinds, seed):
    draw = random.Random(seed)
    items = [(f"Part {name}{kind}", f"{draw.randint(1, 3)}.50") for name in "ABCDEFGHIJKL" for kind in "abcdefgh"]
    items += items[:2]
    text = "\n".join(
        f"{name}\n{filler(draw.randint(0, 1), at)[:60]}\ncosts {price}" for at, (name, price) in enumerate(items)
    )

    def reply(part, _):
        found = re.findall(r"(Part \w\w)\n.*\ncosts (\d\.50)", part)
        return {
            "items": [{"name": name, "price": price if kinds[0] is Name else float(price)} for name, price in found]
        }

    item = row_of(name=kinds[0], price=kinds[1])
    (record,), requests = answered([text], row_of(items=list[item]), reply, passages=100)
    assert len(requests) > 3
    assert [(one["name"], f"{float(one['price']):.2f}") for one in record["output"]["items"]] == items
    if kinds[0] is Name:
        assert [marked(record, f"items.{at}.name") for at in range(len(items))] == [name for name, _ in items]
        assert len({one["start"] for one in record["evidence"].values()}) == 2 * len(items)


@pytest.mark.parametrize("kind", [Name, str])
def test_equal_items_on_both_sides_of_a_border_all_count(kind):
    text = "\n".join(f"Tea, as on every other day of the week {filler(1, day)}" for day in range(60))
    schema = row_of(items=list[row_of(name=kind)])
    (record,), _ = answered(
        [text], schema, lambda part, _: {"items": [{"name": "Tea"}] * part.count("Tea")}, passages=9
    )
    assert len(record["output"]["items"]) == 60


def test_a_name_that_a_border_cuts_is_listed_once_and_whole():
    name = "Acme\nHoldings\nLimited"

    def reply(part, _):
        return {"names": re.findall(r"(?:Acme\s)?Holdings(?:\sLimited)?|Acme|Limited", part)}

    for before in range(246, 302, 3):
        text = "word\n" * before + name + "\nword" * 200
        (record,), _ = answered([text], row_of(names=list[Name]), reply, passages=100)
        assert record["output"] == {"names": [name]}, before


def test_a_list_inside_an_object_is_gathered_too():
    def reply(part, _):
        return {"deal": {"state": "Ohio" if LAW in part else None, "days": re.findall(r"\d May 2021", part)}}

    deal = row_of(state=Contract.model_fields["state"].annotation, days=Annotated[list[date], TEXT])
    (record,), _ = answered([f"1 May 2021. {contract(30)} State."], row_of(deal=deal), reply, passages=300)
    assert record["output"]["deal"]["days"] == ["2021-05-01", "2021-05-03"]
    assert list(record["passages"]) == ["deal.state"]


def test_labels_are_listed_once_and_a_part_may_have_none():
    schema = row_of(topics=Annotated[list[Literal["law", "tax"]], Field(min_length=1)])
    text = f"{LAW} {filler(60)} {LAW}"
    (record,), _ = answered([text], schema, lambda part, _: {"topics": ["law"] * (LAW in part)}, passages=100)
    assert record["output"] == {"topics": ["law"]}
    (record,), _ = answered([text], schema, {"topics": []}, passages=100)
    assert record["status"] == "invalid" and "at least 1 item" in record["error"]


def test_a_text_of_too_many_parts_is_refused():
    limits = replace(load_settings().limits, max_rows=3)
    job = Job(Recipe(None, "{{text}}", passages=100), row_of(names=list[str]), limits)
    with pytest.raises(RowError, match="STRUCTGEN_MAX_ROWS"):
        Passages(job).begin(Planner(job).plan(InputRow({"text": filler(200)})))
