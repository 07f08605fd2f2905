"""What an answer means for its row."""

from typing import Any, NamedTuple

from structgen.engines.base import Answer, Request
from structgen.job import Job
from structgen.job.planner import Task
from structgen.job.validation import Invalid
from structgen.quality.outputs import readings
from structgen.records import Record, Row, Status
from structgen.schema import answer_json


class Outcome(NamedTuple):
    """A record without its place in the table."""

    status: Status
    raw: str
    error: str | None = None
    output: Any = None
    confidence: dict[str, float | None] | None = None
    warnings: tuple[str, ...] = ()
    item_confidence: dict[str, list[dict[str, float | None]]] | None = None
    settled_by: dict[str, str] | None = None
    sampled: bool = False  # whether a retry left the greedy path, so that later runs must not reuse the answer

    def record(self, index: int, sample: int, row: Row, model: str) -> Record:
        record: Record = {
            "row": index,
            "sample": sample,
            "input": row,
            "status": self.status,
            "output": self.output,
            "confidence": dict(self.confidence or ()),
            "error": self.error,
            "warnings": list(self.warnings),
            "raw": self.raw,
            "model": model,
        }
        if self.item_confidence:
            record["item_confidence"] = self.item_confidence
        if self.settled_by:
            record["settled_by"] = self.settled_by
        return record


def judge(job: Job, task: Task, request: Request, answer: Answer) -> Outcome:
    """Validate an answer as it stands."""
    try:
        output = job.validator.output(answer.text, task.cells, request.sampling.regex)
    except Invalid as error:
        if answer.finish == "end":
            return Outcome("invalid", answer.text, str(error), warnings=tuple(task.warnings))
    else:
        # A JSON object that validates is whole. Plain text or a bare number may validate and still be cut off.
        if answer.finish != "length" or (job.constraint and not answer.text[-1:].isdigit()):
            return _valid(job, task, answer, output)
    limit = request.sampling.max_new_tokens
    if answer.finish == "stop":
        reason = "A stop string cut the answer off. Remove it, or choose one that cannot occur in the answer."
    else:
        asked = task.request.sampling.max_new_tokens
        raised = f" (retries raised the limit from {asked})" if limit != asked else ""
        reason = (
            f"The answer was cut off at {limit} new tokens{raised} or at the end of the model's context. "
            "Raise max_new_tokens, or bound the long fields with max_length."
        )
    return Outcome("truncated", answer.text, reason, warnings=tuple(task.warnings))


def settled(job: Job, task: Task) -> Outcome | None:
    """The outcome of a row whose every field the classifier has settled, which needs no model."""
    if not (job.model and task.advice and task.advice.settles(job.fields)):
        return None
    values = {field.name: next(iter(left)) for field, left in task.advice.choices.items()}
    for reading in readings(values, job.fields):
        outcome = judge(job, task, task.request, Answer(answer_json(job.model, reading), "end"))
        if outcome.status == "valid":
            return outcome
    return None


def revalidate(job: Job, task: Task, stored: Record) -> Outcome | None:
    """A stored row's outcome, or None if it was valid and no longer is: a class's validators may have changed."""
    output = None
    if stored["status"] == "valid":
        try:
            output = job.validator.output(stored["raw"], task.cells, task.request.sampling.regex)
        except Invalid:
            return None
    return Outcome(
        stored["status"],
        stored["raw"],
        stored["error"],
        output,
        stored["confidence"],
        tuple(stored["warnings"]),
        stored.get("item_confidence"),
        stored.get("settled_by"),
    )


def _valid(job: Job, task: Task, answer: Answer, output: Any) -> Outcome:
    confidence, settled_by = job.confidence.of(answer, output), None
    if task.advice:
        settled_by = dict.fromkeys(confidence, "model")
        for field, left in task.advice.choices.items():
            if field.pick(output) not in left:  # The schema refused the classifier's answer, or a server ignored it.
                continue
            # The model's confidence is among the choices that it was left, so it counts times their own chance.
            chosen = 1.0 if len(left) == 1 else confidence[field.name]
            confidence[field.name] = None if chosen is None else round(chosen * min(sum(left.values()), 1), 6)
            settled_by[field.name] = "classifier" if len(left) == 1 else "model"
    warnings = (*task.warnings, *job.validator.warnings(answer.text))
    items = job.confidence.of_items(answer, output)
    return Outcome("valid", answer.text, None, output, confidence, warnings, items, settled_by)
