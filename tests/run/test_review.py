import json
import math
from contextlib import ExitStack, closing
from datetime import time

import openpyxl
import pytest

from structgen.engines.base import Answer
from structgen.errors import InputError, RowError
from structgen.job import Job
from structgen.recipe import Recipe
from structgen.run import export
from structgen.run.host import OwnEngine
from structgen.run.service import Options, Service
from structgen.settings import load_settings
from structgen.tables import as_table, open_table
from tests.support.fake import FakeEngine

SCHEMA = """
class Place(BaseModel):
    city: str | None
    floor: int | None

class Stop(BaseModel):
    what: str
    at: time | None

class Trip(BaseModel):
    who: Annotated[str, Quote("text")]
    by: Literal["bus", "train"]
    price: int = Field(ge=0)
    place: Place | None
    stops: list[Stop]
"""
TRIP = {"who": "Ann", "by": "bus", "price": 3, "place": None, "stops": [{"what": "tea", "at": None}]}
LABELS = 'class Label(BaseModel):\n    kind: Literal["a", "b"]\n'


def asked(request):
    return "".join(request.prompt.parts)


@pytest.fixture
def run():
    """Runs a job, and opens the run as a later process would: from the store alone."""
    with ExitStack() as stack:

        def run(schema, rows, reply, retry_failed=False, **recipe):
            job = Job(Recipe(schema, "{{text}}", retries=0, **recipe))
            with (
                FakeEngine(reply) as engine,
                closing(Service(load_settings(), OwnEngine(load_settings(), engine))) as service,
                service.start(job, as_table(rows), Options(retry_failed=retry_failed)) as work,
            ):
                list(work)
            reader = stack.enter_context(closing(Service(load_settings(), OwnEngine(load_settings()))))
            return reader.open(work.id, None)

        yield run


def trip(request):
    if "fails" in asked(request):
        raise RowError("No answer.")
    return json.dumps(TRIP)


TRIPS = [{"text": "Anna and Ann go"}, {"text": "Ann fails"}]


@pytest.fixture
def trips(run):
    return run(SCHEMA, TRIPS, trip)


def numbered(count):
    """Every tenth row is a "b"."""
    return [{"text": str(n), "gold_kind": "a" if n % 10 else "b"} for n in range(count)]


def always_a(request):
    """It is least sure where it is wrong."""
    number = int(asked(request))
    text = '{"kind": "a"}'
    return Answer(text, "end", [(len(text), math.log((0.6 if number % 10 else 0.1) + number / 10_000))])


def check_by_gold(review, count, order):
    for record in review.to_check(count, order):
        review.check(review.position(record), {"kind": record["input"]["gold_kind"]}, **record["to_check"])


def test_a_correction_is_merged_beside_the_models_answer_and_can_be_undone(trips):
    review, answer = trips, trips.stored.record(0)
    review.check(0, {"price": "1,200", "by": "Train"})
    record = review.check(0, {"by": "bus", "place.city": "Oslo"})
    assert record["output"] == TRIP | {"price": 1200, "place": {"city": "Oslo", "floor": None}}
    assert (record["corrected"], record["model_output"]) == (["price", "place.city"], TRIP)
    assert record == review.record(0) == next(review.records())
    assert trips.stored.record(0) == answer
    assert review.check(0, {"place": None})["corrected"] == ["price"]
    assert review.undo(0) == review.record(0) == answer
    assert review.check(0, {})["corrected"] == []


def test_items_are_added_and_removed(trips):
    stops = [*TRIP["stops"], {"what": "lunch", "at": time(12, 30)}]
    assert trips.check(0, {"stops": stops})["output"]["stops"][1] == {"what": "lunch", "at": "12:30:00"}
    assert trips.check(0, {"stops": []})["corrected"] == ["stops"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"prize": 1}, 'no field "prize". Did you mean "price"'),
        ({"place": {"city": "Oslo", "floor": 1, "door": 2}}, 'no field "place.door"'),
        ({"stops": [{"what": "x", "at": None, "when": 1}]}, 'no field "stops.0.when"'),
        ({"price": -1}, '"price": Input should be greater'),
        ({"price": "many"}, "is not a number"),
        ({"price": None}, '"price": Input should be'),
        ({"price": math.nan}, "not a JSON value"),
        ({"by": "buss"}, 'Did you mean "bus"'),
        ({"place.city": "\ud800"}, "The edit"),
        ({"place.city": object()}, "not a JSON value"),
        (["price"], "Give them by field"),
    ],
)
def test_a_bad_edit_is_refused_and_changes_nothing(trips, changes, message):
    with pytest.raises(InputError, match=message):
        trips.check(0, changes)
    assert trips.stored.info().checked == 0


