"""`structgen run`."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path

from structgen.cli.options import settings_for
from structgen.cli.report import Report
from structgen.errors import EngineError, InputError
from structgen.job import Job
from structgen.recipe import Recipe, load_recipe, read_source
from structgen.recipe.gallery import gallery
from structgen.records import Record
from structgen.run.host import OwnEngine
from structgen.run.service import Options, Service
from structgen.sampling import DEFAULTS
from structgen.tables import Layout, Table, check_output, open_table, write_records
from structgen.tables.write import check_target, write_text


def run(arguments: Namespace) -> int:
    settings = settings_for(arguments)
    recipe = _recipe(arguments)
    job = Job.from_recipe(recipe, settings.limits, arguments.retries)
    _check_outputs(arguments)
    table = open_table(arguments.input, settings.limits)
    count = job.check(table)
    if arguments.preview is not None:
        return _preview(arguments, job, table, count)
    if arguments.save_recipe:
        write_text(recipe.dumps(), arguments.save_recipe)

    options = Options(label=arguments.input.name, fresh=arguments.fresh, retry_failed=arguments.retry_failed)
    with (
        closing(OwnEngine(settings)) as host,
        closing(Service(settings, host)) as service,
        service.start(job, table, options) as work,
        closing(Report(job, work)) as report,
    ):
        write_records(report.follow(_resumable(iter(work))), arguments.output, Layout(table.columns, job.fields))
    report.summarise(arguments.output)
    if arguments.plot and (plot := report.scores.svg()):
        write_text(plot, arguments.plot)
    elif arguments.plot:
        print("No plot was written: it needs gold_<field> columns and confidence.", file=sys.stderr)
    return 0 if report.all_valid else 1


def _recipe(arguments: Namespace) -> Recipe:
    if arguments.recipe is not None:
        ready = {} if Path(arguments.recipe).exists() else gallery()
        recipe = ready.get(arguments.recipe) or load_recipe(arguments.recipe)
    elif arguments.prompt is not None:
        recipe = Recipe(None, arguments.prompt)
    else:
        raise InputError("Say what to ask: give --recipe FILE, or --schema FILE and --prompt TEXT.")
    return recipe.amended(
        {key: value for key in DEFAULTS if (value := getattr(arguments, key)) is not None},
        schema=arguments.schema and read_source(arguments.schema, "schema"),
        prompt=arguments.prompt,
        examples=arguments.examples and list(open_table(arguments.examples)),
        chat=False if arguments.raw else None,
        samples=arguments.samples,
    )


def _check_outputs(arguments: Namespace) -> None:
    given = (arguments.input, arguments.recipe, arguments.schema, arguments.examples)
    inputs = [Path(path) for path in given if path]
    check_output(arguments.output, inputs)
    for extra in filter(None, (arguments.save_recipe, arguments.plot)):
        check_target(extra, [*inputs, arguments.output])


def _preview(arguments: Namespace, job: Job, table: Table, count: int) -> int:
    if not 1 <= arguments.preview <= count:
        raise InputError(f"--preview is {arguments.preview}. Use a row from 1 to {count:,}.")
    prompt = job.prompt_for(next(islice(table, arguments.preview - 1, None)))
    with closing(OwnEngine(settings_for(arguments))) as host:
        print(host.wait().preview(prompt))
    return 0


def _resumable(records: Iterator[Record]) -> Iterator[Record]:
    try:
        yield from records
    except EngineError as error:
        raise EngineError(f"{error}\nThe finished rows are stored. Repeat the command to do the rest.") from error
