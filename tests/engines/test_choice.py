import logging
import subprocess
import sys

import pytest

import structgen
from structgen.engines import hardware, local, sglang
from structgen.engines.servers import detect
from structgen.errors import EngineError, InputError
from tests.support.fake import FakeEngine
from tests.support.machines import machine


@pytest.fixture
def opened(monkeypatch):
    """What was opened, in order. Whatever is named in `failing` raises."""

    class Calls(list):
        failing = ()

    def record(*call):
        calls.append(call)
        if call[0] in calls.failing:
            raise EngineError(f"{call[0]} broke.")
        return FakeEngine(str)

    calls = Calls()
    monkeypatch.setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    monkeypatch.setattr(local, "load", lambda model, *_, device: record(device, model))
    monkeypatch.setattr(sglang, "launch", lambda plan, *_: record("sglang", plan.model, plan.options))
    monkeypatch.setattr(detect, "connect", lambda *arguments: record("server", *arguments[:-1]))
    return calls


@pytest.mark.parametrize(
    ("cards", "failing", "tried", "device", "said"),
    [
        ((), (), ["cpu"], "CPU", "No NVIDIA GPU"),
        (("GTX 1080", "T4"), (), ["cuda:1"], "T4", "compute capability 7.5"),
        (("L4",), ("sglang",), ["sglang", "cuda:0"], "L4", "sglang broke."),
        (("L4",), ("sglang", "cuda:0"), ["sglang", "cuda:0", "cpu"], "CPU", "cuda:0 broke."),
    ],
)
def test_auto_goes_on_until_an_engine_runs(cards, failing, tried, device, said, opened, monkeypatch, caplog):
    monkeypatch.setattr(hardware, "inspect", lambda: machine(*cards))
    opened.failing = failing
    with caplog.at_level(logging.INFO, "structgen"), structgen.open_engine() as engine:
        assert ([call[0] for call in opened], engine.device) == (tried, device)
        assert said in engine.reason
        assert said in caplog.text


@pytest.mark.parametrize(("failing", "device"), [((), "Apple GPU"), (("mps",), "CPU")])
def test_a_mac_uses_its_gpu_if_that_works(failing, device, opened, monkeypatch):
    monkeypatch.setattr(hardware, "inspect", lambda: machine(system="Darwin", apple_gpu=True, torch_build="cpu"))
    opened.failing = failing
    engine = structgen.open_engine()
    assert (opened[0][0], engine.device, "mps broke" in engine.reason) == ("mps", device, bool(failing))


def test_sglang_that_was_asked_for_never_falls_back(opened, monkeypatch):
    monkeypatch.setattr(hardware, "inspect", lambda: machine("L4"))
    opened.failing = ("sglang",)
    with pytest.raises(EngineError, match="sglang broke"):
        structgen.open_engine("sglang")
    assert len(opened) == 1


def test_if_nothing_runs_both_causes_are_told(opened, monkeypatch):
    monkeypatch.setattr(hardware, "inspect", lambda: machine("L4"))
    opened.failing = ("sglang", "cuda:0", "cpu")
    with pytest.raises(EngineError, match=r"cpu broke.*sglang broke"):
        structgen.open_engine()


def test_options_that_a_fallback_drops_are_named(opened, monkeypatch):
    monkeypatch.setattr(hardware, "inspect", lambda: machine("T4"))
    assert "not used by the built-in engine: revision" in structgen.open_engine(revision="v2").reason


def test_arguments_are_laid_over_the_settings(opened, monkeypatch):
    monkeypatch.setattr(hardware, "inspect", machine)
    monkeypatch.setenv("STRUCTGEN_ENGINE", "sglang")
    monkeypatch.setenv("STRUCTGEN_MODEL", "some/model")
    monkeypatch.setenv("STRUCTGEN_API_KEY", "secret")
    monkeypatch.setenv("STRUCTGEN_SGLANG_OPTIONS", '{"tp_size": 2, "dp_size": 2}')
    structgen.open_engine(tp_size=4).close()
    structgen.open_engine("http://127.0.0.1:1", "served.gguf").close()
    (_, model, options), server = opened
    assert (model, options["tp_size"], options["dp_size"]) == ("some/model", 4, 2)
    assert server == ("server", "http://127.0.0.1:1", "served.gguf", "secret")


def test_planning_imports_no_torch():
    script = """
import sys
from structgen import engines, settings
engines.make_plan(engines.hardware.inspect(), settings.load_settings())
assert not {"torch", "transformers", "aiohttp"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("spec", "options", "message"),
    [
        ("vllm", {}, "not an engine"),
        (3, {}, "not an engine"),
        ("local", {"tp_size": 2}, "tp_size"),
        ("auto", {"model": "m.gguf"}, "llama-server -m m.gguf"),
        ("m.gguf", {}, "llama-server -m m.gguf"),
    ],
)
def test_refusals(spec, options, message):
    with pytest.raises(InputError, match=message):
        structgen.open_engine(spec, **options)
