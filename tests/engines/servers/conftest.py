from contextlib import ExitStack

import pytest

from structgen.engines.servers import http
from structgen.engines.servers.detect import connect
from tests.support.sglang import quiet


@pytest.fixture
def stack(monkeypatch):
    """What is closed after the test. The client's pauses are cut short."""
    monkeypatch.setattr(http, "TIMEOUTS", http.Timeouts(pauses=(0.01,) * 6))
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def serve(stack):
    def start(kind, *args, **options):
        server = kind(*args, **options)
        stack.callback(server.stop)
        return server

    return start


@pytest.fixture
def engine_of(stack):
    return lambda url, model=None, key=None: stack.enter_context(connect(url, model, key, quiet))
