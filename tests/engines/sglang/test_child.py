"""The launcher, with a program that only looks like SGLang. The contract suite starts the real one."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from structgen.engines.download import model_folder
from structgen.engines.sglang import DEFAULT_MODEL, child, launch
from structgen.errors import EngineError, InputError
from tests.support.mock_sglang import request, until
from tests.support.sglang import MODEL, quiet

ROOT = Path(__file__).parents[3]
SERVER = """
import os, subprocess, sys, time
from tests.support.mock_sglang import MockServer, reply

async def answer(body):
    if body["sampling_params"]["max_new_tokens"] == 13:
        print("torch.OutOfMemoryError: CUDA out of memory.\\n[12:00] Received sigquit from a child process.")
        os._exit(3)
    return reply(os.environ["SGLANG_RETURN_ORIGINAL_LOGPROB"])

subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
print("Load weight begin.")
time.sleep(0.5)
MockServer(answer, port=int(sys.argv[-1].removeprefix("--port=")))
time.sleep(600)
"""


@pytest.fixture
def program(tmp_path, monkeypatch):
    (tmp_path / "sglang").mkdir()
    (tmp_path / "sglang" / "__init__.py").touch()
    (tmp_path / "sglang" / "launch_server.py").write_text(SERVER)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}{os.pathsep}{ROOT}")
    monkeypatch.setattr(child, "_has_gpu", lambda: False)
    return tmp_path / "sglang" / "launch_server.py"


def flags(engine):
    return psutil.Process(engine.pid).children()[0].cmdline()[3:]


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_on_a_gpu_it_gets_the_default_model_and_the_operators_options(program, monkeypatch):
    folder, asked, said = model_folder(MODEL, quiet), [], []
    monkeypatch.setattr(child, "_has_gpu", lambda: True)
    monkeypatch.setattr(child, "model_folder", lambda model, *_, **__: asked.append(model) or folder)
    options = {"tp_size": 2, "dp-size": 2, "enable_metrics": True, "sleep_on_idle": False, "cuda_graph_bs": [1, 2]}
    with launch(None, options | {"json_model_override_args": {"a": 1}}, lambda line, _: said.append(line)) as engine:
        assert flags(engine) == [
            *("--log-level-http=warning", f"--served-model-name={DEFAULT_MODEL}", "--tp-size=2", "--dp-size=2"),
            *("--enable-metrics", "--cuda-graph-bs", "1", "2", '--json-model-override-args={"a": 1}'),
            *(f"--model-path={folder}", "--host=127.0.0.1", f"--port={engine.url.rpartition(':')[2]}"),
        ]
        assert engine.submit(request("a")).result().text == "1"
    assert asked[0] == engine.model == DEFAULT_MODEL
    assert f"Starting SGLang with {DEFAULT_MODEL}: loading the weights" in said


def test_on_a_cpu_it_gets_options_that_work_there_and_closing_leaves_nothing(program):
    with launch(MODEL, {"dtype": "bfloat16"}, quiet) as engine:
        assert {"--device=cpu", "--attention-backend=torch_native", "--dtype=bfloat16"} <= set(flags(engine))
        assert "--dtype=float32" not in flags(engine)
        family = psutil.Process(engine.pid).children(recursive=True)
    assert len(family) == 2
    until(lambda: not any(map(alive, family)))
    assert "closed" in engine.failure


def test_its_death_is_explained_and_leaves_nothing(program):
    with launch(MODEL, {}, quiet) as engine:
        family = psutil.Process(engine.pid).children(recursive=True)
        with pytest.raises(EngineError, match=r"exit status 3.*CUDA out of memory.*mem_fraction_static"):
            engine.submit(request("a", max_new_tokens=13)).result()
        until(lambda: not any(map(alive, family)))


def test_a_failed_start_gives_the_cause(program):
    program.write_text("import argparse; argparse.ArgumentParser().parse_args(['--tp-sise'])")
    with pytest.raises(EngineError, match=r"unrecognized arguments: --tp-sise.*STRUCTGEN_SGLANG_OPTIONS"):
        launch(MODEL, {}, quiet)


def test_no_orphan_is_left_when_we_are_killed(program):
    program.write_text(SERVER.replace("MockServer(answer, ", "dict("))
    script = (
        "import os, sys, time; from structgen.engines.sglang.process import Process;"
        "Process([sys.executable, '-m', 'sglang.launch_server', '--port=0'], dict(os.environ)); time.sleep(600)"
    )
    with subprocess.Popen([sys.executable, "-c", script]) as parent:
        try:
            until(lambda: len(psutil.Process(parent.pid).children(recursive=True)) == 3)
            family = psutil.Process(parent.pid).children(recursive=True)
        finally:
            parent.kill()
    until(lambda: not any(map(alive, family)))


@pytest.mark.parametrize(
    "options", [{"host": "0.0.0.0"}, {"--host": "::"}, {"host=0.0.0.0": True}, {"nnodes": 2}, {"model_path": "x"}]
)
def test_options_that_are_not_the_operators_are_refused(program, options):
    with pytest.raises(InputError, match="SGLang option"):
        launch(MODEL, options, quiet)


def test_a_port_in_use_is_refused(program):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(EngineError, match="cannot listen on port"):
        launch(MODEL, {"port": taken.getsockname()[1]}, quiet)


def test_without_sglang_it_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "sglang", None)
    with pytest.raises(EngineError, match=r"structgen\[sglang\]"):
        launch(MODEL, {}, quiet)
