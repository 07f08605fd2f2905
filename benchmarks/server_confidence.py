"""Whether confidence still ranks cells on servers that score before the mask, beside the built-in engine.

    python -m benchmarks.server_confidence FOLDER --rows 60

FOLDER holds banking.csv or restaurants.csv. Needs llama-server and ollama on PATH. Each engine answers the same rows
greedily with the same weights. AUROC is the chance that a right cell is surer than a wrong one, among those that
have a confidence.
"""

import argparse
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import structgen
from benchmarks.workloads import GREEDY, WORKLOADS, distinct, hardware, marks, read_rows
from tests.support.llama import gguf_file, llama_server, ollama
from tests.support.sglang import MODEL


def report(label: str, rows: list[dict[str, str]], records: list[Any]) -> None:
    cells = [
        (right, record["confidence"][field])
        for row, record in zip(rows, records, strict=True)
        if record["status"] == "valid"
        for field, right in marks(row, record["output"]).items()
    ]
    good, bad = ([sure for right, sure in cells if right is kind and sure is not None] for kind in (True, False))
    pairs = [(one > other) + (one == other) / 2 for one in good for other in bad]
    auroc = f"{sum(pairs) / len(pairs):.3f}" if pairs else ""
    right = sum(right for right, _ in cells)
    print(f"| {label} | {len(cells)} | {right} | {len(good) + len(bad)} | {auroc} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default=MODEL, help="one of the SmolLM2 family")
    parser.add_argument("--table", choices=["banking", "restaurants"], default="banking")
    parser.add_argument("--rows", type=int, default=60)
    parser.add_argument("--engines", nargs="+", default=["local", "llama-server", "ollama"])
    options = parser.parse_args()
    rows = distinct(read_rows(options.folder / f"{options.table}.csv"))[-options.rows :]
    schema, prompt = WORKLOADS[options.table]
    print(f"{hardware()}; {options.model}, {len(rows)} rows of {options.table}\n")
    print("| Engine | Cells | Right | With a confidence | AUROC |\n" + "| --- " * 5 + "|")
    with TemporaryDirectory() as folder:
        path = gguf_file(folder, options.model)
        servers = {
            "local": nullcontext("local"),
            "llama-server": llama_server(path),
            "ollama": ollama(path, Path(folder)),
        }
        for label in options.engines:
            model = options.model if label == "local" else None
            with servers[label] as spec, structgen.open_engine(spec, model) as engine:
                texts = [{"text": row["text"]} for row in rows]
                report(label, rows, structgen.generate(texts, schema, prompt, sampling=GREEDY, engine=engine).records())


if __name__ == "__main__":
    main()
