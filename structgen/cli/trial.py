"""`structgen doctor --run`: a small job on the planned engine, and what it took."""

import sys
import time
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from itertools import product

import psutil
from pydantic import BaseModel, Field

from structgen.api import generate
from structgen.engines import hardware, start_engine
from structgen.engines.hardware import GB, Machine
from structgen.run.host import log_progress
from structgen.settings import Settings

_NAMES = ("Anna", "Omar", "Maria", "Kenji")
_CITIES = ("Oslo", "Cairo", "Lima", "Tokyo", "Paris", "Delhi", "Lagos", "Sydney")
_PROMPT = "Give the person's name, age and city.\n\n{{text}}"


class Person(BaseModel):
    name: str = Field(max_length=40)
    age: int = Field(ge=0, le=120)
    city: str = Field(max_length=40)


def trial(settings: Settings, before: Machine) -> tuple[list[tuple[str, object]], bool]:
    """The lines of the report, and whether every row was valid."""
    pairs = enumerate(product(_NAMES, _CITIES), start=20)
    people = [{"name": name, "age": age, "city": city} for age, (name, city) in pairs]
    rows = [{"text": "{name} is {age} and lives in {city}.".format(**person)} for person in people]
    began = time.perf_counter()
    with start_engine(settings, log_progress) as engine:
        ready = time.perf_counter()
        records = generate(rows, Person, _PROMPT, engine=engine).records()
        seconds = time.perf_counter() - ready
        memory = _memory(before)
    errors = [record["error"] for record in records if record["status"] != "valid"]
    right = sum(record["output"] == person for record, person in zip(records, people, strict=True))
    lines: list[tuple[str, object]] = [
        ("Versions", ", ".join(_versions())),
        ("Ran on", ", ".join(filter(None, (engine.name, engine.device, engine.model, engine.precision)))),
        ("Start", f"{ready - began:.1f} s"),
        ("Valid", f"{len(rows) - len(errors)} of {len(rows)} rows"),
        ("Right", f"{right} of {len(rows)} rows"),
        ("Speed", f"{len(rows) / seconds:,.2f} rows/s"),
        *memory,
    ]
    return lines + [("Error", error) for error in errors[:1]], not errors


def _versions() -> list[str]:
    found = []
    for name in ("structgen", "torch", "transformers", "sglang"):
        with suppress(PackageNotFoundError):
            found.append(f"{name} {version(name)}")
    return found


def _memory(before: Machine) -> list[tuple[str, object]]:
    text = f"{_peak_bytes() / 1e9:.2f} GB at its peak"
    if children := psutil.Process().children(recursive=True):
        text += f", and {sum(child.memory_info().rss for child in children) / 1e9:.2f} GB in the processes it started"
    # torch and SGLang keep the GPU memory that they have once used.
    taken = sum(gpu.free for gpu in before.gpus) - sum(gpu.free for gpu in hardware.inspect().gpus)
    return [("Memory", text), *([("GPU memory", f"{taken / GB:.1f} GB")] if taken > 0 else [])]


def _peak_bytes() -> int:
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
