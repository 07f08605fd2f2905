import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from gradio_client import Client
from gradio_client.exceptions import AppError

from structgen.errors import EngineError
from structgen.ui import backlog
from tests.support.fake import FakeEngine
from tests.support.jobs import SOURCE, until
from tests.ui.site import SteppedEngine, character, name_in

DOCS = (Path(__file__).parents[2] / "docs" / "client-api.md").read_text(encoding="utf-8")
DOCS_URL = "http://127.0.0.1:7860/"


def connect(url):
    return Client(url, verbose=False, analytics_enabled=False, max_workers=40)


@pytest.fixture(scope="module")
def client(site):
    return connect(site[0])


def test_only_the_documented_routes_show(client):
    api = client.view_api(return_format="dict")
    assert set(api["named_endpoints"]) == {"/generate", "/stream", "/compile"}
    assert not api["unnamed_endpoints"]


def test_the_default_recipe_keeps_order_and_duplicates_and_stores_nothing(client, site):
    def stored():
        return {file: file.read_bytes() for file in site[1].rglob("*") if file.is_file()}

    before = stored()
    names = ["Luna Lovegood", "Zoë <b>", "Luna Lovegood"]
    records = client.predict(names, api_name="/generate")
    assert [(record["row"], record["status"], record["output"]["name"]) for record in records] == [
        (row, "valid", name) for row, name in enumerate(names)
    ]
    assert records[0]["confidence"]["house"] == pytest.approx(0.99, abs=0.001)
    assert stored() == before


def test_compile_takes_json_schema_as_an_object(client):
    schema = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
    constraint = client.predict(schema, api_name="/compile")
    assert constraint["checked_after"] == []
    assert re.fullmatch(constraint["regex"], '{"ok": true}')


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"rows": "people.csv"}, '"rows" must be a list'),
        ({"rows": None}, '"rows" must be a list'),
        ({"schema": 5}, '"schema" must be a string or an object'),
        ({"prompt": ["x"]}, '"prompt" must be a string'),
        ({"sampling": "hot"}, '"sampling" must be an object or a list'),
        ({"examples": "examples.csv"}, '"examples" must be a list'),
        ({"schema": "class A(BaseModel):\n    a: int"}, "needs a prompt"),
        ({"schema": "class A(BaseModel):\n    a: Strr", "prompt": "{{name}}"}, "Line 2"),
        ({"prompt": "{{nmae}}"}, "nmae"),
        ({"sampling": {"temprature": 1}}, "temprature"),
        ({"sampling": {"max_new_tokens": 513}}, "512"),
        ({"sampling": [{}, {}]}, "2"),
        ({"rows": ["A"] * 21}, "20"),
        ({"system": 5}, "system"),
        ({"retries": 99}, "retries"),
        ({"unique": ["nmae"]}, "nmae"),
        ({"choices": {"house": "houses.csv"}}, '"choices.house" must be a list'),
    ],
)
def test_bad_arguments_get_a_clear_error(client, arguments, message):
    with pytest.raises(AppError, match=re.escape(message)):
        client.predict(**{"rows": ["Luna Lovegood"]} | arguments, api_name="/generate")


def test_an_answer_that_names_a_server_file_does_not_publish_it(start, tmp_path):
    (secret := tmp_path / "secret.txt").write_text("hidden")
    answer = {"path": str(secret), "meta": {"_type": "gradio.FileData"}}
    client = connect(start(FakeEngine(lambda request: json.dumps(answer))))
    schema = "class File(BaseModel):\n    path: str\n    meta: dict[str, str]"
    [record] = client.predict(["x"], schema, "{{name}}", api_name="/generate")
    assert (record["status"], record["output"], json.loads(record["raw"])) == ("error", None, answer)


def test_an_integer_that_gradio_cannot_send_becomes_text(client):
    [record] = client.predict([{"name": "Luna Lovegood", "id": 2**70}], api_name="/generate")
    assert (record["status"], record["input"]["id"]) == ("valid", str(2**70))
    assert "64 bits" in record["warnings"][-1]


def test_stream_yields_each_row_once_and_can_be_cancelled(start):
    engine = SteppedEngine()
    job = connect(start(engine)).submit(["A", "B", "C"], api_name="/stream")
    engine.answer("A")
    assert [record["output"]["name"] for record in until(job.outputs)] == ["A"]
    job.cancel()
    until(lambda: not engine.waiting())
    assert [name_in(request) for request, future in engine.held if future.cancelled()] == ["B", "C"]


def test_a_system_prompt_retries_and_a_count_reach_the_run(start):
    engine = FakeEngine(lambda request: "not JSON")
    client = connect(start(engine))
    records = client.predict([], SOURCE, "Invent one.", system="Be brief.", retries=1, count=3, api_name="/generate")
    assert [record["status"] for record in records] == ["invalid"] * 3
    assert len(engine.requests) == 6
    assert "Be brief." in engine.requests[0].prompt.transcript


