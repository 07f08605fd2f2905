import threading
from dataclasses import replace

import pytest
from pydantic import field_validator

import structgen
from structgen.errors import EngineError, InputError
from structgen.job import Job
from structgen.recipe import Recipe
from structgen.run import host
from structgen.run.service import Options
from structgen.tables import as_table
from tests.support.fake import FakeEngine
from tests.support.jobs import GREEDY, PROMPT, SOURCE, Person, asked, person, until
from tests.support.service import EXACT, NAMES, SAMPLED, do, ended, server


def test_a_stopped_run_does_only_the_rest_and_a_finished_one_samples_afresh(store):
    do(stop_after=5)
    (info,) = store.runs()
    assert 5 <= info.done == info.valid < info.total == 30
    assert not info.finished
    assert do() == NAMES[info.done :]
    assert [(one.id, one.done, one.finished) for one in store.runs()] == [(info.id, 30, True)]
    assert do() == NAMES


def test_greedy_rows_are_reused_after_an_edit():
    do(EXACT)
    assert do(EXACT, ["new", *NAMES[::-1]]) == ["new"]


@pytest.mark.parametrize("stop_after", [None, 5])
@pytest.mark.parametrize(
    "change",
    [
        {"recipe": replace(EXACT, schema=SOURCE + "    model_config = ConfigDict(str_to_upper=True)\n")},
        {"recipe": replace(EXACT, prompt=PROMPT + "!")},
        {"recipe": replace(EXACT, sampling=GREEDY | {"presence_penalty": 1})},
        {"recipe": replace(EXACT, examples=[{"name": "a", "gold_name": "a", "gold_age": 1}])},
        {"recipe": replace(EXACT, chat=False)},
        {"recipe": replace(EXACT, system="Be brief.")},
        {"identity": "another model"},
        {"owner": "someone else"},
        {"fresh": True},
    ],
)
def test_nothing_stale_is_returned(change, stop_after):
    do(EXACT, stop_after=stop_after)
    options = {"recipe": EXACT} | change
    assert do(options.pop("recipe"), **options) == NAMES


def test_stored_rows_face_a_changed_validator():
    def model(banned):
        class Checked(Person):
            @field_validator("name")
            @classmethod
            def allowed(cls, name):
                assert name != banned
                return name

        return Checked

    with FakeEngine(person) as engine:
        for banned, statuses in [(None, ["valid", "valid"]), ("b", ["valid", "invalid"])]:
            result = structgen.generate(
                ["a", "b"], model(banned), PROMPT, sampling=GREEDY, retries=0, engine=engine, store=True
            )
            assert [record["status"] for record in result.records()] == statuses
    assert [asked(request) for request in engine.requests] == ["a", "b", "b"]


def test_retrying_failed_rows_keeps_the_good_ones(store):
    do(reply=lambda request: "{" if asked(request).endswith("7") else person(request))
    assert do(retry_failed=True) == ["name 7", "name 17", "name 27"]
    assert [(info.done, info.valid, info.finished) for info in store.runs()] == [(30, 30, True)]


def test_failed_rows_stay_until_a_retry_replaces_them(store):
    do(reply=lambda request: "{")
    do(retry_failed=True, stop_after=3)
    (info,) = store.runs()
    statuses = [record["status"] for _, record in store.open(info.id).records()]
    assert 3 <= info.valid < info.done == 30
    assert statuses == ["valid"] * info.valid + ["invalid"] * (30 - info.valid)


@pytest.mark.parametrize("greedy", [GREEDY, {"top_k": 1}])
def test_an_answer_that_a_retry_sampled_is_never_reused(greedy):
    def reply(request):
        return "{" if asked(request) == "hard" and request.sampling.greedy else person(request)

    recipe = Recipe(SOURCE, PROMPT, greedy)
    assert do(recipe, ["hard", *NAMES, "hard"], reply=reply).count("hard") == 2
    assert do(recipe, ["hard", *NAMES]) == ["hard"]


def test_a_run_belongs_to_its_owner():
    with server(FakeEngine(person)) as service:
        run_id = ended(service.submit(Job(SAMPLED), as_table(["a", "b"]), Options("ann"))).run_id
        opened = service.open(run_id, "ann")
        assert (opened.recipe, list(opened.table())) == (SAMPLED, [{"name": "a"}, {"name": "b"}])
        assert [(info.preview, info.model) for info in service.runs("ann")] == [("a, b", "fake")]
        assert service.runs("bo") == service.tickets("bo") == []
        for action in (service.open, service.stop, service.delete):
            with pytest.raises(InputError, match="no stored run"):
                action(run_id, "bo")
        assert "no stored run" in str(ended(service.resume(run_id, "bo")).error)
        service.delete(run_id, "ann")
        assert service.runs(None) == []


