"""From a row to the request that answers it."""

from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from structgen.compiler import compile_pattern, narrowed
from structgen.engines.base import Prompt, Request, Turn
from structgen.errors import InputError, RowError, blame
from structgen.job.sampling import sampling_columns
from structgen.prompt.template import read_cells
from structgen.records import InputRow, OutputField, Row, digest

if TYPE_CHECKING:
    from structgen.job.job import Job

SPLIT_HINT = "A long text can be split into several rows (--split WORDS)."


class Advice(NamedTuple):
    """What solved rows tell about one row."""

    turns: tuple[Turn, ...]  # the shared messages, which then hold no examples
    examples: tuple[Turn, ...]
    # The choices left to a field, each with its chance of being right. One choice settles the field.
    choices: dict[OutputField, dict[Any, float]]

    def settles(self, fields: list[OutputField]) -> bool:
        return all(len(self.choices.get(field, ())) == 1 for field in fields)


class Task(NamedTuple):
    """One answer to get. `key` is equal for tasks that must get the same answer, and None for sampled ones."""

    request: Request
    cells: dict[str, str]
    warnings: list[str]
    key: bytes | None
    advice: Advice | None = None


class Planner:
    """A job bound to a table's columns."""

    def __init__(self, job: "Job", columns: list[str]) -> None:
        self._job = job
        self._bound = job.bind(columns)
        # All that a request holds besides its row.
        self._shared_key = lru_cache(maxsize=64)(
            lambda sampling: digest(job.request_key, job.template.text, sampling.as_dict()).hex()
        )
        self.sampling_columns = sampling_columns(columns)
        with blame("sampling"):
            job.sampling.check_columns(self.sampling_columns)

    def __call__(self, row: Row, index: int, sample: int) -> Task:
        return self.task(InputRow(row), index, sample)

    def cells(self, row: InputRow) -> dict[str, str]:
        return read_cells(row, self._bound)

    def task(self, row: InputRow, index: int, sample: int, advice: Advice | None = None) -> Task:
        """Raises RowError."""
        job = self._job
        if row.fault:
            raise RowError(row.fault)
        try:
            sampling = job.sampling.of(row.cells, index, sample, self.sampling_columns)
        except InputError as error:  # Rows that can be read only once were not checked in advance.
            raise RowError(str(error)) from None
        cells = self.cells(row)
        parts = job.template.fill(cells)
        if (size := sum(map(len, parts))) > job.limits.max_prompt_chars:
            raise RowError(
                f"This row's prompt has {size:,} characters, past the limit of {job.limits.max_prompt_chars:,}. "
                f"Shorten its cells. {SPLIT_HINT}"
            )
        warnings = [f'The cell in the column "{name}" is empty.' for name, text in cells.items() if not text]
        prompt = Prompt(advice.turns, parts, advice.examples) if advice else Prompt(job.turns, parts)
        if job.model and (constraint := job.constraint):
            if advice and advice.choices and not advice.settles(job.fields):
                constraint = narrowed(job.model, {field.path: list(left) for field, left in advice.choices.items()})
            grammar, loose = constraint._for_row(cells)
            request = Request(prompt, sampling, grammar)
            warnings += loose
        else:
            request = Request(prompt, sampling, compile_pattern(sampling.regex) if sampling.regex else None)
        repeatable = sampling.greedy and not job.unique
        key = digest(self._shared_key(sampling), cells, advice) if repeatable else None
        return Task(request, cells, warnings, key, advice)
