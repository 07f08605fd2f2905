"""A running page for tests, and a scripted model that knows a few Hogwarts houses."""

import json
import socket
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import replace

import httpx

from structgen.engines.base import Answer
from structgen.settings import Limits, load_settings
from structgen.ui.form import FIELDS
from structgen.ui.server import serve
from tests.support.fake import FakeEngine
from tests.support.jobs import until

HOUSES = {"Luna Lovegood": "Ravenclaw", "Draco Malfoy": "Slytherin", "Cedric Diggory": "Hufflepuff"}


@contextmanager
def running(home, engine=None, opener=None, login=None, port=None, review=None, **limits):
    settings = replace(load_settings(), home=home, port=port or free_port(), login=login, limits=Limits(**limits))
    with serve(settings, opener or (lambda progress: engine or FakeEngine(character)), review) as url:
        yield url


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
        """Runs to the end. Gives the run's id, or None, and the notes that the page would show."""
        ticket, notes = self.start(**changes)
        return ticket and self.finish(ticket), notes

    def start(self, **changes):
        reply = self.post(self.listener("generate", "click"), [self.token, *self.form(**changes)])
        news, *notes = reply["output"]["data"]
        ticket = json.loads(news)["ticket"] if isinstance(news, str) else None
        return ticket, " ".join(note for note in notes if isinstance(note, str))

    def finish(self, ticket):
        run = until(lambda: self.ask("runs", ticket=ticket)["started"])
        until(lambda: not any(info["running"] for info in self.ask("runs")["runs"]))
        return run

    def call(self, elem_id, function, data):
        body = {"component_id": self.components[elem_id]["id"], "fn_name": function, "data": data, "session_hash": "s"}
        reply = self.http.post("gradio_api/component_server/", content=json.dumps(body), headers=JSON)
        return reply.raise_for_status().json()

    def ask(self, about, **details):
        return json.loads(self.call("results", "ask", {"about": about, "token": self.token, **details}))


JSON = {"content-type": "application/json"}
