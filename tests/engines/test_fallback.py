"""The first run on a GPU whose SGLang dies at start, with a real model."""

import json

import pytest
from gradio_client import Client

from structgen.cli import main
from structgen.settings import load_settings
from structgen.ui.server import serve
from tests.conftest import SMALL_MODEL
from tests.support.machines import assume_compilers, install_driver, install_sglang
from tests.support.sglang import free_port
from tests.ui.site import Visitor

CAUSE = "RuntimeError: no kernel image is available"
NAMES = ["Hermione Granger", "Ron Weasley"]


@pytest.fixture(autouse=True)
def doomed_gpu(tmp_path, monkeypatch):
    install_driver(tmp_path, monkeypatch, "L4")
    install_sglang(tmp_path, monkeypatch, f"raise SystemExit({CAUSE!r})")
    assume_compilers(monkeypatch)
    monkeypatch.setenv("STRUCTGEN_MODEL", SMALL_MODEL)
    monkeypatch.setenv("STRUCTGEN_DTYPE", "float32")


def test_the_command_line_fills_the_table_and_says_why(tmp_path, capsys):
    names, table = tmp_path / "names.txt", tmp_path / "out.json"
    names.write_text("\n".join(NAMES))
    command = ["run", str(names), "--recipe", "harry-potter", "-o", str(table)]
    assert main(command) == 0
    assert [row["status"] for row in json.loads(table.read_text())] == ["valid", "valid"]
    said = capsys.readouterr().err
    assert "SGLang did not start" in said
    assert said.count(CAUSE) == 1

    assert main([*command, "--engine", "sglang"]) != 0
    assert CAUSE in capsys.readouterr().err


def test_the_page_fills_the_table_and_says_why(monkeypatch):
    monkeypatch.setenv("STRUCTGEN_PORT", str(free_port()))
    with serve(load_settings()) as url:
        records = Client(url, verbose=False, analytics_enabled=False).predict(NAMES, api_name="/generate")
        engine_line = Visitor(url).call("engine", "engine", {"restart": False})
    assert [record["status"] for record in records] == ["valid", "valid"]
    assert (engine_line["name"], bool(engine_line["device"])) == ("local", True)
    assert CAUSE in engine_line["message"]
