"""From what a machine has to what runs on it. Nothing here looks at the machine or downloads anything."""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from structgen.engines.hardware import GB, Gpu, Machine
from structgen.engines.sizing import LARGE_MODEL, LEAST_FREE, SMALL_MODEL, size_for
from structgen.errors import InputError
from structgen.settings import Settings

Options = dict[str, Any]  # SGLang's, spelled as for `sglang.Engine`

ENGINES = ("auto", "sglang", "local")
APPLE_GPU = "Apple GPU"
CPU_OPTIONS: Options = {
    "device": "cpu",
    "attention_backend": "torch_native",
    "dtype": "float32",
    "max_total_tokens": 16384,
    "disable_overlap_schedule": True,
}

_NOT_FOR_A_CHILD = ("host", "nnodes", "node_rank", "dist_init_addr", "nccl_init_addr", "api_key", "admin_api_key")
_TENSOR_PARALLEL = ("tp_size", "tp", "tensor_parallel_size")
_PIPELINE_PARALLEL = ("pp_size", "pp", "pipeline_parallel_size")
DATA_PARALLEL = ("dp_size", "dp", "data_parallel_size")
_COUNTS = ("base_gpu_id", "max_running_requests", "chunked_prefill_size")
_ASKED = "SGLang was asked for, but cannot run here."
_LEAST_FOR_BUILT_IN = 2 * GB  # its smallest default model, a cache and CUDA's own share


class Obstacle(NamedTuple):
    """Something that keeps SGLang, or any engine, off a GPU."""

    problem: str
    fix: str

    def __str__(self) -> str:
        return f"{self.problem} {self.fix}"


_NO_TORCH = Obstacle(
    "structgen was installed without torch.",
    "Give a model server's URL with --engine or STRUCTGEN_ENGINE, or install structgen again in full.",
)


@dataclass(frozen=True)
class Plan:
    engine: str  # "sglang", "local", or "none" where torch is missing
    device: str  # as shown to the user
    model: str
    precision: str
    reason: str
    gpu: Gpu | None = None
    obstacles: tuple[Obstacle, ...] = ()  # With any, a plan for SGLang cannot start.
    options: Options = field(default_factory=dict)  # the operator's; on a CPU, with those that SGLang needs there
    sizing: Options = field(default_factory=dict)  # ours for this card; `options` win
    model_reason: str = ""

    @property
    def explanation(self) -> str:
        return " ".join((self.reason, *map(str, self.obstacles)))


def make_plan(machine: Machine, settings: Settings) -> Plan:
    """The plan for the engine "auto", "sglang" or "local"."""
    if settings.engine == "local":
        return built_in_plan(machine, settings, "The built-in engine was asked for.")
    if settings.engine == "sglang":
        return _sglang_plan(machine, settings)
    if not machine.gpus:
        return built_in_plan(machine, settings, "No NVIDIA GPU was found, so the built-in engine runs.")
    plan = _sglang_plan(machine, settings)
    if plan.obstacles:
        return built_in_plan(machine, settings, "SGLang cannot run here, so the built-in engine runs.", *plan.obstacles)
    return plan


def built_in_plan(machine: Machine, settings: Settings, reason: str, *obstacles: Obstacle) -> Plan:
    """The built-in engine, on the best GPU that torch can use, or else on the CPU."""
    from structgen.engines.local.choice import choose, choose_for_apple

    if not machine.torch_build:
        return Plan("none", "", "", "", "No model can run on this machine.", obstacles=(_NO_TORCH,))
    if machine.apple_gpu:
        model, precision, model_reason = choose_for_apple(settings.model, settings)
        return Plan("local", APPLE_GPU, model, precision, reason, None, obstacles, model_reason=model_reason)
    gpu = _best(machine.gpus)
    if gpu and (obstacle := _torch_obstacle(machine, gpu)):
        gpu = None
        if obstacle.fix not in [known.fix for known in obstacles]:
            obstacles += (obstacle,)
    if machine.gpu_fault:
        reason += f" {machine.gpu_fault}"
    model, precision, model_reason = choose(settings.model, settings, gpu)
    return Plan(
        "local", gpu.name if gpu else "CPU", model, precision, reason, gpu, obstacles, model_reason=model_reason
    )


