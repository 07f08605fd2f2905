import logging

import pytest

import structgen
from structgen import engines
from structgen.engines import local, sglang
from structgen.errors import InputError
from tests.support.fake import FakeEngine


@pytest.fixture
def opened(monkeypatch):
    calls = []

    def opener(name):
        return lambda *arguments: calls.append((name, *arguments[:-1])) or FakeEngine(str)

    monkeypatch.setattr(local, "load", opener("local"))
    monkeypatch.setattr(sglang, "launch", opener("sglang"))
    monkeypatch.setattr(sglang, "connect", opener("server"))
    return calls


@pytest.fixture
def driver(tmp_path, monkeypatch):
    """Puts a stand-in for nvidia-smi on the path."""

    def install(script):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)

    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return install


@pytest.mark.parametrize(
    ("script", "visible", "installed", "name", "reason"),
    [
        ("echo 'GPU 0: A card'", "0", True, "sglang", "There is a GPU and SGLang"),
        ("echo 'GPU 0: A card'", "0", False, "local", "SGLang is not installed"),
        ("echo 'GPU 0: A card'", "", True, "local", "No NVIDIA GPU"),
        ("echo 'Failed to initialize'; exit 9", "0", True, "local", "No NVIDIA GPU"),
        (None, "0", True, "local", "No NVIDIA GPU"),
    ],
)
def test_auto(script, visible, installed, name, reason, opened, driver, monkeypatch, caplog):
    if script:
        driver(script)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.setattr(engines, "find_spec", lambda module: installed or None)
    with caplog.at_level(logging.INFO, "structgen"), structgen.open_engine() as engine:
        assert opened[0][0] == name
        assert reason in engine.reason
        assert reason in caplog.text


def test_arguments_are_laid_over_the_settings(opened, monkeypatch):
    monkeypatch.setenv("STRUCTGEN_ENGINE", "sglang")
    monkeypatch.setenv("STRUCTGEN_MODEL", "some/model")
    monkeypatch.setenv("STRUCTGEN_API_KEY", "secret")
    monkeypatch.setenv("STRUCTGEN_SGLANG_OPTIONS", '{"tp_size": 2, "dp_size": 2}')
    structgen.open_engine(tp_size=4).close()
    structgen.open_engine("http://127.0.0.1:1", "other/model").close()
    assert opened == [
        ("sglang", "some/model", {"tp_size": 4, "dp_size": 2}),
        ("server", "http://127.0.0.1:1", "other/model", "secret"),
    ]


@pytest.mark.parametrize(
    ("spec", "options", "message"),
    [("vllm", {}, "not an engine"), (3, {}, "not an engine"), ("local", {"tp_size": 2}, "tp_size")],
)
def test_refusals(spec, options, message):
    with pytest.raises(InputError, match=message):
        structgen.open_engine(spec, **options)
