"""The memory of the SGLang that we start over a job with a quoted field, and what flushing its grammars costs.

    PYTHONPATH=tests/support/shim python -m benchmarks.grammar_memory

Each row quotes its own 100 random words. The prompt leaves them out and the answers are a word or two, so that, as on
a GPU, much of the time goes to grammars. The cache's budget is lowered so that a few minutes hold several flushes.
The job runs in four parts: flushed, unbounded, unbounded, flushed. The shim is needed only where there is no GPU.
"""

import argparse
import random
import time
from typing import Annotated, NamedTuple

import psutil
from pydantic import BaseModel

import structgen
from benchmarks.workloads import hardware
from structgen.engines.sglang.child import Child

WORDS = "river stone market winter garden letter window bridge silver morning forest candle harbour meadow".split()  # noqa: SIM905
PROMPT = 'One word each.\n1: {"word": "river"}\n2: {"word": "stone"}\n3: {"word": "market"}\n{{number}}: '


class Word(BaseModel):
    word: Annotated[str, structgen.Quote("text")]


class Part(NamedTuple):
    seconds: float
    valid: int
    flushes: int
    peaks: list[float]  # MB, in each quarter of the rows


def memory(child: Child) -> float:
    return sum(process.memory_info().rss for process in psutil.Process(child.pid).children(recursive=True)) / 1e6


def run_part(child: Child, count: int, budget: int, seed: int) -> Part:
    chance = random.Random(seed)
    rows = [{"number": str(row + 4), "text": " ".join(chance.choices(WORDS, k=100))} for row in range(count)]
    child.grammars.budget, flushes = budget, child.flushes
    valid, sizes, began = 0, [], time.perf_counter()
    for record in structgen.stream(rows, Word, PROMPT, sampling={"temperature": 0}, chat=False, engine=child):
        valid += record["status"] == "valid"
        sizes.append(memory(child))
    peaks = [max(sizes[count * quarter // 4 : count * (quarter + 1) // 4]) for quarter in range(4)]
    return Part(time.perf_counter() - began, valid, child.flushes - flushes, peaks)


def measure(child: Child, count: int, budget: int) -> None:
    default = child.grammars.budget
    run_part(child, 4, budget, seed=0)  # The first requests load code.
    print("| Part | Rows/s | Valid | Flushes | Peak MB in each quarter |\n| --- | --- | --- | --- | --- |")
    seconds = {True: 0.0, False: 0.0}
    for seed, flushed in enumerate((True, False, False, True), 1):
        part = run_part(child, count, budget if flushed else 1 << 60, seed)
        seconds[flushed] += part.seconds
        name, peaks = "Flushed" if flushed else "Unbounded", ", ".join(f"{peak:,.0f}" for peak in part.peaks)
        print(
            f"| {name} | {count / part.seconds:.2f} | {part.valid} of {count} | {part.flushes} | {peaks} |", flush=True
        )
    print(f"\nFlushing costs {1 - seconds[False] / seconds[True]:.1%} of rows/s.")
    print(f"The default budget here is {default / 1e6:,.0f} MB, so its flushes are {default / budget:.0f} times rarer.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--rows", type=int, default=96, help="in each of the four parts")
    parser.add_argument("--budget", type=int, default=100, help="MB of grammars between two flushes")
    parser.add_argument("--batch", type=int, default=8, help="SGLang's max_running_requests")
    options = parser.parse_args()
    with structgen.open_engine("sglang", options.model, max_running_requests=options.batch) as child:
        assert isinstance(child, Child)
        print(f"{child.model} on {child.device}; {hardware()}; a budget of {options.budget} MB\n")
        measure(child, options.rows, options.budget * 10**6)


if __name__ == "__main__":
    main()
