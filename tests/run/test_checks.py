"""The three rules: a check covers what was shown, checks follow cells, and answers come only from a base."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Annotated, Literal

import pytest
from pydantic import AfterValidator, BaseModel, Field, computed_field, model_validator

import structgen
from structgen.engines.base import Answer
from structgen.errors import InputError
from structgen.records import InputRow
from structgen.run.review.merging import Conflict, merged_edit
from structgen.store import StoredRun
from structgen.tables import Table
from tests.support.fake import FakeEngine
from tests.support.jobs import PROMPT, Person, asked

NAMES = [f"name {number}" for number in range(200)]


class Housed(Person):
    house: Literal["red", "blue"]


def run(rows=NAMES, schema=Person, prompt=PROMPT, values=(), identity="fake", **options):
    """The model answers the keys that the request allows. `result.keys` has those of each request."""

    def reply(request):
        known = {"name": asked(request), "age": 7, "house": "red", "tags": ["a", "b", "c"]} | dict(values)
        keys.append([key for key in known if f'"{key}"' in request.grammar.regex.replace("\\", "")])
        return Answer(text := json.dumps({key: known[key] for key in keys[-1]}), "end", [(len(text), -0.25)])

    keys = []
    with FakeEngine(reply) as engine:
        engine.identity = identity
        result = structgen.generate(rows, schema, prompt, engine=engine, **{"store": True} | options)
    result.keys, result.requests = keys, engine.requests
    return result


def checks(result):
    return {
        (record["input"]["name"], name): record["output"][name]
        for record in result.records()
        for name in record.get("checked_fields", ())
    }


def sample(result, count=20, **options):
    records = result.to_check(count, **options)
    for record in records:
        result.check(record, {})
    return [record["input"]["name"] for record in records]


def test_a_check_covers_what_was_shown():
    result = run()
    first, second = result.records()[:2]
    assert result.check(first, {"age": 1})["checked_fields"] == ["age"]
    assert result.check(second, {})["checked_fields"] == ["name", "age"]
    for record in result.to_check(20, fields=["name"]):
        assert record["to_check"] == {"picked_by": "sample", "fields": ["name"]}
        assert "name" in result.check(record, {})["checked_fields"]
    quality = result.quality()
    assert [quality[name]["checked"] for name in ("name", "age")] == [21, 2]
    assert quality["name"]["low"] > 0.7
    assert quality["age"]["low"] is quality["_row"]["low"] is None
    assert result.to_check(1)[0]["to_check"]["fields"] == ["age"]
    assert result.uncheck(second, ["age"])["checked_fields"] == ["name"]


def test_a_sampled_row_that_is_fixed_in_the_table_stays_in_the_sample():
    result = run()
    shown = result.to_check(40)
    for record in shown[::2]:
        result.check(result.records()[record["row"]], {"age": 1})
    for record in shown:
        result.check(record, {})
    assert result.quality()["age"]["estimate"] == pytest.approx(0.6, abs=0.01)


@pytest.mark.parametrize(
    "later",
    [{}, {"rows": ["new", *NAMES[::-1]]}, {"schema": Housed}, {"identity": "other"}, {"sampling": {"temperature": 1}}],
    ids=["same", "rows", "column", "model", "sampled"],
)
def test_checks_follow_the_same_question(later):
    first = run()
    first.check(first.records()[3], {"age": 99})
    sample(first)
    second = run(**later)
    assert checks(second) == checks(first)
    assert second.quality()["age"]["low"] > 0.6
    assert "It has scored 2 runs" in second.statement()
    assert {name for name, field in checks(first) if field == "name"}.isdisjoint(
        record["input"]["name"] for record in second.to_check(200, fields=["name"])
    )


def test_a_check_and_its_undo_reach_the_runs_that_exist_and_outlive_their_own(store):
    first, second = run(), run(NAMES[::-1])
    second.check(second.records()[0], {"age": 1})
    second.check(second.records()[1], {"age": 2})
    first.uncheck(first.records()[-2])
    store.delete(second.run_id)
    assert checks(first) == checks(run()) == {("name 199", "age"): 1}
    (streamed,) = structgen.stream(NAMES[-1:], Person, PROMPT, engine=FakeEngine(None), store=True)
    assert streamed["output"]["age"] == 1


def test_identical_rows_are_checked_once():
    result = run(["Ann", "Bo", "Ann"])
    assert sorted(sample(result)) == ["Ann", "Bo"]
    result.check(result.records()[2], {"age": 1})
    assert [person.age for person in result.objects()] == [1, 7, 1]


@pytest.mark.parametrize("later", [{"prompt": "How old is {{name}}?"}, {"system": "Be brief."}, {"fresh": True}])
def test_checks_that_stay_behind_are_named_and_come_with_a_base(later, caplog):
    first = run()
    first.check(first.records()[0], {"age": 99})
    assert checks(run(**later)) == {}
    assert f"Run {first.run_id} has 1 check of these rows" in caplog.text
    assert checks(run(**later, base=first.run_id)) == {("name 0", "age"): 99}


def test_a_field_that_means_something_else_gets_no_check():
    class Months(Person):
        age: int = Field(description="in months")

    first = run()
    first.check(first.records()[0], {})
    assert list(checks(run(schema=Months))) == [("name 0", "name")]


def test_a_value_that_is_no_longer_valid_stays_with_the_base(caplog):
    class Young(Person):
        age: float = Field(le=50)

    first = run()
    for record, age in zip(first.records(), (99, 20), strict=False):
        first.check(record, {"age": age})
    assert checks(run(schema=Young, base=first.run_id)) == {("name 1", "age"): 20}
    assert f"Run {first.run_id} keeps 1 check that this run cannot use" in caplog.text


@pytest.mark.parametrize("options", [{"samples": 2}, {"count": 4}])
def test_invented_rows_and_samples_carry_checks_only_from_a_base(options):
    first = run(["Ann", "Ann"], **options)
    first.check(first.records()[1], {"age": 1})
    ages = [[one.age for one in result.objects()] for result in (first, run(["Ann", "Ann"], **options))]
    assert ages == [[7, 1, 7, 7], [7] * 4]
    assert [one["output"]["age"] for one in run(None, None, None, base=first.run_id).records()] == ages[0]


def test_a_run_that_reads_other_columns_keeps_the_checks_and_the_sample():
    first = run()
    sample(first, 30)
    rows = [{"town": "Oslo", "name": name} for name in NAMES[::-1]]
    for options in ({"base": first.run_id}, {}):
        later = run(rows, prompt="Who is {{name}} of {{town}}?", **options)
        assert checks(later) == checks(first)
        assert later.quality() == first.quality()


def test_a_column_that_many_rows_share_matches_none_of_them():
    first = run([{"name": name, "town": "Oslo"} for name in "ab"])
    first.check(first.records()[0], {"age": 1})
    later = run([{"town": "Oslo"}], prompt="{{town}}", base=first.run_id)
    assert "checked" not in later.records()[0]


def test_a_new_column_asks_only_for_that_column(store):
    first = run(NAMES[:3])
    later = run(NAMES[:4], Housed, None, {"age": 8}, base=first.run_id)
    assert later.keys == [["house"]] * 3 + [["name", "age", "house"]]
    assert "age" not in later.requests[0].prompt.transcript
    store.delete(first.run_id)
    kept = later.records()[0]
    assert kept["output"] == json.loads(kept["raw"]) == {"name": "name 0", "age": 7, "house": "red"}
    assert kept["confidence"]["age"] == first.records()[0]["confidence"]["age"] < 1


@pytest.mark.parametrize(
    ("later", "keys"),
    [
        ({}, []),
        ({"prompt": "{{name}}?"}, [["name", "age"]]),
        ({"sampling": {"top_p": 0.5}}, [["name", "age"]]),
        ({"identity": "other"}, [["name", "age"]]),
        ({"examples": [{"name": "a", "gold_age": 1}]}, [["age"]]),
        ({"prompt": "{{name}}?", "identity": "other", "redo": ["age"]}, [["age"]]),
        ({"schema": Housed, "redo": "name"}, [["name", "house"]]),
    ],
)
def test_a_cell_is_kept_unless_what_it_came_from_changed(later, keys):
    first = run(["Ann"], sampling={"temperature": 1})
    assert run(**{"rows": None, "schema": None, "prompt": None} | later, base=first.run_id).keys == keys


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"redo": ["age"]}, "Name that run"),
        ({"base": "none"}, "no stored run"),
        ({"base": "x", "store": False}, "store"),
    ],
)
def test_a_bad_base_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        run(**options)


def test_a_later_run_is_scored_at_once_beside_its_base():
    first = run()
    for record in first.to_check(30):
        first.check(record, {"age": 8})
    later = run(prompt="{{name}}?", values={"age": 8}, base=first.run_id)
    assert first.quality()["age"]["high"] < 0.4 < 0.8 < later.quality()["age"]["low"]
    assert later._run.comparison().lines()[::2] == [
        "Against its base, 170 unchecked cells changed.",
        "age: the model got 100% of the sample right (30 of 30), against 0% (0 of 30) in the base.",
    ]
    assert later._run.changes(later.records()[0]) == {"age": 7}


def test_the_sample_never_teaches_and_is_spent_if_it_is_made_to():
    first = run()
    sample(first, 30)
    (doubted,) = first.to_check(1, "doubt", ["age"])
    first.check(doubted, {"age": 3})
    assert first._run.examples().rows == [{"input": doubted["input"], "output": {"age": 3}, "status": "valid"}]
    assert run(examples=first._run.examples().rows).quality()["age"]["low"] > 0.8
    assert run(examples=first.records()).quality()["age"]["low"] is None


def test_a_check_overrules_a_quote_also_in_a_stored_class_and_as_an_example():
    class Quoted(BaseModel):
        name: Annotated[str, structgen.Quote("name")]

    opened = structgen.open_run(run(["Jon"], Quoted).run_id)
    assert opened._run.job.schema.quoted_columns == ["name"]
    fixed = opened.check(opened.records()[0], {"name": "John"})
    assert '{"name": "John"}' in run(["Bo"], Quoted, examples=[fixed]).requests[0].prompt.transcript


def test_a_check_that_breaks_a_rule_of_a_later_answer_is_kept_and_named():
    class Ruled(Housed):
        @model_validator(mode="after")
        def young_are_red(self):
            assert self.age > 5 or self.house == "red"
            return self

    first = run(["Ann"], Ruled)
    first.check(first.records()[0], {"age": 1})
    later = run(["Ann"], Ruled, values={"house": "blue"}, identity="other")
    assert later.records()[0]["output"]["age"] == 1
    assert "breaks a rule" in later.records()[0]["warnings"][0]


def test_another_runs_record_is_refused():
    first, second = run(["Ann"]), run(["Bo"])
    for action in (second.check, second.uncheck):
        with pytest.raises(InputError, match="not from this run"):
            action(first.records()[0])


def test_an_empty_row_is_not_asked_and_counts_in_no_figure():
    result = run([{"name": name, "gold_age": 7} for name in ("Ann", " ", None)])
    assert [(one["status"], one.get("skipped")) for one in result.records()][1:] == [("error", True)] * 2
    assert "empty" in result.records()[1]["error"]
    assert (len(result.keys), sample(result, order="doubt"), result.accuracy()) == (1, ["Ann"], {"age": 1})
    assert result.quality()["_row"]["low"] == 1


def test_counts_are_corrected_by_the_sample(caplog):
    result = run(schema=Housed)
    assert result.counts("house")["red"] == {"count": 200, "low": None, "high": None}
    assert "unchecked" in caplog.text
    for record in result.to_check(60):
        result.check(record, {"house": "blue"} if record["row"] % 4 == 0 else {})
    blue = result.counts("house")["blue"]
    assert 10 < blue["low"] < blue["count"] < blue["high"] < 120


def test_a_check_then_a_count_or_a_figure_reads_no_other_row(monkeypatch):
    result = run()
    sample(result)
    result.quality()
    record = result.records()[0]
    monkeypatch.setattr(StoredRun, "records", None)
    monkeypatch.setattr("structgen.store.brief.Brief.sureness", None)
    result.check(record, {"age": 1})
    assert (len(result), result.quality()["age"]["checked"] >= 20) == (200, True)


@pytest.mark.parametrize(
    ("theirs", "ours", "merged"),
    [("xbc", "abz", "xbz"), ("bc", "abz", "bz"), ("abcd", "xbc", "xbcd"), ("nabc", "ac", "nac"), ("xbc", "xbz", "xbz")],
)
def test_edits_of_different_items_are_merged(theirs, ours, merged):
    assert merged_edit(list("abc"), list(theirs), list(ours)) == list(merged)


@pytest.mark.parametrize(("theirs", "ours"), [("xbc", "ybc"), ("bc", "xbc")])
def test_edits_of_the_same_item_conflict(theirs, ours):
    with pytest.raises(Conflict):
        merged_edit(list("abc"), list(theirs), list(ours))


CORRECT = """
import sys, structgen
result, item = structgen.open_run(sys.argv[1]), int(sys.argv[2])
records = result.records()
print(flush=True), input()
for record in records:
    tags = list(record["output"]["tags"])
    tags[item] = "new"
    result.check(record, {"tags": tags} | ({"age": 1} if item else {"name": "x"}))
