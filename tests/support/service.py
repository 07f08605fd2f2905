"""A run service on a fake engine."""

import itertools
from contextlib import closing, contextmanager
from dataclasses import replace

from structgen.job import Job
from structgen.recipe import Recipe
from structgen.run.host import EngineHost, OwnEngine
from structgen.run.service import Options, Service
from structgen.settings import Limits, load_settings
from structgen.tables import as_table
from tests.support.fake import FakeEngine
from tests.support.jobs import GREEDY, PROMPT, SOURCE, asked, person

NAMES = [f"name {number}" for number in range(30)]
SAMPLED = Recipe(SOURCE, PROMPT, {"temperature": 1.0}, retries=0)
EXACT = Recipe(SOURCE, PROMPT, GREEDY, retries=0)


def do(recipe=SAMPLED, names=NAMES, stop_after=None, reply=person, identity="fake", limits=None, **options):
    """Run a job, and return the names that the engine was asked for."""
    settings = replace(load_settings(), limits=limits or Limits())
    with FakeEngine(reply, delay=0.005 if stop_after else 0, window=2) as engine:
        engine.identity = identity
        with (
            closing(Service(settings, OwnEngine(settings, engine))) as service,
            service.start(Job(recipe), as_table(names), Options(**options)) as work,
        ):
            done = [record["input"]["name"] for record in itertools.islice(work, stop_after)]
    assert done == names[:stop_after]
    return [asked(request) for request in engine.requests]


@contextmanager
def server(engine, **limits):
    """The service as the page has it."""
    settings = replace(load_settings(), limits=Limits(**limits))
    with (
        closing(EngineHost(settings, lambda progress: engine)) as host,
        closing(Service(settings, host, shared=True)) as service,
    ):
        yield service


def ended(ticket):
    assert ticket.ended.wait(60)
    return ticket
