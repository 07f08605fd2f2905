"""structgen's own cost: `structgen run` from CSV through the store to .jsonl, on an engine that answers at once.

python -m benchmarks.overhead [--against CHECKOUT]
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import Future, ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from benchmarks.workloads import hardware
from structgen import cli
from structgen.engines.base import Answer, Engine, Request
from structgen.run import host


class Instant(Engine):
    """Answers with log-probabilities, so that the cost of confidence is counted."""

    name = model = identity = "instant"
    window = 512

    def submit(self, request: Request) -> Future[Answer]:
        text = json.dumps({"name": request.prompt.parts[1], "eye_color": "green", "house": "Ravenclaw"})
        future: Future[Answer] = Future()
        future.set_result(Answer(text, "end", [(3, -0.05)] * (len(text) // 3 + 1)))
        return future

    def close(self) -> None:
        """It holds nothing."""


def measure(count: int) -> tuple[float, float]:
    """Seconds and peak MB. The recipe is greedy and no row repeats, so each is also looked up and indexed for reuse."""
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "in.csv"), Path(folder, "out.jsonl")
        with source.open("w") as file:
            file.write("id,name,city\n")
            file.writelines(f"{number},Person {number},London\n" for number in range(count))
        os.environ["STRUCTGEN_HOME"] = folder
        host.start_engine = lambda *_: Instant()
        start = time.perf_counter()
        status = cli.main(["run", str(source), "--recipe", "harry-potter", "-o", str(output)])
        seconds = time.perf_counter() - start
        with output.open() as file:
            if status or sum(1 for _ in file) != count:
                sys.exit("The run did not write every row as valid.")
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--against", type=Path, help="another checkout, whose own benchmark takes turns with this one")
    options = parser.parse_args()
    print(f"{hardware()}\n| Rows | Seconds | Rows/s | Peak MB |\n| --- | --- | --- | --- |")
    for count in options.rows:
        if other := options.against:
            command = [sys.executable, "-m", "benchmarks.overhead", "--rows", str(count)]
            lines = subprocess.check_output(command, cwd=other, env=os.environ | {"PYTHONPATH": str(other)}, text=True)
            print(lines.splitlines()[-1], other.name)
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            seconds, peak = process.submit(measure, count).result()
        print(f"| {count:,} | {seconds:.1f} | {count / seconds:,.0f} | {peak:.0f} |", flush=True)


if __name__ == "__main__":
    main()
