"""Choosing a model and a precision for this machine. Needs no torch."""

from typing import NamedTuple, Protocol

from structgen.engines.local import machine
from structgen.errors import InputError
from structgen.settings import Settings

LARGE_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
SMALL_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
WEIGHT_BYTES = {"float32": 4, "bfloat16": 2, "float16": 2, "int8": 1}
_LARGE_PARAMETERS = 1.8e9
_WORKING_BYTES = 1.5e9


class Gpu(Protocol):
    @property
    def capability(self) -> tuple[int, int]: ...

    @property
    def free(self) -> int: ...


class Choice(NamedTuple):
    model: str
    precision: str
    reason: str


def choose(model: str | None, settings: Settings, gpu: Gpu | None = None) -> Choice:
    """What `auto` takes on this GPU, or on the processor. Loading may still find that the model needs more bits."""
    if gpu:
        return choose_among(model, settings, ["bfloat16" if gpu.capability >= (8, 0) else "float16"], gpu.free)
    return choose_among(model, settings, machine.precisions(), machine.free_memory())


def choose_among(model: str | None, settings: Settings, precisions: list[str], free_bytes: int) -> Choice:
    """Take the first of `precisions` in which the better model fits. The operator's model and precision win."""
    if settings.dtype in WEIGHT_BYTES:
        precisions = [settings.dtype]
    elif settings.dtype != "auto":
        raise InputError(f"STRUCTGEN_DTYPE is {settings.dtype!r}. Use auto, int8, bfloat16, float16 or float32.")
    if model:
        return Choice(model, precisions[0], "")
    for precision in precisions:
        needed = _LARGE_PARAMETERS * WEIGHT_BYTES[precision] + (settings.cache_mb << 20) + _WORKING_BYTES
        amounts = f"needs {needed / 1e9:.1f} GB of memory in {precision} and {free_bytes / 1e9:.1f} GB are free"
        if free_bytes >= needed:
            return Choice(LARGE_MODEL, precision, f"The 1.7B model is more often right than the 360M; it {amounts}.")
    return Choice(SMALL_MODEL, precisions[0], f"The more accurate 1.7B model {amounts}, so the 360M is used.")
