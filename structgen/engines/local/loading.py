"""Loading a model in its precision, on its device."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils import logging as transformers_logging

from structgen.engines.base import Progress
from structgen.engines.download import model_folder
from structgen.engines.fingerprint import fingerprint
from structgen.engines.local import machine
from structgen.engines.local.choice import choose
from structgen.engines.local.engine import LocalEngine
from structgen.engines.local.linear import limit_kernel_caches
from structgen.engines.local.packed import FAMILIES, PackedRunner
from structgen.engines.local.plain import PlainRunner
from structgen.engines.local.runner import Runner
from structgen.engines.local.vocabulary import Vocabulary
from structgen.errors import EngineError
from structgen.settings import Settings


def load(model: str | None, settings: Settings, progress: Progress, device: str) -> LocalEngine:
    limit_kernel_caches()
    model, precision, reason = choose(model, settings)
    dtype = getattr(torch, precision)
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
    threads = settings.threads or min(machine.cores(), torch.get_num_threads())
    engine = LocalEngine(runner, vocabulary, threads)
    engine.model, engine.reason, engine.precision = model, reason, precision
    engine.device = "CPU" if device == "cpu" else torch.cuda.get_device_name(device)
    engine.identity = f"local {model} {fingerprint(folder)} {precision}"
    engine.identity_v1 = f"local {model} {_revision_v1(folder)} torch.{precision}"
    return engine


def _revision_v1(folder: Path) -> object:
    """How a store of version 1 knows a model: a hub folder by its name, any other by its files' sizes and times."""
    if folder.parent.name == "snapshots":
        return folder.name
    return sorted((file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in folder.glob("*.safetensors"))


def _load_runner(folder: Path, dtype: torch.dtype, device: str, cache_bytes: int) -> Runner:
    network: Any = AutoModelForCausalLM.from_pretrained(folder, dtype=dtype, trust_remote_code=False)
    return make_runner(network.to(device).eval(), cache_bytes)


def make_runner(network: Any, cache_bytes: int) -> Runner:
    kind = PackedRunner if network.config.model_type in FAMILIES else PlainRunner
    return kind(network, cache_bytes)
