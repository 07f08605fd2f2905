"""How soon the built-in engine gives a run's first row, and what its small first wave costs in rows/s.

python -m benchmarks.first_row restaurants.csv
python -m benchmarks.first_row --rows 640

Without a table, the rows are names for the opening recipe.
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.contenders import Worker, add_machine_flags, describe
from benchmarks.growth import many_names
from benchmarks.workloads import distinct, read_rows

TURN_SECONDS = 0.1


def in_turns(workers: list[Worker], requests: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Runs a request on each worker, with one awake at a time, so that a drift in the machine's speed meets all alike.

    A worker that is done keeps its turn, so each is awake for an equal part of the time that its clock shows.
    """
    with ThreadPoolExecutor(len(workers)) as pool, ExitStack() as paused:
        for worker in workers:
            worker.process.suspend()
            paused.callback(worker.process.resume)
        futures = [pool.submit(worker.run, request) for worker, request in zip(workers, requests, strict=True)]
        while not all(future.done() for future in futures):
            for worker in workers:
                worker.process.resume()
                time.sleep(TURN_SECONDS)
                worker.process.suspend()
    return [{key: future.result()[key] / len(workers) for key in ("first", "seconds")} for future in futures]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, nargs="?", help="restaurants.csv")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--rows", type=int, default=64)
    parser.add_argument("--pairs", type=int, default=4, help="runs with and without the first wave")
    add_machine_flags(parser)
    options = parser.parse_args()
    rows = distinct(read_rows(options.data))[: options.rows] if options.data else many_names(options.rows)
    request = {"workload": "restaurants" if options.data else "names", "rows": rows}
    print(f"{len(rows)} {request['workload']}, {options.dtype}, {describe(options)}")
    costs = []
    with ExitStack() as stack:
        workers = [stack.enter_context(closing(Worker("structgen", options.model, options))) for _ in range(2)]
        for worker in workers:
            worker.run(request | {"rows": rows[:24]})  # The first run also builds kernels.
        for _ in range(options.pairs):
            workers.reverse()  # One process may be the faster throughout.
            replies = in_turns(workers, [request | {"first_wave": wave} for wave in (True, False)])
            for label, reply in zip(("With", "Without"), replies, strict=True):
                first, seconds = reply["first"], reply["seconds"]
                print(f"{label} the wave: first row after {first:.1f} of {seconds:.1f} s ({first / seconds:.0%})")
            costs.append(1 - replies[1]["seconds"] / replies[0]["seconds"])
    print(f"The wave costs {median(costs):.1%} of rows/s, the median of", *(f"{cost:.1%}" for cost in sorted(costs)))


if __name__ == "__main__":
    main()
