"""Every command and flag."""

import argparse
import json
from pathlib import Path
from typing import Any

from structgen.sampling import DEFAULTS, SETTINGS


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

    runs = command("runs", "commands", "List, export or delete the stored runs.")
    action = runs.add_mutually_exclusive_group()
    action.add_argument("--delete", nargs="+", metavar="ID", help='delete these runs, or "all"')
    action.add_argument("--export", metavar="ID", help="write this run, with its corrections, to -o FILE")
    _output_flags(runs, required=False)

    review = command("review", "commands", "Open a stored run on the page, to check and correct it.")
    review.add_argument("id", metavar="ID", help="as `structgen runs` lists it")
    review.add_argument("--port", type=int, help="default: the first free one from 7860")
    _engine_flags(review)

    doctor = command("doctor", "doctor", "Say what this machine has, and what would run on it.")
    doctor.add_argument("--run", action="store_true", help="also fill a small table, and print its speed and memory")
    _engine_flags(doctor)
    return root


def _run_flags(run: argparse.ArgumentParser) -> None:
    run.add_argument(
        "input", type=Path, nargs="*", metavar="INPUT", help="a table, documents or a folder of them, or - for stdin"
    )
    _output_flags(run, required=True)
    rows = run.add_argument_group("rows")
    rows.add_argument("--limit", type=int, metavar="N", help="only the first N rows")
    rows.add_argument("--sheet", metavar="NAME", help="the workbook's sheet")
    rows.add_argument("--header-row", type=int, metavar="N", help="the row with the column names, from 1; 0 for none")
    rows.add_argument("--split", type=int, metavar="WORDS", help="cut long texts into rows of at most this many words")
    rows.add_argument("--labels", type=Path, metavar="FILE", help="more columns for documents, joined by `file`")
    rows.add_argument("--count", type=int, metavar="N", help="invent N rows; those of INPUT, if any, are their seeds")
    rows.add_argument("--unique", nargs="+", action="extend", metavar="FIELD", help="ask again for a repeated value")
    job = run.add_argument_group("job", "Other flags amend a recipe. With no schema, the answer is plain text.")
    job.add_argument("--recipe", metavar="FILE", help="a recipe file, or a ready recipe such as harry-potter")
    job.add_argument("--schema", type=Path, metavar="FILE", help="Pydantic source or JSON Schema")
    job.add_argument("--prompt", metavar="TEXT", help="{{column}} is replaced by the row's cell")
    job.add_argument("--system", metavar="TEXT", help="a system prompt")
    job.add_argument("--examples", type=Path, metavar="FILE", help="solved rows, or an earlier result")
    job.add_argument("--nearest", type=int, metavar="K", help="show each row its K nearest examples; 0 shows it all")
    job.add_argument("--learn", action="store_true", default=None, help="learn from your checks of earlier runs")
    job.add_argument("--date-order", choices=["dmy", "mdy"], help="whether 03/04/2025 has the day or the month first")
    job.add_argument("--passages", type=int, metavar="WORDS", help="read this much of a long text for single values")
    job.add_argument(
        "--choices",
        type=_field_and_file,
        action="append",
        default=[],
        metavar="FIELD=FILE",
        help="a long list of the field's values; may be repeated",
    )
    job.add_argument("--raw", action="store_true", help="send the filled prompt alone, with no chat template")
    job.add_argument("--samples", type=int, metavar="N", help="answers for each row")
    job.add_argument("--retries", type=int, metavar="N", help="for a cut-off or invalid row (default: 2)")
    job.add_argument("--save-recipe", type=Path, metavar="FILE", help="also save the job as a recipe")
    job.add_argument("--preview", type=int, metavar="ROW", help="print the prompt of this row, from 1, and stop")
    job.add_argument("--plot", type=Path, metavar="FILE", help="with gold columns: accuracy by confidence, as SVG")
    sampling = run.add_argument_group("sampling")
    for key, setting in SETTINGS.items():
        default = f" (default: {DEFAULTS[key]:g})" if isinstance(DEFAULTS[key], int | float) else ""
        default = " (otherwise: 1)" if key == "temperature" else default
        name = {float: "X", int: "N", str: "PATTERN", tuple: "TEXT"}[setting.kind]
        reading: dict[str, Any] = {"action": "append"} if setting.kind is tuple else {"type": setting.kind}
        sampling.add_argument(f"--{key.replace('_', '-')}", metavar=name, help=setting.help + default, **reading)
    earlier = run.add_argument_group("earlier runs")
    earlier.add_argument("--base", metavar="ID", help="continue this run, which gives all that is left out")
    earlier.add_argument("--redo", nargs="+", action="extend", metavar="FIELD", help="ask again only for these fields")
    stored = earlier.add_mutually_exclusive_group()
    stored.add_argument("--fresh", action="store_true", help="use no stored row or check")
    stored.add_argument("--retry-failed", action="store_true", help="keep the last run's valid rows, redo the others")
    _engine_flags(run)


def _output_flags(command: argparse.ArgumentParser, required: bool) -> None:
    output = command.add_argument_group("output")
    output.add_argument(
        "-o", "--output", type=Path, required=required, help=".csv, .xlsx, .json, .jsonl or .parquet; or - for stdout"
    )
    output.add_argument("--format", choices=["jsonl", "json", "csv"], help="for stdout (default: jsonl)")
    output.add_argument("--explode", metavar="FIELD", help="a row for each item of this list field")
    output.add_argument("--exact", action="store_true", help="write CSV cells as they are, with no guard on formulas")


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


def _field_and_file(text: str) -> tuple[str, Path]:
    field, _, file = text.partition("=")
    if not (field and file):
        raise argparse.ArgumentTypeError(f"{text!r} is not FIELD=FILE, such as occupation=occupations.csv")
    return field, Path(file)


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
