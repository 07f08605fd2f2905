"""The page's server holding and paging a long run, beside another source tree, on an engine that answers at once.

    python -m benchmarks.page_memory --other /path/to/6866eba

Each tree serves in a process of its own. This one then does over HTTP what a browser would: upload, Generate, page,
search, sort and correct a cell. "Idle" is the resident memory after the same steps on three rows, so that it includes
every import.
"""

import argparse
import json
import os
import secrets
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import httpx
import psutil

from benchmarks.workloads import hardware

# Run by the tree under test, so it uses only names that both trees have.
_SERVER = """
import json, sys
from concurrent.futures import Future
from structgen.engines.base import Answer, Engine
from structgen.settings import load_settings
from structgen.ui.form import FIELDS
from structgen.ui.server import serve

class Instant(Engine):
    name = model = identity = "instant"
    window = 512

    def submit(self, request):
        name = request.prompt.parts[1]
        text = json.dumps({"name": name, "eye_color": "green", "house": "Ravenclaw"})
        future = Future()
        future.set_result(Answer(text, "end", [(3, -0.002 * (hash(name) % 50))] * (len(text) // 3 + 1)))
        return future

    def close(self):
        pass

with serve(load_settings(), lambda progress: Instant()) as url:
    print(json.dumps([url, FIELDS]), flush=True)
    sys.stdin.read()
"""


class Browser:
    def __init__(self, url: str, fields: list[str]) -> None:
        self._token, self._fields = secrets.token_hex(16), fields
        self._http = httpx.Client(base_url=f"{url}gradio_api/", timeout=3_600, trust_env=False)
        self._config = self._http.get(f"{url}config").json()
        self._parts = {part["props"].get("elem_id"): part for part in self._config["components"]}

    def generate(self, count: int) -> str:
        """Upload that many rows, run them to the end, and give the run's id."""
        text = "id,name,city\n" + "".join(f"{number},Person {number},London\n" for number in range(count))
        (upload,) = self._http.post("upload", files={"files": ("rows.csv", text)}).json()
        form = [upload if name == "upload" else self._parts[name]["props"].get("value") for name in self._fields]
        click = [self._parts["generate"]["id"], "click"]
        listener = next(one for one in self._config["dependencies"] if click in one["targets"] and one["backend_fn"])
        session = {"session_hash": self._token}
        self._http.post("queue/join", json={"fn_index": listener["id"], "data": [self._token, *form]} | session)
        self._http.get("queue/data", params=session)
        while True:
            run = next((run for run in self.ask("runs")["runs"] if run["total"] == count), None)
            if run is None or (run["valid"] < count and not run.get("running")):
                sys.exit("The run did not give every row as valid.")
            if run["valid"] == count and not run.get("running"):
                return str(run["id"])
            self.ask("page", run=run["id"])
            time.sleep(1)

    def ask(self, about: str, **details: Any) -> dict[str, Any]:
        data = {"about": about, "token": self._token} | details
        body = {"component_id": self._parts["results"]["id"], "fn_name": "ask", "data": data, "session_hash": "s"}
        reply: dict[str, Any] = json.loads(self._http.post("component_server/", json=body).json())
        if "fault" in reply:
            sys.exit(reply["fault"])
        return reply

    def timed(self, about: str, **details: Any) -> float:
        start = time.perf_counter()
        self.ask(about, **details)
        return time.perf_counter() - start


def use(browser: Browser, count: int, corrects: bool) -> dict[str, float]:
    """The seconds that each step takes. An edit is saving it, drawing its page again and restating the accuracy."""
    run = browser.generate(count)
    seconds = {
        "page": statistics.median(browser.timed("page", run=run, page=page * count // 1_000) for page in range(10)),
        "search": browser.timed("page", run=run, search="person 999"),
        "sort": browser.timed("page", run=run, sort="doubt"),
    }
    if corrects:
        shown = list(range(min(count, 100)))
        seconds["edit"] = statistics.median(
            browser.timed("check", run=run, position=position, changes={"house": "Slytherin"})
            + browser.timed("page", run=run, positions=shown)
            + browser.timed("accuracy", run=run)
            for position in shown[:9]
        )
    return seconds


def measure(tree: Path, count: int) -> str:
    with tempfile.TemporaryDirectory() as home:
        environment = os.environ | {"PYTHONPATH": str(tree), "STRUCTGEN_HOME": home}
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([sys.executable, "-c", _SERVER], cwd=tree, env=environment, **pipes) as server:
            assert server.stdout
            browser, process = Browser(*json.loads(server.stdout.readline())), psutil.Process(server.pid)
            corrects = (tree / "structgen/run/review").exists()
            use(browser, 3, corrects)
            idle = process.memory_info().rss / 2**20
            seconds = use(browser, count, corrects)
            held = process.memory_info().rss / 2**20
    times = (f"{seconds[step] * 1_000:.0f}" if step in seconds else "" for step in ("page", "search", "sort", "edit"))
    return f"{idle:.0f} | {held:.0f} | {held / idle:.2f} | {' | '.join(times)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--other", type=Path, help="another source tree to measure, such as a release")
    arguments = parser.parse_args()
    print(f"{hardware()}\n{arguments.rows:,} rows")
    print(f"| Tree | Idle MB | Holding MB | Ratio | Page ms | Search ms | Sort ms | Edit ms |\n{'| --- ' * 8}|")
    for name, tree in (("This", Path(__file__).parents[1]), ("Other", arguments.other)):
        if tree:
            print(f"| {name} | {measure(tree.resolve(), arguments.rows)} |", flush=True)


if __name__ == "__main__":
    main()
