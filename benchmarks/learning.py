"""Learning from checks, and long lists. The gold columns play the reviewer.

    python -m benchmarks.learning FOLDER messages|restaurants|titles|growth

messages: no solved rows, beside a plain regression on as many random checks. restaurants: `family_friendly`, which
embeddings serve badly, beside the model alone. titles: job titles against the list of occupations. growth: the time to
prepare a list. The methods were chosen on the first half of each table.
"""

import argparse
import json
import os
import random
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel, create_model

import structgen
from benchmarks.examples import intent_schema
from benchmarks.overhead import Instant
from benchmarks.regression import Regression
from benchmarks.workloads import GREEDY, WORKLOADS, hardware, marks, read_rows, share_right
from structgen.learning.default_model import QUICK
from structgen.learning.embedding import Embedder, load_embedder

Rows = list[dict[str, str]]
OCCUPATION, TITLE_PROMPT = create_model("Job", occupation=(str, ...)), "Which occupation is this?\n\n{{title}}"


def batches(rows: Rows, schema: type[BaseModel], prompt: str, options: Any, engine: Any) -> Iterator[tuple[Any, float]]:
    """The result before any check and after each batch, with the seconds that its run took."""
    (field,) = schema.model_fields
    base = None
    for checked in range(0, options.checks + 1, options.batch):
        start = time.perf_counter()
        result = structgen.generate(
            rows, schema, prompt, sampling=GREEDY, engine=engine, store=True, learn=True, base=base
        )
        seconds, base = time.perf_counter() - start, result.run_id
        outputs, half = [record["output"] for record in result.records()], len(rows) // 2
        shares = share_right(rows, outputs), share_right(rows[half:], outputs[half:])
        print(f"| {checked} | {shares[0]:.1%} | {shares[1]:.1%} | {seconds:.1f} |", flush=True)
        yield result, seconds
        for record in result.to_check(options.batch, order="doubt") if checked < options.checks else ():
            gold = rows[record["row"]][f"gold_{field}"] or None
            result.check(record, {field: json.loads(gold) if gold in ("true", "false") else gold})


def messages(options: Any, engine: Any) -> None:
    rows, embed, embedding = read_rows(options.folder / "messages.csv")[: options.rows], Embedder.embed, []

    def timed(*arguments: Any, **keywords: Any) -> torch.Tensor:
        start = time.perf_counter()
        vectors = embed(*arguments, **keywords)
        embedding.append(time.perf_counter() - start)
        return vectors

    Embedder.embed = timed
    print("| Checks | Right | Of the second half | Seconds |\n| --- | --- | --- | --- |")
    seconds = [one for _, one in batches(rows, intent_schema(rows), WORKLOADS["banking"].prompt, options, engine)]
    print(f"Embedding took {sum(embedding):.1f} s, and the median later run {statistics.median(seconds[1:]):.1f} s.")

    names, embedder = sorted({row["gold_intent"] for row in rows}), load_embedder(QUICK, lambda *_: None)
    vectors = embedder.embed([row["text"] for row in rows] + [name.replace("_", " ") for name in names]).float()
    labels = torch.tensor([names.index(row["gold_intent"]) for row in rows] + list(range(len(names))))
    shares = []
    for seed in range(5):
        known = random.Random(seed).sample(range(len(rows)), options.checks) + list(range(len(rows), len(labels)))
        right = Regression(vectors[known], labels[known], len(names)).probabilities(vectors).argmax(dim=1) == labels
        right[known] = True
        shares.append(float(right[: len(rows)].float().mean()))
    print(f"A regression on {options.checks} random checks, mean of 5: {statistics.mean(shares):.1%}")


def restaurants(options: Any, engine: Any) -> None:
    rows = read_rows(options.folder / "restaurants.csv")[: options.rows]
    rows = [{key: row[key] for key in ("text", "gold_family_friendly")} for row in rows]
    schema, prompt = create_model("Restaurant", family_friendly=(bool | None, ...)), WORKLOADS["restaurants"].prompt
    print("| Checks | Right | Of the second half | Seconds |\n| --- | --- | --- | --- |")
    results = [result.records() for result, _ in batches(rows, schema, prompt, options, engine)]
    # With no checks the model answers alone.
    unchecked = [place for place, record in enumerate(results[-1]) if not record.get("checked")]
    for label, records in [("The model alone", results[0]), ("After learning", results[-1])]:
        share = share_right([rows[place] for place in unchecked], [records[place]["output"] for place in unchecked])
        print(f"{label}, on the {len(unchecked)} rows that were never checked: {share:.1%}")


def titles(options: Any, engine: Any) -> None:
    rows, start = read_rows(options.folder / "job-titles.csv")[: options.rows], time.perf_counter()
    choices = {"occupation": options.folder / "occupations.csv"}
    records = structgen.generate(rows, OCCUPATION, TITLE_PROMPT, choices=choices, engine=engine, store=True).records()
    print(f"{time.perf_counter() - start:.0f} s\n| Titles | Right | Among the five |\n| --- | --- | --- |")
    pairs = list(zip(rows, records, strict=True))
    for label, some in [("All", pairs), ("The second half", pairs[len(pairs) // 2 :])]:
        right = statistics.mean(marks(row, record["output"])["occupation"] for row, record in some)
        offered = statistics.mean(
            row["gold_occupation"].casefold() in map(str.casefold, record["likeliest"]["occupation"])
            for row, record in some
        )
        print(f"| {label} | {right:.1%} | {offered:.1%} |")


def growth(options: Any, engine: Any) -> None:
    names, chance = [row["occupation"] for row in read_rows(options.folder / "occupations.csv")], random.Random(0)
    for size in [10, *options.sizes]:  # The first loads the embedding model.
        choices = {"occupation": [f"{chance.choice(names)} {number % 1000} {number // 1000}" for number in range(size)]}
        start = time.perf_counter()
        structgen.generate([{"title": "Cook"}], OCCUPATION, TITLE_PROMPT, choices=choices, engine=engine, store=True)
        print(f"{size:,} entries: {time.perf_counter() - start:.1f} s", flush=True)


def main() -> None:
    tasks = {task.__name__: task for task in (messages, restaurants, titles, growth)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("task", choices=tasks)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--rows", type=int, help="only the first rows")
    parser.add_argument("--checks", type=int, default=300)
    parser.add_argument("--batch", type=int, default=25)
    parser.add_argument("--sizes", type=int, nargs="+", default=[3_000, 30_000])
    options = parser.parse_args()
    print(hardware())
    with tempfile.TemporaryDirectory() as home:
        os.environ["STRUCTGEN_HOME"] = home
        # With no labelled row, a search answers alone.
        with (
            Instant()
            if options.task in ("titles", "growth")
            else structgen.open_engine("local", options.model) as engine
        ):
            tasks[options.task](options, engine)


if __name__ == "__main__":
    main()
