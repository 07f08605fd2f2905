"""Time and memory of reading a folder of documents, at one size and at ten times that.

python -m benchmarks.documents
"""

import argparse
import importlib
import multiprocessing
import os
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle
from pathlib import Path

from structgen.tables import open_table
from tests.support.documents import INVOICE_FORMATS, write_document

PARAGRAPHS = [
    f"Paragraph {number} says that the goods left the depot on time and arrived whole." for number in range(50)
]


def read(folder: Path) -> tuple[int, float, float]:
    """Documents read, seconds, and the peak of this process's memory in MB (Linux only)."""
    for library in ("bs4", "charset_normalizer", "docx", "pypdfium2"):
        importlib.import_module(library)
    start = time.perf_counter()
    count = sum(PARAGRAPHS[-1] in row["text"] for row in open_table(folder))
    seconds = time.perf_counter() - start
    # Unlike ru_maxrss, this peak is not inherited from the parent process.
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return count, seconds, int(peak) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--documents", type=int, default=1_000, help="in the smaller folder")
    options = parser.parse_args()
    print(f"One-page documents, in equal shares: {', '.join(INVOICE_FORMATS)}")
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        originals = [Path(scratch, f"original.{ending}") for ending in INVOICE_FORMATS]
        for path in originals:
            write_document(path, PARAGRAPHS)
        for size in (options.documents, options.documents * 10):
            folder = Path(scratch, str(size))
            folder.mkdir()
            for number, original in zip(range(size), cycle(originals)):
                os.link(original, folder / f"{number:06}{original.suffix}")
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                count, seconds, peak = process.submit(read, folder).result()
            print(f"{count:,} of {size:,} documents read: {seconds:.1f} s, peak {peak:,.0f} MB", flush=True)
            results.append((seconds, peak))
    time_ratio, memory_ratio = (large / small for small, large in zip(*results, strict=True))
    print(f"{time_ratio:.1f}× the time, {memory_ratio:.2f}× the memory")


if __name__ == "__main__":
    main()
