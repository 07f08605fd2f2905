import threading

import pytest

from structgen.errors import EngineError
from structgen.run.host import EngineHost
from structgen.settings import load_settings
from tests.support.fake import FakeEngine
from tests.support.jobs import person, until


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
