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

import psutil

from structgen.engines.local.machine import has_apple_gpu

GB = 1 << 30  # as on a card's box

_QUERY = "--query-gpu=index,uuid,name,compute_cap,memory.total,memory.free,driver_version"
_SYSTEM_CUDA = "/usr/local/cuda"
# In `nvidia-smi -L`: a card, or one of its MIG slices.
_LISTED = re.compile(r"^GPU (?P<card>\d+):|MIG (?P<profile>\S+?\.(?P<gb>\d+)gb\S*) .*UUID: (?P<uuid>[^)]+)", re.M)
_SLICE_SHARE = 0.88  # A slice holds a little less than its name says.


class Gpu(NamedTuple):
    number: int  # as in "cuda:0": its place among the visible GPUs
    name: str
    capability: tuple[int, int]
    total: int  # bytes; 0 where the driver does not tell
    free: int
    shared: bool = False  # whether that is the system's own memory, as on a GB10 or a Jetson


@dataclass(frozen=True)
class Machine:
    system: str  # "Linux", "Windows" or "Darwin"
    python: tuple[int, int]
    glibc: tuple[int, ...]  # empty where there is none
    gpus: tuple[Gpu, ...]  # those that CUDA_VISIBLE_DEVICES shows
    apple_gpu: bool
    driver: int | None  # its major version
    gpu_fault: str  # why no GPU is listed, if there seems to be one
    torch_build: str  # "cpu", "hip", "xpu", or "cuda" and its version, as in "cuda 13.0"; empty without torch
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
        apple_gpu=has_apple_gpu(),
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
        answer, listing = _call(program, _QUERY, "--format=csv,noheader,nounits"), _call(program, "-L").stdout
    except (OSError, subprocess.SubprocessError) as error:
        return (), None, f"nvidia-smi failed: {error}"
    cards: dict[tuple[str, str], Gpu] = {}
    driver = None
    for line in answer.stdout.splitlines():
        with suppress(ValueError):  # A warning, or a card that has fallen off the bus.
            index, uuid, name, capability, total, free, version = map(str.strip, line.split(","))
            major, minor = map(int, capability.split("."))
            driver = int(version.partition(".")[0])
            cards[index, uuid] = Gpu(int(index), name, (major, minor), *_memory(total, free))
    if not cards:
        said = (answer.stdout + answer.stderr).strip().partition("\n")[0][:200]
        return (), None, f'nvidia-smi says "{said}". Check the NVIDIA driver.'
    gpus = _visible(cards, _slices(listing, cards))
    return gpus, driver, "" if gpus else "CUDA_VISIBLE_DEVICES hides every GPU."


def _call(*command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=30, check=False)


def _memory(total: str, free: str) -> tuple[int, int, bool]:
    """The total and free bytes, and whether they are the system's."""
    if total.isdigit() and free.isdigit():
        return int(total) << 20, int(free) << 20, False
    if total in ("[N/A]", "[Not Supported]"):
        system = psutil.virtual_memory()
        return system.total, system.available, True
    return 0, 0, False


def _slices(listing: str, cards: dict[tuple[str, str], Gpu]) -> dict[tuple[str, str], Gpu]:
    """Each MIG slice, by its card's index and its own UUID. The driver tells only its name, so it counts as free."""
    by_index, slices, index = {index: gpu for (index, _), gpu in cards.items()}, {}, ""
    for found in _LISTED.finditer(listing):
        index = found["card"] or index
        if found["uuid"] and (card := by_index.get(index)):
            size = int(int(found["gb"]) * _SLICE_SHARE * GB)
            name = f"{card.name} MIG {found['profile']}"
            slices[index, found["uuid"]] = Gpu(card.number, name, card.capability, size, size)
    return slices


def _visible(cards: dict[tuple[str, str], Gpu], slices: dict[tuple[str, str], Gpu]) -> tuple[Gpu, ...]:
    """CUDA reads its list of indexes or UUIDs up to the first that names no card, and numbers them from 0."""

    def find(word: str) -> Gpu | None:
        by_uuid = word.startswith(("GPU-", "MIG-"))
        for (index, uuid), gpu in (cards | slices).items():
            if word == index or (by_uuid and uuid.startswith(word)):
                # Of a card that is cut into slices, CUDA shows the first.
                first = next((one for (at, _), one in slices.items() if at == index), gpu)
                return gpu if (index, uuid) in slices else first
        return None

    listed = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(index for index, _ in cards))
    found = takewhile(bool, (find(word.strip()) for word in listed.split(",")))
    return tuple(gpu._replace(number=number) for number, gpu in enumerate(filter(None, found)))


def _torch_build() -> str:
    for folder in (folders := _package_folders("torch")):
        with suppress(OSError):
            found = re.search(r"^(cuda|hip|xpu)\b.*= ['\"](.+)['\"]", (folder / "version.py").read_text(), re.MULTILINE)
            if found:
                return f"cuda {found[2]}" if found[1] == "cuda" else found[1]
    return "cpu" if folders else ""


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
