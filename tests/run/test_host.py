import threading
from contextlib import closing
from dataclasses import replace

import pytest

import structgen
from structgen.errors import EngineError
from structgen.run.host import EngineHost, settings_of_run
from structgen.settings import load_settings
from structgen.store import Store
from tests.support.fake import FakeEngine
from tests.support.jobs import PROMPT, Person, person, until


def test_progress_shows_while_the_model_loads_and_waiting_can_be_cancelled():
    loaded, cancel = threading.Event(), threading.Event()

    def opener(progress):
        progress("Downloading", 0.25)
        loaded.wait(60)
        return FakeEngine(person)

    host = EngineHost(load_settings(), opener)
    until(lambda: host.status() == {"state": "loading", "message": "Downloading", "share": 0.25})
    threading.Timer(0.05, cancel.set).start()
    assert host.wait(cancel) is None
    loaded.set()
    assert host.wait(threading.Event()) is host.engine
    host.close()
    assert host.engine is None


def test_only_a_failed_engine_restarts():
    outcomes = [EngineError("No GPU memory."), FakeEngine(person), FakeEngine(person)]
    _, first, second = outcomes

    def opener(progress):
        if isinstance(outcome := outcomes.pop(0), Exception):
            raise outcome
        return outcome

    host = EngineHost(load_settings(), opener)
    with pytest.raises(EngineError, match="No GPU memory"):
        host.wait(threading.Event())
    host.restart()
    assert host.wait(threading.Event()) is first
    host.restart()
    assert host.wait(threading.Event()) is first
    first.failure = "It died."
    assert host.status() == {"state": "failed", "message": "It died."}
    host.restart()
    assert host.wait(threading.Event()) is second
    host.close()


def test_an_idle_host_loads_nothing_until_a_run_waits():
    opened = []
    host = EngineHost(load_settings(), lambda progress: opened.append(FakeEngine(person)) or opened[0], idle=True)
    host.restart()
    assert (host.status()["state"], opened) == ("idle", [])
    assert [host.wait(threading.Event()), host.wait(threading.Event())] == opened * 2
    host.close()


@pytest.mark.parametrize(
    ("identity", "given", "loaded"),
    [
        ("local own/model abc int8", {}, ("local", "own/model", "int8")),
        ("local own/model abc int8", {"model": "other/model"}, ("auto", "other/model", "auto")),
        ('["Ollama", "http://127.0.0.1:11434"]', {}, ("auto", None, "auto")),
    ],
)
def test_a_review_would_load_the_runs_own_model(identity, given, loaded):
    engine = FakeEngine(person)
    engine.identity, engine.model, engine.precision = identity, "own/model", "int8"
    run_id = structgen.generate(["A"], Person, PROMPT, engine=engine, store=True).run_id
    settings = replace(load_settings(), **{"engine": "auto", "model": None, "dtype": "auto"} | given)
    with closing(Store(settings.home)) as store:
        settings = settings_of_run(settings, store.open(run_id))
    assert (settings.engine, settings.model, settings.dtype) == loaded
