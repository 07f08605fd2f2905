"""Dates and totals of receipts, and dates and states of contracts: how many are right, and how fast.

    python -m benchmarks.values FOLDER receipts receipts-plain --texts FILE
    python -m benchmarks.values FOLDER contracts contracts-by-parts contracts-tenfold --rows 3

FOLDER holds receipts/, receipts.csv and contracts.csv. Methods were chosen on the first half of each table, so figures
come from the second. The photos' text is kept in FILE, so that the time is the model's alone and a release that reads
no photos gets the same text. `receipts-plain` and `contracts-by-parts` run on such a release, with --without-options.
"""

import argparse
import datetime
import json
import time
from collections import Counter
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any

from dateutil.parser import parse as parse_date
from pydantic import BaseModel, Field, create_model

import structgen
from benchmarks.workloads import hardware, read_rows
from structgen import Quote
from structgen.tables import as_table, open_table, split_table

WORDS = 600
DATE, TOTAL = "The date of the purchase", "The final total to pay, with tax"
START, STATE = "The date on which the agreement takes effect", "The name of the state whose law governs the agreement"
Rows = list[dict[str, Any]]


def schema_of(task: str) -> type[BaseModel]:
    """Made when asked for, since an earlier release refuses a quoted date."""
    quoted = Quote("text")
    fields: dict[str, tuple[Any, str]]
    if task == "receipts":
        fields = {"date": (Annotated[datetime.date, quoted], DATE), "total": (Annotated[Decimal, quoted], TOTAL)}
    elif task == "receipts-plain":
        fields = {"date": (datetime.date, DATE), "total": (Decimal, TOTAL)}
    elif task == "contracts-by-parts":
        fields = {"effective_date": (datetime.date | None, START), "state": (Annotated[str, quoted] | None, STATE)}
    else:
        fields = {"effective_date": (Annotated[datetime.date, quoted], START), "state": (Annotated[str, quoted], STATE)}
    described: dict[str, Any] = {name: (kind, Field(description=text)) for name, (kind, text) in fields.items()}
    return create_model("Receipt" if task.startswith("receipts") else "Contract", **described)


def is_right(name: str, value: Any, gold: str) -> bool:
    if value is None:
        return False
    if name == "total":
        return Decimal(value) == Decimal(gold.replace(",", ""))
    if name.endswith("date"):
        return value == str(parse_date(gold, dayfirst=not gold[:4].isdigit()).date())
    return " ".join(value.casefold().split()) == gold.casefold()


def rows_of(task: str, options: argparse.Namespace) -> Rows:
    rows = read_rows(options.folder / f"{task.partition('-')[0]}.csv")
    rows = (rows[: len(rows) // 2] if options.half == 1 else rows[len(rows) // 2 :])[: options.rows]
    if task.startswith("receipts"):
        if not options.texts.exists():
            lines = (json.dumps(row) + "\n" for row in open_table(options.folder / "receipts"))
            options.texts.write_text("".join(lines), encoding="utf-8")
        texts = {row["file"]: row["text"] for row in map(json.loads, options.texts.read_text("utf-8").splitlines())}
        return [row | {"text": texts[row["file"]]} for row in rows]
    return [row | {"text": "\n\n".join([row["text"]] * (10 if task.endswith("tenfold") else 1))} for row in rows]


def measure(task: str, rows: Rows, engine: Any, options: argparse.Namespace) -> None:
    kind, schema = task.partition("s")[0], schema_of(task)
    given = {"date_order": "dmy"} if kind == "receipt" else {"date_order": "mdy", "passages": WORDS}
    table = as_table([{"id": place, "text": row["text"]} for place, row in enumerate(rows)])
    if task == "contracts-by-parts":
        table, given = split_table(table, WORDS), {"date_order": "mdy"}
    prompt, sampling = f"Copy the details of this {kind}.\n\n{{{{text}}}}", {"temperature": 0, "max_new_tokens": 128}
    start = time.perf_counter()
    result = structgen.generate(
        table, schema, prompt, sampling=sampling, engine=engine, **({} if options.without_options else given)
    )
    seconds, records = time.perf_counter() - start, result.records()
    right: Counter[str] = Counter()
    for place, row in enumerate(rows):
        outputs = [one["output"] for one in records if one["input"]["id"] == place and one["status"] == "valid"]
        for name in schema.model_fields:  # Where there are parts, they vote.
            votes = Counter(output[name] for output in outputs if output[name] is not None)
            value = max(votes, key=votes.__getitem__, default=None)
            right[name] += (mark := is_right(name, value, row[f"gold_{name}"]))
            if options.show and not mark:
                print(f"  row {place + 1}, {name}: {value!r} for {row[f'gold_{name}']!r}")
    scores = ", ".join(f"{name} {count} of {len(rows)}" for name, count in right.items())
    print(f"| {task} | {scores} | {len(rows) / seconds:.3f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    tasks = ["receipts", "receipts-plain", "contracts", "contracts-by-parts", "contracts-tenfold"]
    parser.add_argument("tasks", nargs="+", choices=tasks)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--half", type=int, choices=[1, 2], default=2)
    parser.add_argument("--rows", type=int)
    parser.add_argument("--texts", type=Path, default=Path("receipts.jsonl"))
    parser.add_argument("--without-options", action="store_true", help="pass neither date_order nor passages")
    parser.add_argument("--show", action="store_true", help="print the wrong values")
    options = parser.parse_args()
    print(f"{options.model}, {hardware()}\n\n| | Right | Rows/s |\n| --- | --- | --- |")
    with structgen.open_engine("local", model=options.model) as engine:
        structgen.generate(["Ann"], None, "{{name}}", sampling={"max_new_tokens": 2}, engine=engine)
        for task in options.tasks:
            measure(task, rows_of(task, options), engine, options)


if __name__ == "__main__":
    main()
