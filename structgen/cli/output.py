"""Where a command's table and its messages go."""

import sys
from argparse import Namespace
from pathlib import Path

from structgen.errors import InputError
from structgen.run import export
from structgen.run.opened import Run
from structgen.tables import check_output

STANDARD_OUTPUT = Path("-")


def say(line: str) -> None:
    """To stderr. A cell or a visitor's label must not reach the terminal as control codes."""
    print(printable(line), file=sys.stderr)


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def check_destination(arguments: Namespace, inputs: list[str]) -> None:
    if arguments.format and arguments.output != STANDARD_OUTPUT:
        raise InputError("--format is for -o -. A file's ending names its format.")
    check_output(arguments.output, inputs)


def deliver(run: Run, arguments: Namespace) -> None:
    sys.stdout.flush()
    target = sys.stdout.buffer if arguments.output == STANDARD_OUTPUT else arguments.output
    for note in export.save(run, target, arguments.explode, arguments.exact, arguments.format):
        say(note)
