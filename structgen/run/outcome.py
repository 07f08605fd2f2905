"""What an answer means for its row, and what to change when asking again."""

from dataclasses import replace
from typing import Any, NamedTuple

from structgen.engines.base import Answer, Cell, Request
from structgen.job.job import Job, Task, digest
from structgen.job.validation import Invalid
from structgen.records import Record, Row, Status

_RETRY_TEMPERATURE = 0.7


class Outcome(NamedTuple):
    """A record without its place in the table."""

    status: Status
    raw: str
    error: str | None = None
    output: Any = None
    confidence: dict[str, float | None] | None = None
    warnings: tuple[str, ...] = ()

    def record(self, index: int, sample: int, row: Row) -> Record:
        return {
            "row": index,
            "sample": sample,
            "input": row,
            "status": self.status,
            "output": self.output,
            "confidence": dict(self.confidence or ()),
            "error": self.error,
            "warnings": list(self.warnings),
            "raw": self.raw,
        }


def judge(job: Job, task: Task, request: Request, answer: Answer) -> Outcome:
    """Validate an answer as it stands."""
    try:
        output = job.validator.output(answer.text, task.cells, task.regex)
    except Invalid as error:
        if answer.finish == "end":
            return Outcome("invalid", answer.text, str(error), warnings=tuple(task.warnings))
    else:
        # A JSON object that validates is whole. Plain text or a bare number may validate and still be cut off.
        if answer.finish != "length" or (job.constraint and not answer.text[-1:].isdigit()):
            warnings = (*task.warnings, *job.validator.warnings(answer.text))
            return Outcome("valid", answer.text, None, output, job.confidence.of(answer, output), warnings)
    if answer.finish == "stop":
        reason = "A stop string cut the answer off. Remove it, or choose one that cannot occur in the answer."
    else:
        reason = (
            f"The answer was cut off at {request.sampling.max_new_tokens} new tokens or at the end of the model's "
            "context. Raise max_new_tokens, or bound the long fields with max_length."
        )
    return Outcome("truncated", answer.text, reason, warnings=tuple(task.warnings))


def revive(job: Job, task: Task, stored: Record) -> Outcome | None:
    """A stored row's outcome, or None if it was valid and no longer is: a class's validators may have changed."""
    output = None
    if stored["status"] == "valid":
        try:
            output = job.validator.output(stored["raw"], task.cells, task.regex)
        except Invalid:
            return None
    warnings = tuple(stored["warnings"])
    return Outcome(stored["status"], stored["raw"], stored["error"], output, stored["confidence"], warnings)


def next_try(job: Job, task: Task, last: Request, answer: Answer, outcome: Outcome, salt: int) -> Request | None:
    """A changed request that may do better, or None. Free text that ran to its limit is what the user asked for."""
    if outcome.status == "valid" or answer.finish == "stop" or last.grammar is None:
        return None
    sampling = last.sampling
    if outcome.status == "truncated":
        sampling = replace(sampling, max_new_tokens=min(2 * sampling.max_new_tokens, job.limits.max_new_tokens))
        if last is task.request and sampling != last.sampling and not salt:
            return last._replace(sampling=sampling)
    # Room alone did not help, or the answer broke a rule: leave the path that the model took.
    sampling = replace(sampling, temperature=max(sampling.temperature, _RETRY_TEMPERATURE))
    sampling = replace(sampling, top_k=-1 if sampling.top_k == 1 else sampling.top_k)
    if sampling.sampling_seed is not None:
        sampling = replace(sampling, sampling_seed=int.from_bytes(digest(sampling.sampling_seed, salt)[:4]))
    prompt = task.request.prompt
    if outcome.status == "invalid" and prompt.turns is not None:
        hint = f"\n\nAn earlier answer was refused. {outcome.error:.500}".encode(errors="replace").decode()
        prompt = prompt._replace(parts=(*prompt.parts, Cell(hint)))
    return last._replace(prompt=prompt, sampling=sampling)


def retry_warning(first: Request, last: Request, tries: int) -> str:
    changes = [
        f"{key} {getattr(last.sampling, key):g}"
        for key in ("max_new_tokens", "temperature")
        if getattr(last.sampling, key) != getattr(first.sampling, key)
    ]
    if last.prompt != first.prompt:
        changes.append("the error added to the prompt")
    return f"Asked {tries} times, the last with {' and '.join(changes) or 'a new sample'}."
