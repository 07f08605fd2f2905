"""What this machine has. It asks the driver, since torch would take seconds to import and hold GPU memory."""

import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
from contextlib import suppress
from dataclasses import dataclass
from importlib.machinery import PathFinder
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

GB = 1 << 30  # as on a card's box

_QUERY = "--query-gpu=index,uuid,name,compute_cap,memory.total,memory.free,driver_version"
_SYSTEM_CUDA = "/usr/local/cuda"


class Gpu(NamedTuple):
    number: int  # as in "cuda:0": its place among the visible GPUs
    name: str
    capability: tuple[int, int]
    total: int  # bytes
    free: int


@dataclass(frozen=True)
class Machine:
    system: str  # "Linux", "Windows" or "Darwin"
    python: tuple[int, int]
    glibc: tuple[int, ...]  # empty where there is none
    gpus: tuple[Gpu, ...]  # those that CUDA_VISIBLE_DEVICES shows
    driver: int | None  # its major version
    gpu_fault: str  # why no GPU is listed, if there seems to be one
    torch_build: str  # "cpu", "hip", "xpu", or "cuda" and its version, as in "cuda 13.0"
    sglang: bool
    vllm: bool  # SGLang's CUDA build imports it on a CPU
    toolkit: Path | None  # the CUDA 13 folder that holds bin/nvcc
    ninja: str | None
    compiler: str | None
    python_headers: bool


def inspect() -> Machine:
    gpus, driver, fault = _ask_driver()
    search = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    return Machine(
        system=platform.system(),
        python=sys.version_info[:2],
        glibc=tuple(map(int, re.findall(r"\d+", platform.libc_ver()[1]))),
        gpus=gpus,
        driver=driver,
        gpu_fault=fault,
        torch_build=_torch_build(),
        sglang=find_spec("sglang") is not None,
        vllm=PathFinder.find_spec("vllm", [*sys.path, *os.environ.get("PYTHONPATH", "").split(os.pathsep)]) is not None,
        toolkit=_toolkit(),
        ninja=shutil.which("ninja", path=search),
        compiler=shutil.which(os.environ.get("CXX", "c++")),
        python_headers=Path(sysconfig.get_path("include"), "Python.h").is_file(),
    )


def _ask_driver() -> tuple[tuple[Gpu, ...], int | None, str]:
    """The visible GPUs, the driver's version, and what went wrong."""
    if (program := shutil.which("nvidia-smi")) is None:
        return (), None, ""
    try:
        command = [program, _QUERY, "--format=csv,noheader,nounits"]
        answer = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=30, check=False)
    except (OSError, subprocess.SubprocessError) as error:
        return (), None, f"nvidia-smi failed: {error}"
    cards: dict[tuple[str, str], Gpu] = {}
    driver = None
    for line in answer.stdout.splitlines():
        with suppress(ValueError):  # A warning, or a card that has fallen off the bus.
            index, uuid, name, capability, total, free, version = map(str.strip, line.split(","))
            major, minor = map(int, capability.split("."))
            driver = int(version.partition(".")[0])
            cards[index, uuid] = Gpu(int(index), name, (major, minor), _bytes(total), _bytes(free))
    if not cards:
        said = (answer.stdout + answer.stderr).strip().partition("\n")[0][:200]
        return (), None, f'nvidia-smi says "{said}". Check the NVIDIA driver.'
    gpus = _visible(cards)
    return gpus, driver, "" if gpus else "CUDA_VISIBLE_DEVICES hides every GPU."


def _bytes(mebibytes: str) -> int:
    """0 where the driver does not tell: for a MIG slice, or a GPU that shares the system's memory."""
    return int(mebibytes) << 20 if mebibytes.isdigit() else 0


def _visible(cards: dict[tuple[str, str], Gpu]) -> tuple[Gpu, ...]:
    """CUDA reads its list of indexes or UUIDs up to the first that names no card, and numbers them from 0."""

    def find(word: str) -> Gpu | None:
        if word.startswith("MIG-"):
            return next(iter(cards.values()))._replace(total=0, free=0)
        by_uuid = word.startswith("GPU-")
        return next(
            (gpu for (at, uuid), gpu in cards.items() if word == at or (by_uuid and uuid.startswith(word))), None
        )

    listed = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(index for index, _ in cards))
    found = takewhile(bool, (find(word.strip()) for word in listed.split(",")))
    return tuple(gpu._replace(number=number) for number, gpu in enumerate(filter(None, found)))


def _torch_build() -> str:
    for folder in _package_folders("torch"):
        with suppress(OSError):
            found = re.search(r"^(cuda|hip|xpu)\b.*= ['\"](.+)['\"]", (folder / "version.py").read_text(), re.MULTILINE)
            if found:
                return f"cuda {found[2]}" if found[1] == "cuda" else found[1]
    return "cpu"


def _toolkit() -> Path | None:
    """The system's CUDA toolkit if it matches SGLang's wheels, or else the one that the extra installs."""
    system = filter(None, (os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), _SYSTEM_CUDA))
    for folder in (*map(Path, system), *(folder / "cu13" for folder in _package_folders("nvidia"))):
        if (folder / "bin" / "nvcc").is_file() and any(folder.glob("lib*/libcudart.so.13")):
            return folder
    return None


def _package_folders(name: str) -> list[Path]:
    spec = find_spec(name)
    return [Path(folder) for folder in (spec and spec.submodule_search_locations) or ()]
