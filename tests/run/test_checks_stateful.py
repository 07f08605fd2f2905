"""Runs, checks, undoes and deletions in any order, beside a plain model of the rules."""

import itertools
import json
import os
import tempfile
from contextlib import closing
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from pydantic import create_model

import structgen
from structgen.store import Store
from tests.support.fake import FakeEngine

ROWS = st.lists(st.sampled_from("pqrs"), min_size=1, max_size=5)
FIELDS = st.lists(st.sampled_from("xyz"), min_size=1, max_size=3, unique=True)
PROMPTS = st.sampled_from(["A {{name}}", "B {{name}}"])
PLACE = st.integers(0, 29)


class Expected(NamedTuple):
    result: object
    prompt: str
    rows: list
    fields: list
    cells: dict  # by row and field, when it was last checked and its value, which is None after an undo


class Checking(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.environment = mock.patch.dict(os.environ, STRUCTGEN_HOME=self.folder.name)
        self.environment.start()
        self.runs, self.clock = [], itertools.count(1)

    def teardown(self):
        self.runs.clear()
        self.environment.stop()
        self.folder.cleanup()

    @initialize(rows=ROWS, fields=FIELDS)
    def begin(self, rows, fields):
        self.run(rows, fields, "A {{name}}", None)

    @rule(rows=ROWS, fields=FIELDS, prompt=PROMPTS, base=st.none() | PLACE)
    def run(self, rows, fields, prompt, base):
        base = None if base is None else self.runs[base % len(self.runs)]
        schema = create_model("Row", **dict.fromkeys(fields, int))
        table = [{"unread": next(self.clock), "name": row} for row in rows]
        with FakeEngine(lambda request: json.dumps(dict.fromkeys("xyz", 0))) as engine:
            result = structgen.generate(
                table, schema, prompt, engine=engine, store=True, base=base and base.result.run_id
            )
        donors = [one for one in self.runs if one is base or one.prompt == prompt]
        cells = {}
        for cell in itertools.product(rows, fields):
            if found := [one.cells[cell] for one in donors if cell in one.cells]:
                cells[cell] = max(found, key=lambda check: check[0])
        self.runs.append(Expected(result, prompt, rows, fields, cells))

    @rule(run=PLACE, row=PLACE, field=PLACE, undo=st.booleans())
    def check(self, run, row, field, undo):
        run = self.runs[run % len(self.runs)]
        record, name, now = (
            run.result.records()[row % len(run.rows)],
            run.fields[field % len(run.fields)],
            next(self.clock),
        )
        cell = (record["input"]["name"], name)
        if undo:
            run.result.uncheck(record, [name])
            if run.cells.get(cell, (0, None))[1] is None:
                return
        else:
            run.result.check(record, {name: now})
        for other in self.runs:
            if other.prompt == run.prompt and cell[0] in other.rows and name in other.fields:
                other.cells[cell] = (now, None if undo else now)

    @precondition(lambda self: len(self.runs) > 1)
    @rule(run=PLACE)
    def delete(self, run):
        with closing(Store(Path(self.folder.name))) as store:
            store.delete(self.runs.pop(run % len(self.runs)).result.run_id)

    @invariant()
    def every_run_has_its_checks_and_no_others(self):
        for run in self.runs:
            for row, record in zip(run.rows, run.result.records(), strict=True):
                values = {name: run.cells.get((row, name), (0, None))[1] for name in run.fields}
                assert record["output"] == {name: value or 0 for name, value in values.items()}
                assert record.get("checked_fields", []) == [name for name, value in values.items() if value]


TestChecking = Checking.TestCase
TestChecking.settings = settings(max_examples=30, stateful_step_count=25, deadline=None, derandomize=True)
