"""Asking the model about a few rows outside the table, as learning does to see how good the model is."""

from collections.abc import Callable
from concurrent.futures import wait
from contextlib import suppress
from dataclasses import replace
from typing import Any

from structgen.engines.base import Engine
from structgen.errors import RowError
from structgen.job import Job
from structgen.job.outcome import assemble, judge
from structgen.job.plan import Plan
from structgen.job.planner import Planner


def try_plans(job: Job, engine: Engine, check_stop: Callable[[], None], plans: list[Plan]) -> list[Any]:
    """Each plan's greedy output at the first try, or None where it fails. Nothing is stored."""
    planner, outputs = Planner(job), list[Any]([None] * len(plans))
    sent = {}
    try:
        for place, plan in enumerate(plans):
            plan.sampling = replace(plan.sampling, temperature=0.0)
            with suppress(RowError):
                requests = [(planned, planner.request(plan, planned)) for planned in plan.requests]
                sent[place] = {engine.submit(request): (planned, request) for planned, request in requests}
        while wait([future for futures in sent.values() for future in futures], timeout=0.1).not_done:
            check_stop()
        for place, futures in sent.items():
            with suppress(RowError):
                answers = [judge(job.schema, plans[place], *asked, one.result()) for one, asked in futures.items()]
                outputs[place] = assemble(job.schema, plans[place], answers).output
    finally:
        for future in (future for futures in sent.values() for future in futures):
            future.cancel()
    return outputs
