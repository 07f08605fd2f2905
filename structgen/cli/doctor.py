"""`structgen doctor`: what this machine has, what would run on it, and why. Only `--run` downloads."""

import platform
from argparse import Namespace
from dataclasses import replace

from structgen.cli.options import settings_for
from structgen.cli.trial import trial
from structgen.engines import hardware, names_server
from structgen.engines.hardware import GB, Machine
from structgen.engines.plan import APPLE_GPU, Plan, make_plan
from structgen.machine import cores, free_memory


def doctor(arguments: Namespace) -> int:
    """Returns 1 if the engine that was asked for cannot start, or with `--run` gives a row that is not valid."""
    settings = asked = settings_for(arguments)
    machine = hardware.inspect()
    _print("This machine", _findings(machine))
    if names_server(settings):
        print('The engine is a server\'s URL, so no model runs here. With the engine "auto", this would be the plan.\n')
        settings = replace(settings, engine="auto")
    plan = make_plan(machine, settings)
    if plan.engine != "none":
        _print("The plan", _choices(plan))
    for obstacle in plan.obstacles:
        _print(obstacle.problem, [("Fix", obstacle.fix)])
    if not names_server(asked) and plan.engine != "local" and plan.obstacles:
        return 1
    if not arguments.run:
        return 0
    lines, passed = trial(asked, machine)
    _print("A small job", lines)
    return 0 if passed else 1


def _findings(machine: Machine) -> list[tuple[str, object]]:
    lines: list[tuple[str, object]] = [
        ("System", "{}, Python {}.{}".format(machine.system.replace("Darwin", "macOS"), *machine.python)),
        ("CPU", f"{platform.machine()}, {cores()} cores, {free_memory() / 1e9:.1f} GB of memory free"),
    ]
    for gpu in machine.gpus:
        memory = f"{gpu.free / GB:.1f} of {gpu.total / GB:.1f} GB free" if gpu.total else "memory unknown"
        lines.append(
            (f"GPU {gpu.number}", "{}, compute capability {}.{}, {}".format(gpu.name, *gpu.capability, memory))
        )
    other = APPLE_GPU if machine.apple_gpu else machine.gpu_fault or "no NVIDIA GPU"
    lines.append(("Driver", machine.driver) if machine.gpus else ("GPU", other))
    lines.append(("torch", f"built for {machine.torch_build.upper()}" if machine.torch_build else "not installed"))
    if machine.system == "Linux":
        lines += [
            ("SGLang", "installed" if machine.sglang else "not installed"),
            ("nvcc", machine.toolkit / "bin" / "nvcc" if machine.toolkit else "not found"),
            ("ninja", machine.ninja or "not found"),
            ("C++", machine.compiler or "not found"),
            ("Python.h", "found" if machine.python_headers else "not found"),
        ]
    return lines


def _choices(plan: Plan) -> list[tuple[str, object]]:
    options = " ".join(f"{key}={value}" for key, value in (plan.sizing | plan.options).items())
    return [
        ("Engine", plan.engine),
        ("Device", plan.device),
        ("Model", plan.model),
        ("Precision", plan.precision),
        *([("Options", options)] if options else []),
        ("Why", f"{plan.reason} {plan.model_reason}".strip()),
    ]


def _print(title: str, lines: list[tuple[str, object]]) -> None:
    print(title, *(f"  {name:<10} {value}" for name, value in lines), sep="\n", end="\n\n", flush=True)
