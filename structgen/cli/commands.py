"""The short commands: ui, review, regex and runs."""

import sys
import time
from argparse import Namespace
from contextlib import closing

from structgen.cli.options import settings_for
from structgen.cli.output import check_destination, deliver, printable, say
from structgen.cli.report import accuracy_lines
from structgen.compiler import compile_schema
from structgen.errors import InputError
from structgen.recipe import read_source
from structgen.run.host import OwnEngine
from structgen.run.service import Service
from structgen.schema import load_schema, schema_notes
from structgen.store import RunInfo
from structgen.ui import launch


def ui(arguments: Namespace) -> int:
    launch(settings_for(arguments))
    return 0


def review(arguments: Namespace) -> int:
    launch(settings_for(arguments), review=arguments.id)
    return 0


def regex(arguments: Namespace) -> int:
    model = load_schema(read_source(arguments.schema, "schema", settings_for(arguments).limits))
    constraint = compile_schema(model)
    sys.stdout.flush()
    sys.stdout.buffer.write(constraint.regex.encode() + b"\n")
    for entry in constraint.checked_after:
        say(f"Checked afterwards: {entry['field']}: {entry['rule']}")
    for note in schema_notes(model):
        say(note)
    return 0


def runs(arguments: Namespace) -> int:
    if bool(arguments.export) != bool(arguments.output):
        raise InputError("--export ID and -o FILE go together. Give both.")
    settings = settings_for(arguments)
    with closing(Service(settings, OwnEngine(settings))) as service:
        if arguments.export:
            _export(service, arguments)
        elif arguments.delete:
            for run_id in [run.id for run in service.runs(None)] if arguments.delete == ["all"] else arguments.delete:
                service.delete(run_id, None)
                print(f"Deleted {run_id}.")
        else:
            print("\n".join(map(_listed, service.runs(None))) or "No run is stored.")
    return 0


def _export(service: Service, arguments: Namespace) -> None:
    run = service.open(arguments.export, None)
    check_destination(arguments, run.inputs_beside(arguments.output))
    deliver(run, arguments)
    info = run.stored.info()
    say(f"Exported {info.done:,} of {info.total:,} rows.")
    for line in accuracy_lines(run, bool(info.checked)):
        say(line)


def _listed(run: RunInfo) -> str:
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(run.updated))
    state = "running" if run.running else "finished" if run.finished else "unfinished"
    counts = f"{run.done:,} of {run.total:,} rows, {run.valid:,} valid"
    rest: tuple[object, ...] = (
        run.label,
        run.preview and f'"{run.preview}"',
        run.model,
        run.checked and f"{run.checked:,} checked",
    )
    rest += (run.prompt and f'"{run.prompt:.40}"', run.base and f"continues {run.base}")
    return printable("  ".join([run.id, when, f"{state:10}", counts, *map(str, filter(None, rest))]))
