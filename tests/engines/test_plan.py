import json
import re
import subprocess
import sys
from dataclasses import replace

import pytest

from structgen.engines.hardware import GB, Gpu
from structgen.engines.plan import LARGE_MODEL, SMALL_MODEL, make_plan
from structgen.engines.sglang import child
from structgen.errors import InputError
from structgen.settings import load_settings
from tests.support.machines import CARDS, machine

WINDOWS = {"system": "Windows", "sglang": False, "glibc": (), "toolkit": None, "compiler": None}
MAC = WINDOWS | {"system": "Darwin", "torch_build": "cpu", "driver": None}


def plan_for(found, engine="auto", model=None, **options):
    return make_plan(found, replace(load_settings(), engine=engine, model=model, sglang_options=options))


@pytest.mark.parametrize(
    ("found", "model", "context", "running", "first_gpu"),
    [
        (machine("RTX 4060"), SMALL_MODEL, 8192, 32, None),
        (machine("RTX 4060", used=[1250]), SMALL_MODEL, 8192, 32, None),
        (machine("RTX 3060", used=[3200]), SMALL_MODEL, 8192, 32, None),
        (machine("RTX 3060"), SMALL_MODEL, 16_384, 64, None),
        (machine("RTX 4080"), LARGE_MODEL, 16_384, 64, None),
        (machine("L4"), LARGE_MODEL, 32_768, 128, None),
        (machine("A10G"), LARGE_MODEL, 32_768, 128, None),
        (machine("A100"), LARGE_MODEL, 65_536, 256, None),
        (machine("H100"), LARGE_MODEL, 262_144, 256, None),
        (machine("L4", "L4"), LARGE_MODEL, 32_768, 128, None),
        (machine("L4", "L4", used=[20_000]), LARGE_MODEL, 32_768, 128, 1),
        (machine("T4", "RTX 3060"), SMALL_MODEL, 16_384, 64, 1),
        (machine("H100", used=[70_000]), SMALL_MODEL, 16_384, 64, None),
    ],
)
def test_sglang_is_sized_to_the_card(found, model, context, running, first_gpu):
    plan = plan_for(found)
    gpu = found.gpus[first_gpu or 0]
    assert (plan.engine, plan.device, plan.model, plan.precision) == ("sglang", gpu.name, model, "bfloat16")
    assert (plan.sizing["context_length"], plan.sizing["max_running_requests"]) == (context, running)
    assert plan.sizing["cuda_graph_max_bs_decode"] == running
    assert plan.sizing.get("base_gpu_id") == first_gpu
    assert ("dp_size" in plan.reason) == (len(found.gpus) > 1)


def test_whatever_is_free_the_cache_holds_a_whole_context():
    for used in range(0, 81_559 - 6900, 37):
        plan = plan_for(machine("H100", used=[used]))
        # From the models' configurations: the weights, and 2 × layers × 8 heads × 128 × 2 bytes for a token.
        weights, token = (8.05e9, 36 * 4096) if plan.model == LARGE_MODEL else (3.45e9, 28 * 4096)
        cache = (plan.gpu.free - GB / 2) * plan.sizing["mem_fraction_static"] - weights
        assert cache / token > plan.sizing["context_length"], used


@pytest.mark.parametrize(
    ("found", "device", "precision", "said"),
    [
        (machine(), "CPU", None, ["No NVIDIA GPU"]),
        (machine(gpu_fault="CUDA_VISIBLE_DEVICES hides every GPU."), "CPU", None, ["CUDA_VISIBLE_DEVICES"]),
        (machine("GTX 1080"), "CPU", None, ["needs 8.0", "RTX 30xx", "CUDA 12.6"]),
        (machine("GTX 1080", torch_build="cuda 12.6", driver=550), "GTX 1080", "float16", ["6.1"]),
        (machine("T4"), "T4", "float16", ["7.5", "L4"]),
        (machine("T4", sglang=False), "T4", "float16", ["7.5"]),
        (machine("RTX 3050"), "RTX 3050", "bfloat16", ["8 GB card"]),
        (machine("L4", used=[18_000]), "L4", "bfloat16", ["4.9 of 22 GB free", "Stop the programs"]),
        (machine("L4", used=[22_000]), "CPU", None, ["1.0 of 22 GB free"]),
        (machine("L4", driver=550), "CPU", None, ["550", "580"]),
        (machine("L4", compiler=None), "L4", "bfloat16", ["apt install g++"]),
        (machine("L4", python_headers=False), "L4", "bfloat16", ["python3.12-dev"]),
        (machine("L4", toolkit=None, ninja=None), "L4", "bfloat16", ["CUDA_HOME", "pip install ninja"]),
        (machine("L4", sglang=False), "L4", "bfloat16", ["--extra sglang"]),
        (machine("L4", sglang=False, python=(3, 13)), "L4", "bfloat16", ["--extra sglang", "3.11 or 3.12"]),
        (machine("L4", sglang=False, glibc=(2, 31)), "L4", "bfloat16", ["glibc 2.34"]),
        (machine("RTX 3060", **WINDOWS), "RTX 3060", "bfloat16", ["only on Linux"]),
        (machine("RTX 3060", **WINDOWS, torch_build="cpu"), "CPU", None, ["only on Linux", "CUDA build"]),
        (machine(**MAC), "CPU", None, ["No NVIDIA GPU"]),
    ],
)
def test_elsewhere_the_built_in_engine_runs_and_the_fix_is_named(found, device, precision, said):
    plan = plan_for(found)
    assert (plan.engine, plan.device, bool(plan.gpu)) == ("local", device, device != "CPU")
    assert precision in (None, plan.precision)
    assert [plan.explanation.count(words) for words in said] == [1] * len(said)
    assert ("--extra" in plan.explanation) == ("--extra sglang" in said)


