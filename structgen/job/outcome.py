"""What each answer means, and the one record that a row's answers and known cells make."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from structgen.engines.base import Answer, Request
from structgen.job.answers import AnswerSchema, Invalid
from structgen.job.plan import Known, Plan, PlannedRequest
from structgen.quality.outputs import put, readings
from structgen.records import Record, Row, Status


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
    skipped: bool = False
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
        if self.skipped:
            record["skipped"] = True
        return record

    def cell(self, name: str, value: Any) -> Known:
        source = (self.settled_by or {}).get(name, "model")
        return Known(value, (self.confidence or {}).get(name), source, (self.item_confidence or {}).get(name))


def judge(schema: AnswerSchema, plan: Plan, planned: PlannedRequest, request: Request, answer: Answer) -> Outcome:
    """Validate one request's answer as it stands."""
    schema = schema.only(planned.fields)
    try:
        output = schema.output(answer.text, planned.cells, request.sampling.regex)
    except Invalid as error:
        if answer.finish == "end":
            return Outcome("invalid", answer.text, str(error))
    else:
        # A JSON object that validates is whole. Plain text or a bare number may validate and still be cut off.
        if answer.finish != "length" or (schema.constraint and not answer.text[-1:].isdigit()):
            return _valid(schema, planned, answer, output)
    limit = request.sampling.max_new_tokens
    if answer.finish == "stop":
        reason = "A stop string cut the answer off. Remove it, or choose one that cannot occur in the answer."
    else:
        asked = plan.sampling.max_new_tokens
        raised = f" (retries raised the limit from {asked})" if limit != asked else ""
        reason = (
            f"The answer was cut off at {limit} new tokens{raised} or at the end of the model's context. "
            "Raise max_new_tokens, or bound the long fields with max_length."
        )
    return Outcome("truncated", answer.text, reason)


def assemble(schema: AnswerSchema, plan: Plan, answers: Sequence[Outcome]) -> Outcome:
    """The row's outcome, from its known cells and the outcome of each of its requests."""
    warnings = (*plan.warnings, *(warning for answer in answers for warning in answer.warnings))
    if len(answers) == 1 and not plan.known:
        return answers[0]._replace(warnings=warnings) if plan.warnings else answers[0]
    warnings = tuple(dict.fromkeys(warnings))
    if failed := next((answer for answer in answers if answer.status != "valid"), None):
        return failed._replace(warnings=warnings)
    cells = dict(plan.known)
    for planned, answer in zip(plan.requests, answers, strict=True):
        cells |= {name: answer.cell(name, schema.by_name[name].pick(answer.output)) for name in planned.fields}
    values = {name: cell.value for name, cell in cells.items()}
    # An object whose fields are all null was null itself, if it may be.
    for reading in reversed(readings(values, schema.fields)):
        raw = schema.written(reading)
        try:
            output = schema.output(raw, plan.cells, plan.sampling.regex)
            break
        except Invalid as error:
            refusal = Outcome("invalid", raw, str(error), warnings=warnings)
    else:
        return refusal
    for name, cell in plan.known.items():  # A validator has been at these already, and must not change them twice.
        if cell.value is not None and name in schema.names:
            output = put(output, schema.by_name[name].path, cell.value)
    ordered = [(name, cells[name]) for name in schema.by_name if name in cells]
    return Outcome(
        "valid",
        raw,
        output=output,
        confidence=dict.fromkeys(schema.by_name) | {name: cell.confidence for name, cell in ordered},
        warnings=warnings,
        item_confidence={name: cell.items for name, cell in ordered if cell.items is not None},
        settled_by={name: cell.source for name, cell in ordered},
        sampled=any(answer.sampled for answer in answers),
    )


def as_outcome(record: Record) -> Outcome:
    return Outcome(
        record["status"],
        record["raw"],
        record["error"],
        record["output"],
        record["confidence"],
        tuple(record["warnings"]),
        record.get("item_confidence"),
        record.get("settled_by"),
        record.get("skipped", False),
    )


def revalidate(schema: AnswerSchema, plan: Plan, earlier: Outcome) -> Outcome | None:
    """With an output of its own, or None if it was valid and no longer is: a class's validators may have changed."""
    if earlier.status != "valid":
        return earlier
    try:
        return earlier._replace(output=schema.output(earlier.raw, plan.cells, plan.sampling.regex))
    except Invalid:
        return None


def _valid(schema: AnswerSchema, planned: PlannedRequest, answer: Answer, output: Any) -> Outcome:
    confidence, settled_by = schema.confidence.of(answer, output), None
    if planned.shared is not None:
        settled_by = dict.fromkeys(confidence, "model")
        for name, left in planned.candidates.items():
            if schema.by_name[name].pick(output) not in left:  # A server ignored the candidates.
                continue
            # The model's confidence is among the choices that it was left, so it counts times their own chance.
            chosen = 1.0 if len(left) == 1 else confidence[name]
            confidence[name] = None if chosen is None else round(chosen * min(sum(left.values()), 1), 6)
            settled_by[name] = "classifier" if len(left) == 1 else "model"
    items = schema.confidence.of_items(answer, output)
    warnings = tuple(schema.warnings(answer.text))
    return Outcome("valid", answer.text, None, output, confidence, warnings, items, settled_by)
