"""The page's hidden listeners, posted to directly."""

import json
import logging

import pytest

from tests.ui.site import Visitor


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


def test_a_run_belongs_to_its_browser(site):
    owner, stranger = Visitor(site[0], "b" * 32), Visitor(site[0], "c" * 32)
    run, _ = owner.generate(rows="Luna Lovegood")
    assert stranger.ask("runs") == {"runs": []}
    for about in ("page", "detail", "export", "example"):
        assert set(stranger.ask(about, run=run, format="csv", text="{}")) == {"fault"}
    stranger.ask("delete", run=run)
    reply = stranger.post(stranger.listener("results", "resume"), [stranger.token], {"run": run, "retry": True})
    assert json.loads(reply["output"]["data"][0])["run"] is None
    assert owner.ask("page", run=run)["rows"][0]["cells"][-1] == "Ravenclaw"
    assert owner.ask("delete", run=run) == {"runs": []}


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
        ({"rows": "A\n" * 21}, "20"),
        ({"rows": "A\n" * 11, "samples": 2, "temperature": 1}, "20"),
        ({"max_new_tokens": 513}, "512"),
        ({"top_p": 7}, "top_p"),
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
