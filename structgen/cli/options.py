"""The settings, with a command's flags laid over the environment."""

from argparse import Namespace
from dataclasses import replace

from structgen.errors import InputError
from structgen.settings import Settings, load_settings


def settings_for(arguments: Namespace) -> Settings:
    given = vars(arguments)
    if given.get("port") is not None and not 0 < given["port"] < 65536:
        raise InputError(f"--port is {given['port']}. Use a number from 1 to 65535.")
    settings = load_settings()
    flags = {name: given[name] for name in ("engine", "model", "host", "port") if given.get(name)}
    options = dict(given.get("sglang_option", ()))
    settings = replace(settings, **flags, sglang_options=settings.sglang_options | options)
    if options and given["command"] == "run" and settings.engine not in ("auto", "sglang"):
        raise InputError(f'The options {", ".join(options)} are for an SGLang that we start. Use the engine "sglang".')
    return settings
