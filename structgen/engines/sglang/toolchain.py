"""The compilers with which SGLang builds its GPU kernels at first use."""

import hashlib
import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path

from structgen.engines.hardware import Machine
from structgen.errors import EngineError


def build_environment(machine: Machine, home: Path) -> dict[str, str]:
    """Variables that show SGLang and FlashInfer our nvcc and ninja, with no need of an activated environment."""
    variables, path = {}, [os.environ.get("PATH", os.defpath)]
    if machine.ninja:
        path.append(str(Path(machine.ninja).parent))
    if toolkit := machine.toolkit:
        if not (toolkit / "lib64").is_dir():
            toolkit = _lay_out(toolkit, home)
            # The extra's nvcc is a later CUDA 13 than torch's runtime. CUDA allows that, but CCCL's headers refuse it.
            flags = os.environ.get("NVCC_APPEND_FLAGS", "")
            variables["NVCC_APPEND_FLAGS"] = f"{flags} -DCCCL_DISABLE_CTK_COMPATIBILITY_CHECK".strip()
        variables["CUDA_HOME"] = str(toolkit)
        path.insert(0, str(toolkit / "bin"))
    return variables | {"PATH": os.pathsep.join(path)}


def _lay_out(wheels: Path, home: Path) -> Path:
    """A folder of links that makes NVIDIA's wheels look like a toolkit. They lack lib64 and names like libcudart.so.

    Its path is part of the key under which SGLang caches kernels, so it stays the same between starts.
    """
    folder = home / "cuda" / hashlib.sha256(bytes(wheels)).hexdigest()[:12]
    links = {name: wheels / name for name in ("bin", "include", "nvvm", "lib")}
    links |= {f"lib64/{path.name.partition('.so.')[0]}.so": path for path in wheels.glob("lib/lib*.so.*")}
    if driver := _driver_library():
        links["lib64/stubs/libcuda.so"] = driver
    try:
        (folder / "lib64" / "stubs").mkdir(parents=True, exist_ok=True)
        for name, target in links.items():
            if not (folder / name).exists():
                (folder / name).unlink(missing_ok=True)  # A link whose target has gone.
                with suppress(FileExistsError):  # Another start made it meanwhile.
                    (folder / name).symlink_to(target)
    except OSError as error:
        raise EngineError(f"{folder} cannot be written ({error.strerror}). Point STRUCTGEN_HOME elsewhere.") from error
    return folder.absolute()


def _driver_library() -> Path | None:
    with suppress(OSError):
        listed = subprocess.run(["/sbin/ldconfig", "-p"], capture_output=True, text=True, check=False).stdout
        if found := re.search(r"libcuda\.so\.1 \(.*64.*\) => (.+)", listed):
            return Path(found[1])
    return None
