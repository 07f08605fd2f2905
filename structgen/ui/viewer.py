"""Answers the results panel's questions. Replies are JSON text, which the script writes into the page as text."""

import json
import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationError

from structgen.errors import InputError, StructgenError
from structgen.run import export
from structgen.run.host import EngineHost
from structgen.run.opened import Run
from structgen.run.service import Service
from structgen.run.tickets import Ticket
from structgen.store import RunInfo
from structgen.store.query import Filter, Query
from structgen.tables import FORMATS
from structgen.ui import cells
from structgen.ui.accuracy import comparison_tables, score_tables, verdict
from structgen.ui.detail import row_detail
from structgen.ui.results import PAGE_ROWS, Results
from structgen.ui.scratch import Scratch
from structgen.ui.visitor import Invitation, owner_of
from structgen.ui.worker import explain

_OPEN_RUNS = 8

Reply = dict[str, Any]
Index = Annotated[int, Field(ge=0, lt=2**53)]
Name = Annotated[str, Field(max_length=1_000)]


class Question(BaseModel):
    """All that the script may send. Each kind of question reads the parts that it needs."""

    about: Name
    token: Name
    key: Name = ""  # an Invitation's
    run: Name = ""
    ticket: Name = ""
    retry: bool = False
    search: Name = ""
    show: Filter | Literal["differing"] = "all"
    sort: Name | None = None
    descending: bool = False
    page: Index = 0
    explode: Name | None = None
    position: Index = 0
    positions: list[Index] | None = Field(None, max_length=10_000)
    changes: dict[str, cells.Edit] = {}
    order: Literal["random", "doubt"] = "random"
    against: Name = ""
    format: Name = ""
    exact: bool = False