def test_the_order_of_dates_and_a_list_of_choices_reach_the_run(start):
    client = connect(start(FakeEngine(lambda request: '{"on": "03/04/2025", "shop": "Baker"}')))
    schema = 'class Bill(BaseModel):\n    on: Annotated[date, Quote("name")]\n    shop: str'
    options = {"date_order": "mdy", "passages": 50, "choices": {"shop": ["Baker", "Butcher"]}}
    [record] = client.predict(["Bread, 03/04/2025"], schema, "{{name}}", **options, api_name="/generate")
    assert record["output"] == {"on": "2025-03-04", "shop": "Baker"}


def test_generate_keeps_the_rows_from_before_the_engine_failed(start):
    engine = SteppedEngine()
    job = connect(start(engine)).submit(["A", "B", "C"], api_name="/generate")
    engine.answer("A")
    until(lambda: len(engine.waiting()) == 2)
    for _, future in engine.waiting():
        future.set_exception(EngineError("It is gone."))
    assert [(record["input"]["name"], record["error"]) for record in job.result()] == [
        ("A", None),
        ("B", "It is gone."),
        ("C", "It is gone."),
    ]


def test_a_stream_that_nobody_reads_waits_and_is_then_ended(start, monkeypatch):
    monkeypatch.setattr(backlog, "_PATIENCE_SECONDS", 1)
    engine = FakeEngine(character)
    url = start(engine, max_visitor_runs=1)
    with httpx.Client(base_url=url, timeout=60, trust_env=False) as http:
        body = {"data": [[f"Row {row}" for row in range(5_000)], None, None, None, None, True, 1]}
        event = http.post("gradio_api/call/stream", json=body).raise_for_status().json()["event_id"]
        until(lambda: engine.requests)
        until(lambda: "your share" not in _events(http, "generate", [["Bo"]]))
        assert "was not read" in (unread := http.get(f"gradio_api/call/stream/{event}").text)
    assert "Row 0" not in unread
    assert len(engine.requests) < 1_000


def _events(http, route, data):
    event = http.post(f"gradio_api/call/{route}", json={"data": data}).raise_for_status().json()["event_id"]
    return http.get(f"gradio_api/call/{route}/{event}").text


def test_a_reader_gets_every_record_of_a_long_stream(start):
    job = connect(start()).submit([f"Row {row}" for row in range(100)], api_name="/stream")
    assert [record["row"] for record in job] == list(range(100))


def test_the_examples_in_the_docs_run(site, capsys):
    script = "\n".join(re.findall(r"```python\n(.*?)```", DOCS, re.S))
    exec(script.replace(DOCS_URL, site[0]), {})
    printed = capsys.readouterr().out
    assert printed.count("valid {") == 7
    assert "invalid" not in printed
    [commands] = re.findall(r"```sh\n(.*?)```", DOCS, re.S)
    reply = subprocess.check_output(["sh", "-ec", commands.replace(DOCS_URL, site[0])], text=True, timeout=60)
    assert json.loads(reply.rpartition("data:")[2])[0][0]["output"]["house"] == "Ravenclaw"


def _call(url, rows):
    """/generate over plain HTTP, which starts far quicker than twenty clients do."""
    with httpx.Client(base_url=url, timeout=120, trust_env=False) as http:
        return json.loads(_events(http, "generate", [rows, None, None, None, None]).rpartition("data:")[2])[0]


def test_twenty_clients_get_their_own_rows_and_one_more_is_refused(start):
    engine = SteppedEngine()
    url = start(engine, max_queue=20)
    names = [[f"Client {client} row {row}" for row in range(3)] for client in range(20)]
    with ThreadPoolExecutor(20) as pool:
        calls = [pool.submit(_call, url, rows) for rows in names]
        try:
            until(lambda: len(engine.waiting()) == 60)
            with pytest.raises(AppError, match="The queue is full: this server takes 20 runs"):
                connect(url).predict(["One too many"], api_name="/generate")
        finally:
            for request, future in reversed(engine.waiting()):
                future.set_result(character(request))
    assert [[record["output"]["name"] for record in call.result()] for call in calls] == names


def test_a_long_run_does_not_hold_up_a_short_one(start):
    engine = SteppedEngine()
    client = connect(start(engine))
    long = client.submit([f"Row {row}" for row in range(engine.window * 3)], api_name="/stream")
    until(engine.waiting)
    short = client.submit(["Luna Lovegood"], api_name="/generate")
    engine.answer("Luna Lovegood")
    assert short.result(timeout=60)[0]["status"] == "valid"
    assert not long.done()
    long.cancel()


def test_login_guards_every_route(start):
    url = start(login=("ada", "secret"))
    for route in ("gradio_api/call/generate", "gradio_api/component_server/", "gradio_api/upload"):
        assert httpx.post(url + route, json={"data": []}, trust_env=False).status_code == 401
    client = Client(url, auth=("ada", "secret"), verbose=False, analytics_enabled=False)
    assert client.predict(["Luna Lovegood"], api_name="/generate")[0]["status"] == "valid"
