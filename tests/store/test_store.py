import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

import structgen
from structgen.errors import LimitError, StorageError
from structgen.job import Job
from structgen.settings import Limits
from structgen.tables import as_table
from tests.support.fake import FakeEngine
from tests.support.jobs import asked, person
from tests.support.service import SAMPLED, do, ended, server


def long_names(mark, count):
    return [f"{mark}{number}" + "x" * 10_000 for number in range(count)]


@pytest.fixture
def shared(monkeypatch):
    monkeypatch.setenv("STRUCTGEN_HOST", "0.0.0.0")


@pytest.mark.parametrize("owner", ["", "a visitor of the page on this machine"])
def test_on_the_users_own_machine_nothing_is_deleted_for_room(store, owner):
    limits = Limits(max_store_mb=1)
    for label in "ab":
        do(names=long_names(label, 12), label=label, limits=limits, owner=owner)
    with pytest.raises(StorageError, match=f"structgen runs --delete .*{store.runs(owner)[0].id}"):
        do(names=long_names("c", 60), label="c", limits=limits, owner=owner)
    assert [(info.label, info.done) for info in store.runs(owner)][1:] == [("b", 12), ("a", 12)]


def test_a_shared_server_evicts_only_visitors_finished_runs(store, shared):
    limits = Limits(max_store_mb=1)
    do(label="operator", limits=limits)
    do(stop_after=2, label="unfinished", limits=limits, owner="ann")
    for label in "abc":
        do(names=long_names(label, 10), label=label, limits=limits, owner="ann")
    assert {info.label for info in store.runs(None)} == {"operator", "unfinished", "b", "c"}


def test_a_deleted_runs_text_leaves_the_files_at_once(store, home):
    do(names=["kept"])
    store.runs()  # Another connection keeps the log.
    do(names=[f"secret {number}" for number in range(500)])
    result = structgen.open_run(store.runs()[0].id)
    result.check(result.records()[0], {"name": "secret, corrected"})
    store.delete(result.run_id)
    stored = b"".join(file.read_bytes() for file in home.glob("runs.sqlite*"))
    assert b"kept" in stored
    assert b"secret" not in stored


def test_a_store_on_a_network_disk_shares_no_memory(home, monkeypatch):
    mounts = [
        SimpleNamespace(mountpoint=path, fstype=kind, opts="") for path, kind in (("/", "ext4"), (str(home), "nfs4"))
    ]
    monkeypatch.setattr("psutil.disk_partitions", lambda all: mounts)
    do()
    with closing(sqlite3.connect(home / "runs.sqlite")) as connection:
        assert connection.execute("PRAGMA journal_mode").fetchone() == ("delete",)


def test_a_visitor_evicts_only_their_own_runs(store, shared):
    limits = Limits(max_store_mb=3, max_visitor_mb=1)
    do(owner="ann", label="ann", limits=limits)
    for label in "abcdefghij":
        do(names=long_names(label, 15), owner="bo", label=label, limits=limits)
    assert {info.label for info in store.runs(None)} == {"ann", "i", "j"}
    with pytest.raises(StorageError, match="your share") as caught:
        do(names=long_names("k", 60), owner="bo", limits=limits)
    assert "STRUCTGEN" not in str(caught.value)
    do(owner="cy", limits=limits)
    assert store.runs("ann")


def test_an_input_row_is_stored_once_and_bounded_with_its_samples(home):
    rows = [{"name": "a", "unused": "x" * 1_000_000}]
    with FakeEngine(person) as engine:
        structgen.generate(rows, SAMPLED, samples=50, engine=engine, store=True)
    assert sum(file.stat().st_size for file in home.glob("runs.sqlite*")) < 3_000_000
    with pytest.raises(LimitError, match="rows times samples"):
        Job(replace(SAMPLED, samples=50), limits=Limits(max_run_mb=25)).check(as_table(rows))


@pytest.mark.parametrize("damage", [slice(0, 100), slice(4096, None)])
def test_a_damaged_store_is_reported_and_left_alone(store, home, damage):
    do(stop_after=5)
    store.close()
    data = bytearray((home / "runs.sqlite").read_bytes())
    data[damage] = b"\xff" * len(data[damage])
    (home / "runs.sqlite").write_bytes(data)
    with pytest.raises(StorageError, match=r"runs\.sqlite is damaged.*Move it away"):
        do()
    store.close()
    assert (home / "runs.sqlite").read_bytes() == data


def test_format_2_opens_whole_and_resumes(store, home):
    with closing(sqlite3.connect(home / "runs.sqlite")) as connection:
        connection.executescript((Path(__file__).parent / "store-2.sql").read_text(encoding="utf-8"))
    (info,) = store.runs()
    with server(engine := FakeEngine(person)) as service:
        assert ended(service.resume(info.id, "")).error is None
    assert [asked(request) for request in engine.requests] == ["Dies"]
    assert [one.age for one in structgen.open_run(info.id).objects()] == [3, 40, 4]


def test_a_run_with_checks_is_never_evicted(store, shared):
    limits = Limits(max_store_mb=1)
    do(label="checked", limits=limits, owner="ann")
    result = structgen.open_run(store.runs("ann")[0].id)
    result.check(result.records()[0], {})
    for label in "abcd":
        do(names=long_names(label, 10), label=label, limits=limits, owner="ann")
    assert {info.label for info in store.runs("ann")} == {"checked", "c", "d"}


def test_a_newer_format_is_refused(store, home):
    with closing(sqlite3.connect(home / "runs.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 4")
    with pytest.raises(StorageError, match="newer structgen"):
        store.runs()
