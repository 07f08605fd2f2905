"""Answers the results panel's questions. Replies are JSON text, which the script writes into the page as text."""

import json
import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationError

from structgen.errors import InputError, StructgenError
from structgen.job import Job
from structgen.quality.audit import Picker
from structgen.run import export
from structgen.run.host import EngineHost
from structgen.run.opened import Run
from structgen.run.service import Options, Service
from structgen.run.tickets import Ticket
from structgen.settings import Settings
from structgen.store import RunInfo
from structgen.store.query import Filter, Query
from structgen.tables import FORMATS
from structgen.ui import accuracy, cells, detail
from structgen.ui.results import PAGE_ROWS, Results
from structgen.ui.scratch import Scratch
from structgen.ui.visitor import Invitation, owner_of
from structgen.ui.worker import explain

_OPEN_RUNS = 8
_ON_A_SERVER = "This server deletes old runs without checks when it needs the room. Download what you want to keep."
_ON_A_SPACE = "Runs on a Space are deleted when it restarts or needs the room. Download what you want to keep."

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
    max_new_tokens: Index | None = None
    search: Name = ""
    show: Filter | Literal["differing"] = "all"
    sort: Name | None = None
    descending: bool = False
    page: Index = 0
    explode: Name | None = None
    position: Index = 0
    positions: list[Index] | None = Field(None, max_length=10_000)
    changes: dict[str, cells.Edit] = {}
    fields: list[Name] = []
    seen: dict[str, str] = {}  # by field, the JSON of the value that the user was shown
    picked_by: Picker = "user"
    order: Literal["random", "doubt"] = "random"
    rows: int = Field(1, ge=1, le=PAGE_ROWS)
    target: float | None = None
    field: Name = ""
    text: str = ""
    format: Name = ""
    exact: bool = False


