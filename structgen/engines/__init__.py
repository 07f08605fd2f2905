"""Choosing and opening an engine."""

import logging
import shutil
import subprocess
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

from structgen.engines.base import Engine, Progress
from structgen.errors import InputError
from structgen.settings import Settings, load_settings

log = logging.getLogger("structgen")


def start_engine(settings: Settings, progress: Progress, engine: Any = None) -> Engine:
    """Open the engine that `settings` name, or adopt `engine`, a caller's own `sglang.Engine`."""
    spec, model = settings.engine if engine is None else engine, settings.model
    why = "It was asked for."
    if spec == "auto":
        spec, why = _choose(settings)
    if spec == "local":
        from structgen.engines.local import load

        opened: Engine = load(model, settings, progress)
    elif spec == "sglang":
        from structgen.engines.sglang import launch

        opened = launch(model, settings.sglang_options, progress)
    elif isinstance(spec, str) and spec.lower().startswith(("http://", "https://")):
        from structgen.engines.sglang import connect

        opened = connect(spec, model, settings.api_key, progress)
    elif hasattr(spec, "async_generate"):
        from structgen.engines.sglang import adopt

        opened = adopt(spec)
    else:
        raise InputError(
            f'{str(spec).rpartition("@")[2]!r:.60} is not an engine. Use "auto", "sglang", "local", or a URL such as '
            "http://localhost:30000."
        )
    opened.reason = f"{why} {opened.reason}".strip()
    log.info("Engine %s, model %s. %s", opened.name, opened.model, opened.reason)
    return opened


def open_engine(
    engine: Any = None,
    model: str | None = None,
    *,
    api_key: str | None = None,
    progress: Progress | None = None,
    **sglang_options: Any,
) -> Engine:
    """Open "auto", "sglang", "local", a server's URL, or the caller's own `sglang.Engine`.

    What is left out comes from the `STRUCTGEN_*` settings. Further keywords are SGLang's options, such as `tp_size`.
    """
    settings = load_settings()
    spec = settings.engine if engine is None else engine
    if sglang_options and spec not in ("auto", "sglang"):
        raise InputError(
            f'The options {", ".join(sglang_options)} are for an SGLang that we start. Use the engine "sglang".'
        )
    settings = replace(
        settings,
        engine=spec if isinstance(spec, str) else settings.engine,
        model=str(model) if model else settings.model,
        api_key=api_key or settings.api_key,
        sglang_options=settings.sglang_options | sglang_options,
    )
    progress = progress or (lambda message, share: log.info("%s", message))
    return start_engine(settings, progress, None if isinstance(spec, str) else spec)


def _choose(settings: Settings) -> tuple[str, str]:
    if not settings.gpu_visible or not _has_gpu():
        return "local", "No NVIDIA GPU was found, so the built-in engine runs."
    if find_spec("sglang") is None:
        return "local", "There is a GPU but SGLang is not installed (the extra `sglang`), so the built-in engine runs."
    return "sglang", "There is a GPU and SGLang is installed."


def _has_gpu() -> bool:
    """Asks the driver, since torch would take seconds to import and hold GPU memory in this process."""
    if (program := shutil.which("nvidia-smi")) is None:
        return False
    try:
        return "GPU " in subprocess.run([program, "-L"], capture_output=True, text=True, timeout=30, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return False
