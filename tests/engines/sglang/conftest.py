from contextlib import ExitStack

import pytest

from structgen.engines.servers import http
from structgen.engines.sglang.server import connect
from tests.support.mock_sglang import MockServer, echo
from tests.support.sglang import quiet


@pytest.fixture
def serve(monkeypatch):
    """Starts a mock server, with the client's pauses cut short."""
    monkeypatch.setattr(http, "TIMEOUTS", http.Timeouts(pauses=(0.01,) * 6))
    with ExitStack() as stack:

        def start(answer=echo, **options):
            server = MockServer(answer, **options)
            stack.callback(server.stop)
            return server

        yield start


@pytest.fixture
def pair(serve):
    """Starts a mock server and a client of it."""
    with ExitStack() as stack:

        def start(answer=echo, model=None, **options):
            server = serve(answer, **options)
            return server, stack.enter_context(connect(server.url, model, None, quiet))

        yield start
