"""From a folder of invented invoices to a workbook with a row for each item, by the command line.

python -m benchmarks.invoices

Items are compared in order. Each missing or surplus item counts as wrong in all its fields.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from decimal import Decimal
from itertools import zip_longest
from pathlib import Path
from typing import Any

from structgen.tables import open_table
from tests.support.documents import INVOICE_FORMATS, write_invoices

ITEM_FIELDS = ("what", "quantity", "unit_price")
INVOICE_FIELDS = ("supplier", "number", "date")


def same(field: str, cell: Any, right: Any) -> bool:
    if field == "unit_price":
        return Decimal(str(cell)) == Decimal(right)
    return str(cell).casefold() == str(right).casefold()


def report(workbook: Path, answers: dict[str, Any]) -> None:
    by_file = defaultdict(list)
    for row in open_table(workbook):
        by_file[row["file"]].append(row)
    right: Counter[str] = Counter()
    items = 0
    for name, answer in answers.items():
        right.update(field for field in INVOICE_FIELDS if same(field, by_file[name][0][field], answer[field]))
        for row, item in zip_longest((row for row in by_file[name] if row["_item"]), answer["items"]):
            items += 1
            if row and item:
                right.update(field for field in ITEM_FIELDS if same(field, row[f"items.{field}"], item[field]))
    cells, total = sum(right[field] for field in ITEM_FIELDS), items * len(ITEM_FIELDS)
    print(f"Item fields right: {cells} of {total}, {cells / total:.1%}")
    for fields, count in ((ITEM_FIELDS, items), (INVOICE_FIELDS, len(answers))):
        print(", ".join(f"{field} {right[field]} of {count}" for field in fields))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--invoices", type=int, default=20)
    options = parser.parse_args()
    print(f"{options.model}, {options.invoices} invoices as {', '.join(INVOICE_FORMATS)}", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        folder, workbook = Path(scratch, "invoices"), Path(scratch, "items.xlsx")
        folder.mkdir()
        answers = write_invoices(folder, options.invoices)
        command = [
            "run",
            folder,
            "--recipe",
            "invoices",
            "--explode",
            "items",
            "--model",
            options.model,
            "-o",
            workbook,
        ]
        start = time.perf_counter()
        # The exit status is not 0 when a row fails, and such a row counts as wrong.
        subprocess.run([sys.executable, "-m", "structgen", *command], env=os.environ | {"STRUCTGEN_HOME": scratch})
        print(f"{time.perf_counter() - start:.0f} s, with loading the model")
        report(workbook, answers)


if __name__ == "__main__":
    main()
