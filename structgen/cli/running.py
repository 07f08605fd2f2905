"""`structgen run`."""

from argparse import Namespace
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from structgen.cli.options import settings_for
from structgen.cli.output import check_destination, deliver, say
from structgen.cli.report import Report, reading_bar
from structgen.errors import EngineError, InputError, StorageError
from structgen.job import Job
from structgen.recipe import OPTIONS, Recipe, read_recipe, read_source
from structgen.recipe.gallery import gallery
from structgen.run.host import OwnEngine
from structgen.run.opened import Run
from structgen.run.service import Options, Service
from structgen.sampling import SETTINGS
from structgen.settings import Limits
from structgen.tables import Layout, Table, as_table, open_table
from structgen.tables.write import check_target, input_files, write_text


def run(arguments: Namespace) -> int:
    settings = settings_for(arguments)
    with closing(OwnEngine(settings)) as host, closing(Service(settings, host)) as service:
        base = None if arguments.base is None else service.open(arguments.base, None)
        recipe = _recipe(arguments, base, settings.limits)
        job = Job(recipe, limits=settings.limits)
        Layout([], job.fields, explode=arguments.explode)  # Refuses a field that is not a list, before the run.
        _checked_inputs(arguments, arguments.input)
        table = _table(arguments, recipe, base, service, settings.limits)
        files = _checked_inputs(arguments, [*arguments.input, *table.files, *(base.files if base else ())])
        if arguments.save_recipe:
            job.check_early(table)
            write_text(replace(job.recipe, rows=recipe.rows, split=recipe.split).dumps(), arguments.save_recipe)
        if arguments.preview is not None:
            return _preview(arguments.preview, job, job.prepare(table), host)
        label = ", ".join(path.name for path in arguments.input[:3]) or (base.stored.info().label if base else "")
        options = Options(
            label=label or recipe.title,
            fresh=arguments.fresh,
            retry_failed=arguments.retry_failed,
            base=arguments.base,
            redo=arguments.redo,
            files=files,
        )
        return _fill(service, job, table, options, arguments)


def _fill(service: Service, job: Job, table: Table, options: Options, arguments: Namespace) -> int:
    resume = f"The finished rows are stored. Repeat the command{' without --fresh' * options.fresh} to do the rest."
    # The run counts as finished only once its file is written.
    with service.start(job, table, options) as work:
        opened = service.open(str(work.id), "", job)
        report = Report(work, opened)
        try:
            report.follow()
            deliver(opened, arguments)
        except (EngineError, StorageError) as error:
            raise type(error)(f"{error}\n{resume}") from error
        except KeyboardInterrupt:
            raise KeyboardInterrupt(resume) from None
    report.summarise(arguments.output, options.fresh)
    if arguments.plot and (plot := opened.scores().svg()):
        write_text(plot, arguments.plot)
    elif arguments.plot:
        say("No plot was written: it needs gold_<field> columns and confidence.")
    return 0 if report.all_valid else 1


def _recipe(arguments: Namespace, base: Run | None, limits: Limits) -> Recipe:
    if arguments.recipe is not None:
        ready = {} if Path(arguments.recipe).exists() else gallery()
        recipe = ready.get(arguments.recipe) or read_recipe(Path(arguments.recipe), limits)
    elif base:
        recipe = base.as_base()
    elif arguments.prompt is not None:
        recipe = Recipe(None, arguments.prompt)
    else:
        raise InputError("Say what to ask: give --recipe FILE, or --schema FILE and --prompt TEXT.")
    options = {key: getattr(arguments, key) for key in ("prompt", "split", *OPTIONS)}
    return recipe.amended(
        {key: value for key in SETTINGS if (value := getattr(arguments, key)) is not None},
        schema=arguments.schema and read_source(arguments.schema, "schema", limits),
        examples=arguments.examples and open_table(arguments.examples, limits),
        chat=False if arguments.raw else None,
        **options | {"choices": recipe.choices | dict(arguments.choices)},
    )


def _table(arguments: Namespace, recipe: Recipe, base: Run | None, service: Service, limits: Limits) -> Table:
    if arguments.limit is not None and arguments.limit < 1:
        raise InputError(f"--limit is {arguments.limit}. Use 1 or more.")
    if arguments.limit and recipe.count:
        raise InputError("--limit shortens an input table. To invent fewer rows, lower --count.")
    if arguments.input:
        choices = {key: getattr(arguments, key) for key in ("sheet", "header_row", "labels")}
        with reading_bar() as progress:
            known = None if arguments.fresh else partial(service.document, "")
            table = open_table(arguments.input, limits, split=recipe.split, progress=progress, known=known, **choices)
    elif base:
        table = base.table()
    elif recipe.count is None:
        raise InputError("Give an input file or folder, or --count N to invent rows.")
    else:
        table = as_table(recipe.rows, limits)
    return table.head(arguments.limit) if arguments.limit else table


def _checked_inputs(arguments: Namespace, rows: Sequence[Path | str]) -> list[str]:
    """Every file that the command reads, once it is sure that the command writes to none of them."""
    named = (
        arguments.recipe,
        arguments.schema,
        arguments.examples,
        arguments.labels,
        *dict(arguments.choices).values(),
    )
    inputs = input_files([Path(path) for path in (*rows, *named) if path])
    check_destination(arguments, inputs)
    for extra in filter(None, (arguments.save_recipe, arguments.plot)):
        check_target(extra, [*inputs, arguments.output])
    return inputs


def _preview(number: int, job: Job, table: Table, host: OwnEngine) -> int:
    count = job.check(table)
    if not 1 <= number <= count:
        raise InputError(f"--preview is {number}. Use a row from 1 to {count:,}.")
    prompt = job.prompt_for(next(islice(table.input_rows(), number - 1, None)))
    print(host.wait().preview(prompt))
    return 0