def _sglang_plan(machine: Machine, settings: Settings) -> Plan:
    options = _checked(settings.sglang_options)
    missing = _install_obstacles(machine)
    device = options.get("device") or ("cpu" if not machine.gpus and machine.torch_build not in ("hip", "xpu") else "")
    if device == "cpu" and "device" not in options and machine.torch_build.startswith("cuda") and not machine.vllm:
        fix = machine.gpu_fault or 'Use the engine "local", which is made for a CPU.'
        missing += (Obstacle("No NVIDIA GPU was found, and on a CPU this SGLang needs vLLM.", fix),)
    if device == "cpu" or not machine.gpus:
        options = CPU_OPTIONS | options if device == "cpu" else options
        shown = "CPU" if device == "cpu" else "GPU"
        reason = _ASKED if missing else f"SGLang runs on the {shown}."
        precision = options.get("dtype", "auto")
        return Plan("sglang", shown, settings.model or LARGE_MODEL, precision, reason, None, missing, options)

    gpus = _gpus_for(machine, options)
    gpu = min(gpus, key=lambda gpu: gpu.free)
    # An operator who names the device knows better than our checks, as with a build of their own.
    obstacles = missing if device else _gpu_obstacles(machine, gpus, missing)
    default, sizing = size_for(gpu, options, count(options, _TENSOR_PARALLEL) * count(options, _PIPELINE_PARALLEL))
    if gpus[0].number:
        sizing["base_gpu_id"] = gpus[0].number
    shown = gpu.name if len(gpus) == 1 else f"{len(gpus)} × {gpu.name}"
    reason = f"SGLang runs on {shown}" + (f", with {gpu.free / GB:.0f} GB free." if gpu.free else ".")
    if len(gpus) == 1 < len(machine.gpus):
        reason += f" To use all {len(machine.gpus)} GPUs, set SGLang's option dp_size to {len(machine.gpus)}."
    model, model_reason = settings.model or default, ""
    if model == SMALL_MODEL and not settings.model:
        model_reason = "The larger 4B model needs a 16 GB card to itself, so the 1.7B is used."
    precision = options.get("quantization") or options.get("dtype") or ("auto" if settings.model else "bfloat16")
    return Plan(
        "sglang",
        shown,
        model,
        precision,
        _ASKED if obstacles else reason,
        gpu,
        obstacles,
        options,
        sizing,
        model_reason,
    )


def _checked(options: Options) -> Options:
    options = {str(key).lstrip("-").replace("-", "_"): value for key, value in options.items()}
    if options.get("host") in ("127.0.0.1", "localhost"):
        del options["host"]
    for key, value in options.items():
        if not re.fullmatch(r"[a-z]\w*", key):
            raise InputError(f'"{key}" is not the name of an SGLang option. Write options like {{"tp_size": 2}}.')
        if key in ("model", "model_path"):
            raise InputError(f'The SGLang option "{key}" cannot be set. Choose the model with --model or model=.')
        if key in _NOT_FOR_A_CHILD:
            raise InputError(
                f'The SGLang option "{key}" cannot be set: the server that structgen starts is private, on loopback. '
                "Start SGLang yourself and give its URL as the engine."
            )
        counts = key in (*_TENSOR_PARALLEL, *_PIPELINE_PARALLEL, *DATA_PARALLEL, *_COUNTS)
        turned_off = (key, str(value)) == ("chunked_prefill_size", "-1") or (key in _COUNTS and value is False)
        if counts and value is not None and not (turned_off or str(value).isdecimal()):
            raise InputError(f'The SGLang option "{key}" is {value!r}. Set it to a whole number.')
    return options


def count(options: Options, spellings: tuple[str, ...]) -> int:
    """The degree of one kind of parallelism."""
    return max(int(options.get(key) or 1) for key in spellings)


def workers(options: Options) -> int:
    """How many processes run the model, each on a GPU of its own."""
    replicas = 1 if options.get("enable_dp_attention") else count(options, DATA_PARALLEL)
    return replicas * count(options, _TENSOR_PARALLEL) * count(options, _PIPELINE_PARALLEL)


