import datetime
import json
from decimal import Decimal

import openpyxl
import pandas as pd
import pytest
from pydantic import BaseModel

import structgen
from structgen.cli import main
from structgen.errors import InputError
from tests.support.fake import FakeEngine
from tests.support.jobs import GREEDY, PROMPT, Person, asked, person


def generate(rows, reply=person, schema=Person, prompt=PROMPT, **options):
    with FakeEngine(reply) as engine:
        return structgen.generate(rows, schema, prompt, engine=engine, **options)


@pytest.mark.parametrize("store", [True, False])
def test_a_sample_is_checked_and_the_table_has_the_corrections(store):
    result = generate([f"name {number}" for number in range(100)], store=store)
    first, *others = result.to_check(30, order="random")
    result.check(first, {"age": 99})
    for record in others:
        result.check(record, {})
    assert result.records()[first["row"]]["output"]["age"] == result.objects()[first["row"]].age == 99
    assert result.to_pandas()["age"].tolist().count(99) == 1
    age = result.quality()["age"]
    assert age["checked"] == 30
    assert 0.8 < age["low"] < age["estimate"] < age["high"] <= 1
    assert (result.run_id is not None) == store
    result.uncheck(first)
    assert 99 not in result.to_pandas()["age"].tolist()


def test_a_stored_run_opens_with_its_checks_everywhere(tmp_path, capsys):
    result = generate([f"name {number}" for number in range(100)], store=True)
    for record in result.to_check(30):
        result.check(record, {"age": 99} if record["row"] % 5 == 0 else {})
    opened = structgen.open_run(result.run_id)
    assert opened.records() == result.records()
    assert main(["runs", "--export", result.run_id, "-o", str(tmp_path / "out.xlsx")]) == 0
    assert opened.statement() in capsys.readouterr().err
    about = openpyxl.load_workbook(tmp_path / "out.xlsx").worksheets[1]
    assert set(opened.statement().splitlines()) <= {text for _, text in about.iter_rows(values_only=True)}
    with pytest.raises(InputError, match="no stored run"):
        structgen.open_run("missing")


def test_a_result_outlives_its_stored_run(tmp_path):
    result = generate(["Ann"], store=True)
    assert main(["runs", "--delete", "all"]) == 0
    result.save(tmp_path / "out.jsonl")
    assert json.loads((tmp_path / "out.jsonl").read_text()) == result.records()[0]
    assert result.objects() == [Person(name="Ann", age=3)]


@pytest.mark.parametrize("kind", [str, lambda path: path])
def test_save_never_overwrites_an_input(tmp_path, kind):
    (examples := tmp_path / "examples.csv").write_text("name,gold_name,gold_age\nCy,Cy,2\n")
    (rows := tmp_path / "rows.csv").write_text("name\nAnn\n")
    result = generate(rows, examples=kind(examples))
    for path in (examples, rows):
        with pytest.raises(InputError, match="also an input"):
            result.save(path)


def test_a_sorted_frame_gets_its_answers_on_the_right_rows():
    frame = pd.DataFrame({"name": ["Cyril", "Al", "Bob"]}).sort_values("name")
    frame["age"] = generate(frame).to_pandas()["age"]
    assert frame["age"].tolist() == [2, 3, 5]


def test_objects_and_items():
    class Line(BaseModel):
        what: str
        price: Decimal

    class Bill(BaseModel):
        day: datetime.date
        items: list[Line]

    def reply(request):
        items = [{"what": letter, "price": 1.5} for letter in asked(request).strip("-")]
        return "{" if asked(request) == "x" else json.dumps({"day": "2024-03-01", "items": items})

    result = generate(["ab", "-", "x"], reply, Bill)
    first, _, failed = result.objects()
    assert (first.day, first.items[1].price, failed) == (datetime.date(2024, 3, 1), Decimal("1.5"), None)
    frame = result.to_pandas(explode="items")
    assert frame["name"].tolist() == ["ab", "ab", "-", "x"]
    assert frame["items.what"].tolist()[:2] == ["a", "b"]


@pytest.mark.parametrize("ending", ["csv", "xlsx", "json", "jsonl", "parquet"])
def test_a_result_is_the_next_runs_input_or_examples(tmp_path, ending):
    generate(["Ann", "+47 555"]).save(path := tmp_path / f"out.{ending}")
    again = generate(path, prompt="{{name}} is {{age}}")
    assert [record["output"]["name"] for record in again.records()] == ["Ann", "+47 555"]
    with FakeEngine(person) as engine:
        structgen.generate(["Bo"], Person, PROMPT, examples=path, engine=engine)
    assert '{"name": "+47 555", "age": 7}' in engine.requests[0].prompt.transcript


def test_fresh_and_retry_failed():
    options = {"sampling": GREEDY, "retries": 0, "store": True}
    generate(["a", "b"], lambda request: "{" if asked(request) == "b" else person(request), **options)
    for extra, names in [({"retry_failed": True}, ["b"]), ({}, []), ({"fresh": True}, ["a", "b"])]:
        with FakeEngine(person) as engine:
            structgen.generate(["a", "b"], Person, PROMPT, engine=engine, **options, **extra)
        assert [asked(request) for request in engine.requests] == names
