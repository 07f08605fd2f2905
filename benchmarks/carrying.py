"""What it costs a later run to get the user's checks, and what one more check then costs.

python -m benchmarks.carrying [--rows 100000] [--checks 10000]
"""

import argparse
import logging
import os
import statistics
import tempfile
import time
from typing import Any

import structgen
from benchmarks.overhead import Instant
from benchmarks.workloads import hardware
from structgen.recipe.gallery import DEFAULT, gallery


def timed(action: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    value = action()
    return time.perf_counter() - start, value


def later_run(rows: int, checks: int) -> tuple[float, float]:
    """Seconds for a run with another prompt and the first as its base, then for a check with `len` and `quality`."""
    names, recipe = [f"Person {number}" for number in range(rows)], gallery()[DEFAULT]
    with tempfile.TemporaryDirectory() as folder:
        os.environ["STRUCTGEN_HOME"] = folder
        first = structgen.generate(names, recipe, engine=Instant(), store=True)
        for record in first.to_check(checks):
            first.check(record, {"house": "Hufflepuff"} if record["row"] % 10 == 0 else {})
        base = first.run_id
        del first
        seconds, later = timed(
            lambda: structgen.generate(names, recipe, "Who is {{name}}?", engine=Instant(), store=True, base=base)
        )
        if later.quality()["house"]["checked"] != checks:
            raise SystemExit("The checks did not come along.")
        edits = [
            timed(lambda one=one: (later.check(one, {}), len(later), later.quality()))[0] for one in later.to_check(9)
        ]
    return seconds, statistics.median(edits)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--checks", type=int, default=10_000, help="whole rows, of three cells each")
    parser.add_argument("--pairs", type=int, default=2)
    options = parser.parse_args()
    logging.disable()
    print(f"{hardware()}\n| Checked rows | The later run | A check, then len and quality |\n| --- | --- | --- |")
    for checks in (0, options.checks) * options.pairs:
        seconds, edit = later_run(options.rows, checks)
        print(f"| {checks:,} | {seconds:.1f} s | {edit:.3f} s |", flush=True)


if __name__ == "__main__":
    main()