@pytest.mark.parametrize(
    "found", [machine("T4"), machine("L4", driver=550), machine(vllm=False), machine(**MAC), machine(**WINDOWS)]
)
def test_a_plan_that_was_asked_for_keeps_its_engine(found):
    plan = plan_for(found, "sglang")
    assert plan.engine == "sglang"
    assert plan.obstacles
    assert "extra" not in plan.explanation


def test_the_operator_wins():
    plan = plan_for(machine("L4", "L4", "L4"), model="my/model", **{"--tp-size": 2, "base_gpu_id": 1, "dtype": "half"})
    assert (plan.model, plan.device, plan.precision) == ("my/model", "2 × L4", "half")
    assert plan.options == {"tp_size": 2, "base_gpu_id": 1, "dtype": "half"}
    assert plan_for(machine("T4"), device="cuda").engine == "sglang"
    assert plan_for(machine("L4"), device="cpu").options["attention_backend"] == "torch_native"
    assert plan_for(machine(torch_build="hip"), "sglang").options == {}


def test_a_card_that_hides_its_memory_is_left_to_sglang_to_measure():
    found = machine("H100")
    plan = plan_for(replace(found, gpus=(found.gpus[0]._replace(total=0, free=0),)))
    assert plan.engine == "sglang"
    assert "mem_fraction_static" not in plan.sizing


@pytest.mark.parametrize(
    "options",
    [
        *({"host": "0.0.0.0"}, {"--host": "::"}, {"host=0.0.0.0": True}, {"nnodes": 2}, {"model_path": "x"}),
        *({"tp_size": 2}, {"tp_size": "two"}, {"base_gpu_id": 1}),
    ],
)
def test_options_that_cannot_work_are_refused(options):
    with pytest.raises(InputError, match="SGLang option"):
        plan_for(machine("L4"), **options)


def test_memory_that_the_system_shares_is_only_half_taken():
    found = machine("H100")
    plan = plan_for(replace(found, gpus=(Gpu(0, "GB10", (12, 1), 120 * GB, 110 * GB, shared=True),)))
    assert (plan.engine, plan.model) == ("sglang", LARGE_MODEL)
    assert 0.3 < plan.sizing["mem_fraction_static"] < 0.5
    assert plan_for(replace(found, gpus=(Gpu(0, "Orin", (8, 7), 8 * GB, 7 * GB, shared=True),))).engine == "local"


def test_without_torch_the_plan_asks_for_a_server():
    plan = plan_for(machine("L4", torch_build="", sglang=False))
    assert plan.engine == "none"
    assert "--engine" in plan.explanation


SGLANGS_SIZING = """
import argparse, json, sys
from types import SimpleNamespace
from sglang.srt.arg_groups import cuda_graph_hook, memory_hook
from sglang.srt.arg_groups.overrides import resolved_view
from sglang.srt.server_args import ServerArgs
parser = argparse.ArgumentParser(allow_abbrev=False)
ServerArgs.add_cli_args(parser)
memory_hook.model_config_of = lambda _: SimpleNamespace(is_multimodal=False)
memory_hook.use_mla_backend = memory_hook.post_capture_kv_sizing_planned = lambda _: False
for options, flags, total in json.load(sys.stdin):
    read = parser.parse_args(["--model-path=x", *flags])
    assert {key: vars(read)[key] for key in options} == options
    if total:
        read.mem_fraction_static, read.device = None, "cuda"
        arguments = ServerArgs.from_cli_args(read)
        memory_hook.get_device_memory_capacity = lambda _: total
        cuda_graph_hook.parse_cuda_graph_config(arguments)
        memory_hook.handle_gpu_memory_settings(arguments)
        sized = resolved_view(arguments)
        print("Sized", max(sized.cuda_graph_config.decode.bs), total * (1 - sized.mem_fraction_static))
"""


@pytest.mark.sglang
def test_sglangs_own_code_reads_and_sizes_every_plan():
    plans = [plan_for(machine(card, card, used=[1600, used]), "sglang") for card in CARDS for used in (0, 1250)]
    plans = [plan for plan in plans if not plan.obstacles]
    plans.append(plan_for(machine("A100", "A100"), tp_size=2, max_running_requests=500, chunked_prefill_size=6144))
    given = []
    for plan in (*plans, plan_for(machine(), "sglang")):
        options = child._OPTIONS | plan.sizing | plan.options
        given.append((options, child._flags(options), plan.gpu and plan.gpu.total >> 20))
    assert "base-gpu-id" in str(given)
    said = subprocess.check_output([sys.executable, "-c", SGLANGS_SIZING], input=json.dumps(given), text=True)
    for plan, (batch, reserve) in zip(plans, re.findall(r"Sized (\S+) (\S+)", said), strict=True):
        options = plan.sizing | plan.options
        assert int(batch) == options["max_running_requests"]
        # Only an 8 GB card has steps shorter than the 2,048 tokens that SGLang always counts.
        never_used = 1.5 * max(2048 - options["chunked_prefill_size"], 0)
        assert bool(never_used) == (plan.gpu.total < 9 * GB)
        left = (plan.gpu.free - GB / 2) * (1 - options["mem_fraction_static"]) / 2**20
        assert left >= float(reserve) - never_used - plan.gpu.total / 2**20 / 2000  # It rounds its share.
