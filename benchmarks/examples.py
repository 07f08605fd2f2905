"""Learning from many solved rows, beside a vote of the nearest row and a plain regression on MiniLM's embeddings.

    python -m benchmarks.examples FOLDER intents|restaurants|growth

FOLDER holds intents.csv and restaurants.csv, each with a -solved.csv, and restaurants-examples.csv. The method was
chosen on the first half of each table, so figures come from the second. Times include learning.
"""

import argparse
import os
import random
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, Literal

import psutil
import torch
from pydantic import BaseModel, create_model

import structgen
from benchmarks.regression import Regression
from benchmarks.workloads import GREEDY, WORKLOADS, hardware, marks, read_rows
from structgen.learning.default_model import QUICK
from structgen.learning.embedding import load_embedder

Rows = list[dict[str, str]]


def report(label: str, cells: list[tuple[bool, float]], rate: float | None = None) -> None:
    right, wrong = ([sure for mark, sure in cells if mark == wanted] for wanted in (True, False))
    pairs = [(one > other) + (one == other) / 2 for one in right for other in wrong]
    auroc = f"{sum(pairs) / len(pairs):.3f}" if pairs else ""
    print(f"| {label} | {len(right) / len(cells):.1%} | {auroc} | {f'{rate:.2f}' if rate else ''} |", flush=True)


def baselines(rows: Rows, solved: Rows, columns: list[str]) -> None:
    embedder = load_embedder(QUICK, lambda *_: None)
    known, new = (embedder.embed([row["text"] for row in some]).float() for some in (solved, rows))
    similarities, nearest = (new @ known.T).max(dim=1)
    vote, regression = [], []
    for column in columns:
        labels = sorted({row[column] for row in solved})
        classifier = Regression(known, torch.tensor([labels.index(row[column]) for row in solved]), len(labels))
        chances, guesses = classifier.probabilities(new).max(dim=1)
        for place, row in enumerate(rows):
            vote.append((solved[nearest[place]][column] == row[column], float(similarities[place])))
            regression.append((labels[guesses[place]] == row[column], float(chances[place])))
    report(f"Nearest solved row ({', '.join(columns)})", vote)
    report("Regression (the same columns)", regression)


def ours(label: str, rows: Rows, schema: type[BaseModel], prompt: str, **options: Any) -> None:
    start = time.perf_counter()
    records = structgen.generate(rows, schema, prompt, sampling=GREEDY, **options).records()
    rate = len(rows) / (time.perf_counter() - start)
    cells = [
        (right, record["confidence"].get(field) or 0)
        for row, record in zip(rows, records, strict=True)
        for field, right in marks(row, record["output"]).items()
    ]
    report(label, cells, rate)


def intent_schema(solved: Rows) -> type[BaseModel]:
    return create_model("Query", intent=(Literal[tuple(sorted({row["gold_intent"] for row in solved}))], ...))


def prepare(folder: Path, count: int) -> tuple[float, float]:
    """Seconds, and peak MB beyond the loaded embedding model, to learn from `count` distinct short rows."""
    from benchmarks.overhead import Instant

    os.environ["STRUCTGEN_EMBEDDING_MODEL"] = QUICK  # Else the model would change with the size.
    solved, chance = read_rows(folder / "intents-solved.csv"), random.Random(0)
    short = [row for row in solved if len(row["text"]) < 45]
    load_embedder(QUICK, lambda *_: None).embed(["warm"] * 64)
    before, start = psutil.Process().memory_info().rss, time.perf_counter()
    examples = [(row := chance.choice(short)) | {"text": f"{row['text']} {number}"} for number in range(count)]
    prompt = WORKLOADS["banking"].prompt
    structgen.generate(solved[:1], intent_schema(solved), prompt, examples=examples, engine=Instant())
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024 - before / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("task", choices=["intents", "restaurants", "growth"])
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--half", type=int, choices=[1, 2], default=2)
    parser.add_argument("--rows", type=int, help="only this many rows of the half")
    parser.add_argument("--again", action="store_true", help="repeat each run, with its learning or prefix kept")
    parser.add_argument("--sizes", type=int, nargs="+", default=[10_000, 100_000])
    options = parser.parse_args()
    print(hardware())
    if options.task == "growth":
        for count in options.sizes:
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                seconds, peak = process.submit(prepare, options.folder, count).result()
            print(f"{count:,} solved rows: {seconds:.0f} s, {peak:.0f} MB", flush=True)
        return

    rows, solved = (read_rows(options.folder / f"{options.task}{ending}.csv") for ending in ("", "-solved"))
    rows = (rows[: len(rows) // 2] if options.half == 1 else rows[len(rows) // 2 :])[: options.rows]
    if options.task == "intents":
        schema, prompt = intent_schema(solved), WORKLOADS["banking"].prompt
        columns, fixed = ["gold_intent"], list({row["gold_intent"]: row for row in solved}.values())
    else:
        schema, prompt = WORKLOADS["restaurants"]
        columns = ["gold_venue", "gold_food", "gold_area", "gold_family_friendly"]
        fixed = read_rows(options.folder / "restaurants-examples.csv")
    print(f"| {options.task}, {len(rows)} rows | Right | AUROC | Rows/s |\n| --- | --- | --- | --- |")
    baselines(rows, solved, columns)
    with structgen.open_engine("local", options.model) as engine:
        print(f"{engine.model}, {engine.precision}")
        contenders: dict[str, dict[str, Any]] = {
            f"Learnt from {len(solved)}": {"examples": solved},
            f"{len(fixed)} examples in the prefix": {"examples": fixed, "nearest": 0},
        }
        for label, given in contenders.items():
            for suffix in ["", ", again"][: 1 + options.again]:
                ours(label + suffix, rows, schema, prompt, engine=engine, **given)


if __name__ == "__main__":
    main()
