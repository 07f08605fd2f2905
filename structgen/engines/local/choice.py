"""Choosing a model and a precision for this machine. Needs no torch."""

from typing import NamedTuple, Protocol

from structgen.engines.download import is_cached
from structgen.engines.local import machine
from structgen.errors import InputError
from structgen.machine import free_memory
from structgen.settings import Settings

LARGE_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
SMALL_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
WEIGHT_BYTES = {"float32": 4, "bfloat16": 2, "float16": 2, "int8": 1, "int8-weights": 1.1}
QUANTISED = ("int8", "int8-weights")
APPLE_PRECISIONS = ["bfloat16"]
_LARGE_PARAMETERS = 1.8e9
_WORKING_BYTES = 1.5e9
_USUAL_CACHE_BYTES = 1.2e9  # with 16 bits to a number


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
    """What would run on this GPU, or on the processor. Loading may still find that the model needs more bits."""
    if gpu:
        return choose_among(model, settings, gpu_precisions(gpu.capability), gpu.free)
    return choose_among(model, settings, machine.precisions(), free_memory())


def choose_for_apple(model: str | None, settings: Settings) -> Choice:
    """What would run on Apple's GPU, which shares the processor's memory."""
    return choose_among(model, settings, APPLE_PRECISIONS, free_memory())


def gpu_precisions(capability: tuple[int, int]) -> list[str]:
    return ["bfloat16" if capability >= (8, 0) else "float16"]


def choose_among(model: str | None, settings: Settings, precisions: list[str], free_bytes: int) -> Choice:
    """Take the first of `precisions`, and the better model if it fits, unless only the other is downloaded.

    The operator's model and precision win.
    """
    if settings.dtype not in ("auto", *WEIGHT_BYTES):
        raise InputError(
            f"STRUCTGEN_DTYPE is {settings.dtype!r}. Use auto, int8, int8-weights, bfloat16, float16 or float32."
        )
    # Loading says so if 8 bits were asked for and are not among the precisions.
    is_unknown = settings.dtype in ("auto", *QUANTISED) and settings.dtype not in precisions
    precision = precisions[0] if is_unknown else settings.dtype
    if model:
        return Choice(model, precision, "")
    needed = _needed_bytes(precision, settings.cache_mb << 20)
    amounts = f"needs {needed / 1e9:.1f} GB of memory in {precision} and {free_bytes / 1e9:.1f} GB are free"
    has_large, has_small = is_cached(LARGE_MODEL), is_cached(SMALL_MODEL)
    if free_bytes >= needed and has_small and not has_large:
        return Choice(
            SMALL_MODEL,
            precision,
            f"The 360M model is already downloaded. The 1.7B is more often right, and fits: it {amounts}. "
            f"To download it, start once with --model {LARGE_MODEL}.",
        )
    if has_large and not has_small and needed > free_bytes >= _needed_bytes(precision, 0):
        return Choice(LARGE_MODEL, precision, f"The 1.7B model is already downloaded. With a full cache it {amounts}.")
    if free_bytes >= needed:
        return Choice(LARGE_MODEL, precision, f"The 1.7B model is more often right than the 360M; it {amounts}.")
    return Choice(SMALL_MODEL, precision, f"The more accurate 1.7B model {amounts}, so the 360M is used.")


def _needed_bytes(precision: str, cache_bytes: int) -> float:
    """The memory that the 1.7B needs. Only the part of the cache that gets written takes memory."""
    cache = _USUAL_CACHE_BYTES * (2 if precision == "float32" else 1)
    return _LARGE_PARAMETERS * WEIGHT_BYTES[precision] + min(cache, cache_bytes) + _WORKING_BYTES
