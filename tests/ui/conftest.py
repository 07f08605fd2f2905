from contextlib import ExitStack, contextmanager
from dataclasses import replace

import pytest

from structgen.settings import Limits, load_settings
from structgen.ui.server import serve
from tests.support.fake import FakeEngine
from tests.ui.site import character, free_port


@contextmanager
def _site(home, engine=None, opener=None, login=None, **limits):
    settings = replace(load_settings(), home=home, port=free_port(), login=login, limits=Limits(**limits))
    with serve(settings, opener or (lambda progress: engine or FakeEngine(character))) as url:
        yield url


@pytest.fixture
def start(tmp_path):
    """Starts a server of the test's own and returns its URL."""
    with ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(_site(tmp_path / "home", *args, **options))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A server for the whole module: its URL and its home folder."""
    home = tmp_path_factory.mktemp("home")
    with _site(home, max_rows=20, max_new_tokens=512, max_upload_mb=1) as url:
        yield url, home
