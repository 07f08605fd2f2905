"""The built-in engine beside Outlines and llama-server, on the same rows, model, prompts and threads.

    python -m benchmarks.speed restaurants.csv --peer-python PYTHON --llama-server URL

PYTHON has outlines, transformers and torch. Start llama-server on a Q8_0 copy of the model with as many threads, and
with `--parallel 16 --cache-ram 0`.
"""

import argparse
import sys
from collections import defaultdict
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.characters import ROWS as CHARACTERS
from benchmarks.contenders import LlamaServer, Worker, add_machine_flags, describe
from benchmarks.workloads import WORKLOADS, distinct, parse, read_rows, share_right
from structgen.job import Job
from structgen.recipe import Recipe

ROWS = 64


def measure(name: str, rows: list[dict[str, str]], contenders: dict[str, Any], options: argparse.Namespace) -> None:
    schema, template = WORKLOADS[name]
    prompts = [Job(Recipe(None, template), schema).prompt_for(row) for row in rows]
    chats = [[{"role": role, "content": text} for role, text in one.messages] for one in prompts]
    runs: dict[tuple[str, int], list[dict[str, Any]]] = defaultdict(list)

    def run(contender: str, batch: int) -> float:
        count = options.outlines_rows if contender == "Outlines" else len(rows)
        request = {"workload": name, "rows": rows[:count], "chats": chats[:count], "batch": batch}
        reply = contenders[contender].run(request)
        reply["rate"] = len(reply["texts"]) / reply["seconds"]
        runs[contender, batch].append(reply)
        print(f"{name}, {contender}, batch {batch}: {reply['rate']:.3f} rows/s", file=sys.stderr)
        return reply["seconds"]

    # The first round finds each peer's best batch. Contenders take turns, so a drift in speed meets all alike.
    sizes = {
        "structgen": [ROWS],
        "Other checkout": [ROWS],
        "Outlines": options.outlines_batches,
        "llama-server": options.llama_batches,
    }
    best = {one: min(sizes[one], key=lambda batch, one=one: run(one, batch)) for one in contenders}
    for _ in range(options.repeats - 1):
        for contender, batch in best.items():
            run(contender, batch)

    rates = {one: median(reply["rate"] for reply in runs[one, batch]) for one, batch in best.items()}
    print(f"\n| {name}, {len(rows)} rows | Batch | Rows/s | Our lead | Valid | Fields right | Peak MB | First row |")
    print("| --- " * 8 + "|")
    for contender, batch in best.items():
        replies = runs[contender, batch]
        outputs = [parse(schema, text) for text in replies[-1]["texts"]]
        print(
            f"| {contender} | {batch} | {rates[contender]:.2f} "
            f"| {rates['structgen'] / rates[contender]:.2f}× | {sum(map(bool, outputs))} of {len(outputs)} "
            f"| {share_right(rows[: len(outputs)], outputs):.1%} | {replies[0]['peak_mb']:,.0f} "
            f"| {median(reply['first'] for reply in replies):.1f} s |"
        )
    sys.stdout.flush()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="restaurants.csv")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--other-checkout", type=Path, help="another version of structgen, as one more contender")
    parser.add_argument("--peer-python")
    parser.add_argument("--llama-server", metavar="URL")
    parser.add_argument("--outlines-batches", type=int, nargs="+", default=[16, 32, 64])
    parser.add_argument("--outlines-rows", type=int, default=ROWS, help="it shares no work between batches")
    parser.add_argument("--llama-batches", type=int, nargs="+", default=[1, 4, 16])
    parser.add_argument("--workloads", nargs="+", choices=["restaurants", "names"], default=["restaurants", "names"])
    parser.add_argument("--rows", type=int, default=ROWS)
    parser.add_argument("--repeats", type=int, default=3)
    add_machine_flags(parser)
    options = parser.parse_args()
    print(f"{options.dtype}, {describe(options)}")
    tables = {"restaurants": distinct(read_rows(options.data)), "names": CHARACTERS}
    for name in options.workloads:
        with ExitStack() as stack:
            contenders: dict[str, Any] = {"structgen": Worker("structgen", options.model, options)}
            if options.other_checkout:
                contenders["Other checkout"] = Worker(
                    "structgen", options.model, options, checkout=options.other_checkout
                )
            if options.peer_python:
                contenders["Outlines"] = Worker("outlines", options.model, options, options.peer_python)
            if options.llama_server:
                contenders["llama-server"] = LlamaServer(options.llama_server)
            for contender in contenders.values():
                stack.enter_context(closing(contender))
                # Before the clock starts, every model has loaded, and Outlines has compiled for batches of any size.
                for size in (2, 3):
                    rows = [{"text": f"Hello {number}"} for number in range(size)]
                    chats = [[{"role": "user", "content": row["text"]}] for row in rows]
                    contender.run({"workload": "banking", "rows": rows, "chats": chats, "batch": size})
            measure(name, tables[name][: options.rows], contenders, options)


if __name__ == "__main__":
    main()