class Viewer:
    def __init__(self, service: Service, host: EngineHost, scratch: Scratch, invitation: Invitation | None) -> None:
        self._host = host
        self._service = service
        self._scratch = scratch
        self._invitation = invitation
        self._open_runs: OrderedDict[str, Run] = OrderedDict()
        self._lock = threading.Lock()
        self._answers: dict[str, Callable[[Question], Reply]] = {
            "runs": self._runs,
            "stop": self._stop,
            "resume": self._resume,
            "delete": self._delete,
            "page": self._page,
            "row": lambda question: row_detail(self.open(question), host, question.position),
            "next": self._next,
            "check": self._check,
            "undo": self._undo,
            "accuracy": lambda question: verdict(self.open(question)),
            "scores": self._scores,
            "export": self._export,
        }

    def ask(self, data: Any) -> str:
        try:
            question = read_question(data)
            return json.dumps(self._answers.get(question.about, _not_understood)(question))
        except Exception as error:
            return json.dumps({"fault": str(explain(error))})

    def open(self, question: Question, run_id: str | None = None) -> Run:
        """The latest few runs stay open, since a review keeps figures that take a pass over the run to make."""
        run_id = run_id or question.run
        run = self._service.open(run_id, self._owner(question, run_id))
        if not run.stored.info().done:
            return run  # Its columns and recipe may not be stored yet.
        with self._lock:
            run = self._open_runs[run_id] = self._open_runs.pop(run_id, run)
            if len(self._open_runs) > _OPEN_RUNS:
                self._open_runs.popitem(last=False)
        return run

    def owner(self, question: Question) -> str:
        """Whose a new run is that continues the question's run."""
        owner = self._owner(question, question.run)
        return self._service.open(question.run, None).stored.state().owner if owner is None else owner

    def _invited(self, question: Question) -> str | None:
        """The operator's run that this visitor has the key to."""
        return self._invitation.run_id if self._invitation and self._invitation.accepts(question.key) else None

    def _owner(self, question: Question, run_id: str) -> str | None:
        return None if run_id == self._invited(question) else owner_of(question.token)

    def _tickets(self, question: Question) -> list[Ticket]:
        operators = self._service.tickets("") if self._invited(question) else []
        return self._service.tickets(owner_of(question.token)) + operators

    def _runs(self, question: Question) -> Reply:
        """The visitor's runs, and what has become of the ticket that the tab is waiting for."""
        # The runs are read last, so that one which has just begun is among them.
        waiting = [one for one in self._tickets(question) if not (one.ended.is_set() or one.run_id)]
        settled = [one for one in self._tickets(question) if one.id == question.ticket and one not in waiting]
        infos = {info.id: info for info in self._service.runs(owner_of(question.token))}
        if invited := self._invited(question):
            infos |= {info.id: info for info in self._service.runs(None) if info.id == invited}
        preparing = "Preparing the rows" if self._host.engine else "Waiting for the model to load"
        return {
            "runs": [self._listed(question, info) for info in sorted(infos.values(), key=lambda info: -info.created)],
            "waiting": {one.id: one.progress or (preparing, None) for one in waiting},
            "started": next((one.run_id for one in settled), None),
            "error": next((str(explain(one.error)) for one in settled if one.error and not one.run_id), None),
            "reviewed": invited,
        }

    def _listed(self, question: Question, info: RunInfo) -> Reply:
        if info.checked and info.valid < info.done:
            run = self._service.open(info.id, self._owner(question, info.id))
            info = info._replace(valid=info.valid + run.filled_in())
        return info._replace(error=info.error and str(explain(StructgenError(info.error))))._asdict()

    def _stop(self, question: Question) -> Reply:
        """Stop the run, the ticket or both. A ticket may have joined a run that was going already."""
        tickets = [ticket for ticket in self._tickets(question) if ticket.id == question.ticket]
        for ticket in tickets:
            ticket.cancel()
        for run_id in filter(None, {question.run, *(ticket.run_id for ticket in tickets)}):
            self._service.stop(run_id, self._owner(question, run_id))
        return {}

    def _resume(self, question: Question) -> Reply:
        return {"ticket": self._service.resume(question.run, self._owner(question, question.run), question.retry).id}

    def _delete(self, question: Question) -> Reply:
        self._service.delete(question.run, self._owner(question, question.run))
        self._scratch.sweep()
        return {}

    def _page(self, question: Question) -> Reply:
        """The page that the question describes or, to draw it again, the rows at its `positions`."""
        run = self.open(question)
        results = Results(run, question.explode)
        if question.positions is not None:
            return results.draw(question.positions[:PAGE_ROWS])
        query = Query(
            question.search,
            only="all" if question.show == "differing" else question.show,
            cuts=run.doubt().cuts,
            among=run.differing() if question.show == "differing" else None,
            sort="doubt" if question.sort == "doubt" else results.sort_column(question.sort or ""),
            descending=question.descending,
        )
        positions, page, matches = run.find(query, question.page, PAGE_ROWS)
        return results.draw(positions) | {"page": page, "first": page * PAGE_ROWS, "matches": matches}

    def _next(self, question: Question) -> Reply:
        """The next row to check, past the `positions` that the user has skipped."""
        run, skipped = self.open(question), set(question.positions or ())
        queue = map(run.position, run.to_check(len(skipped) + 1, question.order))
        position = next((position for position in queue if position not in skipped), None)
        return {"row": None if position is None else row_detail(run, self._host, position)}

    def _check(self, question: Question) -> Reply:
        run = self.open(question)
        run.check(question.position, cells.changes(run.fields, question.changes))
        return {"revision": run.stored.info().revision}

    def _undo(self, question: Question) -> Reply:
        run = self.open(question)
        run.undo(question.position)
        return {"revision": run.stored.info().revision}

    def _scores(self, question: Question) -> Reply:
        review = self.open(question)
        comparison = review.comparison() if question.against else None
        return comparison_tables(comparison) if comparison else score_tables(review.scores())

    def _export(self, question: Question) -> Reply:
        run = self.open(question)
        if question.format not in FORMATS:
            raise InputError(f"Choose one of these formats: {', '.join(FORMATS)}.")
        file = self._scratch.new_file(f"results.{question.format}", source=run.stored.info)
        notes = export.save(run, file, question.explode, question.exact)
        return {"link": self._scratch.link(file), "notes": notes}


def read_question(data: Any) -> Question:
    try:
        return Question.model_validate(data)
    except ValidationError:
        return _not_understood(data)


def _not_understood(question: Any) -> Any:
    raise InputError("The server did not understand the request. Reload the page.")
