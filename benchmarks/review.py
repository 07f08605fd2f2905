"""Plays a reviewer who knows the gold columns: how well do calibration, the order by doubt and the forecast work?

    python -m benchmarks.review FOLDER

FOLDER holds restaurants.csv and banking.csv, each with an -examples.csv. The model answers once, greedily.
Each review has a copy of that run, since checks carry over within a store, and a seeded random order of its own.
Each figure is a mean over the reviews.
"""

import argparse
import random
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import numpy as np

from benchmarks.workloads import GREEDY, WORKLOADS, Restaurant
from structgen import Quote
from structgen.job import Job
from structgen.quality.equality import same
from structgen.quality.gold import Gold
from structgen.recipe import Recipe
from structgen.records import Record
from structgen.run.host import OwnEngine
from structgen.run.opened import Run
from structgen.run.service import Options, Service
from structgen.settings import Settings, load_settings
from structgen.store import Store
from structgen.store.brief import Brief
from structgen.tables import Table, open_table

SAMPLE = 30
BINS = 5


class QuotedRestaurant(Restaurant):
    name: Annotated[str, Quote("text")]
    near: Annotated[str, Quote("text")] | None


class Reviewer:
    def __init__(self, review: Run, job: Job, table: Table) -> None:
        self.review, self._gold = review, Gold(table.columns, job.fields)

    def corrections(self, record: Record) -> dict[str, Any]:
        labels = self._gold.read(record["input"])
        return {
            field.name: labels[field.name]
            for field in self._gold.columns
            if record["status"] != "valid" or not same(field.pick(record["output"]), labels[field.name], field)
        }

    def check(self, count: int, order: str) -> None:
        for record in self.review.to_check(count, order):
            self.review.check(self.review.position(record), self.corrections(record), **record["to_check"])

    def errors(self) -> int:
        return sum(len(self.corrections(record)) for record in self.review.records())


def calibration_error(cells: list[tuple[float, bool]]) -> float:
    """The mean gap between the chance given and the share that is right, over bins of equal size."""
    bins = np.array_split(np.array(sorted(cells, key=lambda cell: cell[0])), BINS)
    return sum(abs(one[:, 0].sum() - one[:, 1].sum()) for one in bins) / len(cells)


def play(reviewer: Reviewer, rows: int, fields: int) -> dict[str, float]:
    """Check a random sample, then a fifth of the rows by doubt."""
    review, cells, fifth = reviewer.review, rows * fields, rows // 5
    records, errors, doubt = list(review.records()), reviewer.errors(), review.doubt()
    by_doubt = sum(len(reviewer.corrections(record)) for record in review.to_check(fifth, "doubt"))
    figures = {
        "Cells right, from the model": 1 - errors / cells,
        # A random fifth of the rows holds a fifth of the errors on average.
        "Errors in the least sure fifth of the rows, over those in a random fifth": by_doubt / (errors * fifth / rows),
        "Cells doubtful before calibration": sum(len(doubt.cells(record)) for record in records) / cells,
        "Errors among them, of all errors": sum(
            len(reviewer.corrections(record).keys() & doubt.cells(record)) for record in records
        )
        / errors,
    }

    reviewer.check(SAMPLE, "random")
    doubt, raw, calibrated, doubtful = review.doubt(), [], [], []
    for record in review.records():
        wrong, shaded = reviewer.corrections(record), doubt.cells(record)
        for name, chance in () if record.get("checked") else doubt.chances(record).items():
            raw.append((record["confidence"][name], name not in wrong))
            calibrated.append((chance, name not in wrong))
            doubtful.append(name in shaded)
    figures["Calibration error of the confidence, on the other rows"] = calibration_error(raw)
    figures[f"Calibration error after {SAMPLE} random rows, on the other rows"] = calibration_error(calibrated)
    figures["Cells doubtful after calibration"] = float(np.mean(doubtful))

    forecast, before = review.forecast(fifth), 1 - reviewer.errors() / cells
    reviewer.check(fifth, "doubt")
    after = 1 - reviewer.errors() / cells
    figures["Cells right after the sample and a fifth by doubt"] = after
    figures["Distance of the forecast from that"] = abs(forecast.then - after)
    figures["Distance of the forecast gain from the true gain"] = abs(forecast.then - forecast.now - (after - before))
    whole_rows = np.mean([not reviewer.corrections(record) for record in review.records()])
    _, low, high = review.audit().whole_rows
    figures["Runs whose range for whole rows holds the truth"] = float(low - 1e-9 <= whole_rows <= high + 1e-9)
    return figures


@contextmanager
def new_review(settings: Settings, run_id: str, job: Job, seed: int) -> Iterator[Run]:
    with TemporaryDirectory() as folder:
        shutil.copytree(settings.home, folder, dirs_exist_ok=True)
        with closing(Store(Path(folder))) as store:
            stored = store.open(run_id, None)
            Brief(stored).set_order(random.Random(seed).getrandbits(63), [])
            yield Run(stored, settings.limits, job)


def answer(settings: Settings, job: Job, table: Table) -> str:
    """The run's id."""
    with closing(OwnEngine(settings, "local")) as host, closing(Service(settings, host)) as service:
        with service.start(job, table, Options(label="Benchmark")) as work:
            for _ in work:
                pass
        return work.id


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--runs", type=int, default=50)
    parser.add_argument("--rows", type=int, default=200, help="at most this many of each table; 60 or more")
    options = parser.parse_args()
    schemas = {"restaurants": QuotedRestaurant, "banking": WORKLOADS["banking"].schema}

    results = []
    with TemporaryDirectory() as home:
        settings = replace(load_settings(), home=Path(home), model=options.model)
        for name, schema in schemas.items():
            examples = list(open_table(options.folder / f"{name}-examples.csv"))
            job = Job(Recipe(None, WORKLOADS[name].prompt, GREEDY, examples), schema)
            table = open_table(options.folder / f"{name}.csv").head(options.rows)
            run_id, runs = answer(settings, job, table), []
            for number in range(options.runs):
                with new_review(settings, run_id, job, number) as review:
                    runs.append(play(Reviewer(review, job, table), job.check(table), len(job.fields)))
            results.append({figure: np.mean([run[figure] for run in runs]) for figure in runs[0]})

    print(f"| {options.model}, mean of {options.runs} runs | {' | '.join(schemas)} |\n| --- | --- | --- |")
    for figure in results[0]:
        print(f"| {figure} | {' | '.join(f'{result[figure]:.3f}' for result in results)} |")


if __name__ == "__main__":
    main()
