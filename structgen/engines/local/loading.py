"""Loading a model in its precision, on its device."""

import gc
import logging
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import torch
from huggingface_hub import constants as hub
from transformers import AutoConfig, AutoModelForCausalLM
from transformers.utils import logging as transformers_logging

from structgen.engines.base import Progress, Prompt
from structgen.engines.download import model_folder
from structgen.engines.fingerprint import fingerprint
from structgen.engines.local import families, machine
from structgen.engines.local.choice import APPLE_PRECISIONS, QUANTISED, Choice, choose_among, gpu_precisions
from structgen.engines.local.cpu import CpuRunner
from structgen.engines.local.engine import LocalEngine
from structgen.engines.local.gpu import check
from structgen.engines.local.gpu.runner import GpuRunner
from structgen.engines.local.kept import KeptWeights
from structgen.engines.local.linear import limit_kernel_caches
from structgen.engines.local.plain import PlainRunner
from structgen.engines.local.runner import Runner
from structgen.engines.local.vocabulary import Vocabulary
from structgen.engines.tokens import load_tokenizer
from structgen.errors import EngineError
from structgen.machine import cores, free_memory
from structgen.settings import Settings

log = logging.getLogger("structgen")

# A smaller model is quantised in about a second, which is not worth a copy on disk.
_KEPT_PARAMETERS = 300_000_000


class Loaded(NamedTuple):
    """A model on its device, which has not computed anything there."""

    model: str
    folder: Path
    precision: str
    reason: str
    network: Any
    vocabulary: Vocabulary
    probe: tuple[list[int], torch.Tensor] | None  # some tokens, and their logits on the CPU

    @property
    def identity(self) -> str:
        return f"local {self.model} {fingerprint(self.folder)} {self.precision}"


def load(model: str | None, settings: Settings, progress: Progress, device: str) -> LocalEngine:
    try:
        return _load(model, settings, progress, device)
    except EngineError as error:
        if device == "cpu":
            raise
        reason = str(error)
    # The CPU may take over, and Apple's GPU shares its memory. The error's traceback held the model until here.
    gc.collect()
    torch.cuda.empty_cache()
    if torch.backends.mps.is_available():
        torch.mps.empty_cache()
    raise EngineError(reason)


def _load(model: str | None, settings: Settings, progress: Progress, device: str) -> LocalEngine:
    limit_kernel_caches()
    # Each thread that computes keeps a team of OpenMP workers until it ends. With more workers than cores, they sleep
    # between operations, which slows the engine's thread. So loading computes on a thread that ends.
    with ThreadPoolExecutor(1) as loader:
        precisions, free = loader.submit(_abilities, device, settings.dtype).result()
        choice = choose_among(model, settings, precisions, free)
        folder = _fetch(choice.model, progress)  # Here, so that Ctrl-C stops a download.
        loaded = loader.submit(_read, choice, folder, precisions, settings, device, probe=device != "cpu").result()
        return loader.submit(start, loaded, settings).result()


def prepare(model: str | None, settings: Settings, progress: Progress, device: str) -> Loaded:
    """The first half of `load`, on this thread, for a device that only a later process may use. It goes unchecked."""
    precisions, free = _abilities(device, settings.dtype)
    choice = choose_among(model, settings, precisions, free)
    return _read(choice, _fetch(choice.model, progress), precisions, settings, device, probe=False)


def _fetch(model: str, progress: Progress) -> Path:
    folder = model_folder(model, progress)
    progress(f"Loading {model}", None)
    return folder


def _read(choice: Choice, folder: Path, precisions: list[str], settings: Settings, device: str, probe: bool) -> Loaded:
    model, precision, reason = choice
    transformers_logging.disable_progress_bar()
    with _explained(
        model, "The built-in engine needs a causal language model with safetensors weights and a fast tokenizer."
    ):
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
        precision, caveat = _precision_for(config, precision, precisions, settings.dtype)
        dtype = "auto" if precision in QUANTISED else getattr(torch, precision)
        network: Any = AutoModelForCausalLM.from_pretrained(folder, dtype=dtype, trust_remote_code=False).eval()
        vocabulary = Vocabulary(load_tokenizer(folder), network)
        expected = None
        if probe and not getattr(config, "quantization_config", None):  # Such a model may run on no CPU.
            ids = vocabulary.encode(Prompt(None, (check.TEXT,)))
            expected = ids, check.logits_on_cpu(network, ids)
        return Loaded(model, folder, precision, f"{reason} {caveat}".strip(), network.to(device), vocabulary, expected)


