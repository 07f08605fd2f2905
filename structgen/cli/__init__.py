"""The command line. Nothing heavy is imported until a command needs it."""

import logging
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from structgen.cli.arguments import parser
from structgen.errors import InputError, StructgenError


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0 on success, 2 for input that is refused, and 1 if rows failed or the work broke off."""
    arguments = parser().parse_args(argv)
    log, handler = logging.getLogger("structgen"), logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    terminate = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return getattr(import_module(f"structgen.cli.{arguments.module}"), arguments.command)(arguments)
    except StructgenError as error:
        print(f"structgen: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt as interrupt:
        print(f"structgen: Interrupted. {interrupt}".rstrip(), file=sys.stderr)
        return 1
    except BrokenPipeError:
        return 1
    finally:
        signal.signal(signal.SIGTERM, terminate)
        log.removeHandler(handler)
