"""Real SGLang on the CPU. A start takes a minute, so every test of a run shares one server."""

import asyncio
import atexit
import os
import socket
import subprocess
import sys
import urllib.request
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from unittest.mock import patch

import psutil

from structgen.engines import start_engine
from structgen.engines.download import model_folder
from structgen.engines.plan import CPU_OPTIONS
from structgen.engines.sglang import child
from structgen.settings import load_settings
from tests.support.mock_sglang import until

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SHIM = str(Path(__file__).with_name("shim"))
# Each of SGLang's three processes imports thousands of modules; without cached bytecode, each compiles them all.
KEEP_BYTECODE = {"PYTHONDONTWRITEBYTECODE": ""}


def quiet(message, share):
    pass


def start_child(key=None, **settings):
    """Without a key unless one is given, so that it can also play somebody else's server."""
    settings = replace(load_settings(), engine="sglang", model=MODEL, sglang_options={"device": "cpu"}, **settings)
    path = os.pathsep.join(filter(None, (SHIM, os.environ.get("PYTHONPATH"))))
    with patch.dict(os.environ, KEEP_BYTECODE, PYTHONPATH=path), patch.object(child, "_new_key", lambda: key):
        return start_engine(settings, quiet)


@cache
def shared_child():
    """Our child. Its `url` also serves the tests that need somebody's server."""
    started = start_child()
    atexit.register(started.close)
    return started


@contextmanager
def callers_engine():
    policy = asyncio.get_event_loop_policy()  # Importing SGLang replaces it for the whole process.
    environment = patch.dict(os.environ, KEEP_BYTECODE, SGLANG_RETURN_ORIGINAL_LOGPROB="1")
    with environment, patch.object(sys, "path", [SHIM, *sys.path]), patch.object(sys, "dont_write_bytecode", False):
        import sglang

        engine = sglang.Engine(model_path=str(model_folder(MODEL, quiet)), sleep_on_idle=True, **CPU_OPTIONS)
    try:
        yield engine
    finally:
        end_workers(engine)
        asyncio.set_event_loop_policy(policy)


def end_workers(engine):
    """What `engine.shutdown()` does, except that it kills every child of this process, the shared server too."""
    atexit.unregister(engine.shutdown)
    engine.tokenizer_manager._subprocess_watchdog.stop()
    for worker in psutil.Process().children():
        if worker.pid in engine.get_all_child_pids():
            worker.kill()


@contextmanager
def router(*workers, key=None):
    """The real router in front of these URLs; yields its own."""
    port = free_port()
    command = [sys.executable, "-m", "sglang_router.launch_router", "--worker-urls", *workers]
    command += ["--policy", "round_robin", "--host", "127.0.0.1", "--port", str(port), "--log-level", "error"]
    command += ["--prometheus-host", "127.0.0.1", "--prometheus-port", str(free_port())]
    command += ["--api-key", key] if key else []
    url = f"http://127.0.0.1:{port}"
    with subprocess.Popen(command) as process:

        def ready():
            assert process.poll() is None, "the router ended"
            return (fetch(url + "/workers", key) or "").count('"is_healthy":true') == len(workers)

        try:
            until(ready, 120)
            yield url
        finally:
            process.kill()


def fetch(url, key=None):
    """The body of a good answer, or None."""
    asked = urllib.request.Request(url, headers={"Authorization": f"Bearer {key}"} if key else {})
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with suppress(OSError), opener.open(asked, timeout=60) as found:
        return found.read().decode()
    return None


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
