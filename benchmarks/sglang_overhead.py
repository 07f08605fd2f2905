"""What structgen costs or saves on an SGLang server, against a bare batch and against Outlines' regex.

    python -m benchmarks.sglang_overhead http://localhost:30000 restaurants.csv

The table needs a column `text`. The server must be idle: its cache is flushed before every run. Outlines' regex
comes from outlines-core, which the sglang extra installs.
"""

import argparse
import json
import statistics
import sys
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field

import structgen
from benchmarks import workloads
from benchmarks.workloads import GREEDY, WORKLOADS, distinct, parse, read_rows
from structgen.engines.sglang.client import SGLangClient
from structgen.engines.sglang.server import connect
from structgen.job import Job
from structgen.recipe import Recipe

PROMPT = WORKLOADS["restaurants"].prompt


class Restaurant(workloads.Restaurant):
    name: str = Field(max_length=256)
    near: str | None = Field(max_length=256)


class Run(NamedTuple):
    valid: int
    cached_share: float


def post(url: str, body: Any) -> bytes:
    request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    with urllib.request.urlopen(request) as response:
        return response.read()


def flush(url: str) -> None:
    try:
        post(f"{url}/flush_cache?timeout=30", {})
    except urllib.error.HTTPError:
        sys.exit("The server would not flush its cache. Stop its other clients first.")


def ours(engine: SGLangClient, rows: list[dict[str, str]]) -> Run:
    asked, cached = engine.prompt_tokens, engine.cached_tokens
    records = structgen.generate(rows, Restaurant, PROMPT, sampling=GREEDY, engine=engine).records()
    share = (engine.cached_tokens - cached) / (engine.prompt_tokens - asked)
    return Run(sum(record["status"] == "valid" for record in records), share)


def bare(url: str, prompts: list[str], regex: str) -> Run:
    """One batched call. It asks for no log-probabilities, so our cost of confidence counts against us."""
    replies = json.loads(post(f"{url}/generate", {"text": prompts, "sampling_params": GREEDY | {"regex": regex}}))
    cached, asked = (sum(reply["meta_info"][key] for reply in replies) for key in ("cached_tokens", "prompt_tokens"))
    return Run(sum(bool(parse(Restaurant, reply["text"])) for reply in replies), cached / asked)


def compare(url: str, count: int, repeats: int, contenders: dict[str, Callable[[], Run]]) -> None:
    """The contenders take turns, so that a drift in the machine's speed meets all alike."""
    rates: dict[str, list[float]] = {name: [] for name in contenders}
    last: dict[str, Run] = {}
    for _ in range(repeats):
        for name, contender in contenders.items():
            flush(url)
            start = time.perf_counter()
            last[name] = contender()
            rates[name].append(count / (time.perf_counter() - start))
            print(f"{name}: {rates[name][-1]:.3f} rows/s", file=sys.stderr)
    print(f"\n| {count} rows, median of {repeats} | Rows/s | Valid | Prompt tokens cached | structgen's speed-up |")
    print("| --- | --- | --- | --- | --- |")
    for name, run in last.items():
        rate = statistics.median(rates[name])
        ratio = statistics.median(rates["structgen"]) / rate
        print(f"| {name} | {rate:.3f} | {run.valid} | {run.cached_share:.0%} | {ratio:.2f} |", flush=True)


def main() -> None:
    from outlines_core.fsm.json_schema import build_regex_from_schema

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("url")
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", type=int, default=16)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()

    url, job = options.url.rstrip("/"), Job(Recipe(None, PROMPT, GREEDY), Restaurant)
    rows = distinct(read_rows(options.data))[: options.rows]
    with connect(url, None, None, lambda *_: None) as engine:
        print(f"Model: {engine.model}")
        batch = partial(bare, url, [engine.preview(job.prompt_for(row)) for row in rows])
        contenders = {
            "structgen": partial(ours, engine, rows),
            "Bare /generate": partial(batch, structgen.compile_schema(Restaurant).regex),
            "Outlines' regex": partial(batch, build_regex_from_schema(json.dumps(Restaurant.model_json_schema()))),
        }
        compare(url, len(rows), options.repeats, contenders)


if __name__ == "__main__":
    main()
