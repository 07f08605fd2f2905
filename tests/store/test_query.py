import json
import math
import threading
from contextlib import closing

import pytest

from structgen.engines.base import Answer
from structgen.errors import RowError
from structgen.job import Job
from structgen.recipe import Recipe
from structgen.run.host import OwnEngine
from structgen.run.service import Options, Service
from structgen.settings import load_settings
from structgen.store.query import Column, Query
from structgen.tables import as_table
from tests.support.fake import FakeEngine
from tests.support.jobs import asked

ANSWERS = {"Bo": (10, 0.9), 'Zoë "Z"': (9, 0.2), "10": (None, 0.95), "broken": None, "9": (2**70, 1.0)}
NAME, COUNT = Column("input", ("name",)), Column("output", ("count",))


def reply(request):
    if (answer := ANSWERS[asked(request)]) is None:
        raise RowError("Cut off.")
    text = json.dumps({"count": answer[0]})
    return Answer(text, "end", [(10, 0.0), (len(text) - 11, math.log(answer[1])), (1, 0.0)])


@pytest.fixture
def run():
    settings = load_settings()
    job = Job(Recipe("class A(BaseModel):\n    count: int | None", "Count {{name}}."))
    with closing(Service(settings, OwnEngine(settings, FakeEngine(reply)))) as service:
        for names in (["Bo"], list(ANSWERS)):  # The first run's row must never be found.
            with service.start(job, as_table(names), Options(), threading.Event()) as work:
                list(work)
        yield service.open(work.id, "")


def positions(run, **query):
    return run.find(Query(**query), 0, 100).positions


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({}, [0, 1, 2, 3, 4]),
        ({"sort": NAME}, [4, 2, 0, 3, 1]),
        ({"sort": COUNT}, [1, 0, 4, 2, 3]),
        ({"sort": COUNT, "descending": True}, [4, 0, 1, 2, 3]),
        ({"sort": "doubt"}, [3, 1, 0, 2, 4]),
        ({"search": ' ZOË "z'}, [1]),
        ({"search": "10"}, [0, 2]),
        ({"search": "failed"}, [3]),
        ({"search": "cut OFF"}, [3]),
        ({"search": "count"}, []),
        ({"search": "%"}, []),
        ({"only": "failed"}, [3]),
        ({"only": "doubtful", "cuts": {"count": 0.92}}, [0, 1]),
        ({"only": "doubtful"}, []),
        ({"among": [4, 1, 7], "sort": NAME}, [4, 1]),
    ],
)
def test_search_filter_and_order(run, query, expected):
    assert positions(run, **query) == expected


def test_a_checked_row_is_found_as_it_was_corrected(run):
    run.check(0)
    run.check(1, {"count": 77})
    run.check(3, {"count": 0})
    filters = ("checked", "corrected", "unchecked", "failed", "doubtful")
    assert [positions(run, only=only, cuts={"count": 0.99}) for only in filters] == [[0, 1, 3], [1, 3], [2, 4], [], [2]]
    assert positions(run, sort=COUNT) == [3, 0, 1, 4, 2]
    assert positions(run, sort="doubt")[:2] == [2, 4]
    assert (1 in positions(run, search="77"), positions(run, search="failed")) == (True, [])
    assert run.filled_in() == 1


def test_a_page_past_the_end_gives_the_last(run):
    assert run.find(Query(), 7, 2) == ([4], 2, 5)
