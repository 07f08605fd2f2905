"""Bringing a run of store version 1 or 2 up to date, where that takes its job: row keys, and checks by cell."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from structgen.job import Job
from structgen.job.keys import key_columns, row_keys, shares_checks
from structgen.quality.audit import STAYS
from structgen.records import OutputField, column_key, digest
from structgen.run.carry import new_salt, questions_of
from structgen.store import StoredRun
from structgen.store.brief import Brief
from structgen.store.checks import Check, Checks, Question


def as_it_began(job: Job) -> Job:
    """Until store version 3, a job that named no temperature had 1."""
    given: Any = job.recipe.sampling
    entries = [{"temperature": 1.0} | entry for entry in (given if job.sampling.per_row else [given])]
    if all(own["temperature"] == used.temperature for own, used in zip(entries, job.sampling.entries, strict=True)):
        return job
    return job.amended(sampling=entries if job.sampling.per_row else entries[0])


def upgrade(run: StoredRun, job: Job | None, columns: list[str], fields: Sequence[OutputField]) -> None:
    """In one transaction. Without a job, a row's key holds all of its cells, and its checks go only to a later run
    that names this one as its base."""
    if job:
        job = as_it_began(job)
        read, shares = key_columns(job, columns), shares_checks(job)
        questions = questions_of(job, run.id)
    else:
        read, shares = {column_key(column): column for column in columns}, False
        questions = [Question(field.name, *[digest(run.id, field.name)] * 3) for field in fields]
    with run.transaction():
        if run.state().salt is not None:  # Another process was quicker.
            return
        if job:
            run.set_recipe(job.recipe.dumps(), job.recipe.prompt)
        run.add_details(columns=columns, reads=sorted(read), shares=shares)
        Brief(run).set_keys(map(row_keys(read, shares), run.input_rows()))
        checks, ranks = list(Checks(run).take_row_checks()), list[float]()
        if checks:
            # The old random order. NumPy keeps RandomState's numbers the same in every release.
            total = run.state().total
            ranks = ((np.argsort(np.random.RandomState(int(run.id[:8], 16)).permutation(total)) + 0.5) / total).tolist()
        Brief(run).set_order(new_salt(), enumerate(ranks))
        Checks(run).set_questions(questions)
        Checks(run).add(list(_by_cell(checks, ranks, Brief(run).sureness() >= 0, fields)))


def _by_cell(
    checks: list[tuple[int, Any, bool]], ranks: list[float], valid: Any, fields: Sequence[OutputField]
) -> Iterator[Check]:
    """An old check covered its whole row. The sample was the unbroken start of the order that was checked."""
    checked = {position for position, _, _ in checks}
    end = min((rank for position, rank in enumerate(ranks) if valid[position] and position not in checked), default=1)
    for position, output, outside_sample in checks:
        drawn = not outside_sample and ranks[position] < end
        left_at = ranks[position] if drawn else 0 if outside_sample else STAYS
        for field in fields:
            yield Check(position, field.name, json.dumps(field.pick(output)), "sample" if drawn else "user", left_at)
