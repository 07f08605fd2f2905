"""The built-in engine's time and memory at ten times the rows, and the cost of confidence.

python -m benchmarks.growth
"""

import argparse
from contextlib import closing
from itertools import product
from statistics import quantiles

from benchmarks.characters import ROWS as CHARACTERS
from benchmarks.contenders import Worker, add_machine_flags, describe


def many_names(count: int) -> list[dict[str, str]]:
    """Distinct rows, from the characters' first and last names."""
    names = [row["name"].split() for row in CHARACTERS]
    pairs = product(dict.fromkeys(name[-1] for name in names), dict.fromkeys(name[0] for name in names))
    return [{"name": f"{first} {last}"} for last, first in pairs][:count]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--pairs", type=int, default=15, help="runs with and without confidence")
    add_machine_flags(parser)
    options = parser.parse_args()
    print(f"{options.dtype}, {describe(options)}")
    rows = many_names(640)
    few, many = ({"workload": "names", "rows": some} for some in (rows[::10], rows))
    with closing(Worker("structgen", options.model, options)) as worker:
        small, large = worker.run(few), worker.run(many)
        for reply in (small, large):
            print(f"{len(reply['texts'])} rows: {reply['seconds']:.1f} s, peak {reply['peak_mb']:,.0f} MB")
        time, memory = (large[key] / small[key] for key in ("seconds", "peak_mb"))
        print(f"{time:.1f}× the time, {memory:.2f}× the memory", flush=True)
        costs = []
        for pair in range(options.pairs):
            # The order alternates, so that a drift in the machine's speed meets both alike.
            order = (True, False) if pair % 2 else (False, True)
            seconds = {on: worker.run(few | {"confidence": on})["seconds"] for on in order}
            costs.append(1 - seconds[False] / seconds[True])
    low, middle, high = quantiles(costs)
    print(f"Confidence costs {middle:.1%} of rows/s (median of {len(costs)} pairs; quartiles {low:.1%}, {high:.1%})")


if __name__ == "__main__":
    main()
