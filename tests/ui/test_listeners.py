"""The page's hidden listeners, posted to directly."""

import json
import logging
import sqlite3
from contextlib import closing

import pytest

import structgen
from structgen.errors import InputError, RowError
from structgen.quality.typed import read_value
from structgen.records import OutputField
from structgen.ui import cells
from tests.support.fake import FakeEngine
from tests.support.jobs import PROMPT, Person, person, until
from tests.ui.site import SteppedEngine, Visitor, character, running


@pytest.fixture
def visitor(site):
    return Visitor(site[0])


@pytest.mark.parametrize("junk", [None, 7, "\ud800{{", [[]], {"run": "x", "retry": True}])
def test_every_listener_survives_junk(visitor, caplog, junk):
    listeners = [item for item in visitor.config["dependencies"] if item["backend_fn"] and item["queue"]]
    hidden = [item for item in listeners if item["api_visibility"] == "private"]
    assert len(hidden) == len(listeners) - 3
    uploads = {part["id"] for part in visitor.config["components"] if part["type"] == "uploadbutton"}
    for listener in hidden:
        data = [None if component in uploads else junk for component in listener["inputs"]]
        assert visitor.post(listener, data, junk)["success"], listener["api_name"]
    assert "fault" in json.loads(visitor.call("results", "ask", junk or 0))
    assert not [record for record in caplog.records if record.levelno >= logging.ERROR]


def test_a_run_belongs_to_its_browser_and_its_downloads_go_with_it(site):
    owner, stranger = Visitor(site[0], "b" * 32), Visitor(site[0], "c" * 32)
    run, _ = owner.generate(rows="Luna Lovegood")
    own, _ = stranger.generate(rows="Luna Lovegood")
    assert [info["id"] for info in stranger.ask("runs")["runs"]] == [own]
    reading = ("page", "row", "original", "read", "choices", "next", "accuracy", "scores", "counts", "export")
    for about in (*reading, "check", "undo", "learn", "stop", "delete"):
        assert "no stored run" in stranger.ask(about, run=run, format="csv")["fault"], about
    ticket = stranger.ask("resume", run=run, retry=True)["ticket"]
    assert "no stored run" in until(lambda: stranger.ask("runs", ticket=ticket)["error"])

    link = owner.ask("export", run=run, format="csv")["link"]
    assert "Ravenclaw" in owner.http.get(link).text
    owner.ask("delete", run=run)
    assert owner.ask("runs")["runs"] == []
    assert owner.http.get(link).status_code in (403, 404)


def test_an_invitation_opens_one_run_of_the_operators_and_no_other(home):
    first, second = (
        structgen.generate([name], Person, PROMPT, engine=FakeEngine(person), store=True).run_id for name in "AB"
    )
    with pytest.raises(InputError, match="no stored run"), running(home, review="missing"):
        pass
    with running(home, review=first) as address:
        url, _, key = address.partition("#review=")
        assert url.startswith("http://127.0.0.1:")
        visitor = Visitor(url)
        assert [info["id"] for info in visitor.ask("runs", key=key)["runs"]] == [first]
        assert visitor.ask("page", run=first, key=key)["matches"] == 1
        for run, given in ((first, ""), (first, "é"), (first, key[::-1]), (second, key)):
            assert "no stored run" in visitor.ask("page", run=run, key=given)["fault"]


def test_edits_are_validated_and_long_integers_travel_as_text(visitor):
    run, _ = visitor.generate(rows="Draco Malfoy")
    assert 'no field "wand"' in visitor.ask("check", run=run, changes={"wand": "elm"})["fault"]
    assert "house" in visitor.ask("check", run=run, changes={"house": None})["fault"]
    assert visitor.ask("accuracy", run=run)["checked"] == 0
    field = OutputField(("count",), "integer")
    assert cells.from_control(field, cells.to_control(field, 2**70), read_value) == 2**70
    assert cells.to_control(field, 2**70) == str(2**70)


