"""A store of version 2, with its checks and its sample."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import structgen
from structgen.recipe import Recipe
from tests.support.fake import FakeEngine
from tests.support.jobs import PROMPT, SOURCE, asked, person
from tests.support.killing import kill_at
from tests.support.service import ended, server

CHECKED = "25aead2c5a25"
# What the release would have offered next.
NEXT = [7, 34, 1, 37, 8, 31, 26, 35, 18, 30, 22, 2, 10, 36, 14, 19]


@pytest.fixture(autouse=True)
def version_2(home):
    with closing(sqlite3.connect(home / "runs.sqlite")) as connection:
        connection.executescript((Path(__file__).parent / "store-2-sample.sql").read_text(encoding="utf-8"))


def assert_whole(result):
    records = {int(record["input"]["name"]): record for record in result.records()}
    corrected = {row: record["output"] for row, record in records.items() if record.get("corrected")}
    assert corrected == {
        0: {"name": "0", "age": 50},
        11: {"name": "11", "age": 60},
        15: {"name": "15", "age": 60},
        29: {"name": "x", "age": 2},
    }
    assert result.quality()["_row"]["checked"] == 24
    assert "a random sample of 22 rows" in result.statement()
    assert [int(record["input"]["name"]) for record in result.to_check(40)] == NEXT


def test_the_checks_and_the_sample_are_whole(store):
    assert [info.checked for info in store.runs()] == [0, 24]
    assert_whole(structgen.open_run(CHECKED))


@pytest.mark.parametrize("later", [{}, {"prompt": "{{name}}?", "base": CHECKED}])
def test_a_later_run_gets_them(later):
    rows = [str(number) for number in reversed(range(40))]
    assert_whole(structgen.generate(rows, Recipe(SOURCE, PROMPT), engine=FakeEngine(person), store=True, **later))


def test_a_kill_during_the_upgrade_loses_nothing():
    for statement in ("CREATE TABLE questions", "DELETE FROM row_checks", "INSERT OR REPLACE INTO checks"):
        kill_at(statement, f"import structgen; structgen.open_run({CHECKED!r})")
    assert_whole(structgen.open_run(CHECKED))


@pytest.mark.parametrize("on_the_page", [False, True])
def test_an_unfinished_run_goes_on_at_the_temperature_that_it_began_with(store, on_the_page):
    unfinished = store.runs()[0]
    with server(engine := FakeEngine(person)) as service:
        if on_the_page:
            assert ended(service.resume(unfinished.id, "")).error is None
        else:
            structgen.generate(["a", "b", "c"], Recipe(SOURCE, PROMPT), engine=engine, store=True)
    assert [(asked(request), request.sampling.temperature) for request in engine.requests] == [("b", 1), ("c", 1)]
    assert [info.finished for info in store.runs()] == [True, True]
