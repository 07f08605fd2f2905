"""structgen and its peers, each behind `run(request) -> reply`."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import urllib.parse
import urllib.request
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any

import psutil

from benchmarks.worker import Answers, timed
from benchmarks.workloads import GREEDY, WORKLOADS, hardware
from structgen.engines.local import machine
from structgen.engines.local.choice import QUANTISED, WEIGHT_BYTES

_CHECKOUT = Path(__file__).parents[1]
AVX2 = {
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "",
    # Outlines compiles its mask with torch. A later run with AVX-512 would reuse that code, and crash.
    "TORCHINDUCTOR_CACHE_DIR": str(Path(tempfile.gettempdir(), "torchinductor_avx2")),
}


def add_machine_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument(
        "--dtype",
        choices=list(WEIGHT_BYTES),
        default=machine.precisions()[0],
        help="for us and Outlines, which takes the faster of bfloat16 and float32 in place of int8",
    )
    parser.add_argument("--avx2", action="store_true", help="hold the kernels to AVX2, as on most laptops")


def describe(options: argparse.Namespace) -> str:
    return f"{options.model}, {options.threads} threads of {hardware()}" + ", held to AVX2" * options.avx2


class Worker:
    """`benchmarks.worker` under the given Python, so that peers need not be installed beside structgen."""

    def __init__(
        self,
        name: str,
        model: str,
        options: argparse.Namespace,
        python: str = sys.executable,
        checkout: Path = _CHECKOUT,
    ) -> None:
        dtype, is_held = options.dtype, getattr(options, "avx2", False)
        if name == "outlines" and dtype in QUANTISED:
            dtype = "float32" if is_held else machine.precisions()[-1]
        command = [python, "-m", "benchmarks.worker", name, model, str(options.threads), dtype]
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        environment = os.environ | {"OMP_NUM_THREADS": str(options.threads)}
        environment |= AVX2 if is_held else {}
        self.process = psutil.Popen(command, cwd=checkout, env=environment, text=True, **pipes)

    def run(self, request: dict[str, Any]) -> dict[str, Any]:
        print(json.dumps(request), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline() or sys.exit("A contender's process ended."))

    def close(self) -> None:
        self.process.communicate()


class LlamaServer:
    """`batch` is the number of requests in flight."""

    def __init__(self, url: str) -> None:
        self._url = url.rstrip("/")

    def run(self, request: dict[str, Any]) -> dict[str, Any]:
        # Each slot remembers its last prompt. An unrelated one keeps earlier runs from counting.
        for slot in range(self._call("/props")["total_slots"]):
            self._call("/completion", {"prompt": "x", "n_predict": 1, "id_slot": slot})
        return timed(self._answers(request)) | {"peak_mb": self._peak_mb()}

    def close(self) -> None:
        """The server is the caller's."""

    def _answers(self, request: dict[str, Any]) -> Answers:
        settings = {
            "temperature": 0,
            "max_tokens": GREEDY["max_new_tokens"],
            "json_schema": WORKLOADS[request["workload"]].schema.model_json_schema(),
        }
        with ThreadPoolExecutor(request["batch"]) as pool:
            futures = {
                pool.submit(self._call, "/v1/chat/completions", settings | {"messages": chat}): index
                for index, chat in enumerate(request["chats"])
            }
            for future in as_completed(futures):
                yield futures[future], future.result()["choices"][0]["message"]["content"], {}

    def _call(self, route: str, body: Any = None) -> Any:
        data = body and json.dumps(body).encode()
        with urllib.request.urlopen(urllib.request.Request(self._url + route, data)) as response:
            return json.load(response)

    def _peak_mb(self) -> float:
        port = urllib.parse.urlsplit(self._url).port
        for connection in psutil.net_connections("tcp"):
            if connection.status == psutil.CONN_LISTEN and connection.laddr.port == port and connection.pid:
                status = Path(f"/proc/{connection.pid}/status").read_text()
                return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6
        return float("nan")
