import itertools
import json
import random
import resource
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from pydantic import field_validator

import structgen
from structgen.errors import InputError, StorageError
from structgen.job import Job
from structgen.recipe import Recipe
from structgen.run import run
from structgen.settings import Limits
from structgen.store import Store
from structgen.tables import as_table
from tests.support.fake import FakeEngine
from tests.support.jobs import GREEDY, PROMPT, SOURCE, Person, asked, person

NAMES = [f"name {number}" for number in range(30)]
SAMPLED = Recipe(SOURCE, PROMPT)
EXACT = Recipe(SOURCE, PROMPT, GREEDY)
ROOT = Path(__file__).parents[2]


@pytest.fixture
def store(home):
    with closing(Store(home, Limits())) as opened:
        yield opened


def do(store, recipe=SAMPLED, names=NAMES, stop_after=None, reply=person, identity="fake", **options):
    """Run a job, and return the names that the engine was asked for."""
    job, table = Job.from_recipe(recipe, retries=0), as_table(names)
    with FakeEngine(reply, delay=0.005 if stop_after else 0, window=2) as engine:
        engine.identity = identity
        with (
            store.begin(job, table, engine, **options) as journal,
            closing(run(job, table, engine, journal)) as records,
        ):
            done = [record["input"]["name"] for record in itertools.islice(records, stop_after)]
    assert done == names[:stop_after]
    return [asked(request) for request in engine.requests]


def test_a_stopped_run_does_only_the_rest_and_a_finished_one_samples_afresh(store):
    do(store, stop_after=5)
    (info,) = store.runs()
    assert 5 <= info.done == info.valid < info.total == 30
    assert not info.finished
    assert do(store) == NAMES[info.done :]
    assert [(one.id, one.done, one.finished) for one in store.runs()] == [(info.id, 30, True)]
    assert do(store) == NAMES


def test_greedy_rows_are_reused_after_an_edit(store):
    do(store, EXACT)
    assert do(store, EXACT, ["new", *NAMES[::-1]]) == ["new"]


@pytest.mark.parametrize("stop_after", [None, 5])
@pytest.mark.parametrize(
    "change",
    [
        {"recipe": replace(EXACT, schema=SOURCE + "    model_config = ConfigDict(str_to_upper=True)\n")},
        {"recipe": replace(EXACT, prompt=PROMPT + "!")},
        {"recipe": replace(EXACT, sampling=GREEDY | {"presence_penalty": 1})},
        {"recipe": replace(EXACT, examples=[{"name": "a", "gold_name": "a", "gold_age": 1}])},
        {"recipe": replace(EXACT, chat=False)},
        {"identity": "another model"},
        {"owner": "someone else"},
        {"fresh": True},
    ],
)
def test_nothing_stale_is_returned(store, change, stop_after):
    do(store, EXACT, stop_after=stop_after)
    options = {"recipe": EXACT} | change
    assert do(store, options.pop("recipe"), **options) == NAMES


def test_stored_rows_face_a_changed_validator():
    def model(banned):
        class Checked(Person):
            @field_validator("name")
            @classmethod
            def allowed(cls, name):
                assert name != banned
                return name

        return Checked

    with FakeEngine(person) as engine:
        for banned, statuses in [(None, ["valid", "valid"]), ("b", ["valid", "invalid"])]:
            result = structgen.generate(
                ["a", "b"], model(banned), PROMPT, sampling=GREEDY, retries=0, engine=engine, store=True
            )
            assert [record["status"] for record in result.records()] == statuses
    assert [asked(request) for request in engine.requests] == ["a", "b", "b"]


def test_retrying_failed_rows_keeps_the_good_ones(store):
    do(store, reply=lambda request: "{" if asked(request).endswith("7") else person(request))
    assert do(store, retry_failed=True) == ["name 7", "name 17", "name 27"]
    assert [(info.done, info.valid, info.finished) for info in store.runs()] == [(30, 30, True)]


def test_a_run_belongs_to_its_owner(store):
    job, table = Job.from_recipe(SAMPLED), as_table(["a"])
    with FakeEngine(person) as engine:
        run_id = store.begin(job, table, engine, owner="ann", recipe=SAMPLED).id
        assert store.inputs(run_id, "ann") == (SAMPLED, [{"name": "a"}])
        assert store.runs("bo") == []
        for action in (store.inputs, store.records, store.delete, lambda one, who: store.reopen(one, job, engine, who)):
            with pytest.raises(InputError, match="no stored run"):
                action(run_id, "bo")
        engine.identity = "another model"
        with pytest.raises(InputError, match="another model"):
            store.reopen(run_id, job, engine, "ann")
    store.delete(run_id, "ann")
    assert store.runs(None) == []


