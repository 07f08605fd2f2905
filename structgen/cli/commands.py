"""The short commands: ui, regex and runs."""

import sys
import time
from argparse import Namespace
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from structgen.compiler import compile_schema
from structgen.errors import InputError
from structgen.recipe import read_source
from structgen.schema import load_schema
from structgen.settings import load_settings
from structgen.store import Store


def ui(arguments: Namespace) -> int:
    if arguments.port is not None and not 0 < arguments.port < 65536:
        raise InputError(f"--port is {arguments.port}. Use a number from 1 to 65535.")
    settings = load_settings()
    flags = {name: value for name in ("engine", "model", "host", "port") if (value := getattr(arguments, name))}

    from structgen.ui import launch

    launch(replace(settings, **flags, sglang_options=settings.sglang_options | dict(arguments.sglang_option)))
    return 0


def regex(arguments: Namespace) -> int:
    constraint = compile_schema(load_schema(read_source(Path(arguments.schema), "schema")))
    sys.stdout.flush()
    sys.stdout.buffer.write(constraint.regex.encode() + b"\n")
    for entry in constraint.checked_after:
        print(f"Checked afterwards: {entry['field']}: {entry['rule']}", file=sys.stderr)
    return 0


def runs(arguments: Namespace) -> int:
    settings = load_settings()
    with closing(Store(settings.home)) as store:
        stored = store.runs(owner=None)
        if arguments.delete:
            for run_id in [run.id for run in stored] if arguments.delete == ["all"] else arguments.delete:
                store.delete(run_id, owner=None)
                print(f"Deleted {run_id}.")
            return 0
    for run in stored:
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(run.updated))
        state = "finished" if run.finished else "unfinished"
        # A visitor's label must not reach the terminal as control codes.
        label = "".join(character if character.isprintable() else " " for character in run.label)
        print(f"{run.id}  {when}  {state:10}  {run.done:,} of {run.total:,} rows, {run.valid:,} valid  {label}")
    if not stored:
        print("No run is stored.")
    return 0
