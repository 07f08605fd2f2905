"""Choosing and opening an engine. Each is imported only once it is chosen, since they take seconds to import."""

import logging
import os
from dataclasses import replace
from typing import Any

from structgen.engines import hardware
from structgen.engines.base import Engine, Progress
from structgen.engines.plan import APPLE_GPU, ENGINES, Obstacle, Plan, built_in_plan, make_plan
from structgen.errors import EngineError, InputError
from structgen.settings import Settings, load_settings

log = logging.getLogger("structgen")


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


def start_engine(settings: Settings, progress: Progress, engine: Any = None) -> Engine:
    """Open the engine that `settings` name, or adopt `engine`, a caller's own `sglang.Engine`."""
    if hasattr(engine, "async_generate"):
        from structgen.engines.sglang import adopt

        return _logged(adopt(engine))
    if engine is not None:
        raise _not_an_engine(engine)
    if names_server(settings):
        from structgen.engines.servers.detect import connect

        return _logged(connect(settings.engine, settings.model, settings.api_key, progress))
    return _start_here(settings, progress)


def names_server(settings: Settings) -> bool:
    """Whether the engine is a URL. Raises InputError if it is neither that nor one that can run on this machine."""
    if settings.engine.lower().startswith(("http://", "https://")):
        return True
    for name in (settings.engine, settings.model or ""):
        if name.lower().endswith(".gguf"):
            from structgen.engines.servers.detect import refuse_gguf

            refuse_gguf(name)
    if settings.engine not in ENGINES:
        raise _not_an_engine(settings.engine)
    return False


def _start_here(settings: Settings, progress: Progress) -> Engine:
    machine = hardware.inspect()
    if len(machine.gpus) > 1 or (machine.gpus and "CUDA_VISIBLE_DEVICES" in os.environ):
        os.environ.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")  # CUDA then numbers the GPUs as nvidia-smi does.
    plan = make_plan(machine, settings)
    if plan.engine == "none":
        raise EngineError(plan.explanation)
    if plan.engine == "sglang":
        from structgen.engines.sglang import launch

        try:
            return _logged(launch(plan, machine, settings, progress))
        except EngineError as error:
            if settings.engine == "sglang":
                raise
            failure = Obstacle(str(error), "Once that is put right, start again for the fast path.")
            # The GPU's memory is free again, so the first look at the machine still holds.
            plan = built_in_plan(machine, settings, "SGLang did not start, so the built-in engine runs.", failure)
    return _load_built_in(plan, settings, progress)


def _load_built_in(plan: Plan, settings: Settings, progress: Progress) -> Engine:
    from structgen.engines.local import load

    told = [plan.explanation]
    if settings.sglang_options:
        told.append(f"SGLang's options are not used by the built-in engine: {', '.join(settings.sglang_options)}.")
    if plan.obstacles:
        progress(plan.reason, None)
    engine = None
    if plan.gpu or plan.device == APPLE_GPU:
        try:
            engine = load(settings.model, settings, progress, device=f"cuda:{plan.gpu.number}" if plan.gpu else "mps")
            engine.device = plan.device
        except EngineError as error:
            told.append(f"{plan.device} could not be used, so it runs on the CPU. {error}")
    if engine is None:
        try:
            engine = load(settings.model, settings, progress, device="cpu")
        except EngineError as error:
            if plan.obstacles:
                raise EngineError(f"{error} Before that: {plan.explanation}") from error
            raise
        engine.device = "CPU"
    as_asked = len(told) == 1 and not plan.obstacles
    engine.reason = " ".join([*told, engine.reason]).strip()
    return _logged(engine, logging.INFO if as_asked else logging.WARNING)


def _logged(engine: Engine, level: int = logging.INFO) -> Engine:
    device = engine.device and f" on {engine.device}"
    log.log(level, "Engine %s%s, model %s. %s", engine.name, device, engine.model, engine.reason)
    return engine


def _not_an_engine(spec: object) -> InputError:
    return InputError(
        f'{str(spec).rpartition("@")[2]!r:.60} is not an engine. Use "auto", "sglang", "local", or a URL such as '
        "http://localhost:30000."
    )
