"""The built-in engine's time and memory at ten times the rows, and the cost of confidence.

python -m benchmarks.growth
"""

import argparse
from contextlib import closing
from itertools import product
from statistics import median

from benchmarks.characters import ROWS as CHARACTERS
from benchmarks.contenders import Worker, add_machine_flags
from benchmarks.workloads import hardware


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    add_machine_flags(parser)
    options = parser.parse_args()
    print(f"{options.model}, {options.dtype}, {options.threads} threads of {hardware()}")
    names = [row["name"].split() for row in CHARACTERS]
    pairs = product(dict.fromkeys(name[-1] for name in names), dict.fromkeys(name[0] for name in names))
    rows = [{"name": f"{first} {last}"} for last, first in pairs][:640]
    few, many = ({"workload": "names", "rows": some} for some in (rows[::10], rows))
    with closing(Worker("structgen", options.model, options)) as worker:
        small, large = worker.run(few), worker.run(many)
        for reply in (small, large):
            print(f"{len(reply['texts'])} rows: {reply['seconds']:.1f} s, peak {reply['peak_mb']:,.0f} MB")
        time, memory = (large[key] / small[key] for key in ("seconds", "peak_mb"))
        print(f"{time:.1f}× the time, {memory:.2f}× the memory", flush=True)
        pairs_seconds = [[worker.run(few | {"confidence": on})["seconds"] for on in (True, False)] for _ in range(3)]
    cost = 1 - median(without / with_it for with_it, without in pairs_seconds)
    print(f"Confidence costs {cost:.1%} of rows/s (median of 3 pairs of runs)")


if __name__ == "__main__":
    main()