def _best(gpus: tuple[Gpu, ...]) -> Gpu | None:
    return max(gpus, key=lambda gpu: (min(gpu.capability, (8, 0)), gpu.free // GB), default=None)


def _gpus_for(machine: Machine, options: Options) -> tuple[Gpu, ...]:
    """The GPUs that the operator's options take, or else the best one."""
    wanted = workers(options)
    if wanted == 1 and "base_gpu_id" not in options and (best := _best(machine.gpus)):
        return (best,)
    gpus = machine.gpus[int(options.get("base_gpu_id") or 0) :][:wanted]
    if len(gpus) < wanted:
        raise InputError(
            f"The SGLang options ask for more GPUs than the {len(machine.gpus)} that this machine shows. "
            "Lower tp_size, dp_size or base_gpu_id, or check CUDA_VISIBLE_DEVICES."
        )
    return gpus


def _install_obstacles(machine: Machine) -> tuple[Obstacle, ...]:
    if machine.system != "Linux":
        fix = "For more speed, give the URL of a model server, such as llama-server, as the engine."
        return (Obstacle("SGLang runs only on Linux.", fix),)
    if machine.sglang:
        return ()
    if machine.glibc < (2, 34):
        return (
            Obstacle("SGLang needs glibc 2.34 or later.", "Use a newer Linux, such as Ubuntu 22.04, or a container."),
        )
    fix = "In structgen's folder, run `uv run --python 3.12 --extra sglang app.py`"
    fix += ', or `pip install ".[sglang]"`.' if machine.python <= (3, 12) else ". SGLang needs Python 3.11 or 3.12."
    return (Obstacle("SGLang is not installed.", fix),)


def _gpu_obstacles(machine: Machine, gpus: tuple[Gpu, ...], missing: tuple[Obstacle, ...]) -> tuple[Obstacle, ...]:
    """What to put right. Where the system or the card rules SGLang out, nothing else is worth fixing."""
    if machine.system != "Linux":
        return missing
    for gpu in gpus:
        if gpu.capability < (8, 0):
            return (_too_old(gpu, "SGLang", "8.0", "The fast path needs an RTX 30xx, L4, A10G or newer GPU."),)
        if 0 < gpu.total < _needed(gpu):
            fix = "SGLang needs 16 GB where the system shares it." if gpu.shared else "SGLang needs an 8 GB card."
            return (Obstacle(f"{gpu.name} has {gpu.total / GB:.0f} GB of memory.", fix),)
    found = [*missing, _old_driver(machine, 580)]
    found += [_busy(gpu, _needed(gpu), "SGLang") for gpu in gpus]
    if not machine.compiler:
        found.append(
            Obstacle("SGLang compiles kernels and there is no C++ compiler.", "Install g++ (apt install g++).")
        )
    if not machine.python_headers:
        fix = "Install them (apt install python{}.{}-dev).".format(*machine.python)
        found.append(Obstacle("SGLang compiles kernels and Python's headers are missing.", fix))
    if machine.sglang and not machine.toolkit:
        fix = "Reinstall the extra `sglang`, or set CUDA_HOME to a CUDA 13 toolkit."
        found.append(Obstacle("SGLang compiles kernels and there is no nvcc for CUDA 13.", fix))
    if machine.sglang and not machine.ninja:
        found.append(Obstacle("SGLang compiles kernels and ninja is missing.", "Install it (pip install ninja)."))
    return tuple(filter(None, found))


def _needed(gpu: Gpu) -> int:
    return 2 * LEAST_FREE if gpu.shared else LEAST_FREE


def _torch_obstacle(machine: Machine, gpu: Gpu) -> Obstacle | None:
    """What keeps the built-in engine off this GPU."""
    kind, _, version = machine.torch_build.partition(" ")
    if kind != "cuda":
        return Obstacle("This torch was built without CUDA.", "To use the GPU, install a CUDA build from pytorch.org.")
    cuda_13 = int(version.partition(".")[0]) >= 13
    if cuda_13 and gpu.capability < (7, 5):
        return _too_old(gpu, "this torch", "7.5", "To use it, install torch's build for CUDA 12.6 from pytorch.org.")
    return _old_driver(machine, 580 if cuda_13 else 525) or _busy(gpu, _LEAST_FOR_BUILT_IN, "the built-in engine")


def _too_old(gpu: Gpu, user: str, least: str, fix: str) -> Obstacle:
    return Obstacle(
        "{} has compute capability {}.{}, and {} needs {}.".format(gpu.name, *gpu.capability, user, least), fix
    )


def _old_driver(machine: Machine, least: int) -> Obstacle | None:
    if machine.driver is None or machine.driver >= least:
        return None
    return Obstacle(f"The NVIDIA driver is version {machine.driver}.", f"Update it to {least} or later to use the GPU.")


def _busy(gpu: Gpu, needed: int, user: str) -> Obstacle | None:
    if not gpu.total or gpu.free >= needed:
        return None
    problem = f"{gpu.name} has {gpu.free / GB:.1f} of {gpu.total / GB:.0f} GB free, and {user} needs {needed / GB:.1f}."
    return Obstacle(problem, "Stop the programs that nvidia-smi lists, then start again.")