def test_two_models_rows_are_never_mixed(store):
    do(stop_after=3, identity="another model")
    with server(FakeEngine(person)) as service:
        assert "another model" in str(ended(service.resume(store.runs()[0].id, "")).error)


def gated(gate):
    return FakeEngine(lambda request: gate.wait(60) and person(request), window=2)


def test_the_same_job_twice_is_one_run_with_one_worker():
    gate, job = threading.Event(), Job(SAMPLED)
    with server(engine := gated(gate)) as service:
        first = service.submit(job, as_table(NAMES), Options("ann"))
        run_id = until(lambda: first.run_id)
        others = [service.submit(job, as_table(NAMES), Options("ann")), service.resume(run_id, "ann")]
        assert [(ended(ticket).run_id, ticket.error) for ticket in others] == [(run_id, None)] * 2
        assert service.runs("ann")[0].running
        gate.set()
        ended(first)
        assert [(info.done, info.finished, info.running) for info in service.runs("ann")] == [(30, True, False)]
    assert [asked(request) for request in engine.requests] == NAMES


@pytest.mark.parametrize("action", ["stop", "delete"])
def test_another_service_can_stop_or_delete_a_run(action):
    gate = threading.Event()
    with server(gated(gate)) as working, server(FakeEngine(person)) as other:
        ticket = working.submit(Job(SAMPLED), as_table(NAMES), Options("ann"))
        getattr(other, action)(until(lambda: ticket.run_id), "ann")
        assert ended(ticket).error is None
        gate.set()
        if action == "stop":
            assert ended(other.resume(ticket.run_id, "ann")).error is None
        assert [info.done for info in other.runs("ann")] == [30] * (action == "stop")


def test_each_visitor_has_a_share_of_the_queue():
    gate, job = threading.Event(), Job(SAMPLED)
    with server(gated(gate), max_queue=2, max_visitor_runs=1) as service:

        def submit(owner, name):
            ticket = service.submit(job, as_table([name]), Options(owner))
            until(lambda: ticket.run_id or ticket.error)
            return str(ticket.error)

        assert submit("ann", "a") == "None"
        assert "your share" in submit("ann", "b")
        assert submit("bo", "a") == "None"
        assert "queue is full" in submit("cy", "a")
        gate.set()


def test_a_run_says_why_it_broke_off(store):
    def reply(request):
        raise EngineError("Gone.")

    with pytest.raises(EngineError):
        do(reply=reply)
    assert store.runs()[0].error == "Gone."
    do()
    assert store.runs()[0].error is None


def test_an_unfinished_run_resumes_in_the_precision_that_it_began_with(monkeypatch):
    def start_engine(settings, *_):
        engine = FakeEngine(person, delay=0.005, window=2)
        engine.precision = engine.identity = default if settings.dtype == "auto" else settings.dtype
        opened.append(engine)
        return engine

    opened = []
    monkeypatch.setattr(host, "start_engine", start_engine)
    monkeypatch.setenv("STRUCTGEN_ENGINE", "local")
    default = "float32"
    records = structgen.stream(NAMES, SAMPLED, store=True)
    next(records)
    records.close()
    default = "int8"
    for _ in range(2):
        structgen.generate(NAMES, SAMPLED, store=True)
    assert [(one.precision, len(one.requests) == 30) for one in opened[1:]] == [("float32", False), ("int8", True)]


def test_the_page_retries_only_failed_rows_and_with_a_new_limit(store):
    do(stop_after=9, reply=lambda request: "{" if asked(request) == "name 7" else person(request))
    (before,) = store.runs()
    with server(engine := FakeEngine(person)) as service:
        ticket = ended(service.resume(before.id, "", retry_failed=True, max_new_tokens=999))
    assert [(asked(one), one.sampling.max_new_tokens) for one in engine.requests] == [("name 7", 999)]
    assert ticket.progress == ("Retried 1 of 1 failed rows", 1)
    assert [(info.done, info.valid, info.finished) for info in store.runs()] == [(before.done, before.done, False)]


def test_continuing_an_unfinished_run_with_its_own_job_resumes_it(store):
    do(stop_after=5)
    (info,) = store.runs()
    assert do(base=info.id) == NAMES[info.done :]
    assert [one.id for one in store.runs()] == [info.id]
