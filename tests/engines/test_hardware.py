import os
import subprocess
import sys

import psutil
import pytest

from structgen.engines import hardware
from structgen.engines.hardware import GB, Gpu
from structgen.engines.sglang.toolchain import build_environment
from tests.support.machines import install_driver


@pytest.mark.parametrize(
    ("visible", "names"),
    [(None, ["T4", "L4"]), ("1", ["L4"]), ("1, 0", ["L4", "T4"]), ("GPU-1f", ["L4"]), ("0,7,1", ["T4"])],
)
def test_gpus_are_numbered_as_cuda_does(tmp_path, monkeypatch, visible, names):
    install_driver(tmp_path, monkeypatch, "T4", "L4")
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    found = hardware.inspect()
    assert [(gpu.number, gpu.name) for gpu in found.gpus] == list(enumerate(names))
    assert found.driver == 580


@pytest.mark.parametrize("visible", ["", "-1"])
def test_hidden_gpus_are_explained(tmp_path, monkeypatch, visible):
    install_driver(tmp_path, monkeypatch, "L4")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    found = hardware.inspect()
    assert found.gpus == ()
    assert "CUDA_VISIBLE_DEVICES" in found.gpu_fault


def test_a_broken_driver_is_quoted(tmp_path, monkeypatch):
    install_driver(tmp_path, monkeypatch, script="echo 'Failed to initialize NVML: version mismatch'; exit 18")
    assert "version mismatch" in hardware.inspect().gpu_fault


def test_a_gpu_with_no_memory_of_its_own_has_the_systems(tmp_path, monkeypatch):
    script = "echo 'WARNING: infoROM is corrupted'; echo '0, GPU-a, NVIDIA GB10, 12.1, [N/A], [N/A], 580.95.05'"
    install_driver(tmp_path, monkeypatch, script=script)
    [gpu] = hardware.inspect().gpus
    assert gpu == Gpu(0, "NVIDIA GB10", (12, 1), psutil.virtual_memory().total, gpu.free, shared=True)


@pytest.mark.parametrize("memory", ["81559, 81000", "[Insufficient Permissions], [Insufficient Permissions]"])
@pytest.mark.parametrize(("visible", "size"), [(None, 40), ("0", 40), ("MIG-b2", 10)])
def test_a_mig_slice_has_its_own_memory(tmp_path, monkeypatch, memory, visible, size):
    script = f"""[ "$1" != -L ] && echo '0, GPU-a, H100, 9.0, {memory}, 580.95.05' && exit
echo 'GPU 0: H100 (UUID: GPU-a)'
echo '  MIG 3g.40gb     Device  0: (UUID: MIG-b1)'
echo '  MIG 1g.10gb+me  Device  1: (UUID: MIG-b2)'"""
    install_driver(tmp_path, monkeypatch, script=script)
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    [gpu] = hardware.inspect().gpus
    assert f".{size}gb" in gpu.name
    assert 0.85 * size * GB < gpu.free < 0.95 * size * GB


@pytest.mark.sglang
def test_a_kernel_of_sglangs_compiles_with_no_system_cuda(tmp_path, monkeypatch):
    for name in ("CUDA_HOME", "CUDA_PATH", "CPATH", "LIBRARY_PATH", "LD_LIBRARY_PATH"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    monkeypatch.setattr(hardware, "_SYSTEM_CUDA", str(tmp_path / "none"))
    script = """
import torch
from sglang.kernels.jit.utils.arch import override_jit_cuda_arch
from sglang.kernels.ops.activation.activation import activation_module
with override_jit_cuda_arch(8, 9):
    activation_module(torch.bfloat16).run_activation
"""
    tools = build_environment(hardware.inspect(), tmp_path / "home")
    cache = {"SGLANG_JIT_CACHE_DIR": str(tmp_path / "kernels")}
    subprocess.run([sys.executable, "-c", script], env=os.environ | tools | cache, check=True)
    [kernel] = (tmp_path / "kernels").rglob("*.so")
    assert b"sm_89" in kernel.read_bytes()
    assert tools["CUDA_HOME"].startswith(str(tmp_path))
