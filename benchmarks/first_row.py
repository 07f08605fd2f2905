"""How soon the built-in engine gives a run's first row, and what its small first wave costs in rows/s.

python -m benchmarks.first_row restaurants.csv
python -m benchmarks.first_row --rows 640

Without a table, the rows are names for the opening recipe.
"""

import argparse
from contextlib import closing
from pathlib import Path
from statistics import median

from benchmarks.contenders import Worker, add_machine_flags, describe
from benchmarks.growth import many_names
from benchmarks.workloads import distinct, read_rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, nargs="?", help="restaurants.csv")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--rows", type=int, default=64)
    parser.add_argument("--pairs", type=int, default=3, help="runs with and without the first wave")
    add_machine_flags(parser)
    options = parser.parse_args()
    rows = distinct(read_rows(options.data))[: options.rows] if options.data else many_names(options.rows)
    request = {"workload": "restaurants" if options.data else "names", "rows": rows}
    print(f"{len(rows)} {request['workload']}, {options.dtype}, {describe(options)}")
    costs = []
    with closing(Worker("structgen", options.model, options)) as worker:
        worker.run(request | {"rows": rows[:2]})  # The first run also builds kernels.
        for pair in range(options.pairs):
            seconds = {}
            # The order alternates, so that a drift in the machine's speed meets both alike.
            for wave in (False, True) if pair % 2 else (True, False):
                reply = worker.run(request | {"first_wave": wave})
                first, seconds[wave] = reply["first"], reply["seconds"]
                label = "With" if wave else "Without"
                share = first / seconds[wave]
                print(
                    f"{label} the wave: first row after {first:.1f} of {seconds[wave]:.1f} s ({share:.0%})", flush=True
                )
            costs.append(1 - seconds[False] / seconds[True])
    print(f"The wave costs {median(costs):.1%} of rows/s, the median of", *(f"{cost:.1%}" for cost in sorted(costs)))


if __name__ == "__main__":
    main()