"""


def test_two_processes_lose_no_correction():
    class Tagged(Person):
        tags: list[str]

    result = run(NAMES[:40], Tagged)
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": Path(__file__).parents[2]}
    processes = [subprocess.Popen([sys.executable, "-c", CORRECT, result.run_id, item], **options) for item in "02"]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.write(b"\n")
        process.stdin.close()
    assert [process.wait() for process in processes] == [0, 0]
    assert [one["output"] for one in result.records()] == [{"name": "x", "age": 1, "tags": ["new", "b", "new"]}] * 40


def test_one_program_may_change_its_mind_about_a_list():
    class Tagged(BaseModel):
        tags: list[str]

    result = run(["Ann"], Tagged)
    (record,) = result.records()
    for tags in (["x"], ["y", "b"], ["a", "b", "c"]):
        assert result.check(record, {"tags": tags})["output"]["tags"] == tags


def test_doubt_goes_by_the_fields_that_are_asked_for():
    def reply(request):
        name, age = f'{{"name": "{asked(request)}",', ' "age": 1}'
        doubts = {"a": (-2, -0.1), "b": (-0.1, -1)}[asked(request)]
        return Answer(name + age, "end", list(zip((len(name), len(age)), doubts, strict=True)))

    result = structgen.generate(["a", "b"], Person, PROMPT, engine=FakeEngine(reply))
    assert [result.to_check(1, "doubt", fields)[0]["row"] for fields in (None, ["age"])] == [0, 1]


def test_a_documents_checks_outlive_a_better_reader():
    def read(text):
        origin = {"column": "name", "digest": "d", "reader": 1, "whole": True, "path": "a.pdf"}
        row = InputRow({"name": text}, origin=origin | {"pages": [], "uncertain": [], "notes": []})
        return Table(["name"], lambda: iter([row]))

    first = run(read("Arm"))
    first.check(first.records()[0], {"age": 1})
    assert checks(run(read("Ann"))) == {("Ann", "age"): 1}


def test_a_correction_changes_no_other_cell_but_those_that_code_works_out():
    class Doubled(BaseModel):
        name: str
        age: Annotated[int, AfterValidator(lambda age: age * 2)]

        @computed_field
        def letters(self) -> int:
            return len(self.name)

    result = run(["Ann"], Doubled)
    record = result.check(result.records()[0], {"name": "Anna"})
    assert (record["output"], record["checked_fields"]) == ({"name": "Anna", "age": 14, "letters": 4}, ["name"])
    assert result.uncheck(record)["output"]["letters"] == 3


def test_a_partly_checked_row_keeps_the_other_labels_of_its_example():
    result = run(["Ann"])
    result.check(result.records()[0], {"age": 1})
    (example,) = result._run.examples([{"name": "Ann", "gold_name": "Annie", "gold_age": 5}]).rows
    assert example["output"] == {"name": "Annie", "age": 1}
