"""SGLang's default model and options for a GPU's free memory."""

from typing import Any, NamedTuple

from structgen.engines.hardware import GB, Gpu

LARGE_MODEL = "Qwen/Qwen3-4B-Instruct-2507"
SMALL_MODEL = "Qwen/Qwen3-1.7B"

_CUDA_CONTEXT = GB // 2  # taken before SGLang measures what is free
_ASSUMED_FREE = 20 * GB  # where the driver does not tell


class _Size(NamedTuple):
    """For a card with at least `free` GB."""

    free: float
    model: str
    context_length: int
    max_running_requests: int
    chunked_prefill_size: int


# The 4B's weights take 7.5 GB and 1,000 tokens of its cache 0.14 GB; the 1.7B's take 3.2 and 0.11 GB.
_SIZES = (
    _Size(60, LARGE_MODEL, 262_144, 256, 8192),
    _Size(36, LARGE_MODEL, 65_536, 256, 4096),
    _Size(20, LARGE_MODEL, 32_768, 128, 4096),
    _Size(14.6, LARGE_MODEL, 16_384, 64, 2048),
    _Size(10, SMALL_MODEL, 16_384, 64, 2048),
    _Size(8.8, SMALL_MODEL, 8192, 32, 2048),
    _Size(6.7, SMALL_MODEL, 8192, 32, 512),
)
LEAST_FREE = int(_SIZES[-1].free * GB)


def size_for(gpu: Gpu, options: dict[str, Any], shards: int) -> tuple[str, dict[str, Any]]:
    """The default model, and our options. They allow for the operator's, and for a model split in `shards`."""
    # Memory that the system shares is not ours to fill.
    budget = gpu.free // 2 if gpu.shared else gpu.free
    size = next((size for size in _SIZES if (budget or _ASSUMED_FREE) >= size.free * GB), _SIZES[-1])
    batch = int(options.get("max_running_requests") or size.max_running_requests)
    sizing: dict[str, Any] = {
        "context_length": size.context_length,
        "max_running_requests": size.max_running_requests,
        "chunked_prefill_size": size.chunked_prefill_size,
        # Left alone, SGLang captures graphs for as few as 8 requests, and runs a fuller batch without one.
        "cuda_graph_max_bs_decode": batch,
    }
    tokens = int(options.get("chunked_prefill_size") or size.chunked_prefill_size)
    static = budget - _CUDA_CONTEXT - _headroom(tokens, batch, shards)
    if static > 0:
        # SGLang takes this share of the free memory, but would work it out from the total.
        sizing["mem_fraction_static"] = 1000 * static // (gpu.free - _CUDA_CONTEXT) / 1000
    return size.model, sizing


def _headroom(tokens: int, batch: int, shards: int) -> int:
    """SGLang's estimate of the bytes needed beside the weights and the cache, for steps of so many tokens.

    SGLang counts a step as at least 2,048 tokens, which would leave an 8 GB card no cache. We count the real step.
    """
    tokens = tokens if tokens > 0 else 16_384  # Its step with chunking off.
    prefill_graphs = 42 + tokens // 512
    return max((512 + 3 * tokens // 2 + 128 * shards + 2 * batch + 8 * prefill_graphs) << 20, 2 * GB)
