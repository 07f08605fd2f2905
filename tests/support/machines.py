"""Machines that we do not have: as findings, and as stand-ins for nvidia-smi and SGLang."""

import os
from dataclasses import replace
from pathlib import Path

from structgen.engines import hardware
from structgen.engines.hardware import Gpu, Machine

ROOT = Path(__file__).parents[2]
# Each card's compute capability and its memory in MiB, as nvidia-smi gives them.
CARDS = {
    "GTX 1080": ((6, 1), 8192),
    "T4": ((7, 5), 15360),
    "RTX 3050": ((8, 6), 6144),
    "RTX 4060": ((8, 9), 8188),
    "RTX 3060": ((8, 6), 12288),
    "RTX 4080": ((8, 9), 16376),
    "L4": ((8, 9), 23034),
    "A10G": ((8, 6), 23028),
    "A100": ((8, 0), 40960),
    "H100": ((9, 0), 81559),
}
_READY = Machine(
    system="Linux",
    python=(3, 12),
    glibc=(2, 35),
    gpus=(),
    apple_gpu=False,
    driver=580,
    gpu_fault="",
    torch_build="cuda 13.0",
    sglang=True,
    vllm=True,
    toolkit=Path("/cuda"),
    ninja="/bin/ninja",
    compiler="/bin/c++",
    python_headers=True,
)


def machine(*cards, used=(), **changes):
    """A machine with all that SGLang needs, but for `changes`. `used` holds the MiB in use on the first cards."""
    gpus = []
    for number, name in enumerate(cards):
        capability, total = CARDS[name]
        free = total - (used[number] if number < len(used) else 500)
        gpus.append(Gpu(number, name, capability, total << 20, free << 20))
    return replace(_READY, gpus=tuple(gpus), **changes)


def install_driver(folder, monkeypatch, *cards, script=None):
    """Put a stand-in for nvidia-smi first on the path."""
    lines = [
        f"{number}, GPU-{number}f3a, {name}, {CARDS[name][0][0]}.{CARDS[name][0][1]}, "
        f"{CARDS[name][1]}, {CARDS[name][1] - 500}, 580.82.07"
        for number, name in enumerate(cards)
    ]
    program = folder / "nvidia-smi"
    program.write_text("#!/bin/sh\n" + (script or "\n".join(f"echo '{line}'" for line in lines)) + "\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


def install_sglang(folder, monkeypatch, source):
    """Make `source` the program that is started as SGLang's server. Returns its file."""
    (folder / "sglang").mkdir()
    (folder / "sglang" / "__init__.py").touch()
    (folder / "sglang" / "launch_server.py").write_text(source)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", f"{folder}{os.pathsep}{ROOT}")
    return folder / "sglang" / "launch_server.py"


def assume_compilers(monkeypatch):
    """Whatever this machine lacks for SGLang, the findings say that it is there. The GPUs are still asked for."""
    inspect = hardware.inspect

    def ready():
        found = inspect()
        return replace(_READY, gpus=found.gpus, driver=found.driver, gpu_fault=found.gpu_fault)

    monkeypatch.setattr(hardware, "inspect", ready)
