"""Whether a run learns, from what, and with which embedding model. Only a run that does loads torch."""

import heapq
import math
import random
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

from structgen.engines.base import Engine, Progress, Prompt
from structgen.errors import EngineError, InputError, blame
from structgen.job import Job
from structgen.job.examples import Example, row_text
from structgen.job.plan import Plan, Step
from structgen.learning.default_model import ENGLISH_ONLY, MULTILINGUAL, default_model
from structgen.records import InputRow, digest
from structgen.run.loop.trial import try_plans
from structgen.store import Journal, StoredJournal
from structgen.store.checks import Checks
from structgen.tables import Table

# The rows whose checks may teach, each with its checked values, the oldest first.
Taught = Callable[[], Iterable[tuple[InputRow, dict[str, Any]]]]

# In tokens. Examples that leave less room than the first do not fit; those that leave less than the second fail all.
_ROOM_FOR_A_ROW, _SHORTEST_ANSWER = 256, 8
# Rows that are learnt from unchecked. Linking them takes time that grows with the square of their number.
_MOST_ROWS = 10_000
_ROWS_FOR_LANGUAGE, _DRAWN = 32, 5
# The embedding model reads no more of a row.
_READ_CHARS = 1_500


class Learnt(NamedTuple):
    steps: list[Step]
    notes: list[str]
    table: Table  # to use from now on, since rows that can be read only once may have been looked at


def learn(
    job: Job,
    table: Table,
    taught: Taught,
    engine: Engine,
    journal: Journal,
    model: str | None,
    check_stop: Callable[[], None],
    progress: Progress,
) -> Learnt:
    """`model` is the operator's embedding model."""
    room = _room_after_examples(job, engine)
    many = bool(job.examples) and job.examples.nearest != 0 and (job.examples.many or room < _ROOM_FOR_A_ROW)
    drawn: list[Step] = [partial(_draw, job)] if job.lists and job.count is not None else []
    needed = job.recipe.learn or bool(job.lists and not drawn)
    if journal.valid_before:  # A run goes on in the way that it began.
        model = journal.details().get("embedding_model") or (model if needed else None)
        many = many if needed else model is not None
    if room <= 0 and not many:
        with blame("examples"):
            raise InputError(
                f"The {len(job.examples):,} examples leave no room for a row in the model's context. "
                "Use fewer or shorter ones, or leave out nearest=0 so that each row is shown only its nearest."
            )
    if not (many or needed):
        return Learnt(drawn, [], table)

    table, rows = _some_rows(job, table)
    try:
        from structgen.learning.learner import Material
        from structgen.learning.step import LearningStep, Setting

        model, notes = _embedding_model(job, list(rows), journal.total, model, progress)
        checks = [job.examples.from_check(row, values) for row, values in taught()] if job.recipe.learn else []
        material = Material(checks, list(rows) if job.recipe.learn else [], many, _model_held(journal, checks))
        setting = Setting(engine, partial(try_plans, job, engine, check_stop), journal, check_stop, progress)
        step = LearningStep(job, material, model, setting)
    except (ImportError, EngineError) as error:
        if engine.failure:
            raise
        if needed or room <= 0 or journal.valid_before:
            what = "A long list" if job.lists else "Learning"
            raise EngineError(f"{what} needs torch and an embedding model: {error}") from error
        # Without them, as on Triton or offline, examples that fit still serve.
        return Learnt(drawn, [f"All examples go before every row, since they cannot be learnt from: {error}"], table)
    order = [rows[text] for text in step.order() if text in rows]
    journal.add_details(embedding_model=model, order=order, classified=step.held())
    return Learnt([*drawn, step], step.notes() + notes, table)


def _model_held(journal: Journal, checks: list[Example]) -> dict[str, bool]:
    """For the fields of the base. One that was only tried on a few rows, and never checked, counts for nothing."""
    if not (isinstance(journal, StoredJournal) and (base := journal.run.base())):
        return {}
    is_trial = not checks and 2 * base.state().valid < (journal.total or 0)
    return (
        {}
        if is_trial
        else {name: name not in base.details().get("classified", ()) for name in Checks(base).questions()}
    )


def _some_rows(job: Job, table: Table) -> tuple[Table, dict[str, int]]:
    """Distinct texts, each with its first row. They are a fair share of the table, if that can be read twice."""
    rows: Iterable[InputRow] = table.input_rows()
    if table.one_shot:
        rest, rows = rows, list(islice(rows, _MOST_ROWS if job.recipe.learn else _ROWS_FOR_LANGUAGE))
        table = table.with_rows(table.columns, partial(chain, rows, rest))
    kept: dict[str, int] = {}
    for index, text in _texts(job, rows):
        kept.setdefault(text, index)
        if len(kept) == 2 * _MOST_ROWS:
            kept = _by_lot(kept)
            if not job.recipe.learn:
                break
    return table, _by_lot(kept)


def _texts(job: Job, rows: Iterable[InputRow]) -> Iterator[tuple[int, str]]:
    texts = ((index, row_text(job.cells(row))) for index, row in enumerate(rows) if not row.fault)
    return ((index, text) for index, text in texts if text.strip())


def _by_lot(rows: dict[str, int]) -> dict[str, int]:
    return {text: rows[text] for text in heapq.nsmallest(_MOST_ROWS, rows, key=digest)}


def _embedding_model(
    job: Job, rows: list[str], total: int | None, named: str | None, progress: Progress
) -> tuple[str, list[str]]:
    if named and named not in ENGLISH_ONLY:
        return named, []
    examples = [example.text for example in job.examples.solved]
    choices = [value for entries in job.lists.values() for value in entries.names]
    size = sum(min(len(text), _READ_CHARS) for text in rows) * max(1, (total or 0) / max(len(rows), 1))
    size += sum(min(len(text), _READ_CHARS) for text in examples)
    # A list is embedded once for all of its runs, so the size of a table must not change its model.
    suited = default_model([rows + examples, choices], math.inf if job.lists else size, progress)
    if suited != MULTILINGUAL:
        return named or suited, []
    if named:
        advice = "Leave STRUCTGEN_EMBEDDING_MODEL unset, or name a multilingual model."
        return named, [f"Much of the text is not English, and {named} reads only English. {advice}"]
    return suited, [f"Much of the text is not English, so it is compared by {suited}."]


def _draw(job: Job, plans: list[Plan]) -> None:
    """An invented row has nothing to search by, so the model picks among a few entries that are drawn by lot."""
    for name, entries in job.lists.items():
        for plan in plans:
            drawn = random.Random(f"{name} {plan.position}").sample(entries.values, min(_DRAWN, len(entries)))
            for request in (request for request in plan.requests if name in request.fields):
                request.candidates[name] = dict.fromkeys(drawn, 1 / len(drawn))


def _room_after_examples(job: Job, engine: Engine) -> float:
    """The tokens that are left for a row's cells and its answer once all examples are in the prompt."""
    if not job.examples.in_prefix:
        return 0 if job.examples else math.inf
    left = engine.tokens_left(Prompt(job.turns, job.template.fill(dict.fromkeys(job.template.names, "a"))))
    return math.inf if left is None else left - _SHORTEST_ANSWER