def start(loaded: Loaded, settings: Settings) -> LocalEngine:
    with _explained(loaded.model, "It failed on its first tokens."):
        runner = make_runner(loaded.network, settings.cache_mb << 20, loaded.precision, _kept_weights(loaded))
        if loaded.probe:
            check.check(runner, *loaded.probe)
    engine = LocalEngine(runner, loaded.vocabulary, settings.threads or min(cores(), torch.get_num_threads()))
    engine.model, engine.reason, engine.precision = loaded.model, loaded.reason, loaded.precision
    device = loaded.network.device
    engine.device = {"cpu": "CPU", "mps": "Apple GPU"}.get(device.type) or torch.cuda.get_device_name(device)
    engine.identity = loaded.identity
    engine.identity_v1 = f"local {loaded.model} {_revision_v1(loaded.folder)} torch.{loaded.precision}"
    return engine


def make_runner(network: Any, cache_bytes: int, precision: str = "", kept: KeptWeights | None = None) -> Runner:
    if not families.is_tuned(network.config):
        return PlainRunner(network, cache_bytes)
    if network.device.type == "cpu":
        return CpuRunner(network, cache_bytes, precision, kept)
    return GpuRunner(network, cache_bytes)


def _kept_weights(loaded: Loaded) -> KeptWeights:
    """Beside the downloaded models, in the place that Hugging Face's cache has for what is made from them."""
    if loaded.network.num_parameters() < _KEPT_PARAMETERS:
        return KeptWeights()
    name = str(loaded.folder) if Path(loaded.model).expanduser().is_dir() else loaded.model
    folder = Path(hub.HF_ASSETS_CACHE, "structgen", re.sub(r"[^\w.-]+", "--", name).strip("-"), loaded.precision)
    return KeptWeights(folder, fingerprint(loaded.folder))


@contextmanager
def _explained(model: str, advice: str) -> Iterator[None]:
    try:
        yield
    except EngineError:
        raise
    except torch.OutOfMemoryError as error:
        raise EngineError(f'The model "{model}" does not fit in the GPU\'s free memory. Use a smaller one.') from error
    except Exception as error:  # transformers raises many kinds for a folder that it cannot use.
        raise EngineError(f'The model "{model}" cannot be loaded: {_first_line(error)} {advice}') from error


def _abilities(device: str, asked: str) -> tuple[list[str], int]:
    """The precisions that work on a device, the preferred one first, and its free bytes."""
    if device == "cpu":
        usable = [name for name in machine.precisions() if name != "int8" or (asked in ("auto", name) and _has_int8())]
        return usable, free_memory()
    try:
        torch.ones(1, device=device).add(1).item()  # torch can see a GPU for which it has no kernels.
        if device == "mps":
            return APPLE_PRECISIONS, min(free_memory(), torch.mps.recommended_max_memory())
        return gpu_precisions(torch.cuda.get_device_capability(device)), torch.cuda.mem_get_info(device)[0]
    except (AssertionError, RuntimeError) as error:  # The first is how a torch without CUDA says so.
        raise EngineError(f"torch cannot use the GPU: {_first_line(error)}") from error


def _has_int8() -> bool:
    try:
        from structgen.engines.local.int8 import check_kernels

        check_kernels()
    except Exception as error:  # Numba, LLVM and torch each have their own kinds.
        log.warning("The int8 kernels do not work here, so the model runs without them: %s", _first_line(error))
        return False
    return True


def _precision_for(config: Any, chosen: str, precisions: list[str], asked: str) -> tuple[str, str]:
    """The precision in which this model runs, and a sentence if that is not the expected one."""
    if chosen in QUANTISED and not families.takes_int8(config):
        wider = next(name for name in precisions if name not in QUANTISED)
        return wider, f"This architecture does not run in int8, so it runs in {wider}."
    if asked in QUANTISED and chosen != asked:
        return chosen, f"There are no working {asked} kernels for this device, so the model runs in {chosen}."
    if chosen == "float16" != asked and not families.takes_float16(config):
        return "float32", "This architecture overflows in float16, so it runs in float32."
    return chosen, ""


def _revision_v1(folder: Path) -> object:
    """How a store of version 1 knows a model: a hub folder by its name, any other by its files' sizes and times."""
    if folder.parent.name == "snapshots":
        return folder.name
    return sorted((file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in folder.glob("*.safetensors"))


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
