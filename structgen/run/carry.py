"""What a run takes from earlier ones: their random order, the user's checks and, from its base, answers."""

import json
import secrets
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from structgen.job import Job
from structgen.job.answers import Invalid
from structgen.job.keys import field_digests, shares_checks
from structgen.job.outcome import as_outcome
from structgen.job.partial import valid_part
from structgen.job.plan import Known, Plan, Step
from structgen.job.sampling import sampling_columns
from structgen.quality.audit import STAYS
from structgen.quality.orders import hashed_ranks
from structgen.quality.typed import read_value
from structgen.quality.wording import counted
from structgen.records import digest
from structgen.run.review.layer import may_teach
from structgen.run.review.matching import Match, Rows, match, ranks_of
from structgen.store import StoredRun
from structgen.store.brief import Brief
from structgen.store.checks import Check, Checks, Question
from structgen.tables import Table


def questions_of(job: Job, run_id: str = "") -> list[Question]:
    """Where rows share no checks, neither do runs, so the questions are this run's alone."""
    questions = [Question(*digests) for digests in field_digests(job)]
    return (
        questions if shares_checks(job) else [one._replace(question=digest(one.question, run_id)) for one in questions]
    )


def new_salt() -> int:
    return secrets.randbits(63)


class _Donor:
    """An earlier run. Its rows are matched with the new run's only if it has something to give."""

    def __init__(self, run: StoredRun, rows: Rows, is_base: bool = False) -> None:
        self.run, self.checks, self.is_base, self._later = run, Checks(run), is_base, rows

    @cached_property
    def rows(self) -> Rows:
        return Rows.stored(self.run)

    @cached_property
    def match(self) -> Match:
        return match(self.rows, self._later)


def carry_over(run: StoredRun, job: Job, base: StoredRun | None) -> None:
    """Once the run's rows are stored. Doing it again, as a resume does, brings only what is new."""
    state, checks, rows = run.state(), Checks(run), Rows.stored(run)
    questions = {one.field: one for one in questions_of(job, run.id)}
    from_base = _Donor(base, rows, is_base=True) if base else None
    siblings = checks.siblings(list(questions.values())) if state.reuses else []

    def donors() -> Iterator[_Donor]:
        return chain(filter(None, [from_base]), (_Donor(sibling, rows) for sibling in siblings))

    if state.salt is None:
        _take_order(run, rows, next((one for one in donors() if one.checks.has_sample()), next(donors(), None)))
    checks.set_questions(list(questions.values()))  # From here on, checks that are made elsewhere arrive by themselves.
    for donor in donors():
        if new := _checks_from(donor, run, job, questions):
            checks.add(new)
    if base and from_base and "kept" not in run.details():
        kept = kept_fields(job, base, run.details().get("redo"), state.engine, state.input, list(rows.columns))
        with run.transaction():
            if kept and state.reuses:
                there = from_base.match.same_text
                run.inherit(base, zip(np.flatnonzero(there >= 0).tolist(), there[there >= 0].tolist(), strict=True))
            run.add_details(kept=kept if state.reuses else {})
    run.add_details(carried=_notes(run, base))


def kept_fields(
    job: Job, base: StoredRun, redo: Sequence[str] | None, engine: str | None, rows: bytes | None, columns: list[str]
) -> dict[str, bool]:
    """The fields whose cells come from the base, each with whether its definition has changed since."""
    theirs, state = Checks(base).questions(), base.state()
    shared = [(one, theirs[one.field]) for one in questions_of(job) if one.field in theirs.keys() & job.schema.names]
    if redo is not None:
        return {ours.field: ours.definition != old.definition for ours, old in shared if ours.field not in redo}
    settings_may_differ = (job.sampling.per_row or sampling_columns(tuple(columns))) and rows != state.input
    if job.recipe.learn or settings_may_differ or engine not in (None, state.engine):
        return {}
    return {ours.field: False for ours, old in shared if ours.asked == old.asked}


def kept_cells(run: StoredRun, job: Job) -> list[Step]:
    """The step that puts the base's cells into each row's plan, if the run keeps any."""
    kept = run.details().get("kept", {})

    def step(plans: list[Plan]) -> None:
        for plan in plans:
            if record := run.inherited(plan.position):
                outcome = as_outcome(record)
                for name, changed in kept.items():
                    value = job.schema.by_name[name].pick(outcome.output)
                    for fitting in _fitting(job, name, value, plan.cells) if changed else [value]:
                        plan.settle(name, outcome.cell(name, fitting))

    return [step] if kept else []


