"""The built-in engine in int8 beside wider precisions: speed, memory with loading included, and fields right.

    python -m benchmarks.precision FOLDER --avx2

FOLDER holds restaurants.csv and banking.csv, each with an -examples.csv. Rows come from the second half of each table,
with the 8 examples. Each precision has a process of its own; the last is the one that the others are compared with.
"""

import argparse
from contextlib import closing
from pathlib import Path
from typing import Any

from benchmarks.contenders import Worker, add_machine_flags, describe
from benchmarks.workloads import WORKLOADS, distinct, parse, read_rows, share_right


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--precisions", nargs="+", default=["int8", "float32"])
    parser.add_argument("--rows", type=int, default=64)
    add_machine_flags(parser)
    options = parser.parse_args()
    requests = {}
    for name in ("restaurants", "banking"):
        rows, examples = (read_rows(options.folder / f"{name}{suffix}.csv") for suffix in ("", "-examples"))
        rows = distinct(rows[len(rows) // 2 :])
        # Evenly spaced, in case the table is sorted.
        count = min(options.rows, len(rows))
        spaced = [rows[at * len(rows) // count] for at in range(count)]
        requests[name] = {"workload": name, "rows": spaced, "examples": examples}
    print(describe(options))
    print("| Table | Precision | Rows | Rows/s | Fields right | Peak MB | First row |\n" + "| --- " * 7 + "|")
    replies: dict[tuple[str, str], dict[str, Any]] = {}
    for precision in options.precisions:
        options.dtype = precision
        with closing(Worker("structgen", options.model, options)) as worker:
            for name, request in requests.items():
                reply = replies[name, precision] = worker.run(request)
                rows = request["rows"]
                right = share_right(rows, [parse(WORKLOADS[name].schema, text) for text in reply["texts"]])
                print(
                    f"| {name} | {precision} | {len(rows)} | {len(rows) / reply['seconds']:.3f} | {right:.1%} "
                    f"| {reply['peak_mb']:,.0f} | {reply['first']:.0f} of {reply['seconds']:.0f} s |",
                    flush=True,
                )
    for (name, precision), reply in replies.items():
        if (base := replies[name, options.precisions[-1]]) is not reply:
            same = sum(one == other for one, other in zip(reply["texts"], base["texts"], strict=True))
            ratio = base["seconds"] / reply["seconds"]
            print(f"{name}: {precision} has {ratio:.2f}× the rows/s, and the same answer on {same} rows.")


if __name__ == "__main__":
    main()
