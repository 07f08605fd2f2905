"""Choosing a model and a precision for this machine, and loading them."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils import logging as transformers_logging

from structgen.engines.base import Progress
from structgen.engines.download import model_folder
from structgen.engines.local import machine
from structgen.engines.local.engine import LocalEngine
from structgen.engines.local.linear import limit_kernel_caches
from structgen.engines.local.packed import FAMILIES, PackedRunner
from structgen.engines.local.plain import PlainRunner
from structgen.engines.local.runner import Runner
from structgen.engines.local.vocabulary import Vocabulary
from structgen.errors import EngineError, InputError
from structgen.settings import Settings

LARGE_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
SMALL_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
_LARGE_PARAMETERS = 1.8e9
_WORKING_BYTES = 1.5e9
_DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16}


def load(model: str | None, settings: Settings, progress: Progress) -> LocalEngine:
    limit_kernel_caches()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    dtype = _dtype(settings.dtype, device)
    reason = ""
    if model is None:
        free = torch.cuda.mem_get_info()[0] if device == "cuda" else machine.free_memory()
        model, reason = choose_model(free, dtype.itemsize, settings.cache_mb)
    folder = model_folder(model, progress)
    progress(f"Loading {model}", None)
    transformers_logging.disable_progress_bar()
    try:
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        # Each thread that computes keeps a team of OpenMP workers until it ends. With more workers than cores, they
        # sleep between operations, which slows the engine's thread. So the weights load on a thread that ends.
        with ThreadPoolExecutor(1) as loader:
            runner = loader.submit(_load_runner, folder, dtype, device, settings.cache_mb << 20).result()
        vocabulary = Vocabulary(tokenizer, runner.network)
    except Exception as error:  # transformers raises many kinds for a folder that it cannot use.
        raise EngineError(
            f'The model "{model}" cannot be loaded: {str(error).strip().partition(chr(10))[0]} '
            "The built-in engine needs a causal language model with safetensors weights and a fast tokenizer."
        ) from error
    files = sorted((file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in folder.glob("*.safetensors"))
    # A hub folder is named for its revision. Any other folder is known by its files' sizes and times.
    revision = folder.name if folder.parent.name == "snapshots" else files
    threads = settings.threads or min(machine.cores(), torch.get_num_threads())
    engine = LocalEngine(runner, vocabulary, threads)
    engine.model, engine.reason, engine.identity = model, reason, f"local {model} {revision} {dtype}"
    return engine


def _load_runner(folder: Path, dtype: torch.dtype, device: str, cache_bytes: int) -> Runner:
    network: Any = AutoModelForCausalLM.from_pretrained(folder, dtype=dtype, trust_remote_code=False)
    return make_runner(network.to(device).eval(), cache_bytes)


def make_runner(network: Any, cache_bytes: int) -> Runner:
    kind = PackedRunner if network.config.model_type in FAMILIES else PlainRunner
    return kind(network, cache_bytes)


def choose_model(free_bytes: int, weight_bytes: int, cache_mb: int) -> tuple[str, str]:
    """The default model, and the reason."""
    needed = _LARGE_PARAMETERS * weight_bytes + (cache_mb << 20) + _WORKING_BYTES
    amounts = f"needs {needed / 1e9:.0f} GB of memory and {free_bytes / 1e9:.0f} GB are free"
    if free_bytes >= needed:
        return LARGE_MODEL, f"The 1.7B model is more often right than the 360M; it {amounts}."
    return SMALL_MODEL, f"The more accurate 1.7B model {amounts}, so the 360M is used."


def _dtype(name: str, device: str) -> torch.dtype:
    if name == "auto":
        if device == "cuda":
            native = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            native = torch.cpu._is_avx512_bf16_supported()
        return torch.bfloat16 if native else torch.float32
    if name not in _DTYPES:
        raise InputError(f"STRUCTGEN_DTYPE is {name!r}. Use auto, float32 or bfloat16.")
    return _DTYPES[name]
