"""SGLang as our own child, on loopback."""

import asyncio
import http.client
import json
import logging
import os
import random
import secrets
import socket
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from structgen.engines.base import Answer, Progress, Request
from structgen.engines.download import model_folder
from structgen.engines.fingerprint import fingerprint
from structgen.engines.hardware import GB, Machine
from structgen.engines.plan import DATA_PARALLEL, Options, Plan, count, workers
from structgen.engines.sglang.by_ids import ByIds
from structgen.engines.sglang.client import SGLangClient
from structgen.engines.sglang.grammars import GrammarGate
from structgen.engines.sglang.over_http import SGLangHttp
from structgen.engines.sglang.process import Process
from structgen.engines.sglang.server import context_length, describe, hub_name, identity, weights_stamp
from structgen.engines.sglang.toolchain import build_environment
from structgen.engines.tokens import load_tokenizer
from structgen.errors import EngineError
from structgen.machine import cores, free_memory
from structgen.settings import Settings

_HOST = "127.0.0.1"
_FIRST_COMPILE = 1800  # seconds; a first start compiles GPU kernels without a word
_OPTIONS = {"sleep_on_idle": True, "log_level_http": "warning", "watchdog_timeout": _FIRST_COMPILE}
_CONTEXT_KEYS = ("max_sequence_length", "seq_length", "max_seq_len", "model_max_length", "max_position_embeddings")

log = logging.getLogger("structgen")


class Child(SGLangClient):
    flushes = 0

    def __init__(self, process: Process, transport: SGLangHttp, scratch: tempfile.TemporaryDirectory[str]) -> None:
        def clean_up() -> None:
            process.stop()
            scratch.cleanup()

        super().__init__("sglang", transport, clean_up)
        self.url, self.pid = transport.url, process.pid
        self._http = transport
        self.grammars = GrammarGate(cores(), flush=self._flush)
        process.watch(self.fail)

    async def _answer(self, request: Request) -> Answer:
        async with self.grammars.admit(request):
            return await super()._answer(request)

    async def _flush(self) -> None:
        for _ in range(300):  # SGLang is busy a little longer than we are, as with a row that was just aborted.
            if await self._http.flush_cache():
                self.flushes += 1
                return
            await asyncio.sleep(0.1)
        log.warning("SGLang would not empty its grammar cache. Its memory grows until the next try.")


def launch(plan: Plan, machine: Machine, settings: Settings, progress: Progress) -> Child:
    """Start SGLang as planned, and wait until it answers."""
    if plan.obstacles:
        raise EngineError(f'{plan.explanation} The engine "auto" runs without it.')
    model, options = plan.model, dict(plan.options)
    port = _claim_port(options.pop("port", None))
    revision, trusted = options.get("revision"), bool(options.get("trust_remote_code"))
    folder = model_folder(model, progress, revision=revision and str(revision), code=trusted)
    tokenizer_folder = model_folder(options.get("tokenizer_path") or str(folder), progress, weights=False, code=trusted)
    tokenizer = load_tokenizer(tokenizer_folder, trust_remote_code=trusted)
    sizing, own_context = dict(plan.sizing), _own_context(folder)
    if "context_length" in options or own_context <= sizing.get("context_length", 0):
        sizing.pop("context_length", None)  # SGLang refuses a context longer than the model's.

    # The last spelling of a flag wins, so the address stays ours whatever came before.
    flags = _flags(_OPTIONS | {"served_model_name": hub_name(model)} | sizing | options)
    key = _new_key()
    flags += _flags({"model_path": str(folder), "host": _HOST, "port": port, "api_key": key})
    tools = build_environment(machine, settings.home) if plan.device != "CPU" else {}
    transport = SGLangHttp(f"http://{_HOST}:{port}", key)
    scratch = tempfile.TemporaryDirectory(prefix="structgen-sglang-")
    command = [sys.executable, *_program(settings, options), *flags]
    process = Process(command, _environment(options, Path(scratch.name)) | tools)
    child = Child(process, transport, scratch)
    try:
        _wait_until_ready(child, process, port, lambda stage: progress(f"Starting SGLang with {model}: {stage}", None))
        info = options | child.call(lambda: describe(transport)).result()
        child.probe()
        # Twice the server's batch, so that its queue never runs dry.
        window = 2 * int((sizing | options).get("max_running_requests") or 0) * count(options, DATA_PARALLEL)
        child.start(ByIds(transport, tokenizer, context_length(info)), info, plain_logprobs=True, window=window or None)
    except BaseException:
        child.close()
        raise
    # Each worker has a cache of its own. The larger it may grow, the fewer times a run waits for a flush.
    child.grammars.budget = min(free_memory() // 3 // workers(options), 16 * GB)
    child.model, child.device, child.reason = hub_name(model), plan.device, f"{plan.reason} {plan.model_reason}".strip()
    # Our sizing follows the free memory, so it stays out of the identity: a run must resume on a busier day.
    if "context_length" in sizing:
        info = info | {"max_model_len": own_context}
    child.identity = identity(info, sorted(options.items()), fingerprint(folder), fingerprint(tokenizer_folder))
    child.identity_v1 = identity(info, sorted(options.items()), weights_stamp(folder))
    return child


def _new_key() -> str | None:
    """SGLang lets any web page in this machine's browser call it, even to load other weights."""
    return secrets.token_hex(16)


def _program(settings: Settings, options: Options) -> list[str]:
    """Python's arguments that start SGLang."""
    has_visitors = settings.shared or settings.allowed_hosts
    # Workers that share a row must all end it at the same token, which their clocks would not.
    if has_visitors and workers(options) == 1:
        return ["-P", str(Path(__file__).with_name("timed_grammars.py"))]
    return ["-m", "sglang.launch_server"]


def _own_context(folder: Path) -> int:
    """The context that SGLang would give this model, or 0 if its config.json does not tell."""
    try:
        config = json.loads((folder / "config.json").read_bytes())
        config = config.get("text_config") or config
        rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
        counted = "original_max_position_embeddings" in rope or rope.get("rope_type") == "llama3"
        length = next((config[key] for key in _CONTEXT_KEYS if config.get(key)), 0)
        return int(length * (1 if counted else rope.get("factor", 1)))
    except (OSError, ValueError, TypeError, AttributeError):  # SGLang will say what is wrong with the file.
        return 0


def _flags(options: Options) -> list[str]:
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


def _environment(options: Options, scratch: Path) -> dict[str, str]:
    # Left alone, the workers find each other on every network interface.
    defaults = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo", "PYTHONUNBUFFERED": "1"}
    defaults["SGLANG_WARMUP_TIMEOUT"] = str(_FIRST_COMPILE)
    # Ten times SGLang's own wait for a grammar: the longest quoted cell takes most of that on one core.
    defaults["SGLANG_GRAMMAR_MAX_POLL_ITERATIONS"] = "100000"
    if count(options, DATA_PARALLEL) == 1:
        # One file serves one group of workers, so replicas cannot have it.
        defaults["SGLANG_DISTRIBUTED_INIT_METHOD_OVERRIDE"] = (scratch / "workers").as_uri()
    # SGLang warms up by calling itself, which must not go through a proxy.
    direct = ",".join(filter(None, (os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), _HOST)))
    return defaults | dict(os.environ) | {"SGLANG_RETURN_ORIGINAL_LOGPROB": "1", "no_proxy": direct}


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
        if time.monotonic() - process.last_output > _FIRST_COMPILE:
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
