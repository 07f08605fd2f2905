"""What text recognition finds in photos of receipts, and its time beside RapidOCR's with its default settings.

    python -m benchmarks.photos FOLDER LABELS.csv

The labels have the columns file, gold_total and gold_date, as printed. A value counts as found if the text holds it,
whatever its case and spacing, and not as part of a longer number. Both times include loading the models.
"""

import argparse
import os
import re
import resource
import time
from collections.abc import Callable
from pathlib import Path

from structgen.tables import open_table


def ours(photos: list[Path]) -> list[str]:
    return [row["text"] for row in open_table(photos)]


def untuned(photos: list[Path]) -> list[str]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    from rapidocr import RapidOCR

    library = RapidOCR(params={"Global.log_level": "error"})
    return ["\n".join(library(photo).txts or ()) for photo in photos]


def holds(text: str, value: str) -> bool:
    return bool(re.search(r"(?<!\d)" + r"\s*".join(map(re.escape, value.split())) + r"(?!\d)", text, re.IGNORECASE))


def processor_seconds() -> float:
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def measure(read: Callable[[list[Path]], list[str]], folder: Path, labels: list[dict[str, str]]) -> None:
    start, used = time.perf_counter(), processor_seconds()
    texts = read([folder / row["file"] for row in labels])
    wall, used = ((time.perf_counter() - start) / len(labels), (processor_seconds() - used) / len(labels))
    totals, dates = (
        sum(holds(text, row[column]) for text, row in zip(texts, labels, strict=True))
        for column in ("gold_total", "gold_date")
    )
    print(
        f"{read.__name__}: {totals} totals and {dates} dates of {len(labels)}; "
        f"a photo takes {wall:.2f} s, and {used:.2f} s of processor time",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("labels", type=Path)
    parser.add_argument("--photos", type=int, help="only the first so many")
    parser.add_argument("--only", choices=["ours", "untuned"])
    options = parser.parse_args()
    labels = sorted(open_table(options.labels), key=lambda row: row["file"].casefold())[: options.photos]
    for read in (ours, untuned):
        if options.only in (None, read.__name__):
            measure(read, options.folder, labels)


if __name__ == "__main__":
    main()
