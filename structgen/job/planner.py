"""From a row to its plan, and from a plan to what the engine is asked."""

import json
from functools import lru_cache
from typing import Any

from structgen.compiler import compile_pattern, narrowed
from structgen.engines.base import Cell, Prompt, Request, Turn
from structgen.errors import EmptyRow, InputError, RowError, TooLong
from structgen.job.date_order import DateOrder
from structgen.job.examples import Example
from structgen.job.job import Job
from structgen.job.plan import Plan, PlannedRequest
from structgen.job.reminders import reminders
from structgen.prompt.instructions import example_turns, opening_before_nearest, opening_turns
from structgen.records import InputRow, digest
from structgen.tables import Table

SPLIT_HINT = "A long text can be split into several rows (--split WORDS)."


class Planner:
    def __init__(self, job: Job, table: Table | None = None) -> None:
        self._job, self._date_order = job, DateOrder(job, table)
        self._dates = [slot for slot in job.schema.slots if slot.kind in ("date", "datetime")]
        # All that a request holds besides its row.
        self._shared_key = lru_cache(maxsize=64)(
            lambda sampling: digest(job.request_key, job.template.text, sampling.as_dict()).hex()
        )
        self._opening = lru_cache(maxsize=256)(self._turns)

    def plan(self, row: InputRow, position: int = 0) -> Plan:
        """One request for every field. Raises RowError."""
        job = self._job
        if row.fault:
            raise RowError(row.fault)
        try:
            sampling = job.sampling.of(row.cells, *divmod(position, job.samples))
        except InputError as error:  # Rows that can be read only once were not checked in advance.
            raise RowError(str(error)) from None
        cells = job.cells(row)
        if cells and not any(cells.values()) and job.count is None:
            names = ", ".join(f'"{name}"' for name in cells)
            raise EmptyRow(f"The model was not asked, since all that the prompt reads is empty in this row: {names}.")
        warnings = [f'The cell in the column "{name}" is empty.' for name, text in cells.items() if not text]
        warnings += row.origin["notes"] if row.origin else ()
        requests, columns = [PlannedRequest(job.schema.names, cells)], job.inputs.bind(row.cells)
        plan = Plan(position, row, cells, sampling, warnings, requests, columns=columns)
        if self._dates:
            needed = any(len(one.readings) > 1 for slot in self._dates for one in plan.offers.of(slot))
            plan.date_order = self._date_order.of(cells, needed)
        return plan

    def prompt(self, planned: PlannedRequest) -> Prompt:
        nearest = example_turns(self._pairs(planned.nearest, planned.fields)) if planned.nearest else ()
        turns = self._opening(planned.fields, planned.shared, bool(planned.part_of))
        # The schema does not show a long list, so the row says what is left of it.
        listed = (
            Cell(f"\n\n{json.dumps(name, ensure_ascii=False)} is one of: {json.dumps(list(left), ensure_ascii=False)}")
            for name, left in planned.candidates.items()
            if name in self._job.schema.lists
        )
        return Prompt(turns, (*self._job.template.fill(planned.cells), *listed), tuple(nearest))

    def request(self, plan: Plan, planned: PlannedRequest) -> Request:
        """Adds to the plan's warnings. Raises RowError."""
        prompt, sampling, limit = self.prompt(planned), plan.sampling, self._job.limits.max_prompt_chars
        if (size := sum(map(len, prompt.parts))) > limit:
            raise TooLong(
                f"This row's prompt has {size:,} characters, past the limit of {limit:,}. "
                f"Shorten its cells. {SPLIT_HINT}"
            )
        schema = self._job.schema.only(planned.fields, bool(planned.part_of))
        # Examples show the model where to look, and passages are short.
        if schema.single_slots and prompt.turns and not (planned.passages or planned.shared or self._job.examples):
            lines = (Cell(f"\n\n{line}") for line in reminders(schema, plan.offers))
            prompt = prompt._replace(parts=(*prompt.parts, *lines))
        if not (schema.model and (constraint := schema.constraint)):
            return Request(prompt, sampling, compile_pattern(sampling.regex) if sampling.regex else None)
        if planned.candidates:
            choices = {schema.by_name[name].path: list(left) for name, left in planned.candidates.items()}
            constraint = narrowed(schema.model, choices)
        grammar, loose = constraint._for_row(plan.offers.within(planned.passages) if schema.slots else {})
        plan.warnings += [warning for warning in loose if warning not in plan.warnings]
        return Request(prompt, sampling, grammar)

    def key(self, plan: Plan) -> bytes | None:
        """Equal for plans that must get the same answer, and None for sampled ones."""
        job = self._job
        if not plan.sampling.greedy or job.unique:
            return None
        refined: Any = None
        if plan.row.origin or plan.requests != [PlannedRequest(job.schema.names, plan.cells)]:
            refined = (plan.known, plan.warnings, [self._described(planned) for planned in plan.requests])
        if job.schema.slots or job.recipe.passages or plan.likeliest or plan.row.origin:
            origin = plan.row.origin and (plan.row.origin["pages"], plan.row.origin["uncertain"])
            places = [(plan.columns.get(cell), plan.shift(cell)) for cell in plan.cells]
            refined = (refined, plan.date_order, plan.likeliest, places, json.dumps(origin))
        return digest(self._shared_key(plan.sampling), plan.cells, refined)

    def _described(self, planned: PlannedRequest) -> Any:
        examples = [(one.prompt, one.answer) for one in (*(planned.shared or ()), *planned.nearest)]
        return planned.fields, planned.cells, planned.shared is None, examples, planned.candidates

    def _turns(
        self, fields: tuple[str, ...], shared: tuple[Example, ...] | None, is_part: bool
    ) -> tuple[Turn, ...] | None:
        job = self._job
        model = job.schema.only(fields, is_part).model
        if job.turns is None or (shared is None and model is job.schema.model):
            return job.turns
        if shared is None:
            return tuple(opening_turns(model, self._pairs(job.examples.in_prefix, fields), job.system))
        return tuple(opening_before_nearest(model, self._pairs(shared, fields), job.system))

    def _pairs(self, examples: tuple[Example, ...], fields: tuple[str, ...]) -> list[tuple[str, str]]:
        """Each example's prompt and answer, as far as it answers what is asked."""
        schema = self._job.schema.only(fields)
        if schema is self._job.schema:
            return [(one.prompt, schema.as_copied(one.answer, self._job.cells(one.row))) for one in examples]
        keys = {field.path[0] for field in schema.fields}
        parts = ((one, {key: value for key, value in one.output.items() if key in keys}) for one in examples)
        return [
            (one.prompt, schema.as_copied(schema.written(part), self._job.cells(one.row)))
            for one, part in parts
            if part
        ]
