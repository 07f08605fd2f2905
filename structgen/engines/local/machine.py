"""What kind of processor this is, and the precisions that suit it."""

import platform
from pathlib import Path


def is_x86() -> bool:
    return platform.machine() in ("x86_64", "AMD64")


def has_apple_gpu() -> bool:
    return platform.system() == "Darwin" and platform.machine() == "arm64"


def precisions(cpuinfo: Path = Path("/proc/cpuinfo")) -> list[str]:
    """Those worth using on this processor, the preferred one first."""
    if not is_x86():
        return ["int8-weights", "float32"]
    has_bfloat16 = cpuinfo.exists() and "avx512_bf16" in cpuinfo.read_text()
    return ["int8", "int8-weights", "bfloat16" if has_bfloat16 else "float32"]
