"""Time and memory of reading a folder of typed documents, at one size and at ten times that.

    python -m benchmarks.documents . OTHER_CHECKOUT

Each reading has a process of its own. The time includes loading the parsers; the memory includes the workers'.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import cycle
from pathlib import Path

import psutil

from tests.support.documents import INVOICE_FORMATS, write_document

PARAGRAPHS = [
    f"Paragraph {number} says that the goods left the depot on time and arrived whole." for number in range(50)
]
READ = f"""
import sys, time
from structgen.tables import open_table
start = time.perf_counter()
count = sum({PARAGRAPHS[-1]!r} in row["text"] for row in open_table(sys.argv[1]))
print(count, time.perf_counter() - start)
"""


def family_memory(pid: int) -> float:
    """Of a process and all that it started, in MB."""
    total = 0
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        for member in (process, *process.children(recursive=True)):
            total += member.memory_info().rss
    return total / 2**20


def read(checkout: Path, folder: Path) -> tuple[int, float, float]:
    """Documents read, seconds, and the peak of memory in MB."""
    command, peak = [sys.executable, "-c", READ, str(folder)], 0.0
    with subprocess.Popen(command, cwd=checkout, stdout=subprocess.PIPE, text=True) as process:
        while process.poll() is None:
            peak = max(peak, family_memory(process.pid))
            time.sleep(0.2)
        count, seconds = process.communicate()[0].split()
    return int(count), float(seconds), peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkouts", type=Path, nargs="*", default=[Path()])
    parser.add_argument("--documents", type=int, default=1_000, help="in the smaller folder")
    parser.add_argument("--formats", nargs="+", choices=INVOICE_FORMATS, default=INVOICE_FORMATS)
    options = parser.parse_args()
    print(f"One-page documents, in equal shares: {', '.join(options.formats)}")
    with tempfile.TemporaryDirectory() as scratch:
        originals = [Path(scratch, f"original.{ending}") for ending in options.formats]
        for path in originals:
            write_document(path, PARAGRAPHS)
        for size in (options.documents, options.documents * 10):
            folder = Path(scratch, str(size))
            folder.mkdir()
            for number, original in zip(range(size), cycle(originals)):
                os.link(original, folder / f"{number:06}{original.suffix}")
            for checkout in options.checkouts:
                count, seconds, peak = read(checkout, folder)
                print(f"{checkout}: {count:,} of {size:,} read in {seconds:.1f} s, peak {peak:,.0f} MB", flush=True)


if __name__ == "__main__":
    main()
