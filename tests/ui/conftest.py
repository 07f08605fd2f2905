import os
import shutil
from contextlib import ExitStack

import pytest

from tests.support.fake import FakeEngine
from tests.ui.browsing import TIMEOUT, expect
from tests.ui.site import character, running


@pytest.fixture
def start(tmp_path):
    """Starts a server of the test's own and returns its URL."""
    with ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(running(tmp_path / "home", *args, **options))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A server with small limits for the whole module: its URL and its home folder."""
    home = tmp_path_factory.mktemp("home")
    with running(home, max_rows=20, max_new_tokens=512, max_upload_mb=1) as url:
        yield url, home


@pytest.fixture(scope="package")
def shared_site(tmp_path_factory):
    """The server of every browser test that asks for no other: its URL, its engine and its upload folder."""
    engine = FakeEngine(character)
    with running(tmp_path_factory.mktemp("home"), engine) as url:
        yield url, engine, os.environ["GRADIO_TEMP_DIR"]


@pytest.fixture(scope="package")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "These tests need Chromium on PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser, start, shared_site, monkeypatch):
    """Opens the page in a new browser profile. No test may raise a script error or reach another host.

    With arguments for `start`, the page is a new server's. Else it is the shared one's, which answers with `reply`.
    """
    faults, contexts = [], []
    shared_url, engine, uploads = shared_site
    # Gradio has one upload folder for the whole process, and another test's server may have changed it.
    monkeypatch.setenv("GRADIO_TEMP_DIR", uploads)

    def visit(*args, viewport=(1360, 900), reply=character, url=None, **options):
        engine.reply, engine.requests = reply, []
        url = url or (start(*args, **options) if args or options else shared_url)
        context = browser.new_context(viewport=dict(zip(("width", "height"), viewport, strict=True)))
        contexts.append(context)
        context.set_default_timeout(TIMEOUT)
        context.on("weberror", lambda error: faults.append(error.error))
        allowed = ("http://127.0.0.1:", "data:")
        context.on("request", lambda request: request.url.startswith(allowed) or faults.append(request.url))
        page = context.new_page()
        page.goto(url)
        expect(page.locator("#rows-note")).to_contain_text("6 rows")
        return page

    yield visit
    for context in contexts:
        context.close()
    assert not faults
