"""Progress and the summary of a run, on stderr."""

import sys
import time
from collections import Counter
from collections.abc import Generator, Iterator
from pathlib import Path

from tqdm import tqdm

from structgen.job import Job
from structgen.quality.scoring import Scores
from structgen.records import Record
from structgen.run.work import Work

_FAULTS_SHOWN = 5


class Report:
    def __init__(self, job: Job, work: Work) -> None:
        self.scores = Scores(job.fields)
        self._work = work
        self._statuses: Counter[str] = Counter()
        self._faults: list[str] = []
        self._warned = 0
        self._start = time.monotonic()
        if work.done_before:
            _say(f"Resuming: {work.done_before:,} of {work.total:,} rows are stored.")
        interval = 0.2 if sys.stderr.isatty() else 5
        self._bar = tqdm(total=work.total, initial=work.done_before, unit=" rows", smoothing=0, mininterval=interval)

    @property
    def all_valid(self) -> bool:
        return self._statuses.keys() <= {"valid"}

    def follow(self, records: Iterator[Record]) -> Generator[Record, None, None]:
        for record in records:
            self._statuses[record["status"]] += 1
            self._warned += bool(record["warnings"])
            self.scores.add(record)
            if record["error"] and len(self._faults) < _FAULTS_SHOWN:
                self._faults.append(f"Row {record['row'] + 1}, {record['status']}: {record['error']}")
            self._bar.update(max(0, min(self._work.added + self._work.done_before, self._bar.total) - self._bar.n))
            yield record

    def close(self) -> None:
        self._bar.close()

    def summarise(self, output: Path) -> None:
        rate = self._work.added / (time.monotonic() - self._start)
        others = "".join(f", {count:,} {status}" for status, count in self._statuses.items() if status != "valid")
        total = self._statuses.total()
        _say(f"{self._statuses['valid']:,} of {total:,} rows valid{others}; {rate:,.2f} rows/s. Wrote {output}.")
        for fault in self._faults:
            _say(fault)
        if not self.all_valid:
            _say("Add --retry-failed to the command to keep the valid rows and ask again for the others.")
        if self._warned:
            _say(f"{self._warned:,} rows have warnings, which .json and .jsonl output holds.")
        for name, (right, scored) in self.scores.accuracy().items():
            _say(f"Accuracy of {name}: {right / scored:.1%} ({right:,} of {scored:,})")


def _say(line: str) -> None:
    print(line, file=sys.stderr)