def taught_cells(run: StoredRun, job: Job) -> list[Step]:
    """A run that learns from a cell's check need not ask for it. The cell keeps the answer that the user was shown."""
    checks = defaultdict(list)
    for check in Checks(run).since()[1] if job.recipe.learn else ():
        if check.text:
            checks[check.position].append(check)
    names = job.schema.names
    taught = {at: [one for one in row if one.field in names] for at, row in checks.items() if may_teach(row)}

    def step(plans: list[Plan]) -> None:
        for plan in plans:
            for check in (check for check in taught.get(plan.position, ()) if check.field not in plan.known):
                shown = _fitting(job, check.field, json.loads(check.was)) if check.was else iter(())
                plan.settle(check.field, Known(next(shown, check.value), None, "check"))

    return [step] if taught else []


def continuation(job: Job, table: Table, base: StoredRun, redo: Sequence[str] | None, engine: str | None) -> str | None:
    """What a run of this job would take from the base, in words. None if the two have no row in common."""
    found = match(Rows.stored(base), Rows.of(job, table))
    if not (shared := found.same_input[found.same_input >= 0]).size:
        return None
    there = set(shared.tolist())
    checks = [one for one in Checks(base).since()[1] if one.text and one.position in there]
    parts = []
    if count := sum(one.field in job.schema.by_name for one in checks):
        parts.append(f"your checks of {counted(count, 'cell')}")
    if kept := list(kept_fields(job, base, redo, engine, None, table.columns)):
        which = "" if len(kept) == len(job.schema.names) else f" for {', '.join(kept)}"
        parts.append(f"its answers{which} in {counted(len(shared), 'row')}")
    asked = "" if kept else " Every cell is asked again."
    return f"Continues the run on show{' and keeps ' * bool(parts)}{', and '.join(parts)}.{asked}"


def _take_order(run: StoredRun, rows: Rows, parent: _Donor | None) -> None:
    """A row keeps its place in the parent's order, even where its key has changed."""
    salt, ranks = (parent and parent.run.state().salt) or new_salt(), list[tuple[int, float]]()
    if parent and parent.checks.has_any():
        there = parent.match.same_row
        old = ranks_of(parent.run, parent.rows.keys()[0])[there]
        moved = np.flatnonzero((there >= 0) & (old != hashed_ranks(rows.keys()[0], rows.samples, salt)))
        ranks = list(zip(moved.tolist(), old[moved].tolist(), strict=True))
        scored = parent.run.times_scored() + parent.checks.has_sample()
        run.add_details(shown=parent.run.details().get("shown", {}), scored=scored)
    Brief(run).set_order(salt, ranks)


def _checks_from(donor: _Donor, run: StoredRun, job: Job, questions: Mapping[str, Question]) -> list[Check]:
    """A base gives the checks of each field of the same name. Any other run must also have asked the same question."""
    theirs = {name: one for name, one in donor.checks.questions().items() if name in questions}
    wanted = {name for name, one in theirs.items() if donor.is_base or one.question == questions[name].question}
    by_position = defaultdict(list)
    same_order = donor.run.state().salt == run.state().salt
    for check in donor.checks.lacking_in(run):
        if check.field not in wanted:
            continue
        if not same_order:
            check = check._replace(left_at=STAYS)
        if check.text is None or theirs[check.field].definition == questions[check.field].definition:
            by_position[check.position].append(check)
        else:
            values = _fitting(job, check.field, check.value)
            by_position[check.position] += [check._replace(text=json.dumps(value)) for value in values]
    if not by_position:
        return []
    there = donor.match.same_input
    here = np.flatnonzero(np.isin(there, list(by_position)))
    return [
        Check(position, *check[1:])
        for position, old in zip(here.tolist(), there[here].tolist(), strict=True)
        for check in by_position[old]
    ]


def _fitting(job: Job, name: str, value: Any, cells: Mapping[str, str] | None = None) -> Iterator[Any]:
    """The value as the field now spells it, if it is still valid."""
    field = job.schema.by_name[name]
    if field.kind in ("integer", "number", "decimal") and not isinstance(value, bool):
        value = read_value(value, field)
    try:
        yield field.pick(valid_part(job.schema, {name: value}, cells, job.sampling.regex))
    except Invalid:
        return


def _notes(run: StoredRun, base: StoredRun | None) -> list[str]:
    notes = []
    if checked := run.info().checked:
        notes.append(f"Your checks of {counted(checked, 'row')} apply to this run.")
    if base and (count := sum(one.text is not None for one in Checks(base).lacking_in(run, replaced=False))):
        notes.append(
            f"Run {base.id} keeps {counted(count, 'check')} that this run cannot use, since the row or field is gone "
            "or the value is no longer valid."
        )
    if (behind := Checks(run).left_behind()) and not (base and behind[0] == base.id):
        notes.append(
            f"Run {behind[0]} has {counted(behind[1], 'check')} of these rows that this run does not use. "
            f"To bring them along, continue that run (--base {behind[0]})."
        )
    return notes