def test_an_unknown_key_is_refused_where_a_json_schema_would_allow_it(run):
    schema = json.dumps({"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]})
    review = run(schema, TRIPS[:1], lambda request: '{"n": 1}')
    with pytest.raises(InputError, match='no field "m"'):
        review.check(0, {"n": 2, "m": 3})


def test_plain_text_is_corrected_as_text(run):
    review = run(None, TRIPS[:1], lambda request: "Ann")
    assert review.check(0, {"output": " Anna"})["output"] == " Anna"
    with pytest.raises(InputError, match="plain text"):
        review.check(0, {"output": None})


def test_a_failed_row_is_filled_by_hand_and_survives_a_retry(run, trips):
    review = trips
    assert [record["row"] for record in review.to_check(5, "doubt")] == [1, 0]
    assert [record["row"] for record in review.to_check(5, "random")] == [0]
    review.check(0)
    assert review.quality()["_row"] == {"checked": 1, "estimate": 0.5, "low": 0.5, "high": 0.5}
    with pytest.raises(InputError, match="Row 2 failed"):
        review.check(1, {})
    record = review.check(1, {"who": "Ann", "by": "train", "price": 0, "stops": []})
    assert (record["status"], record["model_output"]) == ("valid", None)
    assert review.quality()["_row"]["low"] == 1

    retried = run(SCHEMA, TRIPS, lambda request: json.dumps(TRIP), retry_failed=True)
    assert retried.id == trips.id
    assert retried.record(1) == record
    assert retried.record(0)["checked"]


def test_from_a_sample_to_a_checked_table(run):
    review = run(LABELS, numbered(300), always_a)
    assert sum(bool(review.doubt().cells(record)) for record in review.records()) == 30
    check_by_gold(review, 5, "doubt")
    assert review.quality()["kind"] == {"checked": 5, "estimate": None, "low": None, "high": None}
    assert review.forecast() is None

    assert review.to_check(150) == review.to_check(150)
    check_by_gold(review, 150, "random")
    assert (review.audit().sample, review.doubt().calibrated) == (150, True)
    wrong = review.differing()
    assert [record["row"] for record in review.records() if review.doubt().cells(record)] == wrong
    forecast = review.forecast(len(wrong))
    assert (forecast.now, forecast.then) == pytest.approx((1 - len(wrong) / 300, 1), abs=0.03)

    check_by_gold(review, len(wrong), "doubt")
    assert review.differing() == []
    assert review.quality()["kind"]["high"] == 1 > review.quality()["kind"]["low"] > 0.88
    assert review.scores().accuracy() == {"kind": (270, 300)}


def test_a_large_run_is_judged_from_a_share_of_its_confidences(run, monkeypatch):
    review = run(LABELS, numbered(600), always_a)
    monkeypatch.setattr("structgen.run.review.figures._CELLS_READ", 200)
    check_by_gold(review, 200, "random")
    forecast = review.forecast(len(review.differing()))
    assert (forecast.now, forecast.then) == pytest.approx((1 - forecast.rows / 600, 1), abs=0.03)


def test_without_confidence_each_sample_of_a_row_is_audited(run):
    review = run(LABELS, numbered(50), lambda request: '{"kind": "a"}', samples=2)
    check_by_gold(review, 30, "random")
    assert review.statement()[1].startswith("Checked: 30 of 100 rows")
    assert review.quality()["kind"]["estimate"] > 0.6
    assert (review.forecast(), review.doubt().calibrated) == (None, False)


def test_scores_follow_a_retry(run):
    rows = [row | {"gold_by": "bus"} for row in TRIPS]
    review = run(SCHEMA, rows, trip)
    assert (review.scores().accuracy(), review.differing()) == ({"by": (1, 2)}, [1])
    run(SCHEMA, rows, lambda request: json.dumps(TRIP), retry_failed=True)
    assert (review.scores().accuracy(), review.differing()) == ({"by": (2, 2)}, [])


def test_checked_rows_become_examples_once_and_are_then_not_scored(run):
    review = run(LABELS, numbered(12), always_a)
    assert review.examples().note.startswith("There is no row")
    review.check(0, {"kind": "b"})
    assert review.examples().note.startswith('Added 1 example. Every example has kind = "b"')
    review.check(1)
    new = review.examples([{"text": "0", "gold_kind": "a"}, {"text": "other", "kind": "a"}])
    assert new.note == "Added 1 example and replaced 1."
    assert new.rows[0] == {"input": {"text": "0"}, "output": {"kind": "b"}, "status": "valid"}
    assert review.examples(new.rows) == (new.rows, 0, 0, "Nothing changed: these rows are examples already.")

    later = run(LABELS, numbered(12)[::-1], lambda request: '{"kind": "b"}', examples=new.rows)
    assert later.scores().accuracy() == {"kind": (1, 10)}


def test_the_workbook_has_the_correction_its_marks_and_the_statement(run, tmp_path):
    opened = run(LABELS, numbered(40), always_a, sampling={"top_k": 7})
    opened.check(20, {"kind": "b"})
    export.save(opened, tmp_path / "early.xlsx")
    table = openpyxl.load_workbook(tmp_path / "early.xlsx").worksheets[0]
    corrected, doubtful, plain = (table.cell(row + 2, 3) for row in (20, 0, 5))
    assert corrected.value == "b"
    assert len({cell.fill.fgColor.rgb for cell in (corrected, doubtful, plain)}) == 3

    check_by_gold(opened, 20, "random")
    export.save(opened, tmp_path / "late.xlsx")
    about = list(openpyxl.load_workbook(tmp_path / "late.xlsx")["About"].values)
    texts = [text for _, text in about]
    assert "95% range" in opened.statement()[0]
    assert {*opened.statement(), "fake", "{{text}}", LABELS, "top_k: 7"} <= set(texts)
    assert sum(row["_checked"] is True for row in open_table(tmp_path / "late.xlsx")) == 21
