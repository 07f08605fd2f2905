"""Every command and flag."""

import argparse
import json
from pathlib import Path
from typing import Any

from structgen.sampling import DEFAULTS

_SAMPLING: dict[str, tuple[type, str]] = {
    "temperature": (float, "0 is greedy"),
    "top_p": (float, "sample from the likeliest tokens that make up this share"),
    "top_k": (int, "sample from this many tokens; -1 for all"),
    "min_p": (float, "drop tokens below this share of the best one's probability"),
    "max_new_tokens": (int, "the length of an answer"),
    "frequency_penalty": (float, "lower a token's score for each use; -2 to 2"),
    "presence_penalty": (float, "lower a used token's score once; -2 to 2"),
    "sampling_seed": (int, "makes sampling repeatable where the engine can"),
    "regex": (str, "constrain plain text; not with a schema"),
}


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(
        prog="structgen", description="A list of names or a spreadsheet in, a validated table out."
    )
    commands = root.add_subparsers(dest="command", required=True)

    # Abbreviated flags are off, since a new flag would break a script that used one.
    def command(name: str, module: str, text: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=text, description=text, allow_abbrev=False)
        added.set_defaults(module=module)
        return added

    ui = command("ui", "commands", "Open the page.")
    ui.add_argument("--host", help="default: 127.0.0.1")
    ui.add_argument("--port", type=int, help="default: the first free one from 7860")
    _engine_flags(ui)

    regex = command("regex", "commands", "Print a schema's regex, and on stderr the rules that are checked afterwards.")
    regex.add_argument("schema", type=Path, metavar="SCHEMA_FILE", help="Pydantic source or JSON Schema")

    _run_flags(command("run", "running", "Fill a table. After an interruption, the same command does the rest."))

    runs = command("runs", "commands", "List the stored runs.")
    runs.add_argument("--delete", nargs="+", metavar="ID", help='delete these runs, or "all"')
    return root


def _run_flags(run: argparse.ArgumentParser) -> None:
    run.add_argument("input", type=Path, metavar="INPUT", help="CSV, TSV, xlsx, JSON, JSON Lines, Parquet or text")
    run.add_argument("-o", "--output", type=Path, required=True, help=".csv, .xlsx, .json, .jsonl or .parquet")
    job = run.add_argument_group("job", "Other flags amend a recipe. With no schema, the answer is plain text.")
    job.add_argument("--recipe", metavar="FILE", help="a recipe file, or a ready recipe such as harry-potter")
    job.add_argument("--schema", type=Path, metavar="FILE", help="Pydantic source or JSON Schema")
    job.add_argument("--prompt", metavar="TEXT", help="{{column}} is replaced by the row's cell")
    job.add_argument("--examples", type=Path, metavar="FILE", help="rows with gold_<field> columns, or a run's .jsonl")
    job.add_argument("--raw", action="store_true", help="send the filled prompt alone, with no chat template")
    job.add_argument("--samples", type=int, metavar="N", help="answers for each row")
    job.add_argument("--retries", type=int, default=2, metavar="N", help="for a cut-off or invalid row (default: 2)")
    job.add_argument("--save-recipe", type=Path, metavar="FILE", help="also save the job as a recipe")
    job.add_argument("--preview", type=int, metavar="ROW", help="print the prompt of this row, from 1, and stop")
    job.add_argument("--plot", type=Path, metavar="FILE", help="with gold columns: accuracy by confidence, as SVG")
    sampling = run.add_argument_group("sampling")
    for key, (kind, text) in _SAMPLING.items():
        default = "" if DEFAULTS[key] is None else f" (default: {DEFAULTS[key]:g})"
        name = {float: "X", int: "N", str: "PATTERN"}[kind]
        sampling.add_argument(f"--{key.replace('_', '-')}", type=kind, metavar=name, help=text + default)
    sampling.add_argument("--stop", action="append", metavar="TEXT", help="end the answer here; may be repeated")
    stored = run.add_argument_group("stored rows").add_mutually_exclusive_group()
    stored.add_argument("--fresh", action="store_true", help="use no stored row")
    stored.add_argument("--retry-failed", action="store_true", help="keep the last run's valid rows, redo the others")
    _engine_flags(run)


def _engine_flags(command: argparse.ArgumentParser) -> None:
    engine = command.add_argument_group("engine", "A server's API key is read from STRUCTGEN_API_KEY.")
    engine.add_argument("--engine", metavar="auto|sglang|local|URL", help="default: auto")
    engine.add_argument("--model", metavar="ID", help="a Hugging Face id or a folder")
    engine.add_argument(
        "--sglang-option",
        type=_option,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="for the SGLang that structgen starts, such as tp_size=2; may be repeated",
    )


def _option(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE, such as tp_size=2")
    name = name.lstrip("-").replace("-", "_")
    if name in ("engine", "model", "api_key", "progress"):
        raise argparse.ArgumentTypeError(f"{name} has a flag or a STRUCTGEN_ variable of its own")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value
