"""What each answer means, and the one record that a row's answers and known cells make."""

import math
from collections.abc import Container, Sequence
from typing import Any, NamedTuple

from structgen.compiler.candidates import Place
from structgen.compiler.part import Path
from structgen.engines.base import Answer, Request
from structgen.job.answers import AnswerSchema, Invalid, Unsettled
from structgen.job.evidence import follow, locate
from structgen.job.gathering import Item, gather
from structgen.job.plan import Known, Plan, PlannedRequest
from structgen.job.sources import sources
from structgen.quality.outputs import put, readings
from structgen.records import Evidence, OutputField, Record, Row, Status

# A record has these only where they say something.
_OPTIONAL = ("item_confidence", "settled_by", "evidence", "passages", "likeliest", "skipped")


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
    evidence: dict[str, Evidence] | None = None
    passages: dict[str, list[Evidence]] | None = None
    likeliest: dict[str, list[Any]] | None = None
    skipped: bool = False
    places: dict[Path, Place] | None = None  # by path in the output; they become the row's evidence
    final: bool = False  # whether asking again could not help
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
        for key in _OPTIONAL:
            if value := getattr(self, key):
                record[key] = value  # type: ignore[literal-required]
        return record

    def cell(self, name: str, value: Any) -> Known:
        source, items = (self.settled_by or {}).get(name, "model"), (self.item_confidence or {}).get(name)
        evidence = {key: one for key, one in (self.evidence or {}).items() if f"{key}.".startswith(f"{name}.")}
        confidence, passages = (self.confidence or {}).get(name), (self.passages or {}).get(name)
        return Known(value, confidence, source, items, evidence or None, passages)


def judge(schema: AnswerSchema, plan: Plan, planned: PlannedRequest, request: Request, answer: Answer) -> Outcome:
    """Validate one request's answer as it stands."""
    lists, schema = schema.lists, schema.only(planned.fields, bool(planned.part_of))
    try:
        raw, output, places = _read(schema, plan, planned, answer.text, request.sampling.regex)
    except Invalid as error:
        if answer.finish == "end":
            return Outcome("invalid", answer.text, str(error), final=isinstance(error, Unsettled))
    else:
        # A JSON object that validates is whole. Plain text or a bare number may validate and still be cut off.
        if answer.finish != "length" or (schema.constraint and not answer.text[-1:].isdigit()):
            outcome = _valid(schema, planned, answer, output, lists)
            return outcome._replace(raw=raw, places=places) if schema.slots else outcome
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
    if len(answers) == 1 and not (plan.known or plan.requests[0].part_of):
        outcome = answers[0]
    else:
        failed = next((answer for answer in answers if answer.status != "valid"), None)
        outcome = failed or _joined(schema, plan, answers)
        outcome = outcome._replace(warnings=tuple(warning for answer in answers for warning in answer.warnings))
    if outcome.status == "valid" and (outcome.places or plan.known or plan.unsplit):
        found = sources(schema.fields, plan, outcome.output, outcome.places or {})
        outcome = outcome._replace(
            confidence=found.lowered(outcome.confidence or {}),
            item_confidence=found.lowered_items(outcome.item_confidence or {}),
            warnings=(*outcome.warnings, *found.warnings),
            evidence=found.evidence,
            passages=found.passages,
            places=None,
        )
    if plan.warnings or plan.likeliest or len(outcome.warnings) > 1:
        warnings = tuple(dict.fromkeys((*plan.warnings, *outcome.warnings)))
        return outcome._replace(warnings=warnings, likeliest=plan.likeliest)
    return outcome


def as_outcome(record: Record) -> Outcome:
    optional: dict[str, Any] = {key: value for key, value in record.items() if key in _OPTIONAL}
    answer = (record["status"], record["raw"], record["error"], record["output"], record["confidence"])
    return Outcome(*answer, tuple(record["warnings"]), **optional)


def revalidate(schema: AnswerSchema, plan: Plan, earlier: Outcome) -> Outcome | None:
    """With an output of its own, or None if it was valid and no longer is: a class's validators may have changed."""
    if earlier.status != "valid":
        return earlier
    try:
        return earlier._replace(output=schema.output(earlier.raw, None, plan.sampling.regex))
    except Invalid:
        return None


def _read(
    schema: AnswerSchema, plan: Plan, planned: PlannedRequest, text: str, regex: str | None
) -> tuple[str, Any, dict[Path, Place]]:
    """The answer with its candidates converted, its output, and where its values stand. Raises Invalid."""
    if not schema.slots:
        return text, schema.output(text, None, regex), {}
    offers = plan.offers.within(planned.passages)
    text, answer, taken = schema.convert(text, offers, plan.date_order)
    output = schema.output(text)
    places = {schema.output_path(path): place for path, place in locate(schema, answer, taken, offers).items()}
    return text, output, follow(places, answer, output)