class Viewer:
    def __init__(
        self, service: Service, host: EngineHost, scratch: Scratch, invitation: Invitation | None, settings: Settings
    ) -> None:
        self._host = host
        self._service = service
        self._scratch = scratch
        self._invitation = invitation
        self._settings = settings
        self._reviewed = {invitation.run_id} if invitation else set()
        self._open_runs: OrderedDict[str, Run] = OrderedDict()
        self._filled: dict[str, tuple[int, int]] = {}
        self._lock = threading.Lock()
        self._answers: dict[str, Callable[[Question], Reply]] = {
            "runs": self._runs,
            "stop": self._stop,
            "resume": self._resume,
            "learn": self._learn,
            "delete": self._delete,
            "page": self._page,
            "row": lambda asked: detail.row_detail(self.open(asked), host, asked.position),
            "original": lambda asked: detail.original(self.open(asked), asked.position, asked.page, settings.limits),
            "read": lambda asked: detail.selected_value(self.open(asked), asked.position, asked.field, asked.text),
            "choices": lambda asked: detail.matching_choices(self.open(asked), asked.field, asked.search),
            "next": self._next,
            "check": self._check,
            "undo": self._undo,
            "accuracy": lambda asked: accuracy.verdict(self.open(asked), asked.target),
            "scores": lambda asked: accuracy.score_tables(self.open(asked).scores()),
            "counts": lambda asked: accuracy.counts(self.open(asked), asked.field),
            "export": self._export,
        }

    def ask(self, data: Any) -> str:
        try:
            question = read_question(data)
            return json.dumps(self._answers.get(question.about, _not_understood)(question))
        except Exception as error:
            return json.dumps({"fault": str(explain(error))})

    def open(self, question: Question) -> Run:
        return self._open(question, question.run)

    def owner(self, question: Question) -> str:
        """Whose a new run is that continues the question's run."""
        return self._owner(question, question.run) or ""

    def _open(self, question: Question, run_id: str) -> Run:
        """The latest few runs stay open, since a review keeps figures that take a pass over the run to make."""
        run = self._service.open(run_id, self._owner(question, run_id))
        if not run.stored.state().done:
            return run  # Its columns and recipe may not be stored yet.
        with self._lock:
            run = self._open_runs[run_id] = self._open_runs.pop(run_id, run)
            if len(self._open_runs) > _OPEN_RUNS:
                self._open_runs.popitem(last=False)
        return run

    def _invited(self, question: Question) -> list[RunInfo]:
        """The run that this visitor has the key to, and the operator's that continue it."""
        if not (self._invitation and self._invitation.accepts(question.key)):
            return []
        for info in sorted(self._service.runs(""), key=lambda info: info.created):
            if info.base in self._reviewed:
                self._reviewed.add(info.id)
        return [info for info in self._service.runs(None) if info.id in self._reviewed]

    def _owner(self, question: Question, run_id: str) -> str | None:
        return None if any(info.id == run_id for info in self._invited(question)) else owner_of(question.token)

    def _tickets(self, question: Question) -> list[Ticket]:
        operators = self._service.tickets("") if self._invited(question) else []
        return self._service.tickets(owner_of(question.token)) + operators

    def _runs(self, question: Question) -> Reply:
        """The visitor's runs, and what has become of the ticket that the tab is waiting for."""
        # The runs are read last, so that one which has just begun is among them.
        tickets = self._tickets(question)
        going = [one for one in tickets if not one.ended.is_set()]
        waiting = [one for one in going if not one.run_id]
        settled = [one for one in tickets if one.id == question.ticket and one not in waiting]
        invited = {info.id: info for info in self._invited(question)}
        infos = {info.id: info for info in self._service.runs(owner_of(question.token))} | invited
        preparing = "Preparing the rows" if self._host.engine else "Waiting for the model to load"
        return {
            "runs": [self._listed(question, info) for info in sorted(infos.values(), key=lambda info: -info.created)],
            "waiting": {one.id: one.progress or (preparing, None) for one in waiting},
            "retrying": {one.run_id: one.progress for one in going if one.run_id and one.progress},
            "started": next((one.run_id for one in settled), None),
            "error": next((str(explain(one.error)) for one in settled if one.error and not one.run_id), None),
            "reviewed": self._invitation.run_id if self._invitation and self._invitation.run_id in invited else None,
            "keeping": _ON_A_SPACE if self._settings.on_space else _ON_A_SERVER if self._settings.shared else None,
        }

    def _listed(self, question: Question, info: RunInfo) -> Reply:
        if info.checked and info.valid + info.skipped < info.done:
            info = info._replace(valid=info.valid + self._filled_in(question, info))
        return info._replace(error=info.error and str(explain(StructgenError(info.error))))._asdict()

    def _filled_in(self, question: Question, info: RunInfo) -> int:
        """Counting reads the run's checks, which is too slow to repeat for every run each time that a tab asks."""
        revision, count = self._filled.get(info.id, (None, 0))
        if revision != info.revision:
            count = self._open(question, info.id).filled_in()
            self._filled[info.id] = (info.revision, count)
        return count

    def _stop(self, question: Question) -> Reply:
        """Stop the run, the ticket or both. A ticket may have joined a run that was going already."""
        tickets = [ticket for ticket in self._tickets(question) if ticket.id == question.ticket]
        for ticket in tickets:
            ticket.cancel()
        for run_id in filter(None, {question.run, *(ticket.run_id for ticket in tickets)}):
            self._service.stop(run_id, self._owner(question, run_id))
        return {}

    def _resume(self, question: Question) -> Reply:
        owner = self._owner(question, question.run)
        return {"ticket": self._service.resume(question.run, owner, question.retry, question.max_new_tokens).id}

    def _learn(self, question: Question) -> Reply:
        """A new run of the same job and rows, taught by this one's checks."""
        run = self.open(question)
        if run.recipe is None:
            raise InputError("This run was stored without its recipe. Generate it again to learn from its checks.")
        job = Job(run.recipe.amended(learn=True), limits=self._settings.limits)
        options = Options(self.owner(question), run.stored.info().label, base=run.id, files=run.files)
        return {"ticket": self._service.submit(job, run.table(), options).id}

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
        """The next `rows` rows to check, past the `positions` that the user has skipped."""
        run, skipped = self.open(question), set(question.positions or ())
        records = run.to_check(len(skipped) + question.rows, question.order, question.fields or None)
        picks = [{"position": run.position(one), **one["to_check"]} for one in records]
        return {"picks": [pick for pick in picks if pick["position"] not in skipped][: question.rows]}

    def _check(self, question: Question) -> Reply:
        run, position = self.open(question), question.position
        changes = cells.changes(run.fields, question.changes, detail.reader(run, position))
        seen = cells.seen_values(run.fields, question.seen)
        output = run.check(position, changes, question.picked_by, question.fields, seen)["output"]
        saved = {field.name: json.dumps(field.pick(output)) for field in run.fields if field.name in changes}
        return {"revision": run.stored.state().revision, "seen": saved}

    def _undo(self, question: Question) -> Reply:
        run = self.open(question)
        run.undo(question.position, question.fields or None)
        return {"revision": run.stored.state().revision}

    def _export(self, question: Question) -> Reply:
        run = self.open(question)
        if question.format not in FORMATS:
            raise InputError(f"Choose one of these formats: {', '.join(FORMATS)}.")
        file = self._scratch.new_file(f"results.{question.format}", source=run.stored.info)
        notes = export.save(run, file, question.explode, question.exact, bom=True)
        return {"link": self._scratch.link(file), "notes": notes}


def read_question(data: Any) -> Question:
    try:
        return Question.model_validate(data)
    except ValidationError:
        return _not_understood(data)


def _not_understood(question: Any) -> Any:
    raise InputError("The server did not understand the request. Reload the page.")
