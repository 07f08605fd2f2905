"""The built-in engine beside Outlines and llama-server, on the same rows, model, prompts and threads.

    python -m benchmarks.speed restaurants.csv --peer-python PYTHON --llama-server URL

PYTHON has outlines, transformers and torch. Start llama-server on a Q8_0 copy of the model with as many threads, and
with `--parallel 16 --cache-ram 0`.
"""

import argparse
import sys
import time
from collections import defaultdict
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from benchmarks.characters import ROWS as CHARACTERS
from benchmarks.contenders import LlamaServer, Worker, add_machine_flags
from benchmarks.workloads import WORKLOADS, distinct, hardware, parse, read_rows, share_right
from structgen.engines.base import Prompt
from structgen.engines.local.linear import packed
from structgen.engines.tokens import Tokens
from structgen.job import Job

ROWS = 64


def matrix_rate(options: argparse.Namespace) -> float:
    """The best FLOP/s of large matrix products, by torch's own routine or oneDNN's."""
    torch.set_num_threads(options.threads)
    layer = torch.nn.Linear(2048, 2048, bias=False, dtype=getattr(torch, options.dtype)).requires_grad_(False)
    inputs, seconds = torch.randn(1024, 2048, dtype=layer.weight.dtype), []
    for routine in [layer, packed(layer)] * 200:
        start = time.perf_counter()
        routine(inputs)
        seconds.append(time.perf_counter() - start)
    return 2 * 1024 * 2048 * 2048 / min(seconds)


def least_work(model: str, prompts: list[Prompt], texts: list[str]) -> tuple[int, float]:
    """The shared prefix's tokens, and the FLOP of the layers' weights when it and every other token run once."""
    tokens = Tokens(AutoTokenizer.from_pretrained(model))
    with torch.device("meta"):
        weights = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(model)).num_parameters(
            exclude_embeddings=True
        )
    shared = tokens.shared_length(prompts[0], tokens.encode(prompts[0]))
    asked = sum(len(tokens.encode(prompt)) - shared for prompt in prompts)
    answered = sum(len(tokens.tokenizer.encode(text)) - 1 for text in texts)
    return shared, 2.0 * weights * (shared + asked + answered)


def measure(name: str, rows: list[dict[str, str]], contenders: dict[str, Any], options: argparse.Namespace) -> None:
    schema, template = WORKLOADS[name]
    prompts = [Job(schema, template).prompt_for(row) for row in rows]
    chats = [[{"role": role, "content": text} for role, text in (*one.turns, ("user", one.text))] for one in prompts]
    runs: dict[tuple[str, int], list[dict[str, Any]]] = defaultdict(list)

    def run(contender: str, batch: int) -> float:
        reply = contenders[contender].run({"workload": name, "rows": rows, "chats": chats, "batch": batch})
        runs[contender, batch].append(reply)
        print(f"{name}, {contender}, batch {batch}: {len(rows) / reply['seconds']:.2f} rows/s", file=sys.stderr)
        return reply["seconds"]

    # The first round finds each peer's best batch. Contenders take turns, so a drift in speed meets all alike.
    sizes = {"structgen": [ROWS], "Outlines": options.outlines_batches, "llama-server": options.llama_batches}
    best = {one: min(sizes[one], key=lambda batch, one=one: run(one, batch)) for one in contenders}
    for _ in range(options.repeats - 1):
        for contender, batch in best.items():
            run(contender, batch)

    seconds = {one: median(reply["seconds"] for reply in runs[one, batch]) for one, batch in best.items()}
    print(f"\n| {name}, {len(rows)} rows | Batch | Rows/s | Our lead | Valid | Fields right | Peak MB | First row |")
    print("| --- " * 8 + "|")
    for contender, batch in best.items():
        replies = runs[contender, batch]
        outputs = [parse(schema, text) for text in replies[-1]["texts"]]
        print(
            f"| {contender} | {batch} | {len(rows) / seconds[contender]:.2f} "
            f"| {seconds[contender] / seconds['structgen']:.1f}× | {sum(map(bool, outputs))} "
            f"| {share_right(rows, outputs):.1%} | {replies[0]['peak_mb']:,.0f} "
            f"| {median(reply['first'] for reply in replies):.1f} s |"
        )
    shared, work = least_work(options.model, prompts, runs["structgen", ROWS][-1]["texts"])
    rate = matrix_rate(options)
    share = work / seconds["structgen"] / rate
    print(f"Shared prompt: {shared} tokens. structgen reached {share:.0%} of {rate / 1e9:.0f} GFLOP/s.", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="restaurants.csv")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--peer-python")
    parser.add_argument("--llama-server", metavar="URL")
    parser.add_argument("--outlines-batches", type=int, nargs="+", default=[16, 32, 64])
    parser.add_argument("--llama-batches", type=int, nargs="+", default=[1, 4, 16])
    parser.add_argument("--workloads", nargs="+", choices=["restaurants", "names"], default=["restaurants", "names"])
    parser.add_argument("--repeats", type=int, default=3)
    add_machine_flags(parser)
    options = parser.parse_args()
    print(f"{options.model}, {options.dtype}, {options.threads} threads of {hardware()}")
    tables = {"restaurants": distinct(read_rows(options.data))[:ROWS], "names": CHARACTERS}
    for name in options.workloads:
        with ExitStack() as stack:
            contenders: dict[str, Any] = {"structgen": Worker("structgen", options.model, options)}
            if options.peer_python:
                contenders["Outlines"] = Worker("outlines", options.model, options, options.peer_python)
            if options.llama_server:
                contenders["llama-server"] = LlamaServer(options.llama_server)
            for contender in contenders.values():
                stack.enter_context(closing(contender))
                # One row, so that every model has loaded before the clock starts.
                chat = [{"role": "user", "content": "Hello"}]
                contender.run({"workload": "banking", "rows": [{"text": "Hello"}], "chats": [chat], "batch": 1})
            measure(name, tables[name], contenders, options)


if __name__ == "__main__":
    main()