def test_the_size_limit_evicts_finished_runs_only(home):
    def names(mark, count):
        return [f"{mark}{number}" + "x" * 10_000 for number in range(count)]

    with closing(Store(home, Limits(max_store_mb=1))) as store:
        do(store, stop_after=2, label="unfinished")
        for label in "abc":
            do(store, names=names(label, 12), label=label)
        assert {info.label for info in store.runs()} == {"unfinished", "b", "c"}
        with pytest.raises(StorageError, match="STRUCTGEN_MAX_STORE_MB"):
            do(store, names=names("d", 60), label="d")
        assert {info.label: info.done > 0 for info in store.runs()} == {"unfinished": True, "d": True}


@pytest.mark.parametrize("damage", [slice(0, 100), slice(4096, None)])
def test_a_damaged_store_is_reported_and_left_alone(store, home, damage):
    do(store, stop_after=5)
    store.close()
    data = bytearray((home / "runs.sqlite").read_bytes())
    data[damage] = b"\xff" * len(data[damage])
    (home / "runs.sqlite").write_bytes(data)
    with pytest.raises(StorageError, match=r"runs\.sqlite is damaged.*Move it away"):
        do(store)
    store.close()
    assert (home / "runs.sqlite").read_bytes() == data


def test_a_newer_format_is_refused(store, home):
    with closing(sqlite3.connect(home / "runs.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 2")
    with pytest.raises(StorageError, match="newer structgen"):
        store.runs()


def test_format_1_opens_whole(store, home):
    with closing(sqlite3.connect(home / "runs.sqlite")) as connection:
        connection.executescript((Path(__file__).parent / "store-1.sql").read_text(encoding="utf-8"))
    (info,) = store.runs("visitor")
    assert (info.total, info.done, info.valid) == (3, 2, 2)
    recipe, rows = store.inputs(info.id, "visitor")
    assert (recipe, rows) == (EXACT, [{"name": name} for name in ("Ann", "Zoë", "Bo")])
    job = Job.from_recipe(recipe)
    with FakeEngine(person) as engine, store.reopen(info.id, job, engine, "visitor") as journal:
        assert [record["output"]["age"] for record in run(job, as_table(rows), engine, journal)] == [3, 3, 2]
    assert [asked(request) for request in engine.requests] == ["Bo"]


class Command:
    """`structgen run` over 600 names, in a process of its own."""

    def __init__(self, folder, store):
        self.names = [f"name {number}" for number in range(600)]
        self.log, self.output, self._store = folder / "log", folder / "out.jsonl", store
        (folder / "in.txt").write_text("\n".join(self.names))
        (folder / "job.toml").write_text(SAMPLED.dumps())
        self._arguments = [self.log, "run", folder / "in.txt", "--recipe", folder / "job.toml", "-o", self.output]

    def start(self, **options):
        self.log.write_text("")
        command = [sys.executable, "-m", "tests.support.slow_cli", *self._arguments]
        return subprocess.Popen(command, cwd=ROOT, stderr=subprocess.PIPE, text=True, **options)

    def asked(self):
        return self.log.read_text().splitlines()

    def stored(self):
        return {record["input"]["name"] for info in self._store.runs() for record in self._store.records(info.id)}

    def finish(self):
        stored = self.stored()
        process = self.start()
        assert f"Resuming: {len(stored)} of 600" in process.communicate()[1]
        assert process.returncode == 0
        assert self.asked() == [name for name in self.names if name not in stored]
        assert [json.loads(line)["output"]["name"] for line in self.output.read_text().splitlines()] == self.names


def test_kills_at_random_moments_lose_and_repeat_nothing(store, tmp_path):
    command, chance = Command(tmp_path, store), random.Random(0)
    for kill in [signal.SIGKILL] * 5 + [signal.SIGINT, signal.SIGTERM]:
        before, target = command.stored(), chance.randrange(1, 60)
        process = command.start(preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
        while len(command.asked()) < target and process.poll() is None:
            time.sleep(chance.random() / 200)
        process.send_signal(kill)
        assert "Traceback" not in process.communicate()[1]
        assert process.returncode == (-kill if kill == signal.SIGKILL else 1)
        assert not before & set(command.asked())
        assert len(command.stored() - before) >= len(command.asked()) - 16
        assert not command.output.exists()
    command.finish()


def test_a_full_disk_is_reported_and_destroys_nothing(store, tmp_path):
    command = Command(tmp_path, store)
    command.output.write_text("earlier")
    process = command.start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000)))
    message = process.communicate()[1]
    assert process.returncode == 1
    assert "Free some disk space" in message
    assert "Traceback" not in message
    assert command.output.read_text() == "earlier"
    command.finish()
