"""Whether costly files spare the other rows of their folder, and a second visitor's page, under a cap on memory.

    python -m benchmarks.costly_documents FOLDER

The folder is read on a thread of the page's server, as an upload is. The cap is on each process's address space, as
`ulimit -v` sets it (Linux only); the peak is the sum of what the server and its workers hold.
"""

import argparse
import os
import resource
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import httpx

from benchmarks.documents import family_memory
from structgen.tables import open_table
from tests.ui.site import running


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cap-mb", type=int, default=4_096)
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_AS, (options.cap_mb << 20,) * 2)
    waits, peak = [], 0.0
    with tempfile.TemporaryDirectory() as home, running(Path(home)) as url, ThreadPoolExecutor(1) as thread:
        with httpx.Client(trust_env=False) as visitor:
            visitor.get(url, timeout=60)
            start, reading = time.perf_counter(), thread.submit(open_table, options.folder)
            while not reading.done():
                waits.append(visitor.get(url, timeout=60).raise_for_status().elapsed.total_seconds())
                peak = max(peak, family_memory(os.getpid()))
                time.sleep(0.1)
        seconds = time.perf_counter() - start
    faults = [row.fault for row in reading.result().input_rows()]
    print(f"{faults.count(None)} of {len(faults)} files read in {seconds:.1f} s, peak {peak:,.0f} MB")
    print(f"The page answered {len(waits)} times: median {median(waits):.2f} s, slowest {max(waits):.2f} s")


if __name__ == "__main__":
    main()