def test_only_a_fresh_run_asks_again_and_a_row_says_what_settled_each_field(start, tmp_path):
    engine = FakeEngine(character)
    visitor = Visitor(start(engine))
    for fresh, asked in ((False, 1), (False, 1), (True, 2)):
        run, _ = visitor.generate(rows="Luna Lovegood", temperature=0, fresh=fresh)
        assert len(engine.requests) == asked
    with closing(sqlite3.connect(tmp_path / "home" / "runs.sqlite")) as store, store:
        store.execute("UPDATE records SET record = json_set(record, '$.settled_by.house', 'classifier')")
    assert [field["settled_by"] for field in visitor.ask("row", run=run)["fields"]] == [None, None, "classifier"]


def test_a_stopped_retry_keeps_the_failed_rows_and_a_visitor_has_a_share_of_the_queue(start):
    engine = SteppedEngine()
    url = start(engine, max_visitor_runs=1)
    visitor, other = Visitor(url), Visitor(url, "d" * 32)
    ticket, _ = visitor.start(rows="A\nB")
    engine.answer("A")
    assert "your share" in visitor.start(rows="C")[1]
    waiting, notes = other.start(rows="D")
    assert not notes
    engine.answer("D")
    other.finish(waiting)
    until(engine.waiting)[0][1].set_exception(RowError("Refused."))
    run = visitor.finish(ticket)

    retry = visitor.ask("resume", run=run, retry=True)["ticket"]
    until(engine.waiting)
    visitor.ask("stop", run=run)
    visitor.finish(retry)
    assert "Refused." in str(visitor.ask("page", run=run)["rows"][1])
    assert "Refused." in visitor.http.get(visitor.ask("export", run=run, format="csv")["link"]).text


@pytest.mark.parametrize("token", ["", "short"])
def test_a_guessable_token_owns_nothing(site, token):
    assert "no key" in Visitor(site[0], token).ask("runs")["fault"]


def test_a_server_file_cannot_be_named_as_an_upload(visitor, tmp_path):
    (secret := tmp_path / "secret.txt").write_text("hidden")
    [uploaded] = visitor.http.post("gradio_api/upload", files={"files": ("names.txt", b"Luna Lovegood")}).json()
    assert visitor.generate(upload=uploaded)[0]
    climb = uploaded.rpartition("/")[0] + "/.." * 20 + str(secret)
    for path in (str(secret), climb):
        run, notes = visitor.generate(upload=path)
        assert run is None
        assert "no longer on the server" in notes


def test_the_store_and_other_files_are_not_served(visitor, site):
    visitor.generate()
    for file in (next(file for file in site[1].rglob("*") if file.is_file()), __file__):
        assert visitor.http.get(f"gradio_api/file={file}").status_code == 403


def test_the_server_fetches_no_url(visitor, site):
    file = {"path": f"{site[0]}favicon.ico", "meta": {"_type": "gradio.FileData"}}
    reply = visitor.http.post("gradio_api/call/generate", json={"data": [[file], None, None, None, None]})
    assert (reply.status_code, reply.json()["detail"]) == (
        400,
        "This server does not fetch URLs. Send the rows themselves.",
    )
    assert visitor.http.get(f"gradio_api/file={file['path']}").status_code == 404


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rows": "A\n" * 21}, "ask whoever runs this server to raise STRUCTGEN_MAX_ROWS"),
        ({"rows": "A\n" * 11, "samples": 2, "temperature": 1}, "20"),
        ({"max_new_tokens": 513}, "512"),
        ({"top_p": 7}, "Top p"),
        ({"seed": "soon"}, "seed"),
        ({"prompt": "{{<img src=x>}}"}, "&lt;img src=x&gt;"),
    ],
)
def test_limits_and_checks_hold_without_the_browser(visitor, changes, message):
    run, notes = visitor.generate(**changes)
    assert run is None
    assert message in notes


def test_oversized_requests_are_refused(visitor):
    big = "x" * (2 << 20)
    assert visitor.http.post("gradio_api/upload", files={"files": ("big.txt", big)}).status_code == 413
    reply = visitor.http.post("gradio_api/call/generate", json={"data": [[big], None, None, None, None]})
    assert reply.status_code == 413
    assert "at most 1 MB" in reply.json()["detail"]


def test_analytics_and_monitoring_are_off(visitor):
    assert visitor.config["analytics_enabled"] is False
    assert visitor.http.get("monitoring/summary").status_code in (403, 404)
