import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import structgen
from structgen.cli import main
from structgen.recipe import Recipe
from structgen.run import host
from tests.support.fake import FakeEngine
from tests.support.jobs import GREEDY, PROMPT, SOURCE, Person, asked, person
from tests.support.killing import kill_at
from tests.support.service import ended, server

JOB = ["--schema", "s.py", "--prompt", PROMPT, "-o", "o.jsonl"]


@pytest.fixture(autouse=True)
def before(home, tmp_path, monkeypatch):
    """Writes a store of version 1, and gives its records by the run's label."""
    monkeypatch.chdir(tmp_path)
    Path("s.py").write_text(SOURCE)
    records = {}
    with closing(sqlite3.connect(home / "runs.sqlite")) as connection:
        connection.executescript((Path(__file__).parent / "store-1.sql").read_text(encoding="utf-8"))
        query = "SELECT label, record FROM runs JOIN records ON run = number ORDER BY position"
        for label, record in connection.execute(query):
            records.setdefault(label, []).append(json.loads(record))
    return records


@pytest.fixture
def engine(monkeypatch):
    with FakeEngine(person) as fake:
        fake.identity, fake.identity_v1 = "today's", "fake"
        monkeypatch.setattr(host, "start_engine", lambda *_: fake)
        yield fake


def after(store):
    return {info.label: [record for _, record in store.open(info.id, None).records()] for info in store.runs(None)}


def test_every_run_opens_whole(store, before):
    assert len(before) == 5
    assert after(store) == before
    assert {info.label: (info.done, info.total, info.finished) for info in store.runs(None)} == {
        "finished.csv": (2, 2, True),
        "unfinished.csv": (4, 8, False),
        "Python": (1, 2, False),
        "page, finished": (2, 2, True),
        "page, unfinished": (2, 3, False),
    }


def test_a_pages_run_resumes(engine):
    with server(engine) as service:
        (run_id,) = [info.id for info in service.runs("visitor") if not info.finished]
        assert service.open(run_id, "visitor").recipe == Recipe(SOURCE, PROMPT, GREEDY)
        assert ended(service.resume(run_id, "visitor")).error is None
        assert service.open(run_id, "visitor").stored.info().finished
    assert [asked(request) for request in engine.requests] == ["Dies"]


def test_a_commands_run_resumes_and_gains_its_recipe(engine, store):
    Path("unfinished.csv").write_text("name\nAnn\nBo\nDies\nEd\n")
    Path("e.csv").write_text("name,gold_name,gold_age\nCy,Cy,2\n")
    assert main(["run", "unfinished.csv", *JOB, "--samples", "2", "--examples", "e.csv"]) == 0
    assert [asked(request) for request in engine.requests] == ["Dies", "Dies", "Ed", "Ed"]
    assert len(Path("o.jsonl").read_text().splitlines()) == 8
    assert "Who is" in store.open(store.runs()[0].id).recipe_text()


def test_a_finished_runs_failed_rows_can_be_retried(engine):
    Path("finished.csv").write_text("name,city\nAnn,Oslo\nFails,Lima\n")
    assert main(["run", "finished.csv", *JOB, "--temperature", "0", "--retry-failed"]) == 0
    assert [asked(request) for request in engine.requests] == ["Fails"]


def test_a_calls_run_resumes(engine):
    assert len(structgen.generate(["Ann", "Dies"], Person, PROMPT, engine=engine, store=True)) == 2
    assert [asked(request) for request in engine.requests] == ["Dies"]


@pytest.mark.parametrize("ending", ["csv", "xlsx", "parquet", "jsonl"])
def test_every_run_exports(store, ending):
    for info in store.runs(None):
        main(["runs", "--export", info.id, "-o", f"{info.label}.{ending}"])
    assert len(list(Path().glob(f"*.{ending}"))) == 5
    if ending == "csv":
        assert (
            Path("finished.csv.csv").read_text(encoding="utf-8-sig").splitlines()[1].startswith("Ann,Oslo,Ann,3,valid")
        )


def test_a_kill_during_the_migration_loses_nothing(store, home, before):
    code = f"import pathlib, structgen.store as store; store.Store(pathlib.Path({str(home)!r})).runs()"
    for statement in ("ALTER TABLE inputs", "INSERT INTO records", "DROP TABLE old_runs", "COMMIT"):
        kill_at(statement, code)
    assert after(store) == before