def _valid(
    schema: AnswerSchema, planned: PlannedRequest, answer: Answer, output: Any, lists: Container[str]
) -> Outcome:
    confidence, settled_by = schema.confidence.of(answer, output), None
    if planned.shared is not None or planned.candidates:
        settled_by = dict.fromkeys(confidence, "model")
        for name, left in planned.candidates.items():
            if schema.by_name[name].pick(output) not in left:  # A server ignored the candidates.
                continue
            # The model's confidence is among the choices that it was left, so it counts times their own chance.
            chosen = 1.0 if len(left) == 1 else confidence[name]
            confidence[name] = None if chosen is None else round(chosen * min(sum(left.values()), 1), 6)
            settled_by[name] = "model" if len(left) > 1 else "search" if name in lists else "classifier"
    items = schema.confidence.of_items(answer, output)
    warnings = tuple(schema.warnings(answer.text))
    return Outcome("valid", answer.text, None, output, confidence, warnings, items, settled_by)


def _joined(schema: AnswerSchema, plan: Plan, answers: Sequence[Outcome]) -> Outcome:
    """Several valid answers and the known cells, validated together."""
    cells, places = dict(plan.known), dict[Path, Place]()
    parts: dict[str, list[tuple[PlannedRequest, Outcome]]] = {}
    for planned, answer in zip(plan.requests, answers, strict=True):
        if planned.part_of:
            parts.setdefault(planned.fields[0], []).append((planned, answer))
            continue
        for field in map(schema.by_name.__getitem__, planned.fields):
            cells[field.name] = answer.cell(field.name, field.pick(answer.output))
            places |= _under(field.path, answer)
    for name, answered in parts.items():
        cells[name], own = _gathered(schema.by_name[name], plan, answered)
        places |= own
    values = {name: cell.value for name, cell in cells.items()}
    # An object whose fields are all null was null itself, if it may be.
    for reading in reversed(readings(values, schema.fields)):
        raw = schema.written(reading)
        try:
            output = schema.output(raw, None, plan.sampling.regex)
            break
        except Invalid as error:
            refusal = Outcome("invalid", raw, str(error), final=bool(parts))
    else:
        return refusal
    for name, cell in plan.known.items():  # A validator has been at these already, and must not change them twice.
        if cell.value is not None and name in schema.names:
            output = put(output, schema.by_name[name].path, cell.value)
    ordered = [(name, cells[name]) for name in schema.by_name if name in cells]
    is_learnt = plan.known or any(answer.settled_by for answer in answers)
    return Outcome(
        "valid",
        raw,
        output=output,
        confidence=dict.fromkeys(schema.by_name) | {name: cell.confidence for name, cell in ordered},
        item_confidence={name: cell.items for name, cell in ordered if cell.items is not None},
        settled_by={name: cell.source for name, cell in ordered} if is_learnt else None,
        places=follow(places, reading, output),
        sampled=any(answer.sampled for answer in answers),
    )


def _under(path: Path, answer: Outcome) -> dict[Path, Place]:
    return {own: place for own, place in (answer.places or {}).items() if own[: len(path)] == path}


def _gathered(
    field: OutputField, plan: Plan, answered: list[tuple[PlannedRequest, Outcome]]
) -> tuple[Known, dict[Path, Place]]:
    """A list's cell from the answer for each part, and where its values stand."""
    cells = [answer.cell(field.name, field.pick(answer.output)) for _, answer in answered]
    parts, depth = [], len(field.path)
    for (planned, answer), cell in zip(answered, cells, strict=True):
        items = [Item(value, {}, cell.items[at] if cell.items else None) for at, value in enumerate(cell.value or ())]
        for path, place in _under(field.path, answer).items():
            items[int(path[depth])].places[path[depth + 1 :]] = place
        parts.append((planned, items))
    items = gather(field, plan, parts)
    value = None if all(cell.value is None for cell in cells) else [item.value for item in items]
    sure = [cell.confidence for cell in cells if cell.confidence is not None]
    by_item = [item.confidence for item in items if item.confidence]
    places = {(*field.path, at, *path): one for at, item in enumerate(items) for path, one in item.places.items()}
    confidence = float(f"{math.prod(sure):.6g}") if len(sure) == len(cells) else None
    return Known(value, confidence, "model", by_item if sure and len(by_item) == len(items) else None), places
