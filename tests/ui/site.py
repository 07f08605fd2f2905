"""A running page for tests, and a scripted model that knows a few Hogwarts houses."""

import json
import socket
import time
from concurrent.futures import Future

import httpx

from structgen.engines.base import Answer
from structgen.ui.form import FIELDS
from tests.support.fake import FakeEngine

HOUSES = {"Luna Lovegood": "Ravenclaw", "Draco Malfoy": "Slytherin", "Cedric Diggory": "Hufflepuff"}


def name_in(request):
    return request.prompt.parts[1]


def character(request):
    """Sure of every field but Draco's house."""
    name = name_in(request)
    house = HOUSES.get(name, "Gryffindor")
    text = json.dumps({"name": name, "eye_color": "green", "house": house}, ensure_ascii=False)
    before, _, after = (len(part.encode()) for part in text.rpartition(house))
    return Answer(text, "end", [(before, 0.0), (len(house), -1.5 if house == "Slytherin" else -0.01), (after, 0.0)])


class SteppedEngine(FakeEngine):
    """Answers only when the test says so."""

    def __init__(self):
        super().__init__(character)
        self.held = []

    def submit(self, request):
        future = Future()
        self.held.append((request, future))
        return future

    def waiting(self):
        return [(request, future) for request, future in self.held if not future.done()]

    def answer(self, name):
        request, future = until(lambda: next((pair for pair in self.waiting() if name_in(pair[0]) == name), None))
        future.set_result(character(request))


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "The condition never held."
        time.sleep(0.02)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Visitor:
    """Posts straight to the page's hidden listeners, as any stranger can."""

    def __init__(self, url, token="a" * 32):
        self.token = token
        self.http = httpx.Client(base_url=url, timeout=60, trust_env=False)
        self.config = self.http.get("config").json()
        self.components = {part["props"].get("elem_id"): part for part in self.config["components"]}

    def form(self, **changes):
        return [changes.get(name, self.components[name]["props"].get("value")) for name in FIELDS]

    def listener(self, elem_id, event):
        target = [self.components[elem_id]["id"], event]
        return next(item for item in self.config["dependencies"] if target in item["targets"] and item["backend_fn"])

    def post(self, listener, data, event=None):
        """The listener's last message."""
        body = {"fn_index": listener["id"], "data": data, "event_data": event, "session_hash": self.token}
        self.http.post("gradio_api/queue/join", content=json.dumps(body), headers=JSON).raise_for_status()
        with self.http.stream("GET", "gradio_api/queue/data", params={"session_hash": self.token}) as stream:
            messages = [json.loads(line[5:]) for line in stream.iter_lines() if line.startswith("data:")]
        return next(message for message in messages if message["msg"] == "process_completed")

    def generate(self, **changes):
        """The run's id, or None, and the notes that the page would show."""
        state, *notes = self.post(self.listener("generate", "click"), [self.token, *self.form(**changes)])["output"][
            "data"
        ]
        return json.loads(state)["run"], " ".join(note for note in notes if isinstance(note, str))

    def call(self, elem_id, function, data):
        body = {"component_id": self.components[elem_id]["id"], "fn_name": function, "data": data, "session_hash": "s"}
        reply = self.http.post("gradio_api/component_server/", content=json.dumps(body), headers=JSON)
        return reply.raise_for_status().json()

    def ask(self, about, **details):
        return json.loads(self.call("results", "ask", {"about": about, "token": self.token, **details}))


JSON = {"content-type": "application/json"}
