"""Answers the questions of static/results.js. Replies are JSON text, which the script writes into the page as text."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal

from pydantic import BaseModel, Field, NonNegativeInt, ValidationError

from structgen.errors import InputError, StructgenError
from structgen.job import Job
from structgen.records import Record
from structgen.settings import Limits
from structgen.tables import FORMATS, write_records
from structgen.ui.form import json_lines
from structgen.ui.host import EngineHost
from structgen.ui.results import Results
from structgen.ui.runs import Runs, owner_of
from structgen.ui.scratch import Scratch
from structgen.ui.worker import explain


class Question(BaseModel):
    about: Literal["page", "detail", "export", "example", "runs", "delete"]
    token: str
    run: str = Field("", max_length=100)
    search: str = Field("", max_length=1_000)
    sort: NonNegativeInt | Literal["doubt"] | None = None
    descending: bool = False
    page: NonNegativeInt = 0
    index: NonNegativeInt = 0
    format: str = ""
    text: str = ""

    @property
    def owner(self) -> str:
        return owner_of(self.token)


class Viewer:
    def __init__(self, runs: Runs, host: EngineHost, scratch: Scratch, limits: Limits) -> None:
        self._runs = runs
        self._host = host
        self._scratch = scratch
        self._limits = limits

    def ask(self, data: Any) -> str:
        answers: dict[str, Callable[[Question], dict[str, Any]]] = {
            "page": self._page,
            "detail": self._detail,
            "export": self._export,
            "example": self._example,
            "runs": self._list,
            "delete": self._delete,
        }
        try:
            question = Question.model_validate(data)
        except ValidationError:
            return json.dumps({"fault": "The server did not understand the request. Reload the page."})
        try:
            return json.dumps(answers[question.about](question))
        except Exception as error:
            return json.dumps({"fault": str(explain(error))})

    def _page(self, question: Question) -> dict[str, Any]:
        results = self._runs.results(question.owner, question.run)
        # The summary is taken first: once it says that the run is over, the page holds every row.
        summary = results.summary()
        return summary | results.page(question.search, question.sort, question.descending, question.page)

    def _detail(self, question: Question) -> dict[str, Any]:
        results, record = self._record(question)
        plain = results.recipe.schema is None
        valid = record["status"] == "valid"
        try:
            prompt = self._host.preview(results.job, record["input"])
        except StructgenError as error:
            prompt = str(error)
        return {
            "label": results.label(record),
            "status": record["status"],
            "error": record["error"],
            "warnings": record["warnings"],
            "answer": _pretty(record["output"]) if valid and not plain else record["raw"],
            "confidence": list(record["confidence"].items()),
            "record": _pretty(record),
            "prompt": prompt,
        }

    def _export(self, question: Question) -> dict[str, Any]:
        results = self._runs.results(question.owner, question.run)
        if question.format not in FORMATS:
            raise InputError(f"Choose one of these formats: {', '.join(FORMATS)}.")
        file = self._scratch.new_file(f"results.{question.format}")
        write_records(list(results.records), file, results.layout)
        return {"link": self._scratch.link(file)}

    def _example(self, question: Question) -> dict[str, Any]:
        """A row with its corrected answer, checked as the next run will check it."""
        results, record = self._record(question)
        try:
            output = question.text if results.recipe.schema is None else json.loads(question.text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"The answer is not JSON: {error}. Check its quotes and commas.") from None
        example = {"input": record["input"], "output": output, "status": "valid"}
        Job.from_recipe(replace(results.recipe, examples=[example]), self._limits)
        return {"line": json_lines([example])}

    def _list(self, question: Question) -> dict[str, Any]:
        keys = ("id", "label", "updated", "total", "done", "valid")
        return {"runs": [{key: getattr(info, key) for key in keys} for info in self._runs.stored(question.owner)]}

    def _delete(self, question: Question) -> dict[str, Any]:
        self._runs.delete(question.owner, question.run)
        return self._list(question)

    def _record(self, question: Question) -> tuple[Results, Record]:
        results = self._runs.results(question.owner, question.run)
        if question.index >= len(results.records):
            raise InputError("That row is no longer in the table. Choose it again.")
        return results, results.records[question.index]


def _pretty(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, indent=2)
