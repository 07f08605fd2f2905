"""The stored runs that a form draws on: the one that Generate continues, and those that have read its documents."""

from functools import partial
from typing import NamedTuple

from structgen.documents import Known
from structgen.errors import InputError
from structgen.job import Job
from structgen.run.opened import Run
from structgen.run.service import Options, Service
from structgen.tables import Table
from structgen.ui.form import Form
from structgen.ui.viewer import Question, Viewer, read_question
from structgen.ui.visitor import owner_of

# Starts the label of a run of the first rows. No upload has a colon in its name.
_TRIAL = "Trial:"
_TYPED = "typed rows"


class Continuation(NamedTuple):
    base: str
    owner: str
    words: str  # what would be kept
    declined: bool
    redo: list[str]  # if there are any, only these fields are asked again


class FormRuns:
    def __init__(self, service: Service, viewer: Viewer) -> None:
        self._service, self._viewer = service, viewer

    def open(self, form: Form, run_id: str) -> Run:
        """A run that the form's visitor may see."""
        return self._viewer.open(_question(form, run_id))

    def documents(self, form: Form) -> Known | None:
        return partial(self._service.document, owner_of(form.token)) if form.token else None

    def continuation(self, form: Form, job: Job, table: Table) -> Continuation | None:
        """None unless the run on show has rows in common with the table."""
        if not (base := self._base(form)):
            return None
        owner, names = self._viewer.owner(_question(form, base.id)), [field.name for field in job.fields]
        declined, chosen = form.wishes(base.id)
        redo = [name for name in names if name in chosen]
        words = self._service.continuation(job, table, base.id, owner, names if form.fresh else redo or None)
        return None if words is None else Continuation(base.id, owner, words, declined, redo)

    def options(self, form: Form, job: Job, table: Table, trial: bool) -> Options:
        """How Generate or a trial runs the form's job."""
        label = f"{_TRIAL} {form.label() or _TYPED}" if trial else form.label()
        options = Options(owner_of(form.token), label, fresh=form.fresh)
        if (going_on := self.continuation(form, job, table)) and not going_on.declined:
            return options._replace(owner=going_on.owner, base=going_on.base, redo=going_on.redo or None)
        return options

    def _base(self, form: Form) -> Run | None:
        """A trial has the checks of its few rows only, so the run that it continued stays the base."""
        base, run_id = None, form.run
        while run_id:
            try:
                base = self.open(form, run_id)
            except InputError:  # It was deleted.
                break
            run_id = (base.base_id or "") if base.stored.info().label.startswith(_TRIAL) else ""
        return base


def input_name(run: Run) -> str:
    return run.stored.info().label.removeprefix(_TRIAL).strip().removeprefix(_TYPED)


def _question(form: Form, run_id: str) -> Question:
    return read_question({"about": "form", "token": form.token, "key": form.key, "run": run_id})
