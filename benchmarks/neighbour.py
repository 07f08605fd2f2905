"""How much four rows under a costly regex slow another caller's row on the built-in engine.

    python -m benchmarks.neighbour . OTHER_CHECKOUT

Each checkout is measured in a process of its own. The costly caller sends its rows again whenever they end.
"""

import argparse
import os
import subprocess
import sys
import threading
import time
from itertools import count
from pathlib import Path
from statistics import median
from typing import Any

from pydantic import BaseModel

COSTLY = {"regex": "(.{0,300}[aeiou ].{0,40}){50,300}", "temperature": 0, "max_new_tokens": 256}


class Character(BaseModel):
    name: str
    eye_color: str
    house: str


def measure(model: str, repeats: int) -> None:
    import structgen

    engine = structgen.open_engine("local", model)
    numbers = count(10)

    def one_row() -> float:
        # Each prompt is new, so that no run finds its beginning in the cache.
        prompt = f"Question {next(numbers)}. Describe {{{{name}}}}, from Harry Potter."
        sampling: dict[str, Any] = {"temperature": 0, "max_new_tokens": 64}
        start = time.perf_counter()
        structgen.generate(["Luna Lovegood"], Character, prompt, sampling=sampling, retries=0, engine=engine)
        return time.perf_counter() - start

    def costly_rows() -> None:
        while True:
            names = ["Paris", "Rome", "Oslo", "Lima"]
            structgen.generate(names, None, "Tell me about {{name}}.", sampling=COSTLY, retries=0, engine=engine)

    one_row()
    alone = median(one_row() for _ in range(repeats))
    print(f"{Path(structgen.__file__).parents[1]}: alone {alone:.2f} s", flush=True)
    threading.Thread(target=costly_rows, daemon=True).start()
    for _ in range(repeats):
        time.sleep(1.5)
        beside = one_row()
        print(f"  beside the costly rows {beside:.2f} s ({beside / alone - 1:+.0%})", flush=True)
    os._exit(0)  # The costly rows would keep the engine from closing.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkouts", type=Path, nargs="*", help="none: the structgen that Python finds")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=90, help="the most for each checkout")
    options = parser.parse_args()
    os.environ.update(STRUCTGEN_DTYPE=options.dtype, STRUCTGEN_THREADS=str(os.cpu_count()))
    if not options.checkouts:
        measure(options.model, options.repeats)
    command = [sys.executable, __file__, "--model", options.model, "--dtype", options.dtype]
    for checkout in options.checkouts:
        environment = os.environ | {"PYTHONPATH": str(checkout.resolve())}
        try:
            subprocess.run(
                [*command, f"--repeats={options.repeats}"], env=environment, timeout=options.seconds, check=True
            )
        except subprocess.TimeoutExpired:
            print(f"  stopped after {options.seconds} s", flush=True)


if __name__ == "__main__":
    main()
