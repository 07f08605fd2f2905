"""Progress and the summary of a run, on stderr."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tqdm import tqdm

from structgen.cli.output import STANDARD_OUTPUT, say
from structgen.quality.counts import can_count
from structgen.quality.gold import gold_columns
from structgen.records import Record
from structgen.run.opened import Run
from structgen.run.work import Work

_FAULTS_SHOWN = 5


class _Tally:
    def __init__(self, records: Iterable[Record]) -> None:
        self.statuses: Counter[str] = Counter()
        self.faults: list[str] = []
        self.warned = 0
        for record in records:
            self.statuses["empty" if record.get("skipped") else record["status"]] += 1
            self.warned += bool(record["warnings"])
            if record["error"] and len(self.faults) < _FAULTS_SHOWN:
                self.faults.append(f"Row {record['row'] + 1}, {record['status']}: {record['error']}")


class Report:
    def __init__(self, work: Work, run: Run) -> None:
        self._work, self._run = work, run
        self._tally = _Tally(())
        self._start = time.monotonic()

    @property
    def all_valid(self) -> bool:
        return self._tally.statuses.keys() <= {"valid", "empty"}

    def follow(self) -> None:
        """Do the work, with a progress bar."""
        work = self._work
        if work.done_before:
            say(f"Resuming: {work.done_before:,} of {work.total:,} rows are stored.")
        interval = _interval()
        with tqdm(total=work.total, initial=work.done_before, unit=" rows", smoothing=0, mininterval=interval) as bar:

            def advanced(record: Record) -> Record:
                if (more := min(work.added + work.done_before, bar.total) - bar.n) > 0:
                    bar.update(more)
                return record

            self._tally = _Tally(map(advanced, work))

    def summarise(self, output: Path, fresh: bool) -> None:
        run = self._run
        if checked := run.stored.info().checked:
            self._tally = _Tally(run.records())  # A failed row may have been filled in.
        statuses = self._tally.statuses
        rate = self._work.added / (time.monotonic() - self._start)
        others = "".join(f", {count:,} {status}" for status, count in statuses.items() if status != "valid")
        wrote = "" if output == STANDARD_OUTPUT else f" Wrote {output}."
        say(f"{statuses['valid']:,} of {statuses.total():,} rows valid{others}; {rate:,.2f} rows/s.{wrote}")
        if run.job and run.job.unique:
            missing = statuses.total() - statuses["valid"]
            say(f"{statuses['valid']:,} distinct rows" + (f"; {missing:,} more could not be had." if missing else "."))
        for fault in self._tally.faults:
            say(fault)
        if not self.all_valid:
            flag = "Put --retry-failed in place of --fresh" if fresh else "Add --retry-failed to the command"
            say(f"{flag} to keep the valid rows and ask again for the others.")
        if self._tally.warned:
            say(f"Rows with warnings: {self._tally.warned:,}. The output has them.")
        for line in accuracy_lines(run, bool(checked)):
            say(line)


@contextmanager
def reading_bar() -> Iterator[Callable[[int, int], None]]:
    """Takes the files that are read and their number. It shows only if reading takes a while."""
    with tqdm(desc="Reading", unit=" files", delay=2, leave=False, mininterval=_interval()) as bar:

        def progress(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield progress


def accuracy_lines(run: Run, checked: bool) -> list[str]:
    has_gold, comparison = gold_columns(run.columns, run.fields), run.comparison()
    lines = [*(run.scores().lines() if has_gold else ()), *(comparison.lines() if comparison else ())]
    if checked:
        counts = (run.counts(field.name) for field in run.fields if can_count(field))
        return [*lines, *(line for one in counts for line in one.lines()), *run.statement()]
    return (
        lines
        if has_gold
        else [*lines, f"To check a sample and learn how right the table is: structgen review {run.id}"]
    )


def _interval() -> float:
    return 0.2 if sys.stderr.isatty() else 5
