import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest

from structgen.engines.local import choice, machine
from structgen.engines.local.choice import LARGE_MODEL, SMALL_MODEL, choose, choose_among
from structgen.errors import InputError
from structgen.machine import cores, free_memory
from structgen.settings import load_settings

AVX2, BFLOAT16, ARM = (
    ["int8", "int8-weights", "float32"],
    ["int8", "int8-weights", "bfloat16"],
    ["int8-weights", "float32"],
)


@pytest.fixture(autouse=True)
def downloaded(monkeypatch):
    models = set()
    monkeypatch.setattr(choice, "is_cached", models.__contains__)
    return models


@pytest.mark.parametrize(
    ("models", "free_gb", "expected", "said"),
    [
        ({SMALL_MODEL}, 16, SMALL_MODEL, f"--model {LARGE_MODEL}"),
        ({SMALL_MODEL, LARGE_MODEL}, 16, LARGE_MODEL, "more often right"),
        ({SMALL_MODEL, LARGE_MODEL}, 4, SMALL_MODEL, "so the 360M is used"),
        ({LARGE_MODEL}, 4, LARGE_MODEL, "already downloaded"),
        ({LARGE_MODEL}, 3, SMALL_MODEL, "so the 360M is used"),
    ],
)
def test_a_downloaded_model_is_preferred_if_it_fits(downloaded, models, free_gb, expected, said):
    downloaded |= models
    model, _, reason = choose_among(None, load_settings(), AVX2, free_gb * 10**9)
    assert model == expected
    assert said in reason


@pytest.mark.parametrize(
    ("precisions", "asked", "free_gb", "expected"),
    [
        (AVX2, "auto", 16, (LARGE_MODEL, "int8")),
        (AVX2, "auto", 5, (LARGE_MODEL, "int8")),
        (AVX2, "auto", 3, (SMALL_MODEL, "int8")),
        (AVX2, "float32", 8, (SMALL_MODEL, "float32")),
        (AVX2, "bfloat16", 8, (LARGE_MODEL, "bfloat16")),
        (BFLOAT16, "auto", 16, (LARGE_MODEL, "int8")),
        (BFLOAT16, "bfloat16", 8, (LARGE_MODEL, "bfloat16")),
        (BFLOAT16, "bfloat16", 5, (SMALL_MODEL, "bfloat16")),
        (ARM, "auto", 5, (LARGE_MODEL, "int8-weights")),
        (ARM, "int8", 3, (SMALL_MODEL, "int8-weights")),
        (AVX2, "int8-weights", 8, (LARGE_MODEL, "int8-weights")),
    ],
)
def test_the_default_model_and_precision_follow_the_machine(precisions, asked, free_gb, expected):
    model, precision, reason = choose_among(None, replace(load_settings(), dtype=asked), precisions, free_gb * 10**9)
    assert (model, precision) == expected
    assert f"{free_gb}.0 GB are free" in reason


@pytest.mark.parametrize(("capability", "precision"), [((7, 5), "float16"), ((8, 9), "bfloat16")])
def test_a_gpu_takes_16_bits(capability, precision):
    gpu = SimpleNamespace(capability=capability, free=15 * 10**9)
    assert choose(None, load_settings(), gpu)[:2] == (LARGE_MODEL, precision)


def test_an_unknown_precision_is_refused():
    with pytest.raises(InputError, match="Use auto, int8"):
        choose("any", replace(load_settings(), dtype="int4"))


def test_choosing_needs_no_torch():
    code = "import sys, structgen.engines.local.choice; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(("flags", "expected"), [("avx2", AVX2), ("avx2 avx512_bf16", BFLOAT16)])
def test_the_processors_instructions_count(flags, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "is_x86", lambda: True)
    (tmp_path / "cpuinfo").write_text(f"flags : {flags}")
    assert machine.precisions(tmp_path / "cpuinfo") == expected


@pytest.mark.parametrize(
    "files",
    [
        {"cpu.max": "150000 100000", "memory.max": "1000"},
        {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000", "memory/memory.limit_in_bytes": "1000"},
    ],
)
def test_a_containers_limits_count(files, tmp_path):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cores(tmp_path) == 1
    assert free_memory(tmp_path) <= 1000


def test_no_quota_means_every_core(tmp_path):
    (tmp_path / "cpu.max").write_text("max 100000")
    assert cores(tmp_path) == cores(tmp_path / "missing")
