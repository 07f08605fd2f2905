"""The page's client script, run against a server that asks for a login."""

import getpass
from dataclasses import replace

import pytest
from gradio_client import Client
from gradio_client.exceptions import AppError

from structgen.recipe.gallery import DEFAULT, gallery
from structgen.tables import as_table
from structgen.ui.snippet import client_code
from tests.support.fake import FakeEngine
from tests.ui.site import character, running

RECIPE = gallery()[DEFAULT]
SAMPLED = replace(RECIPE, sampling={"temperature": 1}, samples=2)
NAMES = ["Luna Lovegood", 'Tom "Voldemort" Riddle', "back\\slash", "'''", "Zoë"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    engine = FakeEngine(character)
    with running(tmp_path_factory.mktemp("home"), engine, login=("ann", "secret"), max_rows=10) as url:
        yield url, engine


@pytest.fixture
def run(server, monkeypatch, capsys):
    monkeypatch.setattr(getpass, "getpass", lambda: "secret")

    def run(recipe, rows):
        script = {"input": lambda _: "ann"}
        try:
            exec(client_code(recipe, as_table(rows), server[0], login=True), script)
        finally:
            script["client"].close()
        return [line for line in capsys.readouterr().out.splitlines() if line.startswith("valid")]

    return run


def test_the_script_answers_every_row_with_all_of_the_recipe(run, server):
    lines = run(replace(RECIPE, system='Say """little""".\nOr less.', retries=0, unique=["name"]), NAMES)
    assert len(lines) == len(NAMES)
    assert all(repr(name) in line for name, line in zip(NAMES, lines, strict=True))
    assert 'Say """little""".\nOr less.' in server[1].requests[-1].prompt.transcript


def test_the_script_tells_nobody_else_and_keeps_the_users_token(run, monkeypatch):
    clients, reports, close = [], [], Client.close
    monkeypatch.setenv("GRADIO_ANALYTICS_ENABLED", "True")
    monkeypatch.setenv("HF_TOKEN", "hf_private")
    monkeypatch.setattr("gradio_client.client.send_telemetry", lambda **report: reports.append(report))
    monkeypatch.setattr(Client, "close", lambda client: clients.append(client) or close(client))
    assert len(run(RECIPE, NAMES[:1])) == 1
    assert (reports, clients[0].analytics_enabled) == ([], False)
    assert "hf_private" not in str(clients[0].headers)


def test_the_script_streams_samples_of_invented_rows(run):
    assert len(run(replace(SAMPLED, prompt="Wizard {{number}}", count=3), [])) == 6


def test_the_streaming_script_raises_the_servers_error(run):
    with pytest.raises(AppError, match="more than 10 answers"):
        run(SAMPLED, [*NAMES, "One too many"])
