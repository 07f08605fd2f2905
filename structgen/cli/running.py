"""`structgen run`."""

from argparse import Namespace
from contextlib import closing
from itertools import islice
from pathlib import Path

from structgen.cli.options import settings_for
from structgen.cli.output import check_destination, deliver, say
from structgen.cli.report import Report
from structgen.errors import EngineError, InputError
from structgen.job import Job
from structgen.recipe import OPTIONS, Recipe, read_recipe, read_source
from structgen.recipe.gallery import gallery
from structgen.run.host import OwnEngine
from structgen.run.service import Options, Service
from structgen.sampling import SETTINGS
from structgen.settings import Limits, Settings
from structgen.tables import Layout, Table, as_table, open_table
from structgen.tables.write import check_target, write_text

_RESUME = "The finished rows are stored. Repeat the command to do the rest."


def run(arguments: Namespace) -> int:
    settings = settings_for(arguments)
    recipe = _recipe(arguments, settings.limits)
    job = Job(recipe, limits=settings.limits)
    Layout([], job.fields, explode=arguments.explode)  # Refuses a field that is not a list, before the run.
    _check_outputs(arguments, arguments.input)
    table = _table(arguments, recipe, settings.limits)
    _check_outputs(arguments, table.files)
    if arguments.preview is not None:
        return _preview(arguments.preview, job, job.prepare(table), settings)
    if arguments.save_recipe:
        job.check_early(table)
        write_text(recipe.dumps(), arguments.save_recipe)

    label = ", ".join(path.name for path in arguments.input[:3]) or recipe.title
    options = Options(label=label, fresh=arguments.fresh, retry_failed=arguments.retry_failed)
    with closing(OwnEngine(settings)) as host, closing(Service(settings, host)) as service:
        # The run counts as finished only once its file is written.
        with service.start(job, table, options) as work:
            opened = service.open(str(work.id), "", job)
            report = Report(work, opened)
            try:
                report.follow()
                deliver(opened, arguments)
            except EngineError as error:
                raise EngineError(f"{error}\n{_RESUME}") from error
            except KeyboardInterrupt:
                raise KeyboardInterrupt(_RESUME) from None
        report.summarise(arguments.output)
        if arguments.plot and (plot := opened.scores().svg()):
            write_text(plot, arguments.plot)
        elif arguments.plot:
            say("No plot was written: it needs gold_<field> columns and confidence.")
    return 0 if report.all_valid else 1


def _recipe(arguments: Namespace, limits: Limits) -> Recipe:
    if arguments.recipe is not None:
        ready = {} if Path(arguments.recipe).exists() else gallery()
        recipe = ready.get(arguments.recipe) or read_recipe(Path(arguments.recipe), limits)
    elif arguments.prompt is not None:
        recipe = Recipe(None, arguments.prompt)
    else:
        raise InputError("Say what to ask: give --recipe FILE, or --schema FILE and --prompt TEXT.")
    return recipe.amended(
        {key: value for key in SETTINGS if (value := getattr(arguments, key)) is not None},
        schema=arguments.schema and read_source(arguments.schema, "schema", limits),
        examples=arguments.examples and list(open_table(arguments.examples, limits)),
        chat=False if arguments.raw else None,
        **{key: getattr(arguments, key) for key in ("prompt", "split", *OPTIONS)}
        | {"choices": dict(arguments.choices) or None},
    )


def _table(arguments: Namespace, recipe: Recipe, limits: Limits) -> Table:
    if arguments.limit is not None and arguments.limit < 1:
        raise InputError(f"--limit is {arguments.limit}. Use 1 or more.")
    if arguments.limit and recipe.count:
        raise InputError("--limit shortens an input table. To invent fewer rows, lower --count.")
    if not arguments.input:
        if recipe.count is None:
            raise InputError("Give an input file or folder, or --count N to invent rows.")
        return as_table(recipe.rows, limits)
    choices = {"sheet": arguments.sheet, "header_row": arguments.header_row, "split": recipe.split}
    table = open_table(arguments.input, limits, **choices)
    return table.head(arguments.limit) if arguments.limit else table


def _check_outputs(arguments: Namespace, files: list[Path]) -> None:
    inputs = [*files, *(Path(path) for path in (arguments.recipe, arguments.schema, arguments.examples) if path)]
    check_destination(arguments, inputs)
    for extra in filter(None, (arguments.save_recipe, arguments.plot)):
        check_target(extra, [*inputs, arguments.output])


def _preview(number: int, job: Job, table: Table, settings: Settings) -> int:
    count = job.check(table)
    if not 1 <= number <= count:
        raise InputError(f"--preview is {number}. Use a row from 1 to {count:,}.")
    prompt = job.prompt_for(next(islice(table.input_rows(), number - 1, None)))
    with closing(OwnEngine(settings)) as host:
        print(host.wait().preview(prompt))
    return 0
