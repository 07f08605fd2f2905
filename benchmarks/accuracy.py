"""Fields right and confidence AUROC, greedy, beside Outlines with the JSON Schema in its prompt.

    python -m benchmarks.accuracy FOLDER --model ID --peer-python PYTHON

FOLDER holds restaurants.csv and banking.csv, each with an -examples.csv. The default prompt was chosen on the first
half of each table, so figures come from the second. Also runs the opening recipe on 32 well-known characters.
"""

import argparse
import json
from contextlib import closing
from pathlib import Path
from typing import Any

from benchmarks.characters import ROWS as CHARACTERS
from benchmarks.contenders import Worker, add_machine_flags
from benchmarks.workloads import WORKLOADS, marks, parse, read_rows, share_right


def report(label: str, name: str, rows: list[dict[str, str]], reply: dict[str, Any]) -> None:
    outputs = [parse(WORKLOADS[name].schema, text) for text in reply["texts"]]
    sure: dict[bool, list[float]] = {True: [], False: []}
    for row, output, confidence in zip(rows, outputs, reply["confidence"], strict=True):
        for field, right in marks(row, output).items() if confidence else ():
            sure[right].append(confidence[field])
    pairs = [(right > wrong) + (right == wrong) / 2 for right in sure[True] for wrong in sure[False]]
    auroc = f"{sum(pairs) / len(pairs):.3f}" if pairs else ""
    valid = f"{sum(map(bool, outputs))} of {len(rows)}"
    print(f"| {name} | {label} | {valid} | {share_right(rows, outputs):.1%} | {auroc} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--peer-python")
    parser.add_argument("--half", type=int, choices=[1, 2], default=2)
    parser.add_argument("--tables", nargs="+", default=["restaurants", "banking"])
    parser.add_argument("--peer-only", action="store_true")
    add_machine_flags(parser)
    options = parser.parse_args()
    tables = {}
    for name in options.tables:
        rows = read_rows(options.folder / f"{name}.csv")
        tables[name] = rows[: len(rows) // 2] if options.half == 1 else rows[len(rows) // 2 :]
    print(f"| {options.model}, {options.dtype} | | Valid | Fields right | AUROC |\n" + "| --- " * 5 + "|")

    if not options.peer_only:
        with closing(Worker("structgen", options.model, options)) as worker:
            report(
                "opening recipe", "names", CHARACTERS[:32], worker.run({"workload": "names", "rows": CHARACTERS[:32]})
            )
            for name, rows in tables.items():
                examples = read_rows(options.folder / f"{name}-examples.csv")
                for label, given in (("no examples", None), (f"{len(examples)} examples", examples)):
                    report(label, name, rows, worker.run({"workload": name, "rows": rows, "examples": given}))
    if options.peer_python:
        with closing(Worker("outlines", options.model, options, options.peer_python)) as worker:
            for name, rows in tables.items():
                schema, prompt = WORKLOADS[name]
                described = json.dumps(schema.model_json_schema())
                template = f"Answer with JSON that follows this JSON Schema:\n{described}\n\n{prompt}"
                chats = [[{"role": "user", "content": template.replace("{{text}}", row["text"])}] for row in rows]
                report("Outlines", name, rows, worker.run({"workload": name, "chats": chats, "batch": 20}))


if __name__ == "__main__":
    main()
