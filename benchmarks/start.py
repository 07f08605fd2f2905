"""How long a model takes to be ready, from a new process to its first token, once it has been started before.

python -m benchmarks.start [CHECKOUT ...]
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from benchmarks.workloads import hardware

START = """
import sys, structgen
engine = structgen.open_engine("local", sys.argv[1])
structgen.generate(["x"], None, "{{name}}", sampling={"max_new_tokens": 1}, chat=False, retries=0, engine=engine)
print(engine.precision, flush=True)
"""


def start(checkout: Path, model: str) -> tuple[float, str]:
    began = time.perf_counter()
    with subprocess.Popen([sys.executable, "-c", START, model], cwd=checkout, stdout=subprocess.PIPE) as process:
        assert process.stdout
        precision = process.stdout.readline().decode().strip() or sys.exit("The model did not start.")
        return time.perf_counter() - began, precision


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkouts", nargs="*", type=Path, default=[Path(__file__).parents[1]])
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print(f"{options.model}, {hardware()}")
    rounds = [[start(checkout, options.model) for checkout in options.checkouts] for _ in range(1 + options.repeats)]
    for checkout, starts in zip(options.checkouts, zip(*rounds[1:], strict=True), strict=True):
        print(f"{checkout}: {median(seconds for seconds, _ in starts):.1f} s in {starts[0][1]}")


if __name__ == "__main__":
    main()
