"""The launcher, with a program that only looks like SGLang. The contract suite starts the real one."""

import json
import shutil
import socket
import subprocess
import sys

import psutil
import pytest

from structgen import open_engine
from structgen.engines import download, hardware
from structgen.engines.plan import LARGE_MODEL
from structgen.engines.sglang import child
from structgen.errors import EngineError
from tests.support.machines import install_sglang, machine
from tests.support.mock_sglang import request, until
from tests.support.sglang import MODEL, fetch, quiet

SERVER = """
import json, os, subprocess, sys, time
from tests.support.mock_sglang import MockServer, reply

async def answer(body):
    if body["sampling_params"]["max_new_tokens"] == 13:
        print("torch.OutOfMemoryError: CUDA out of memory.\\n[12:00] Received sigquit from a child process.")
        os._exit(3)
    return reply(os.environ["SGLANG_RETURN_ORIGINAL_LOGPROB"])

subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
print("Load weight begin.")
time.sleep(0.5)
flags = dict(flag[2:].partition("=")[::2] for flag in sys.argv)
config = json.load(open(flags["model-path"] + "/config.json"))
context = int(flags.get("context-length", config["max_position_embeddings"]))
MockServer(answer, port=int(flags["port"]), context=context, max_req_input_len=1000, key="Bearer " + flags["api-key"])
time.sleep(600)
"""


@pytest.fixture
def program(tmp_path, monkeypatch):
    use(monkeypatch, machine())
    return install_sglang(tmp_path, monkeypatch, SERVER)


@pytest.fixture
def folder(tmp_path):
    """A model with a long context, laid out as in the hub's cache. Only the real SGLang would read its weights."""
    folder = tmp_path / "snapshots" / "abc"
    tokenizer = download.model_folder(MODEL, quiet)
    shutil.copytree(tokenizer, folder, ignore=shutil.ignore_patterns("*.safetensors"))
    (folder / "config.json").write_text('{"model_type": "llama", "max_position_embeddings": 262144}')
    (folder / "model.safetensors").write_text("weights")
    return folder


def use(monkeypatch, found):
    monkeypatch.setattr(hardware, "inspect", lambda: found)
    monkeypatch.setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID")


def launch(model, options, progress):
    return open_engine("sglang", model, progress=progress, **options)


def flags(engine):
    return psutil.Process(engine.pid).children()[0].cmdline()[3:]


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_on_a_gpu_it_gets_our_sizes_and_tools_and_the_operators_options(program, folder, monkeypatch):
    asked, said = [], []
    use(monkeypatch, machine("L4", "L4"))
    monkeypatch.setattr(child, "model_folder", lambda model, _, **how: asked.append((model, how)) or folder)
    monkeypatch.setattr(child, "build_environment", lambda *_: {"CUDA_HOME": "/ours"})
    options = {"max_running_requests": 10, "dp-size": 2, "sleep_on_idle": False, "cuda_graph_bs": [1, 2]}
    options |= {"json_model_override_args": {"a": 1}, "revision": "v2", "trust_remote_code": True}
    with launch(None, options, lambda line, _: said.append(line)) as engine:
        assert flags(engine)[:-1] == [
            *("--log-level-http=warning", "--watchdog-timeout=1800", f"--served-model-name={LARGE_MODEL}"),
            *("--context-length=32768", "--max-running-requests=10", "--chunked-prefill-size=4096"),
            *(
                "--cuda-graph-max-bs-decode=10",
                "--mem-fraction-static=0.672",
                "--dp-size=2",
                "--cuda-graph-bs",
                "1",
                "2",
            ),
            *('--json-model-override-args={"a": 1}', "--revision=v2", "--trust-remote-code"),
            *(f"--model-path={folder}", "--host=127.0.0.1", f"--port={engine.url.rpartition(':')[2]}"),
        ]
        assert fetch(engine.url + "/server_info") is None  # It wants the key, which no web page knows.
        environment = psutil.Process(engine.pid).environ()
        assert (environment["CUDA_HOME"], environment["SGLANG_WARMUP_TIMEOUT"]) == ("/ours", "1800")
        assert engine.submit(request("a")).result().text == "1"
        assert 990 < engine.tokens_left(request("a").prompt) < 1000
    assert asked[0] == (LARGE_MODEL, {"revision": "v2", "code": True})
    assert (engine.model, engine.device, engine.window) == (LARGE_MODEL, "2 × L4", 40)
    assert f"Starting SGLang with {LARGE_MODEL}: loading the weights" in said


def test_a_model_with_a_short_context_keeps_it(program, monkeypatch):
    use(monkeypatch, machine("L4", toolkit=None))
    with launch(MODEL, {"device": "cuda"}, quiet) as engine:
        assert not any("context-length" in flag for flag in flags(engine))


def test_its_identity_follows_the_models_files_and_not_the_free_memory(program, folder, monkeypatch):
    def opened(used=500):
        use(monkeypatch, machine("L4", used=[used], toolkit=None))
        with launch(str(folder), {"device": "cuda"}, quiet) as engine:
            return engine

    first = opened()
    files = [[path.name, path.stat().st_size, path.stat().st_mtime_ns] for path in sorted(folder.iterdir())]
    served = "/on/another/machine"
    released = ["sglang", [["device", "cuda"]], files, served, None, served, *[None] * 8, 262144]
    assert first.identity_v1 == json.dumps(released)
    assert opened(used=12_000).identity == first.identity
    identities = {first.identity}
    for name, text in [("chat_template.jinja", "{{ messages }}"), ("model.safetensors", "trained")]:
        (folder / name).write_text(text)
        identities.add(opened().identity)
    assert len(identities) == 3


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


@pytest.mark.parametrize(
    "line",
    [
        "/bin/sh: 1: /usr/local/cuda/bin/nvcc: not found",
        "FileNotFoundError: [Errno 2] No such file or directory: 'ninja'",
        "main.c:5:10: fatal error: Python.h: No such file or directory",
        "/usr/bin/ld: cannot find -lcudart: No such file or directory",
    ],
)
def test_the_line_that_names_a_missing_tool_is_kept(program, line):
    later = [f"RuntimeError: {n}" for n in range(4)]
    program.write_text(f"print(*{[line, *later]!r}, sep='\\n'); raise SystemExit(1)")
    with pytest.raises(EngineError, match="structgen doctor") as caught:
        launch(MODEL, {}, quiet)
    assert line in str(caught.value)


def test_no_orphan_is_left_when_we_are_killed(program):
    program.write_text(SERVER.partition("flags =")[0] + "time.sleep(600)")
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


def test_a_port_in_use_is_refused(program):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(EngineError, match="cannot listen on port"):
        launch(MODEL, {"port": taken.getsockname()[1]}, quiet)


@pytest.mark.parametrize(("found", "said"), [(machine(sglang=False), "--extra sglang"), (machine("T4"), "RTX 30xx")])
def test_where_it_cannot_run_nothing_is_downloaded(monkeypatch, found, said):
    use(monkeypatch, found)
    monkeypatch.delattr(child, "model_folder")
    with pytest.raises(EngineError, match=said):
        launch(None, {}, quiet)
