"""SGLang as our own child, on loopback."""

import http.client
import importlib.util
import json
import os
import random
import re
import socket
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from structgen.engines.base import Progress
from structgen.engines.download import model_folder
from structgen.engines.servers.client import Json
from structgen.engines.sglang.by_ids import ByIds
from structgen.engines.sglang.client import SGLangClient
from structgen.engines.sglang.over_http import SGLangHttp
from structgen.engines.sglang.process import Process
from structgen.engines.sglang.server import describe, hub_name, identity, weights_stamp
from structgen.engines.tokens import load_tokenizer
from structgen.errors import EngineError, InputError

DEFAULT_MODEL = "Qwen/Qwen3-4B-Instruct-2507"

_HOST = "127.0.0.1"
_OPTIONS = {"sleep_on_idle": True, "log_level_http": "warning"}
_CPU_OPTIONS: Json = {
    "device": "cpu",
    "attention_backend": "torch_native",
    "dtype": "float32",
    "max_total_tokens": 16384,
    "disable_overlap_schedule": True,
}
_NOT_FOR_A_CHILD = ("host", "nnodes", "node_rank", "dist_init_addr", "nccl_init_addr", "api_key", "admin_api_key")
_LONGEST_SILENCE = 1800  # seconds; a first start compiles GPU kernels without a word


class Child(SGLangClient):
    def __init__(self, process: Process, transport: SGLangHttp, scratch: tempfile.TemporaryDirectory[str]) -> None:
        def clean_up() -> None:
            process.stop()
            scratch.cleanup()

        super().__init__("sglang", transport, clean_up)
        self.url, self.pid = transport.url, process.pid
        process.watch(self.fail)


def launch(model: str | None, options: Json, progress: Progress) -> Child:
    """Start SGLang and wait until it answers. `options` are its own, spelled as for `sglang.Engine`."""
    if importlib.util.find_spec("sglang") is None:
        raise EngineError(
            'SGLang is not installed. Install the extra (pip install "structgen[sglang]", on Linux), '
            'or use the engine "local" or a server\'s URL.'
        )
    model, options = model or DEFAULT_MODEL, _check(options)
    if options.get("device") == "cpu" or ("device" not in options and not _has_gpu()):
        options = _CPU_OPTIONS | options
    port = _claim_port(options.pop("port", None))
    folder = model_folder(model, progress)
    tokenizer = load_tokenizer(model_folder(options.get("tokenizer_path") or str(folder), progress, weights=False))
    # The last spelling of a flag wins, so the address stays ours whatever came before.
    flags = _flags(_OPTIONS | {"served_model_name": hub_name(model)} | options)
    flags += _flags({"model_path": str(folder), "host": _HOST, "port": port})
    transport = SGLangHttp(f"http://{_HOST}:{port}")
    scratch = tempfile.TemporaryDirectory(prefix="structgen-sglang-")
    process = Process([sys.executable, "-m", "sglang.launch_server", *flags], _environment(options, Path(scratch.name)))
    child = Child(process, transport, scratch)
    try:
        _wait_until_ready(child, process, port, lambda stage: progress(f"Starting SGLang with {model}: {stage}", None))
        info = options | child.call(lambda: describe(transport)).result()
        child.probe()
        child.start(ByIds(transport, tokenizer, info["max_model_len"]), info, plain_logprobs=True)
    except BaseException:
        child.close()
        raise
    child.model = hub_name(model)
    child.identity = identity(info, sorted(options.items()), weights_stamp(folder))
    child.reason = f"SGLang was started on the {'CPU' if options.get('device') == 'cpu' else 'GPU'}."
    return child


def _check(options: Json) -> Json:
    options = {str(key).lstrip("-").replace("-", "_"): value for key, value in options.items()}
    if options.get("host") in (_HOST, "localhost"):
        del options["host"]
    for key in options:
        if not re.fullmatch(r"[a-z]\w*", key):
            raise InputError(f'"{key}" is not the name of an SGLang option. Write options like {{"tp_size": 2}}.')
        if key in ("model", "model_path"):
            raise InputError(f'The SGLang option "{key}" cannot be set. Choose the model with --model or model=.')
        if key in _NOT_FOR_A_CHILD:
            raise InputError(
                f'The SGLang option "{key}" cannot be set: the server that structgen starts is private, on loopback. '
                "Start SGLang yourself and give its URL as the engine."
            )
    return options


def _flags(options: Json) -> list[str]:
    flags: list[str] = []
    for key, value in options.items():
        flag = "--" + key.replace("_", "-")
        if value is True:
            flags.append(flag)
        elif isinstance(value, list | tuple):
            flags += [flag, *map(str, value)]
        elif value is not None and value is not False:
            flags.append(f"{flag}={json.dumps(value) if isinstance(value, dict) else value}")
    return flags


def _environment(options: Json, scratch: Path) -> dict[str, str]:
    # Left alone, the workers find each other on every network interface.
    defaults = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo", "PYTHONUNBUFFERED": "1"}
    if all(options.get(key) in (None, 1) for key in ("dp_size", "dp", "data_parallel_size")):
        # One file serves one group of workers, so replicas cannot have it.
        defaults["SGLANG_DISTRIBUTED_INIT_METHOD_OVERRIDE"] = (scratch / "workers").as_uri()
    # SGLang warms up by calling itself, which must not go through a proxy.
    direct = ",".join(filter(None, (os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), _HOST)))
    return defaults | dict(os.environ) | {"SGLANG_RETURN_ORIGINAL_LOGPROB": "1", "no_proxy": direct}


def _has_gpu() -> bool:
    import torch

    return torch.accelerator.is_available()


def _claim_port(wanted: int | None) -> int:
    # SGLang binds a minute from now. Below 32768, the system gives the port to no outgoing connection meanwhile.
    for port in [wanted] if wanted else random.SystemRandom().sample(range(20_000, 30_000), 100):
        try:
            socket.create_server((_HOST, int(port))).close()
        except (OSError, OverflowError, TypeError, ValueError):
            continue
        return int(port)
    raise EngineError(f"SGLang cannot listen on port {wanted or '20000 to 29999'}. Set its option port to a free one.")


def _wait_until_ready(child: Child, process: Process, port: int, report: Callable[[str], None]) -> None:
    reported = None
    while not _is_healthy(port):
        if child.failure:
            raise EngineError(child.failure)
        if time.monotonic() - process.last_output > _LONGEST_SILENCE:
            raise EngineError(f"SGLang hung while {process.stage}. Run `python -m sglang.launch_server` to see why.")
        if process.stage != reported:
            report(reported := process.stage)
        time.sleep(0.2)


def _is_healthy(port: int) -> bool:
    connection = http.client.HTTPConnection(_HOST, port, timeout=30)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except (OSError, http.client.HTTPException):
        return False
    finally:
        connection.close()
